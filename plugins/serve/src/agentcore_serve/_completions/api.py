"""The routes under /v1."""

from __future__ import annotations

import time
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentcore import ChatAgent, event_to_dict

from .._bodies import read_body
from .._caller import Caller
from .._failures import Failure
from .._site import Handler, Site
from .._threads import Thread, checked_name
from .requests import ChatBody, DecisionBody, ignored_fields, read_conversation
from .resending import digest, is_instructions
from .responses import AsciiResponse, TurnResponse, describe_approval
from .retries import Attempt
from .threads import Threads
from .turns import Events, ServedTurn, TurnRunner, digest_of, temporary_thread


def routes(site: Site, *, trust_system: bool, keep_seconds: float) -> list[Route]:
    served = next((each for each in site.served.values() if each.agent), None)
    if served is None or served.agent is None:
        return []
    threads = Threads(served.agent, keep_seconds, are_private=served.is_in_memory)
    turns = TurnRunner(served.agent, threads, site.variables, trust_system=trust_system)
    return _Api(served.agent, threads, turns, site).routes()


class _Api:
    """The routes under /v1 and their handlers."""

    def __init__(self, agent: ChatAgent[Any], threads: Threads, turns: TurnRunner, site: Site) -> None:
        self._agent = agent
        self._threads = threads
        self._turns = turns
        self._site = site
        self._model = {
            "id": agent.name,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "agentcore",
        }

    def routes(self) -> list[Route]:
        return [
            self._route("GET", "/v1/models", self._list_models),
            self._route("GET", "/v1/models/{model:path}", self._get_model),
            self._route("POST", "/v1/chat/completions", self._chat),
            self._route("GET", "/v1/approvals", self._list_approvals),
            self._route("GET", "/v1/threads/{thread}", self._get_thread),
            self._route("POST", "/v1/threads/{thread}/approvals/{approval}", self._decide),
        ]

    def _route(self, method: str, path: str, handle: Handler) -> Route:
        async def sweep_and_handle(request: Request, caller: Caller) -> Response:
            await self._threads.sweep()
            return await handle(request, caller)

        return self._site.route(method, path, sweep_and_handle)

    async def _list_models(self, request: Request, caller: Caller) -> Response:
        return AsciiResponse({"object": "list", "data": [self._model]})

    async def _get_model(self, request: Request, caller: Caller) -> Response:
        if request.path_params["model"] != self._agent.name:
            raise Failure(404, "model_not_found", f"The one model here is {self._agent.name!r}.", "model")
        return AsciiResponse(self._model)

    async def _chat(self, request: Request, caller: Caller) -> Response:
        return await run_in_threadpool(self._read_chat, request, caller, await request.body())

    def _read_chat(self, request: Request, caller: Caller, data: bytes) -> Response:
        """Read a request into the response that will run its turn. A large body makes this slow."""
        body = read_body(ChatBody, data)
        ignored = ignored_fields(body, self._agent.name)
        sent = read_conversation(body)
        key = _key_of(request)
        name = _thread_name(request, body)
        thread = temporary_thread(caller.user, key, sent) if name is None else Thread(caller.user, name)
        # Without a key, a field such as `user` or `seed` is all that sets equal messages apart.
        request_digest = digest(self._agent.name, caller.user, name, digest_of(sent), key or body.model_extra)
        attempt = Attempt(request_digest, key, _says_retry(request))
        turn = ServedTurn(caller, thread, attempt, ignored)
        return self._respond(turn, self._turns.chat(turn, sent), body)

    async def _decide(self, request: Request, caller: Caller) -> Response:
        thread = await self._threads.existing(caller.user, request.path_params["thread"])
        approval_id = request.path_params["approval"]
        body = await run_in_threadpool(read_body, DecisionBody, await request.body())
        attempt = Attempt(digest(thread.id, approval_id), _key_of(request), _says_retry(request))
        turn = ServedTurn(caller, thread, attempt)
        return self._respond(turn, self._turns.decide(turn, approval_id, body), body)

    async def _list_approvals(self, request: Request, caller: Caller) -> Response:
        threads = await self._threads.paused(caller.user)
        waiting = [approval for thread in threads for approval in await self._pending(thread)]
        return AsciiResponse({"object": "list", "data": waiting})

    async def _get_thread(self, request: Request, caller: Caller) -> Response:
        """Describe a thread. Tools' results are left out: they may hold more than the user should see."""
        thread = await self._threads.existing(caller.user, request.path_params["thread"])
        messages = [
            {"role": message.role, "content": message.to_dict()["content"]}
            for message in await self._agent.ahistory(thread.id)
            if message.role in ("user", "assistant") and message.content and not is_instructions(message)
        ]
        unknown = [event_to_dict(call) for call in await self._agent.aunknown(thread.id)]
        return AsciiResponse(
            {
                "id": thread.name,
                "messages": messages,
                "pending": await self._pending(thread),
                "unknown": unknown,
            }
        )

    async def _pending(self, thread: Thread) -> list[dict[str, Any]]:
        return [describe_approval(approval, thread) for approval in await self._agent.apending(thread.id)]

    def _respond(self, turn: ServedTurn, events: Events, body: ChatBody | DecisionBody) -> Response:
        return TurnResponse(
            turn, events, self._agent.name, stream=bool(body.stream), with_usage=body.wants_usage
        )


def _thread_name(request: Request, body: ChatBody) -> str | None:
    """Return the thread that the request names in its body or a header, or None if it is stateless."""
    names = {name for name in (body.thread, *request.headers.getlist("x-thread-id")) if name is not None}
    if len(names) > 1:
        raise Failure(400, "invalid_request", "The request names two threads. Name one.", "thread")
    return checked_name(names.pop()) if names else None


def _key_of(request: Request) -> str | None:
    """Return the digest of the request's Idempotency-Key, if it has one."""
    key = request.headers.get("idempotency-key")
    return digest(key) if key else None


def _says_retry(request: Request) -> bool:
    """Whether the client says that this is a retry. OpenAI's libraries count theirs in a header."""
    return request.headers.get("x-stainless-retry-count", "0") != "0"
