"""Tells a request that has failed from one that may have got through."""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType

from agentcore._contract.errors import ModelError

GATEWAY_FAILURES = frozenset({502, 504, 520, 524})
"""The HTTP statuses with which a proxy says that the service behind it gave no usable answer."""

# Classes are known by their names, so that no client is imported, and its forks and subclasses count too.
_NOT_SENT = frozenset(
    {
        *("ConnectError", "ConnectTimeout", "PoolTimeout"),  # httpx, requests
        *("ConnectTimeoutError", "EndpointConnectionError", "NewConnectionError"),  # urllib3, botocore
        *("ClientConnectorError", "ConnectionTimeoutError"),  # aiohttp
    }
)
_NO_ANSWER = frozenset(
    {
        *("NodeTimeoutError", "OutcomeUnknownError"),
        *("BrokenPipeError", "ConnectionAbortedError", "ConnectionResetError", "SSLEOFError"),
        *("TimeoutError", "TimeoutExpired"),
        *("BadStatusLine", "IncompleteRead", "IncompleteReadError", "SMTPServerDisconnected"),
        *("DecodingError", "ProtocolError", "ReadError", "TimeoutException", "WriteError"),  # httpx, urllib3
        *("ChunkedEncodingError", "ConnectionClosedError", "Timeout"),  # requests, botocore
        *("ClientOSError", "ClientPayloadError", "ServerDisconnectedError"),  # aiohttp
    }
)
_SOCKET_MODULES = ("asyncio", "builtins", "ssl")


def is_outcome_unknown(error: BaseException) -> bool:
    """Whether the work that raised `error` may have taken effect all the same.

    That is so after a timeout, a broken connection, a gateway's 502 or 504, and an `OutcomeUnknownError`,
    also when one of those is only the cause of `error`. A connection that was never made is a plain failure.
    It knows the errors of the standard library, httpx, requests, urllib3 and aiohttp, and so of SDKs on them.
    """
    callers = set(_callers_of_handler(error))
    seen: set[int] = set()

    def is_unknown(error: BaseException, is_connecting: bool) -> bool:
        """Judge one error and its causes. `is_connecting` says that an outer error was about connecting."""
        # A model's request changes nothing, whatever became of it.
        if id(error) in seen or isinstance(error, ModelError):
            return False
        seen.add(id(error))
        if error.__traceback__ and error.__traceback__.tb_frame in callers:
            return False  # A caller was handling it before this work began.
        names = class_names(error)
        if names & _NOT_SENT:
            is_connecting = True
        elif names & _NO_ANSWER or _has_gateway_status(error):
            # A client says when it was still connecting. The socket's own error beneath cannot.
            is_from_socket = type(error).__module__.startswith(_SOCKET_MODULES)
            if not (is_connecting and is_from_socket):
                return True
        return any(is_unknown(cause, is_connecting) for cause in _causes(error))

    return is_unknown(error, is_connecting=False)


def was_never_sent(error: BaseException | None) -> bool:
    """Whether `error` is an HTTP client's own report that its request did not leave, as for a refused port.

    The error's causes do not count: code that wraps such an error may have sent other requests before.
    """
    names = class_names(error)
    # httpx raises this only while it sets up a tunnel. The ProxyError of requests can come later too.
    is_tunnel_refused = {"ProxyError", "TransportError"} <= names
    return is_tunnel_refused or bool(names & _NOT_SENT)


def class_names(error: BaseException | None) -> set[str]:
    """Return the names of an error's class and of its bases."""
    return {base.__name__ for base in type(error).__mro__}


def _callers_of_handler(error: BaseException) -> Iterator[FrameType]:
    """Yield the frames above the one that has caught the error."""
    frame = error.__traceback__.tb_frame.f_back if error.__traceback__ else None
    while frame:
        yield frame
        frame = frame.f_back


def _causes(error: BaseException) -> list[BaseException]:
    """Return the errors that led to this one.

    `from None` hides a cause from a traceback, but does not undo the request, so such a cause counts too.
    """
    members = getattr(error, "exceptions", None)
    links = [error.__cause__, error.__context__, *error.args]
    if isinstance(members, tuple):  # It is a group.
        links += members
    return [link for link in links if isinstance(link, BaseException)]


def _has_gateway_status(error: BaseException) -> bool:
    """Whether the error, or the response that it carries, has one of the `GATEWAY_FAILURES`."""
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status", "http_status"):
            status = getattr(holder, name, None)
            if isinstance(status, int) and status in GATEWAY_FAILURES:
                return True
    return False
