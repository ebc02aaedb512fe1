"""The list of threads."""

from __future__ import annotations

from functools import partial

from agentcore_console._listing import STATUSES, Listing
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Visit


def add_to(site: Site, listing: Listing) -> None:
    site.add_page("/", partial(_show, listing), menu="Threads", version=lambda visit: listing.version())


def _show(listing: Listing, visit: Visit) -> Page:
    start = visit.number("start") or 0
    words = visit.query.get("q", "")
    status = visit.query.get("status", "")
    rows, later = listing.search(words, status, start)
    values = {"rows": rows, "start": start, "later": later, "q": words, "status": status}
    return Page("threads.html", {**values, "statuses": STATUSES})
