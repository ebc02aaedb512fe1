"""The one rule for when a failed call to a provider is tried again."""

from __future__ import annotations

from agentcore._contract.errors import ModelError

_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 60.0


def retry_wait(error: ModelError, retries: int, max_retries: int) -> float | None:
    """Return the seconds to wait before trying again, after so many `retries`, or None to give up."""
    if not error.retryable or retries >= max_retries:
        return None
    if error.retry_after is not None:
        return max(error.retry_after, 0.0) if error.retry_after <= _LONGEST_WAIT_SECONDS else None
    from random import SystemRandom  # Not the shared generator: a retry must not shift a seeded program.

    backoff = min(_FIRST_WAIT_SECONDS * 2.0**retries, _LONGEST_WAIT_SECONDS)
    return backoff * SystemRandom().uniform(0.75, 1.25)
