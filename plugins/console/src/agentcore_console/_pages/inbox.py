"""The threads that wait for a person."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from functools import partial

from agentcore.errors import JournalError
from agentcore.thread_index import ThreadIndex
from agentcore_console._pages.listing import list_threads
from agentcore_console._running.agents import Agents
from agentcore_console._running.standing import Standing, standing_of
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Visit


def add_to(site: Site, agents: Agents, index: ThreadIndex) -> None:
    site.add_page(
        "/inbox", partial(_show, agents, index), menu="Inbox", version=partial(_version, agents, index)
    )


def _version(agents: Agents, index: ThreadIndex, visit: Visit) -> Hashable:
    """A card goes as soon as its decision is queued, which changes only the thread's runs."""
    page = list_threads(index, visit, needing_person=True)["page"]
    runs = (agents.backlog.read(found.thread.info.id).version for found in page.threads)
    return (index.version(), *runs)


def _show(agents: Agents, index: ThreadIndex, visit: Visit) -> Page:
    values = list_threads(index, visit, needing_person=True)
    rows: list[Standing] = []
    for found in values["page"].threads:
        with suppress(JournalError):  # The list of threads shows that it is damaged.
            if standing := standing_of(agents, found.thread.info.id):
                rows.append(standing)
    # Not by its last change, so that neither a decision nor a customer's message moves a thread's cards.
    rows.sort(key=lambda row: (row.needs_decision, str(row.waits_since)), reverse=True)
    return Page("inbox.html", {**values, "rows": rows})
