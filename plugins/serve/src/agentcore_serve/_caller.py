"""Who a request is from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Caller:
    """What an `identify` hook makes of a request."""

    user: str
    """Whose threads and approvals the request reaches. Its threads and decisions record it."""
    _: KW_ONLY
    context: Any = field(default=None, repr=False)
    """The turn's `context=`, which is neither stored nor shown. By default, the agent's for this user."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """For the prompt, over those that the app was given."""
    may_approve: bool = False
    """Whether this user may approve the calls that wait on their threads. Anyone may reject their own."""

    def __post_init__(self) -> None:
        if not (isinstance(self.user, str) and self.user):  # Callers without a name would share threads.
            raise ValueError("A Caller's user is a text that is not empty. To refuse a request, return None.")
