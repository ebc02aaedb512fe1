"""Follows one request through the SDK, which does not say how far a failed one came."""

from __future__ import annotations

import logging
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2
from mcp import types
from mcp.shared.exceptions import MCPError

from agentcore.network import was_never_sent

from ._secrets import Secrets

_UNREADABLE = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR)

_current: ContextVar[ResponseTrace | None] = ContextVar("mcp_exchange", default=None)


@dataclass(slots=True)
class ResponseTrace:
    """What was seen of a request's HTTP response. Over stdio, nothing is."""

    secrets: Secrets
    status: int | None = None
    had_session: bool = False
    is_foreign: bool = False
    """Whether the response was of a type that MCP does not use, such as a proxy's page."""

    def make_current(self) -> None:
        """Let the hooks below find this exchange. The SDK sends each request in its caller's context."""
        _current.set(self)

    @property
    def was_refused(self) -> bool:
        return self.status is not None and 300 <= self.status < 500

    @property
    def lost_session(self) -> bool:
        """Whether the server has forgotten the session. The protocol asks for 404, and many say 400."""
        return self.had_session and self.status in (400, 404)

    def may_have_run(self, error: BaseException) -> bool:
        """Whether `error` leaves open what the server did."""
        if self.was_refused or (self.status is None and was_never_sent(error.__cause__)):
            return False
        if self.is_foreign or (self.status or 0) >= 500:
            return True
        return not isinstance(error, MCPError) or error.code in _UNREADABLE

    def explain(self, error: BaseException) -> str:
        """The cause in a few words, with no secret."""
        while members := getattr(error, "exceptions", None):  # Task groups nest what they raise.
            error = members[0]
        if was_never_sent(error.__cause__):
            text = f"no connection: {error.__cause__}"
        elif isinstance(error, MCPError):
            text = error.message
        elif isinstance(error, OSError) and error.strerror:
            text = error.strerror
        else:
            text = type(error).__name__  # The text of a validation error quotes its input.
        status = f"HTTP {self.status}: " if self.status and self.status >= 300 else ""
        return status + self.secrets.hide(text)[:2000].rstrip(".")


async def note_response(response: httpx2.Response) -> None:
    """An httpx2 hook that notes a response in the current exchange."""
    if (exchange := _current.get()) and response.request.method == "POST":
        kind = response.headers.get("content-type", "").lower()
        exchange.status = response.status_code
        exchange.had_session = "mcp-session-id" in response.request.headers
        exchange.is_foreign = not kind.startswith(("application/json", "text/event-stream"))


def _hide_secrets(record: logging.LogRecord) -> bool:
    """A log filter that hides secrets in the lines about our own requests, as both libraries log URLs."""
    if exchange := _current.get():
        record.msg = exchange.secrets.hide(record.getMessage())
        record.args = None
    return True


for _name in ("httpx2", "mcp.client.streamable_http"):
    logging.getLogger(_name).addFilter(_hide_secrets)
