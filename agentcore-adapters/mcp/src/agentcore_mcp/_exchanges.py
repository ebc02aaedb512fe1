"""Follows one request through the SDK, which does not say how far a failed one came."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx2
from mcp import types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import MCPError

from agentcore.network import was_never_sent

from ._secrets import Secrets

_UNREADABLE = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR)

_current: ContextVar[Exchange | None] = ContextVar("mcp_exchange", default=None)


@dataclass(slots=True)
class Exchange:
    """One caller's requests, and what was seen of the latest one's HTTP response. Over stdio, nothing is."""

    secrets: Secrets
    takes_questions: bool = False
    """Whether the caller can pause for an answer, and so invites the server to ask."""
    on_challenge: Callable[[], object] | None = None
    """Is called when the server demands a sign-in."""
    tokens: Secrets = field(default_factory=Secrets)
    """The credentials that the request has carried. They are hidden even in a result."""
    status: int | None = None
    had_session: bool = False
    has_questions: bool = False
    """Whether the server has answered with questions, readable or not, and so has not finished the call."""
    is_foreign: bool = False
    """Whether the response was of a type that MCP does not use, such as a proxy's page."""

    def make_current(self) -> None:
        """Let the hooks below find this exchange. The SDK sends each request in its caller's context."""
        _current.set(self)

    @property
    def was_accepted(self) -> bool:
        return self.status is not None and self.status < 300

    @property
    def was_refused(self) -> bool:
        return self.status is not None and 300 <= self.status < 500

    @property
    def lost_session(self) -> bool:
        """Whether the server has forgotten the session. The protocol asks for 404, and many say 400."""
        return self.had_session and self.status in (400, 404)

    def may_have_run(self, error: BaseException) -> bool:
        """Whether `error` leaves open what the server did."""
        if self.was_refused or self.has_questions:
            return False
        if self.status is None and (isinstance(error, OAuthError) or was_never_sent(error.__cause__)):
            return False
        if self.is_foreign or (self.status or 0) >= 500:
            return True
        return not isinstance(error, MCPError) or error.code in _UNREADABLE

    def explain(self, error: BaseException) -> str:
        """The cause in a few words, with no secret."""
        while members := getattr(error, "exceptions", None):  # Task groups nest what they raise.
            error = members[0]
        if isinstance(error, OAuthError):
            text = f"{error} ({error.error_code})" if error.error_code else str(error)
        elif was_never_sent(error.__cause__):
            text = f"no connection: {error.__cause__}"
        elif isinstance(error, MCPError):
            text = error.message
        elif self.has_questions:
            text = "it has asked a question that cannot be read"
        elif isinstance(error, OSError) and error.strerror:
            text = error.strerror
        else:
            text = type(error).__name__  # The text of a validation error quotes its input.
        status = f"HTTP {self.status}: " if self.status and self.status >= 300 else ""
        return status + self.secrets.hide(text)[:2000].rstrip(".")


async def follow_request(message: Any, send: Callable[[Any], Any]) -> Any:
    """Middleware for the SDK's client, which invites questions and hides secrets in the result."""
    exchange = _current.get()
    if exchange is None or message.is_notification:
        return await send(message)
    exchange.status = None
    # Only the newer protocol has capabilities in each request. An older server would ask in mid-call.
    capabilities = message.meta.get(types.CLIENT_CAPABILITIES_META_KEY)
    if exchange.takes_questions and capabilities is not None:
        capabilities = {**capabilities, "elicitation": {"form": {}, "url": {}}}
        message = message.with_meta({types.CLIENT_CAPABILITIES_META_KEY: capabilities})
    result = await send(message)
    exchange.has_questions = result.get("resultType") == "input_required" and "inputRequests" in result
    secrets = exchange.secrets if result.get("isError") else exchange.tokens
    return secrets.hide_within(result)


async def note_request(request: httpx2.Request) -> None:
    """An httpx2 hook that notes a request's credentials, and forgets the response to its last try."""
    if exchange := _current.get():
        exchange.tokens = exchange.tokens.plus(Secrets.of_tokens(request.headers).values)
        exchange.secrets = exchange.secrets.plus(exchange.tokens.values)
        # After a 401 or a redirect, this try may well get through.
        if request.method == "POST" and not exchange.was_accepted:
            exchange.status = None


async def note_response(response: httpx2.Response, *, is_sse: bool) -> None:
    """An httpx2 hook that notes a response in the current exchange.

    Once a request is accepted, later responses are to other messages, such as the reply to a ping.
    """
    exchange = _current.get()
    if exchange is None or exchange.was_accepted:
        return
    if response.request.method != "POST" and (response.is_success or not is_sse):
        return
    kind = response.headers.get("content-type", "").lower()
    exchange.status = response.status_code
    exchange.had_session = "mcp-session-id" in response.request.headers
    is_receipt = is_sse and response.is_success  # That transport sends the answer on its stream.
    exchange.is_foreign = not (is_receipt or kind.startswith(("application/json", "text/event-stream")))
    if response.status_code == 401 and exchange.on_challenge:
        exchange.on_challenge()


def _hide_secrets(record: logging.LogRecord) -> bool:
    """A log filter that hides secrets in the lines about our own requests, as both libraries log URLs."""
    if exchange := _current.get():
        record.msg = exchange.secrets.hide(record.getMessage())
        record.args = None
    return True


for _name in ("httpx2", "mcp.client.sse", "mcp.client.streamable_http"):
    logging.getLogger(_name).addFilter(_hide_secrets)
