"""OpenAI's routes."""

from __future__ import annotations

import time
from functools import partial
from typing import Any, get_args

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentcore.runs import IfBusy

from .._bodies import read_body
from .._caller import Caller
from .._failures import Failure, invalid_request
from .._site import Site
from .._threads import Thread, checked_name
from .exchanges import Exchange
from .requests import ChatBody, SentMessages, ignored_fields, read_conversation
from .resending import digest
from .responses import AsciiResponse, TurnResponse
from .retries import Attempt, key_of
from .threads import Threads
from .turns import ChatTurn, digest_of, temporary_thread

_INLINE_BYTES = 16 * 1024
"""A body up to this size takes less time to read than to hand to an OS thread."""


def routes(site: Site, *, trust_system: bool, keep_seconds: float) -> list[Route]:
    agents = {name: Threads(served, keep_seconds) for name, served in site.served.items() if served.agent}
    chats = _Chats(site, agents, system_role="system" if trust_system else "user")
    route = partial(site.route, is_repeatable=True)
    return [
        route("POST", "/v1/chat/completions", chats.complete),
        route("GET", "/v1/models", chats.list_models),
        route("GET", "/v1/models/{model:path}", chats.get_model),
    ]


class _Chats:
    """The handlers of OpenAI's own routes. Each agent is a model, and a graph is none."""

    def __init__(self, site: Site, agents: dict[str, Threads], *, system_role: str) -> None:
        self._site = site
        self._agents = agents
        self._system_role = system_role
        self._created = int(time.time())

    async def list_models(self, request: Request, caller: Caller) -> Response:
        return AsciiResponse({"object": "list", "data": list(map(self._describe_model, self._agents))})

    async def get_model(self, request: Request, caller: Caller) -> Response:
        if request.path_params["model"] not in self._agents:
            raise self._no_such_model()
        return AsciiResponse(self._describe_model(request.path_params["model"]))

    async def complete(self, request: Request, caller: Caller) -> Response:
        data = await request.body()
        if len(data) <= _INLINE_BYTES:
            body, sent, exchange = self._read(request, caller, data)
        else:
            body, sent, exchange = await run_in_threadpool(self._read, request, caller, data)
        if_busy = _if_busy(request, body)
        turn = ChatTurn(self._site, exchange, sent, if_busy=if_busy, system_role=self._system_role)
        return TurnResponse(self._site, exchange, turn.events(), body)

    def _read(self, request: Request, caller: Caller, data: bytes) -> tuple[ChatBody, SentMessages, Exchange]:
        body = read_body(ChatBody, data)
        threads = self._pick(body.model)
        ignored = ignored_fields(body, threads.served.name)
        sent = read_conversation(body)
        key = key_of(request)
        name = _thread_name(request, body)
        thread = temporary_thread(caller.user, key, sent) if name is None else Thread(caller.user, name)
        # Without a key, a field such as `user` or `seed` is all that sets equal messages apart.
        other_fields = key or body.model_extra
        request_digest = digest(threads.agent.name, caller.user, name, digest_of(sent), other_fields)
        return body, sent, Exchange(threads, caller, thread, Attempt.of(request, request_digest), ignored)

    def _pick(self, model: str | None) -> Threads:
        """Find the agent that a request names. The only one answers to any name that is not a graph's."""
        if model in self._agents:
            return self._agents[model]
        is_only_choice = len(self._agents) == 1 and model not in self._site.served
        if self._agents and (model is None or is_only_choice):
            return next(iter(self._agents.values()))
        raise self._no_such_model()

    def _describe_model(self, name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": self._created, "owned_by": "agentcore"}

    def _no_such_model(self) -> Failure:
        choices = ", ".join(map(repr, self._agents)) or "none"
        message = f"There is no such model. Only a ChatAgent is one, and this server has {choices}."
        return Failure(404, "model_not_found", message, "model")


def _thread_name(request: Request, body: ChatBody) -> str | None:
    """Return the thread that the request names in its body or a header, or None if it is stateless."""
    names = {name for name in (body.thread, *request.headers.getlist("x-thread-id")) if name is not None}
    if len(names) > 1:
        raise invalid_request("The request names two threads. Name one.", "thread")
    return checked_name(names.pop()) if names else None


def _if_busy(request: Request, body: ChatBody) -> IfBusy:
    """Return what is to become of the message on a busy thread. The field wins over the header."""
    choices: tuple[IfBusy, ...] = get_args(IfBusy)
    given = body.if_busy or request.headers.get("x-if-busy", "queue")
    for choice in choices:
        if choice == given:
            return choice
    raise invalid_request(f"if_busy is one of: {', '.join(choices)}.", "if_busy")
