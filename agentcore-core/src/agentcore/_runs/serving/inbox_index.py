"""Keeps track of which inboxes have work, by watching the checkpointer's index."""

from __future__ import annotations

import heapq
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile

from agentcore._journal.log.inboxes import OPEN
from agentcore._journal.log.queues import off_loop
from agentcore._journal.log.records import ThreadInfo
from agentcore._journal.log.storage import Storage
from agentcore._runs.inbox.store import Inboxes, Summary

POLL_SECONDS = 0.2
_SURVEY_SECONDS = 10.0
"""How often all open inboxes are read. That finds what a slow commit or a slow clock has hidden."""
_OVERLAP_SECONDS = 1.0
"""How far before the last look the next one reads."""
_CPU_SHARE = 0.02
"""Of one core, which either kind of look may take. With very many open inboxes, they come less often."""


class InboxIndex:
    """The open inboxes of one agent or graph. Those that other processes have closed stay until a survey."""

    def __init__(self, storage: Storage, names: Sequence[str], origin: str | None) -> None:
        """With an `origin`, it has only the inboxes with work of that."""
        self._storage = storage
        self._names = names
        self._origin = origin
        self._open: dict[str, Summary] = {}
        self._by_user: dict[str, dict[str, Summary]] = {}
        self._by_server: dict[str, dict[str, Summary]] = {}
        self._timers: list[tuple[float, str]] = []
        """A heap of the unserved inboxes by when they are due. It may have outdated entries."""
        self._looked_at = 0.0
        self._next_survey = 0.0
        self._noted: set[str] | None = None
        """During a look, the threads of which this process has later news than that may bring."""

    async def look(self, inboxes: Inboxes) -> float:
        """Take in what has changed, and return the seconds until the next look."""
        began = time.time()
        is_survey = time.monotonic() >= self._next_survey
        since = 0.0 if is_survey else self._looked_at - _OVERLAP_SECONDS
        noted = self._noted = set()
        try:
            found, cost = await off_loop(self._storage, _read, inboxes, since)
        finally:
            self._noted = None
        self._looked_at = began
        if is_survey:
            self._next_survey = time.monotonic() + max(_SURVEY_SECONDS, cost / _CPU_SHARE)
            for thread in self._open.keys() - {summary.thread for summary in found} - noted:
                self.forget(thread)
            self._timers = sorted({timer for timer in self._timers if self._is_current(*timer)})
        for summary in found:
            if summary.thread not in noted:
                self._add(summary)
        return POLL_SECONDS if is_survey else max(POLL_SECONDS, cost / _CPU_SHARE)

    def note(self, thread: str, info: ThreadInfo) -> None:
        """Take in an inbox's entry that this process has just read or written."""
        if self._noted is not None:
            self._noted.add(thread)
        self.forget(thread)
        if info.status == OPEN:
            self._add(Summary.of(info))

    def forget(self, thread: str) -> None:
        if summary := self._open.pop(thread, None):
            for table, key in ((self._by_user, summary.user), (self._by_server, summary.server)):
                if key:
                    del table[key][thread]
                    if not table[key]:
                        del table[key]

    def is_open(self, thread: str) -> bool:
        return thread in self._open

    def of_user(self, user: str) -> list[Summary]:
        return list(self._by_user.get(user, {}).values())

    def servers(self) -> list[str]:
        return list(self._by_server)

    def served_by(self, server: str) -> list[Summary]:
        return list(self._by_server.get(server, {}).values())

    def take_due(self, now: float) -> Iterator[str]:
        """The unserved threads whose time has come. Each is forgotten, until it is seen again."""
        while self._timers and self._timers[0][0] <= now:
            due_at, thread = heapq.heappop(self._timers)
            if self._is_current(due_at, thread):
                self.forget(thread)
                yield thread

    def _is_current(self, due_at: float, thread: str) -> bool:
        summary = self._open.get(thread)
        return summary is not None and not summary.server and summary.due_at == due_at

    def _add(self, summary: Summary) -> None:
        thread = summary.thread
        known = self._open.get(thread)
        if summary.name not in self._names or known == summary:
            return
        self.forget(thread)
        if self._origin and self._origin not in summary.origins:
            return
        self._open[thread] = summary
        if summary.user:
            self._by_user.setdefault(summary.user, {})[thread] = summary
        if summary.server:
            self._by_server.setdefault(summary.server, {})[thread] = summary
        else:
            heapq.heappush(self._timers, (summary.due_at, thread))


def _read(inboxes: Inboxes, since: float) -> tuple[list[Summary], float]:
    """The open inboxes that have changed since then, and the CPU time that it took to read them."""
    began = time.thread_time()
    recent = takewhile(lambda info: info.microseconds >= since * 1e6, inboxes.find(OPEN))
    return list(map(Summary.of, recent)), time.thread_time() - began
