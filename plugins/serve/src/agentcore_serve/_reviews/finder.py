"""Finds what waits for a person on the served threads: approvals, and outcomes that are unknown."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from itertools import chain, takewhile

from agentcore.chat_state import PENDING_LABEL, unknown_calls
from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
from agentcore.errors import JournalError

from .._served import Served
from .._threads import Thread

_CLOCK_MARGIN_MICROSECONDS = 60_000_000
"""How much earlier than the newest entry of the index another server may still date one."""


def _has_unknown_outcome(saver: BaseCheckpointSaver, thread: str) -> bool:
    """Whether a chat's thread has a call that may or may not have taken effect. This blocks."""
    try:
        overview = saver.read_thread(thread)
    except JournalError:  # It has no record yet, or is damaged.
        return False
    return bool(overview.unknown_effects or unknown_calls(overview.values.get("messages", ())))


class Finder:
    """Singles out the threads of one checkpointer that may wait for a person. Its methods block."""

    def __init__(self, served: Sequence[Served]) -> None:
        """All of the `served` have the same checkpointer."""
        self.saver = served[0].saver
        self._served = served
        self._lock = threading.Lock()
        self._read_until = 0
        """The time of the newest entry in the index that has been looked at."""
        self._recent: set[tuple[str, int]] = set()
        self._suspects: set[str] = set()

    def owner_of(self, info: ThreadInfo) -> tuple[Served, Thread] | None:
        """Return who serves a stored thread, and its name, if it is one of theirs."""
        thread = Thread.from_id(info.id)
        if thread is None or info.user not in (None, thread.user):
            return None
        return next(((each, thread) for each in self._served if each.owns(info)), None)

    def with_approvals(self) -> list[tuple[Served, Thread]]:
        paused = self.saver.find_threads(status="paused")
        return self._oldest_first(chain(paused, self.saver.find_threads(metadata={PENDING_LABEL: True})))

    def with_unknown_outcomes(self) -> list[tuple[Served, Thread]]:
        """The index does not tell of these, so each thread is read once, and again only after a change."""
        with self._lock:
            since = self._read_until - _CLOCK_MARGIN_MICROSECONDS
            changed = list(takewhile(lambda info: info.microseconds > since, self.saver.find_threads()))
            unread = [info for info in changed if (info.id, info.microseconds) not in self._recent]
            earlier = filter(None, map(self.saver.get_thread, self._suspects))
            suspects = list(filter(self._is_suspect, chain(earlier, unread)))
            self._suspects = {info.id for info in suspects}
            self._read_until = max((info.microseconds for info in changed), default=self._read_until)
            since = self._read_until - _CLOCK_MARGIN_MICROSECONDS
            self._recent = {(info.id, info.microseconds) for info in changed if info.microseconds > since}
        return self._oldest_first(suspects)

    def _is_suspect(self, info: ThreadInfo) -> bool:
        if (owner := self.owner_of(info)) is None:
            return False
        served, _ = owner
        if served.agent is None:
            return info.status != "finished"
        # A crash changes nothing in the index.
        return info.status in ("running", "dispatched") or _has_unknown_outcome(self.saver, info.id)

    def _oldest_first(self, found: Iterable[ThreadInfo]) -> list[tuple[Served, Thread]]:
        infos = sorted({info.id: info for info in found}.values(), key=lambda info: info.microseconds)
        return list(filter(None, map(self.owner_of, infos)))
