"""One connection to a server from start to end, and the event loop on which all of them live."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import math
import os
import threading
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from typing import Any, TypeVar

import anyio
from mcp import Client, types

from agentcore import ToolError

from ._credentials import Credentials
from ._endpoints import Endpoint, Streams
from ._exchanges import Exchange, follow_request
from ._listing import ToolSieve, all_pages

T = TypeVar("T")

_SIGN_IN_SECONDS = 300.0
"""How long the SDK waits for the browser."""
_EXIT_SECONDS = 10.0
"""Longer than the SDK takes to ask, tell and force a process to end."""

_live: set[Session] = set()
_inherited: list[object] = []
_loop: asyncio.AbstractEventLoop | None = None
_loop_lock = threading.Lock()


class Session:
    """One session with a server under one caller's credentials, from connecting to its end.

    The SDK's client must be entered and left in one task, so one task owns it, and calls borrow it.
    Everything but `stop_soon` and `ended` must be used on the loop of `submit`.
    """

    def __init__(self, endpoint: Endpoint, credentials: Credentials, connect_timeout: float) -> None:
        self.tools: list[types.Tool] = []
        self.sieve = ToolSieve()
        self.ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._endpoint = endpoint
        self._credentials = credentials
        self._connect_timeout = connect_timeout
        self._loop = asyncio.get_running_loop()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + connect_timeout)
        self._settled = asyncio.Event()
        self._client: Client | None = None
        self._problem = "it was closed"
        self._calls = 0
        self._is_retired = False
        _live.add(self)
        # In an empty context, as the task outlives its first caller.
        self._owner = Context().run(asyncio.create_task, self._hold_client())

    @property
    def is_usable(self) -> bool:
        return self in _live and not (self._is_retired or self._scope.cancel_called)

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[Client]:
        """Lend the client once it is connected, or raise ToolError. The session lasts while it is lent."""
        self._calls += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise ToolError(f"Cannot connect to the MCP server {self._endpoint.label}: {self._problem}.")
            yield self._client
        finally:
            self._calls -= 1
            if self._is_retired:
                self.retire()

    def retire(self) -> None:
        """Take no more calls, and end after those under way."""
        self._is_retired = True
        if not self._calls:
            self._scope.cancel()

    def stop_soon(self) -> None:
        """Ask the session to end, from any OS thread. It takes no lock, as the garbage collector calls it."""
        if self in _live:
            self._loop.call_soon_threadsafe(self._scope.cancel)

    async def _hold_client(self) -> None:
        """Connect, list the tools, and keep the client open until the session is stopped."""
        exchange = Exchange(self._endpoint.secrets(self._credentials), on_challenge=self._allow_for_sign_in)
        exchange.make_current()
        client = Client(
            self._transport(),
            cache=None,
            middleware=[self.sieve, follow_request],
            validate_tool_results=False,  # A tool that has run must not fail over the shape of its result.
        )
        try:
            with self._scope:
                async with client:
                    self.tools = await _list_tools(client)
                    self._client = client
                    self._scope.deadline = math.inf
                    self._settled.set()
                    await anyio.sleep_forever()
            if anyio.current_time() >= self._scope.deadline:
                self._problem = f"no answer within the connect_timeout of {self._connect_timeout:g} s"
        except Exception as error:
            self._problem = f"{exchange.explain(error)}. {self._endpoint.advice(exchange.status)}"
        finally:
            _live.discard(self)
            self._settled.set()
            self.ended.set_result(None)

    def _allow_for_sign_in(self) -> None:
        """Keep the time that a person spends in the browser out of the connect_timeout."""
        if self._client is None:
            self._scope.deadline = anyio.current_time() + _SIGN_IN_SECONDS + self._connect_timeout

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Streams]:
        """Open the endpoint's transport, and retire the session when the server ends it.

        The next call then is not sent to a server that is gone, and so is not lost.
        """
        sender, receiver = anyio.create_memory_object_stream[Any]()

        async def relay(incoming: Any) -> None:
            with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    await sender.send(message)
            self.retire()

        transport = self._endpoint.transport(self._credentials, end=self._scope.cancel)
        with sender, receiver:
            async with transport as (incoming, outgoing), anyio.create_task_group() as tasks:
                tasks.start_soon(relay, incoming)
                yield receiver, outgoing
                tasks.cancel_scope.cancel()


async def _list_tools(client: Client) -> list[types.Tool]:
    # A server may have only resources or prompts, and some have tools without saying so.
    pages = await all_pages(client.list_tools, is_optional=client.server_capabilities.tools is None)
    return [tool for page in pages for tool in page.tools]


def submit(coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    """Run a coroutine on a loop of our own, which no caller can block or close."""
    global _loop
    with _loop_lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="agentcore-mcp", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(coroutine, _loop)


def stop(sessions: list[Session]) -> None:
    """End these sessions, and wait until their processes are gone."""
    sessions = [session for session in sessions if session in _live]
    for session in sessions:
        session.stop_soon()
    concurrent.futures.wait([session.ended for session in sessions], _EXIT_SECONDS)


def _forget_parent() -> None:
    """Make a forked child connect anew. It keeps what it inherited, as collecting that would close it."""
    global _loop, _loop_lock
    _inherited.extend([_loop, *_live])
    _live.clear()
    _loop = None
    _loop_lock = threading.Lock()


atexit.register(lambda: stop(list(_live)))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
