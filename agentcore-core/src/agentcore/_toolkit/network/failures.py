"""Reads why a request failed, and when it may be tried again."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping

from agentcore._contract.errors import CutShortError, ModelError, UnavailableError
from agentcore._contract.outcomes import class_names, was_never_sent

# Classes are known by their names, as a caller's client may be built on httpx, one of its forks, or aiohttp.
_TIMEOUTS = frozenset({"APITimeoutError", "TimeoutError", "TimeoutException"})
_CONNECTION_FAILURES = frozenset({"APIConnectionError", "RequestError", "TransportError"})


def system_reason(error: BaseException) -> str | None:
    """Return what the operating system said of a failure, such as "Connection refused", or None.

    Unlike the message of an HTTP library, it cannot hold a key.
    """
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
    """Turn an HTTP client's timeout or connection failure into a model's error.

    Args:
        error: What the client raised. The message quotes nothing of it, since it may hold a key.
        source: The subject of the message, such as the provider's name.
        is_midway: Whether the reply had begun.
        address: What the message tells the user to check, such as a setting's name.

    Returns:
        The error to raise, or None if `error` is of another kind.
    """
    names = class_names(error)
    if names & _TIMEOUTS:
        if was_never_sent(error) or was_never_sent(error.__cause__):  # An SDK wraps its client's error.
            return UnavailableError(
                f"{source} cannot be reached in time. Check the network and {address}, "
                "or raise connect_timeout."
            )
        return UnavailableError(
            f"{source} did not answer in time. Check the address, or raise timeout.",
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
    """Return the seconds for which a response's headers ask to wait, or None."""
    from email.utils import parsedate_to_datetime

    values = {name.lower(): value.strip() for name, value in headers.items()}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", values.get(name, "")):
            return float(values[name]) / per_second
    try:
        return max(round(parsedate_to_datetime(values["retry-after"]).timestamp() - time.time()), 0)
    except (KeyError, ValueError, OverflowError):
        return None
