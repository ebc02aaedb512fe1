"""What any adapter that calls a server needs, whichever HTTP library it uses."""

from __future__ import annotations

import json
import re
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar
from urllib.parse import quote, quote_plus, unquote, urlsplit

from agentcore._contract.errors import CutShortError, ModelError, SettingError, UnavailableError
from agentcore._contract.outcomes import GATEWAY_FAILURES, class_names, was_never_sent

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

__all__ = [
    "GATEWAY_FAILURES",
    "Origin",
    "PerLoop",
    "check_key",
    "decode_transport_error",
    "hide_secrets",
    "hide_url_secrets",
    "origin_of",
    "retry_after",
    "system_reason",
    "was_never_sent",
]

_T = TypeVar("_T")

_USUAL_PORTS = {"http": ":80", "https": ":443"}
_SHORTEST_SECRET = 6  # Hiding shorter ones would garble ordinary text.
# Each starts at a fixed mark, and takes all up to the next space, so that a long text is read once.
_URL_AUTHORITY = re.compile(r"://\S+")
_HOST = re.compile(r"([\w.-]+|\[[\w:]+\])(:\d+)?([/?#]|$)")
_URL_QUERY = re.compile(r"(?<=\S)[?#]\S+")
_PASSWORD_SETTING = re.compile(r"(password=)('[^']*'|\S+)", re.IGNORECASE)
# Classes are known by their names, as a caller's client may be built on httpx, one of its forks, or aiohttp.
_TIMEOUTS = frozenset({"APITimeoutError", "TimeoutError", "TimeoutException"})
_CONNECTION_FAILURES = frozenset({"APIConnectionError", "RequestError", "TransportError"})
_CLOSERS = "'\"`)]}>,.;:"


class Origin(NamedTuple):
    """The server that a URL leads to. It is all of the URL that is safe to print."""

    scheme: str
    address: str
    """The host in lower case, with its port unless that is the scheme's usual one."""


def origin_of(url: str) -> Origin | None:
    """The origin of a whole http or https URL, and None for any other text."""
    try:
        parts = urlsplit(url)
        _ = parts.port  # Reading it checks it.
    except ValueError:
        return None
    if parts.scheme not in _USUAL_PORTS or not parts.hostname or not url.isprintable() or " " in url:
        return None
    address = parts.netloc.rpartition("@")[2].lower()
    return Origin(parts.scheme, address.removesuffix(_USUAL_PORTS[parts.scheme]))


def check_key(key: str | None, setting: str) -> str | None:
    """The key without the space around it, or None if it is empty. Its SettingError names only `setting`."""
    key = (key or "").strip()
    if not re.fullmatch(r"[!-~]*", key):  # The HTTP library's own complaint would quote the key.
        raise SettingError(f"{setting} holds a space, or a character that no key has. Copy the key again.")
    return key or None


def hide_secrets(text: str, secrets: Iterable[str], *, mask: str = "***", is_cut: bool = False) -> str:
    """The text with `mask` for each secret of six or more characters, also as JSON or a URL spells it.

    A text that `is_cut` also loses the start of a secret from its end.
    """
    given = [secrets] if isinstance(secrets, str) else secrets
    forms = {form for secret in given for form in _spellings(secret)}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, mask)
    if is_cut:
        starts = (size for form in forms for size in range(4, len(form)) if text.endswith(form[:size]))
        text = text[: len(text) - max(starts, default=0)]
    return text


def hide_url_secrets(text: str) -> str:
    """The text with *** for the user, the password and the query of each URL in it.

    HTTP clients and database drivers quote addresses in their errors, and those hold keys.
    """
    text = _URL_AUTHORITY.sub(_hide_in_url, text)
    text = _URL_QUERY.sub(_hide_query, text)
    return _PASSWORD_SETTING.sub(r"\1***", text)


def _hide_in_url(match: re.Match[str]) -> str:
    url = match[0].rstrip(_CLOSERS)
    address = url.removeprefix("://")
    # A password may hold a / or a ? that nobody has escaped, but a path or a query may hold an @ too.
    if "@" in address and not _HOST.match(address):
        rest = address.rpartition("@")[2]
        address = f"***@{rest}" if _HOST.match(rest) else "***"
    place, mark, _ = address.partition("?")
    return f"://{place}{mark and '?***'}{match[0][len(url) :]}"


def _hide_query(match: re.Match[str]) -> str:
    """Of a path that is quoted without its host, or of a fragment."""
    query = match[0].rstrip(_CLOSERS)
    return f"{query[0]}***{match[0][len(query) :]}" if "=" in query else match[0]


def _spellings(secret: str) -> Iterable[str]:
    for plain in (secret, unquote(secret), secret.rpartition(" ")[2]):  # The last as after "Bearer".
        if len(plain) >= _SHORTEST_SECRET:
            escaped, data = json.dumps(plain)[1:-1], plain.encode(errors="replace")
            yield from (plain, escaped, escaped.replace("/", "\\/"), quote(data, safe=""), quote_plus(data))


def system_reason(error: BaseException) -> str | None:
    """What the operating system said of a failure, such as "Connection refused". It cannot hold a key."""
    reason = None
    cause: BaseException | None = error
    for _ in range(10):  # Causes can form a ring.
        if isinstance(cause, OSError) and cause.strerror:
            reason = cause.strerror
        cause = cause and (cause.__cause__ or cause.__context__)
    return reason


def decode_transport_error(
    error: BaseException, source: str, *, is_midway: bool = False, address: str = "the address"
) -> ModelError | None:
    """The error for a model's request that timed out or had no working connection. None for any other.

    `source` is the subject of the message, and `address` says what the user should check. `is_midway` says
    that the reply had begun. The message quotes nothing of `error`, which may hold a key.
    """
    names = class_names(error)
    if names & _TIMEOUTS:
        return UnavailableError(
            f"{source} did not answer in time. Check the address, or raise timeout or connect_timeout.",
            retryable=False,  # Each try would take as long again.
        )
    # Other libraries have a ClientError too, for a request that the server has refused.
    is_from_aiohttp = "ClientError" in names and type(error).__module__.startswith("aiohttp.")
    if not (names & _CONNECTION_FAILURES or is_from_aiohttp):
        return None
    reason = f" ({said})" if (said := system_reason(error)) else ""
    if is_midway:  # It is retried only if nothing of it was delivered.
        return CutShortError(
            f"{source} hung up before the end of its reply{reason}. Try again.", retryable=True
        )
    return UnavailableError(
        f"{source} cannot be reached, or hung up{reason}. Check the network, and {address}."
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds for which a response's headers ask to wait, or None."""
    from email.utils import parsedate_to_datetime

    values = {name.lower(): value.strip() for name, value in headers.items()}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", values.get(name, "")):
            return float(values[name]) / per_second
    try:
        return max(round(parsedate_to_datetime(values["retry-after"]).timestamp() - time.time()), 0)
    except (KeyError, ValueError, OverflowError):
        return None


class PerLoop(Generic[_T]):
    """One async client for each event loop, as a connection cannot move to another.

    `make` returns an async context manager, which is entered at a loop's first `get`, and left as it ends.
    """

    def __init__(self, make: Callable[[], AbstractAsyncContextManager[_T]]) -> None:
        self._make = make
        self._leases: dict[AbstractEventLoop, tuple[_T, AsyncGenerator[_T, None]]] = {}

    async def get(self) -> _T:
        """The running loop's client."""
        import asyncio

        leases, loop = self._leases, asyncio.get_running_loop()
        if loop not in leases:
            for other in list(leases):
                if other.is_closed():
                    leases.pop(other, None)
            lease = _lease(self._make())
            client = await anext(lease)
            if leases.setdefault(loop, (client, lease))[1] is not lease:  # Another task was quicker.
                await lease.aclose()
        return leases[loop][0]


async def _lease(manager: AbstractAsyncContextManager[_T]) -> AsyncGenerator[_T, None]:
    """Ties a client to the running loop, which closes its open async generators before it ends."""
    async with manager as client:
        yield client
