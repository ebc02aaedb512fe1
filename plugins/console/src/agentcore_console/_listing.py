"""Threads as rows of a list: summing each up, searching, and paging."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import TypeVar

from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
from agentcore.errors import JournalError
from agentcore_console._calls import read_calls, tokens_of
from agentcore_console._values import clipped, conversation_in, own_labels

T = TypeVar("T")

STATUSES = ("running", "dispatched", "paused", "failed", "crashed", "stopped", "finished")
FAILED_CALLS = "failed-calls"
"""A filter beside the statuses: a thread goes on after a failed call, and mostly finishes."""
ROWS_A_PAGE = 25
MOST_SCANNED = 500


@dataclass(frozen=True)
class Summary:
    info: ThreadInfo
    opening: str = ""
    """What the user said first."""
    tokens: int = 0
    failed_calls: int = 0
    last_failure: str = ""
    is_damaged: bool = False


def one_page(
    threads: Iterable[ThreadInfo], start: int, row_of: Callable[[ThreadInfo], T | None]
) -> tuple[list[T], int | None]:
    """Some rows, and where the next page starts. A search that finds little still stops soon."""
    rows: list[T] = []
    for place, info in enumerate(islice(threads, start, None), start):
        if len(rows) == ROWS_A_PAGE or place == start + MOST_SCANNED:
            return rows, place
        if (row := row_of(info)) is not None:
            rows.append(row)
    return rows, None


class Listing:
    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._saver = saver
        self._totals = lru_cache(10_000)(self._read_totals)

    def search(self, words: str, status: str, start: int) -> tuple[list[Summary], int | None]:
        """`status` may also be FAILED_CALLS."""

        def row_of(info: ThreadInfo) -> Summary | None:
            if not self._has(info, words.casefold().split()):
                return None
            last = self._saver.last_record(info.id)
            summary = Summary(info, *self._totals(info.id, last and last.digest))
            return summary if summary.failed_calls or status != FAILED_CALLS else None

        return one_page(
            self._saver.list_threads(status=status if status in STATUSES else None), start, row_of
        )

    def _has(self, info: ThreadInfo, words: list[str]) -> bool:
        metadata = [f"{key}={value}" for key, value in own_labels(info.metadata).items()]
        labels = " ".join([info.id, info.agent or "", info.user or "", *metadata]).casefold()
        if not (missing := [word for word in words if word not in labels]):
            return True
        try:
            messages = conversation_in(self._saver.read_thread(info.id).values)
        except JournalError:
            return False
        said = " ".join(f"{each.text} {each.name or ''}" for each in messages).casefold()
        return all(word in said for word in missing)

    def _read_totals(self, thread: str, head: object) -> tuple[str, int, int, str, bool]:
        """`head` is for the cache: a thread is read again only when it has changed."""
        try:
            messages = conversation_in(self._saver.read_thread(thread).values)
            calls = read_calls(
                self._saver.read_checkpoints(thread), self._saver.read_effects(thread), messages
            )
        except JournalError:
            return "", 0, 0, "", head is not None  # A run enters the index just before its first record.
        opening = clipped(next((each.text for each in messages if each.role == "user"), ""), 120)
        failed = [call for call in calls if call.status == "failed"]
        last_failure = clipped(f"{failed[-1].name} failed. {failed[-1].why_failed}", 160) if failed else ""
        return opening, tokens_of(calls).total_tokens, len(failed), last_failure, False
