"""A toolset's connection to its server: its sessions, and what each failure of a request means."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

from mcp import Client, types
from mcp.shared.exceptions import MCPError

from agentcore import OutcomeUnknownError, ToolError

from ._credentials import Credentials
from ._endpoints import Endpoint
from ._exchanges import Exchange
from ._sessions import Session, stop, submit

T = TypeVar("T")


class Connection:
    """A server's sessions, one for each caller's credentials. Any OS thread or event loop may use it."""

    def __init__(self, endpoint: Endpoint, connect_timeout: float, max_sessions: int = 1) -> None:
        self.endpoint = endpoint
        self._connect_timeout = connect_timeout
        self._max_sessions = max_sessions
        self._sessions: dict[Credentials, Session] = {}
        """Those that take calls, with the one that was last used at the end."""
        self._running: set[Session] = set()
        """These, and the retired ones that still finish a call."""

    def start(self, credentials: Credentials) -> Future[Session]:
        """Begin to connect, unless that is done."""

        async def connect() -> Session:
            session = self._session_for(credentials)
            async with session.borrow():
                return session

        return submit(connect())

    def wait_for(self, connecting: Future[Session]) -> Session:
        """Return what `start` has begun once it is connected, or raise ToolError."""
        try:
            return connecting.result()
        except BaseException:  # Such as Ctrl-C.
            connecting.cancel()
            self.close()
            raise

    def close(self) -> None:
        stop(list(self._running))

    async def send(
        self,
        subject: str,
        request: Callable[[Client], Awaitable[T]],
        credentials: Credentials,
        *,
        takes_questions: bool = False,
    ) -> T:
        """Make a request with the client that has these credentials. Cancelling tells the server to stop.

        Raises:
            OutcomeUnknownError: The answer is lost.
            ToolError: The request did not run, or the server has answered it with an error.
        """
        return await asyncio.wrap_future(submit(self._send(subject, request, credentials, takes_questions)))

    def _session_for(self, credentials: Credentials) -> Session:
        """Return the caller's session, or start one. The one that was used longest ago makes room."""
        session = self._sessions.pop(credentials, None)
        if session is None or not session.is_usable:
            session = self._new_session(credentials)
        self._sessions[credentials] = session
        if len(self._sessions) > self._max_sessions:
            ended = [key for key, each in self._sessions.items() if not each.is_usable]
            for key in ended:
                del self._sessions[key]
            if not ended:
                self._sessions.pop(next(iter(self._sessions))).retire()
        return session

    def _new_session(self, credentials: Credentials) -> Session:
        session = Session(self.endpoint, credentials, self._connect_timeout)
        running = self._running  # The callback must not keep the connection from being collected.
        running.add(session)
        finalizer = weakref.finalize(self, session.stop_soon)
        session.ended.add_done_callback(lambda _: finalizer.detach())
        session.ended.add_done_callback(lambda _: running.discard(session))
        return session

    async def _send(
        self,
        subject: str,
        request: Callable[[Client], Awaitable[T]],
        credentials: Credentials,
        takes_questions: bool,
        *,
        may_renew: bool = True,
    ) -> T:
        """Make the request on the sessions' loop, and once more if the server has forgotten the session."""
        session = self._session_for(credentials)
        exchange = Exchange(self.endpoint.secrets(credentials), takes_questions)
        exchange.make_current()
        async with session.borrow() as client:
            try:
                return await request(client)
            except Exception as error:
                may_have_run = exchange.may_have_run(error)
                cause = exchange.explain(error)
                if _lacks_capability(error) and not takes_questions:
                    cause += ". If it has a question, only a run with a thread can pause for that"
            if exchange.lost_session:
                session.retire()
        if exchange.lost_session and may_renew:  # It has restarted, and turned the request away unread.
            return await self._send(subject, request, credentials, takes_questions, may_renew=False)
        server = f"the MCP server {self.endpoint.label}"
        if may_have_run:
            raise OutcomeUnknownError(
                f"No answer to {subject} came from {server} ({cause}). It may have run."
            )
        raise ToolError(f"The call of {subject} on {server} failed: {cause}.")


def _lacks_capability(error: Exception) -> bool:
    return isinstance(error, MCPError) and error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY
