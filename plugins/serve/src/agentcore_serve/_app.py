"""The ASGI app and its routes."""

from __future__ import annotations

import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from agentcore import ChatAgent, SettingError, asgi, event_to_dict
from agentcore.checkpoint.memory import InMemorySaver

from ._caller import Caller
from ._failures import Failure, failure_from
from ._requests import ChatBody, DecisionBody, ignored_fields, read_body, read_conversation
from ._resending import digest, is_instructions
from ._responses import AsciiResponse, TurnResponse, describe_approval
from ._retries import Attempt
from ._threads import Thread, Threads, checked_name
from ._turns import Events, ServedTurn, TurnRunner, digest_of, temporary_thread

if TYPE_CHECKING:
    from typing_extensions import Unpack

Identify = Callable[[Request], Caller | Awaitable[Caller | None] | None]

MAX_BODY = 20 * 1024 * 1024
_TOKEN_HOLDER = Caller("default", may_approve=True)


def create_app(
    agent: ChatAgent[Any],
    *,
    token: str | None = None,
    identify: Identify | None = None,
    variables: Mapping[str, Any] | None = None,
    trust_system: bool = False,
    keep_seconds: float = 24 * 60 * 60,
    **guard: Unpack[asgi.GuardSettings],
) -> ASGIApp:
    """Make an ASGI app that serves the agent as OpenAI's Chat Completions under /v1.

    The app can be run or mounted. It needs a `token`, an `identify` hook, or both.

    Example:
        app = create_app(agent, token=os.environ["AGENTCORE_SERVE_TOKEN"])

    Args:
        agent: The agent to serve. If it has no checkpointer, its threads stay in the app's memory.
        token: The bearer token that every request must carry.
        identify: A function, sync or async, that turns Starlette's request into a `Caller`, or into None
            to refuse it. Without it, everyone who has the token is the user "default".
        variables: Values for the prompt's variables. A caller's own override them.
        trust_system: Whether a client's system messages keep their role. Otherwise they speak as the user.
        keep_seconds: How long the thread of a stateless request is kept without a change, if it is still
            needed after its reply.
        **guard: The settings of `agentcore.asgi.Guard`, such as `hosts`, `origins` and `max_body`.

    Raises:
        SettingError: The agent is not a `ChatAgent`, there is neither a token nor a hook, or a setting
            is invalid.
    """
    if not isinstance(agent, ChatAgent):
        raise SettingError(f"Only a ChatAgent can be served, and this is a {type(agent).__name__}.")
    if token is None and identify is None:
        raise SettingError(
            "Anyone could use this agent. Give token=, or an identify= hook that signs users in."
        )
    if identify is not None and not callable(identify):
        raise SettingError(f"The identify hook is a {type(identify).__name__}. Give a function of a request.")
    if not keep_seconds > 0:
        raise SettingError(f"keep_seconds must be more than 0, not {keep_seconds}.")
    owned = ExitStack()
    lacks_checkpointer = not agent.graph.checkpointer
    if lacks_checkpointer:  # Its own memory cannot be listed or swept from outside.
        agent = owned.enter_context(agent.variant(checkpointer=InMemorySaver()))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await run_in_threadpool(owned.close)

    threads = Threads(agent, keep_seconds, are_private=lacks_checkpointer)
    turns = TurnRunner(agent, threads, dict(variables or {}), trust_system=trust_system)
    routes = _Api(agent, threads, turns, identify or _token_holder).routes()
    app = Starlette(routes=routes, exception_handlers={HTTPException: _no_such_route}, lifespan=lifespan)
    guard.setdefault("max_body", MAX_BODY)
    return asgi.Guard(app, token=token, **guard)


class _Api:
    """The routes under /v1 and their handlers."""

    def __init__(
        self, agent: ChatAgent[Any], threads: Threads, turns: TurnRunner, identify: Identify
    ) -> None:
        self._agent = agent
        self._threads = threads
        self._turns = turns
        self._identify = identify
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

    def _route(
        self, method: str, path: str, handle: Callable[[Request, Caller], Awaitable[Response]]
    ) -> Route:
        """Make a route that identifies the caller first, and answers any error in OpenAI's shape."""

        async def endpoint(request: Request) -> Response:
            try:
                caller = await self._caller(request)
                await self._threads.sweep()
                return await handle(request, caller)
            except Exception as error:
                return failure_from(error).response()

        return Route(path, endpoint, methods=[method])

    async def _caller(self, request: Request) -> Caller:
        """Ask the identify hook who sent the request. A sync hook runs off the event loop."""
        if inspect.iscoroutinefunction(self._identify):
            found: object = self._identify(request)
        else:
            found = await run_in_threadpool(self._identify, request)
        caller = await found if inspect.isawaitable(found) else found
        if caller is None:
            raise Failure(401, "invalid_api_key", "The server does not know you. Check your key.")
        if not isinstance(caller, Caller):
            raise SettingError(
                f"The identify hook must return a Caller or None, not {type(caller).__name__}."
            )
        return caller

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


async def _token_holder(request: Request) -> Caller:
    return _TOKEN_HOLDER


async def _no_such_route(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 404
    message = "There is no such route. This server speaks Chat Completions: POST /v1/chat/completions."
    return Failure(status, "unknown_route", message).response()
