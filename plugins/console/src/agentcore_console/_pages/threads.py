"""The list of threads."""

from __future__ import annotations

from functools import partial

from agentcore.thread_index import ThreadIndex
from agentcore_console._pages.listing import list_threads
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Visit


def add_to(site: Site, index: ThreadIndex) -> None:
    site.add_page("/", partial(_show, index), menu="Threads", version=lambda visit: index.version())


def _show(index: ThreadIndex, visit: Visit) -> Page:
    return Page("threads.html", list_threads(index, visit))
