"""The threads that wait for a person."""

from __future__ import annotations

from functools import partial
from itertools import chain

from agentcore.chat_state import PENDING_LABEL
from agentcore.checkpoint.base import ThreadInfo
from agentcore.errors import JournalError
from agentcore_console._agents import Agents
from agentcore_console._listing import Listing, one_page
from agentcore_console._waiting import UNFINISHED, Standing, standing_of
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Visit


def add_to(site: Site, agents: Agents, listing: Listing) -> None:
    site.add_page("/inbox", partial(_show, agents), menu="Inbox", version=lambda visit: listing.version())


def _show(agents: Agents, visit: Visit) -> Page:
    saver = agents.saver

    def row_of(info: ThreadInfo) -> Standing | None:
        try:
            return standing_of(agents, info.id) or None
        except JournalError:  # The list of threads shows that it is damaged.
            return None

    start = visit.number("start") or 0
    # A chat may finish its turn with a call's outcome unknown, so finished threads count too, but last.
    finished = saver.list_threads(status="finished")
    threads = chain(
        saver.list_threads(status="paused"),
        saver.list_threads(status="finished", metadata={PENDING_LABEL: True}),
        chain.from_iterable(saver.list_threads(status=status) for status in UNFINISHED),
        (info for info in finished if not info.metadata.get(PENDING_LABEL)),
    )
    rows, later = one_page(threads, start, row_of)
    values = {"rows": rows, "start": start, "later": later}
    return Page("inbox.html", values)
