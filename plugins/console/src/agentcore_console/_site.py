"""What every page shares: signing in, the guard against forged forms, templates, headers, and errors."""

from __future__ import annotations

import hashlib
import hmac
import logging
import secrets
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlencode

import jinja2
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from agentcore import AgentCoreError, SettingError
from agentcore.chat_state import is_notice, is_set_aside
from agentcore_console._values import FILTERS

_SESSION_SECONDS = 12 * 3600
_MAX_SESSIONS = 1000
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
_TEMPLATES.filters.update(FILTERS)
_TEMPLATES.tests.update(notice=is_notice, set_aside=is_set_aside)


@dataclass
class SignIn:
    """A person who has signed in."""

    name: str
    expires: float
    form_key: str = field(default_factory=secrets.token_urlsafe)
    """A secret in every form. A cookie is not enough: a page on another port counts as the same site."""
    notice: str = ""
    """A message to show on the next page."""


@dataclass(frozen=True)
class Visit:
    """A request from someone who has signed in, as a view gets it."""

    query: dict[str, str]
    form: dict[str, str]
    session: SignIn


@dataclass(frozen=True)
class Page:
    """A view's answer: a template to render, and its values."""

    template: str
    values: Mapping[str, Any]
    status: int = 200


@dataclass(frozen=True)
class Redirect:
    """A view's answer: another address to go to, and a message to show there."""

    to: str
    notice: str = ""


View = Callable[[Visit], Page | Redirect | str]


def address(path: str, /, **query: object) -> str:
    """Build a page's address. Names go in the query, as a browser would rewrite a path like "/thread/.."."""
    given = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def explain(error: BaseException) -> str:
    """Describe an error for a page.

    Our own errors are written to be shown. Another's text may hold a key, so only its type is.
    """
    # The prompts' package stands alone, so its errors have a base of their own.
    if isinstance(error, AgentCoreError) or type(error).__module__.partition(".")[0] == "agentcore_prompts":
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    logging.getLogger("agentcore").error("%s at %s:%s", type(error).__name__, place.filename, place.lineno)
    return f"It failed with {type(error).__name__}. The console's log has the place."


class Site:
    """Keeps the sessions, and turns views into routes that need one."""

    def __init__(self, token: str, menu: Mapping[str, str]) -> None:
        if not token.strip():
            raise SettingError("The console's token is empty. Give one.")
        self._token = token.strip().encode()
        self._menu = menu
        self._sessions: dict[bytes, SignIn] = {}
        # Cookies know no ports, so two consoles on one host need names of their own.
        self._cookie = f"agentcore_console_{secrets.token_hex(4)}"

    def routes(self) -> list[Route]:
        return [
            Route("/sign-in", self._sign_in, methods=["GET", "POST"]),
            self.route("/sign-out", self._sign_out, "POST"),
        ]

    def route(self, path: str, view: View, method: str = "GET") -> Route:
        """Make a route for those who have signed in. The view runs on an OS thread, off the event loop."""

        async def endpoint(request: Request) -> Response:
            session = self._sessions.get(_digest(request.cookies.get(self._cookie, "")))
            if session is None or session.expires < time.time():
                wanted = _here(request, path) if method == "GET" and path != "/" else None
                return _redirect(request, address("/sign-in", next=wanted))
            visit = Visit(dict(request.query_params), await _form(request), session)
            return await run_in_threadpool(self._respond, request, path, view, visit)

        return Route(path, endpoint, methods=[method])

    def _respond(self, request: Request, path: str, view: View, visit: Visit) -> Response:
        """Check a form's key, run the view, and turn its answer or its error into a response."""
        session = visit.session
        render = partial(self._render, request, path, session=session)
        sent_key = visit.form.pop("_key", "").encode()
        if request.method == "POST" and not hmac.compare_digest(sent_key, session.form_key.encode()):
            return render(Page("problem.html", {"problem": "That form is out of date. Reload it."}, 403))
        try:
            outcome = view(visit)
            if isinstance(outcome, Page):
                return render(outcome)
        except Exception as error:
            status = 400 if isinstance(error, AgentCoreError) else 500
            return render(Page("problem.html", {"problem": explain(error)}, status))
        if isinstance(outcome, str):
            return PlainTextResponse(outcome, headers=_HEADERS)
        session.notice = outcome.notice
        return _redirect(request, outcome.to)

    def _render(self, request: Request, path: str, page: Page, session: SignIn | None = None) -> Response:
        """Render a page, with the session's notice, which shows only once."""
        root = request.scope.get("root_path", "")
        notice = ""
        if session:
            notice = session.notice
            session.notice = ""
        html = _TEMPLATES.get_template(page.template).render(
            page.values,
            session=session,
            notice=notice,
            menu=self._menu,
            path=path,
            url=lambda path, /, **query: root + address(path, **query),
        )
        # Stored text may hold half of a surrogate pair.
        return HTMLResponse(html.encode(errors="replace"), page.status, _HEADERS)

    async def _sign_in(self, request: Request) -> Response:
        """Show the sign-in form, or with the right token start a session and go to the wanted page."""
        wanted = request.query_params.get("next", "")
        form = await _form(request)
        if not hmac.compare_digest(form.get("token", "").strip().encode(), self._token):
            is_wrong = request.method == "POST"
            page = Page("sign_in.html", {"is_wrong": is_wrong, "next": wanted}, 401 if is_wrong else 200)
            return self._render(request, "/sign-in", page)
        if len(self._sessions) >= _MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        key = secrets.token_urlsafe()
        name = form.get("name", "").strip()[:80]
        self._sessions[_digest(key)] = SignIn(name or "console", time.time() + _SESSION_SECONDS)
        is_ours = wanted.partition("?")[0] in (*self._menu, "/thread")
        response = _redirect(request, wanted if is_ours else "/")
        response.set_cookie(
            self._cookie,
            key,
            path=request.scope.get("root_path") or "/",
            secure=request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="strict",
        )
        return response

    def _sign_out(self, visit: Visit) -> Redirect:
        visit.session.expires = 0
        return Redirect("/sign-in")


def _digest(key: str) -> bytes:
    """Hash a session's key, so that the time of a look-up tells nothing of it."""
    return hashlib.sha256(key.encode()).digest()


def _here(request: Request, path: str) -> str:
    return address(path, **request.query_params)


def _redirect(request: Request, to: str) -> Response:
    return RedirectResponse(request.scope.get("root_path", "") + to, 303, _HEADERS)


async def _form(request: Request) -> dict[str, str]:
    fields = parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in fields}
