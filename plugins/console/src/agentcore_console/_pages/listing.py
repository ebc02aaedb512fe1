"""What the list of threads and the inbox share: their filters, and their pages."""

from __future__ import annotations

from typing import Any

from agentcore import AgentCoreError
from agentcore.thread_index import ThreadIndex
from agentcore_console._web.views import Visit

STATUSES = ("running", "dispatched", "paused", "failed", "crashed", "stopped", "finished")
_FAILED_CALLS = "failed-calls"
"""Stands among the statuses: a thread goes on after a failed call, and mostly finishes."""


def list_threads(index: ThreadIndex, visit: Visit, *, needing_person: bool = False) -> dict[str, Any]:
    """Find the threads that an address asks for, and return them with the values of listing.html."""
    filters = {name: visit.query.get(name, "") for name in ("q", "status", "user", "agent")}
    status = filters["status"]
    if status not in ("", _FAILED_CALLS, *STATUSES):
        raise AgentCoreError(
            f"In the address, status must be one of {', '.join(STATUSES)} or {_FAILED_CALLS}."
        )
    page = index.search(
        filters["q"],
        status=status if status in STATUSES else None,
        with_failed_calls=status == _FAILED_CALLS,
        user=filters["user"] or None,
        agent=filters["agent"] or None,
        needing_person=needing_person,
        before=visit.query.get("before") or None,
    )
    return {
        "page": page,
        "filters": filters,
        "is_filtered": any(filters.values()),
        "is_first_page": not visit.query.get("before"),
        "statuses": STATUSES,
        "agent_names": index.list_agents(),
        "behind": index.behind,
    }
