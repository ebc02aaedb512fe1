"""Turns the handlers of pages and forms into routes for those who have signed in.

A browser loads a page once. Its scripts then ask for the same address again and again, with the version
that they have, and merge a newer page into the old one. They also send each form, and show the answer, which
is a sentence of plain text, inside that form.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any
from urllib.parse import parse_qsl

import jinja2
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from agentcore import AgentCoreError
from agentcore.chat_state import is_notice, is_set_aside
from agentcore_console._web.attachments import attachments_of
from agentcore_console._web.markdown import as_html, is_safe_link
from agentcore_console._web.sessions import Sessions, SignIn
from agentcore_console._web.values import FILTERS
from agentcore_console._web.views import Page, Redirect, Visit, address, explain, problem_page

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("agentcore_console"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters.update(FILTERS, attachments=attachments_of, markdown=as_html)
_TEMPLATES.tests.update(notice=is_notice, safe_link=is_safe_link, set_aside=is_set_aside)
_SIGNED_OUT = "You are signed out, so nothing was sent. Reload the page to sign in. What you typed is kept."


class Site:
    """The console's routes. Their handlers run on OS threads, off the event loop."""

    def __init__(self, token: str) -> None:
        self._sessions = Sessions(token)
        self._menu: dict[str, str] = {}
        self._page_paths: set[str] = set()
        self._shared: dict[str, Any] = {}
        self.routes = [Route("/sign-in", self._sign_in, methods=["GET", "POST"])]
        self.add_form("/sign-out", _sign_out)

    def add_page(
        self,
        path: str,
        show: Callable[[Visit], Page | Redirect | Response],
        *,
        menu: str | None = None,
        version: Callable[[Visit], Hashable] | None = None,
    ) -> None:
        """Serve a page, or a file that `show` gives as a response of its own.

        Args:
            path: Its address.
            show: Its handler.
            menu: Its name in the menu, if it has a place there.
            version: Cheaply gives a value that changes when the page would. With it, the page updates live.
        """

        def respond(request: Request, visit: Visit) -> Response:
            try:
                # The version is read first, so that a page is never older than it says.
                tag = f'"{hash(version(visit))}"' if version else None
                if tag and request.headers.get("if-none-match") == tag:
                    return Response(status_code=304, headers=_HEADERS)
                answer = show(visit)
                if isinstance(answer, Page):
                    return self._render(request, answer, visit.session, path=path, version=tag)
            except Exception as error:
                page = problem_page(explain(error), _status_of(error))
                return self._render(request, page, visit.session, path=path)
            return _as_response(request, answer)

        async def endpoint(request: Request) -> Response:
            session = self._sessions.find(request)
            if session is None:
                wanted = address(path, **request.query_params)
                return _redirect(request, address("/sign-in", next=None if wanted == "/" else wanted))
            return await run_in_threadpool(respond, request, Visit(dict(request.query_params), {}, session))

        self.routes.append(Route(path, endpoint))
        self._page_paths.add(path)
        if menu:
            self._menu[path] = menu

    def add_form(self, path: str, act: Callable[[Visit], str | Redirect]) -> None:
        """Take a form. `act` says in a sentence what it did, or raises an error that says why it did not."""

        async def endpoint(request: Request) -> Response:
            session = self._sessions.find(request)
            form = await _form_of(request)
            if session is None or not session.has_key(form.pop("_key", "")):
                return _sentence(_SIGNED_OUT, 403)
            try:
                answer = await run_in_threadpool(act, Visit(dict(request.query_params), form, session))
            except Exception as error:
                return _sentence(explain(error), _status_of(error))
            return _sentence(answer) if isinstance(answer, str) else _redirect(request, answer.to)

        self.routes.append(Route(path, endpoint, methods=["POST"]))

    def add_to_templates(self, **values: Any) -> None:
        """Give every template these values."""
        self._shared.update(values)

    def not_found(self, request: Request, error: Exception) -> Response:
        """Starlette's handler for an address that has no route."""
        page = problem_page("The console has no page at this address.", 404, "Not found")
        return self._render(request, page, self._sessions.find(request))

    async def _sign_in(self, request: Request) -> Response:
        """Show the sign-in form, or with the right token start a session and go to the wanted page."""
        wanted = request.query_params.get("next", "")
        form = await _form_of(request)
        name = form.get("name", "")
        if not self._sessions.is_token(form.get("token", "")):
            is_wrong = request.method == "POST"
            values = {"is_wrong": is_wrong, "next": wanted, "name": name}
            return self._render(request, Page("sign_in.html", values, 401 if is_wrong else 200), None)
        is_ours = wanted.partition("?")[0] in self._page_paths
        response = _redirect(request, wanted if is_ours else "/")
        self._sessions.start(name, request, response)
        return response

    def _render(self, request: Request, page: Page, session: SignIn | None, **more: Any) -> Response:
        root = request.scope.get("root_path", "")
        html = _TEMPLATES.get_template(page.template).render(
            page.values,
            session=session,
            menu=self._menu,
            url=lambda path, /, **query: root + address(path, **query),
            **self._shared,
            **more,
        )
        return HTMLResponse(_encoded(html), page.status, _HEADERS)


def _sign_out(visit: Visit) -> Redirect:
    visit.session.expires = 0
    return Redirect("/sign-in")


def _status_of(error: Exception) -> int:
    return 400 if isinstance(error, AgentCoreError) else 500


def _encoded(text: str) -> bytes:
    """Encode text that may hold half of a surrogate pair, as stored text can."""
    return text.encode(errors="replace")


def _sentence(text: str, status: int = 200) -> Response:
    return PlainTextResponse(_encoded(text), status, _HEADERS)


def _redirect(request: Request, to: str) -> Response:
    return RedirectResponse(request.scope.get("root_path", "") + to, 303, _HEADERS)


def _as_response(request: Request, answer: Redirect | Response) -> Response:
    if isinstance(answer, Redirect):
        return _redirect(request, answer.to)
    answer.headers.update(_HEADERS)
    return answer


async def _form_of(request: Request) -> dict[str, str]:
    fields = parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in fields}
