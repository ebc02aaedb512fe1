"""Who a request is from, and where their items are in the store."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from urllib.parse import quote


@dataclass(frozen=True, slots=True)
class Caller:
    """The user who sent a request, as an `identify` hook returns it.

    Example:
        Caller("ada", context={"customer": "ada"}, may_approve=True)

    Raises:
        ValueError: The user is empty, or is not a string.
    """

    user: str
    """The user whose threads and approvals the request reaches. Threads and decisions record this name."""
    _: KW_ONLY
    context: Any = field(default=None, repr=False)
    """The turn's `context=`, which is neither stored nor shown. By default, the agent's for this user."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """Values for the prompt's variables, which override those that the app was given."""
    may_approve: bool = False
    """Whether this user may approve the calls that wait on their threads. Anyone may reject their own."""
    is_reviewer: bool = False
    """Whether this user may see, decide and reconcile other users' calls. Their own take `may_approve`."""

    def __post_init__(self) -> None:
        if not (isinstance(self.user, str) and self.user):  # Callers without a name would share threads.
            raise ValueError("A Caller's user is a text that is not empty. To refuse a request, return None.")


def user_namespace(user: str, *labels: str) -> tuple[str, ...]:
    """The namespace in the store that a signed-in user's client knows by these labels.

    Example:
        def recall(state, config, runtime):
            settings = config["configurable"]
            notes = user_namespace(settings["user_id"], "notes")
            return {"notes": [item.value for item in runtime.store.search(notes)]}
    """
    return ("users", quote(user, safe="@").replace(".", "%2E"), *labels)  # No label may have a period.
