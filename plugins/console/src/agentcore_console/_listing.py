"""Threads as rows of a list: summing each up, searching, and paging."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, TypeVar

from agentcore.chat_state import is_notice
from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
from agentcore.errors import JournalError
from agentcore_console._calls import read_calls, tokens_of
from agentcore_console._web.values import clipped, conversation_in, own_labels

T = TypeVar("T")

STATUSES = ("running", "dispatched", "paused", "failed", "crashed", "stopped", "finished")
FAILED_CALLS = "failed-calls"
"""A filter beside the statuses: a thread goes on after a failed call, and mostly finishes."""
_ACTIVE = ("running", "dispatched")
ROWS_A_PAGE = 25
MOST_SCANNED = 500


@dataclass(frozen=True)
class Totals:
    """What the list shows of a thread's journal."""

    opening: str = ""
    """What the user said first."""
    tokens: int = 0
    failed_calls: int = 0
    last_failure: str = ""
    is_damaged: bool = False


class Summary(NamedTuple):
    """One row of the list of threads."""

    info: ThreadInfo
    totals: Totals


def one_page(
    threads: Iterable[ThreadInfo], start: int, row_of: Callable[[ThreadInfo], T | None]
) -> tuple[list[T], int | None]:
    """Return a page of rows, and where the next page starts if there is one.

    `row_of` gives None for a thread to leave out. A search that finds little still stops soon.
    """
    rows: list[T] = []
    for place, info in enumerate(islice(threads, start, None), start):
        if len(rows) == ROWS_A_PAGE or place == start + MOST_SCANNED:
            return rows, place
        if (row := row_of(info)) is not None:
            rows.append(row)
    return rows, None


class Listing:
    """The searchable list of a checkpointer's threads."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._saver = saver
        self._totals = lru_cache(10_000)(self._read_totals)

    def search(self, words: str, status: str, start: int) -> tuple[list[Summary], int | None]:
        """Return a page of the threads that have all the words and the status, which may be FAILED_CALLS."""

        def row_of(info: ThreadInfo) -> Summary | None:
            if not self._has_words(info, words.casefold().split()):
                return None
            last = self._saver.last_record(info.id)
            totals = self._totals(info.id, last and last.digest)
            return Summary(info, totals) if totals.failed_calls or status != FAILED_CALLS else None

        return one_page(
            self._saver.list_threads(status=status if status in STATUSES else None), start, row_of
        )

    def version(self) -> Hashable:
        """Return a value that changes when a page about all threads would."""
        active = [info for status in _ACTIVE for info in self._saver.list_threads(status=status)]
        latest = [*islice(self._saver.find_threads(), 1), *active]
        # A run's steps leave its entry in the index as it is, so only its records tell of them.
        heads = (self._saver.last_record(info.id) for info in active[:ROWS_A_PAGE])
        entries = ((info.id, info.status, info.microseconds) for info in latest)
        return (*entries, *(head and head.digest for head in heads))

    def _has_words(self, info: ThreadInfo, words: list[str]) -> bool:
        """Whether each word is in the thread's labels or its messages, which are read only if needed."""
        metadata = [f"{key}={value}" for key, value in own_labels(info.metadata).items()]
        labels = " ".join([info.id, info.agent or "", info.user or "", *metadata]).casefold()
        missing = [word for word in words if word not in labels]
        if not missing:
            return True
        try:
            messages = conversation_in(self._saver.read_thread(info.id).values)
        except JournalError:
            return False
        said = " ".join(f"{each.text} {each.name or ''}" for each in messages).casefold()
        return all(word in said for word in missing)

    def _read_totals(self, thread: str, head: object) -> Totals:
        """Sum a thread up. `head` is part of the cache's key, so a thread is read again when it changes."""
        try:
            messages = conversation_in(self._saver.read_thread(thread).values)
            calls = read_calls(
                self._saver.read_checkpoints(thread), self._saver.read_effects(thread), messages
            )
        except JournalError:
            # A thread without a record is not damaged: a run enters the index just before its first one.
            return Totals(is_damaged=head is not None)
        said = (each.text for each in messages if each.role == "user" and not is_notice(each))
        opening = clipped(next(said, ""), 120)
        failed = [call for call in calls if call.status == "failed"]
        last_failure = clipped(f"{failed[-1].name} failed. {failed[-1].why_failed}", 160) if failed else ""
        return Totals(opening, tokens_of(calls).total_tokens, len(failed), last_failure)
