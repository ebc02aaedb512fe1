"""The index of threads, as its users see it."""

from __future__ import annotations

import re
import threading
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from agentcore._contract.errors import AgentCoreError
from agentcore._index.indexer import Indexer
from agentcore._index.phrases import SnippetPart, phrases_in, snippet_of
from agentcore._index.queries import IndexRow
from agentcore._index.reading import is_continued_by, read_update
from agentcore._index.rows import CostTotal, IndexedThread, ThreadFilter
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.checkpoint.index import IndexTables, Phrase
from agentcore.checkpoint.sqlite._index import MemoryIndex
from agentcore.checkpoint.steps._steps import OPEN
from agentcore.errors import JournalError

_FIRST_DAY = date(1970, 1, 1)
_CURSOR = re.compile(r"([0-2])_(-?[0-9]{1,18})_([0-9]{1,18})")
_MAX_LIMIT = 1000
_FEW_RECORDS = 500
_MAX_RECHECKS = 3
"""A thread that runs may have changed again each time."""


@dataclass(frozen=True, kw_only=True)
class MessageHit:
    """The first message of a thread that has all of a search's words, or else the first that has any."""

    cursor: str
    """That of the step which added it, for `read_steps`."""
    role: str
    snippet: tuple[SnippetPart, ...]


@dataclass(frozen=True, kw_only=True)
class FoundThread:
    """A thread that a search has found."""

    thread: IndexedThread
    hit: MessageHit | None
    """None if no word was searched for, or all were found in the thread's name or metadata."""


@dataclass(frozen=True, kw_only=True)
class ThreadPage:
    """Some of the threads that a search has found."""

    threads: tuple[FoundThread, ...]
    older: str | None
    """What to pass as `before` for the next page, if there is one."""


class ThreadIndex:
    """An index of a checkpointer's threads: of their messages, of what waits in them, and of their cost.

    It is derived from the journals by whoever uses it, so runs pay nothing for it. Each method first indexes
    a batch of the latest changes, and leaves any more to an OS thread: see `behind`. On SQLite and PostgreSQL
    it is kept in the journal's database, where deleting or pruning a thread in any process erases it. For
    another checkpointer, or a database that it cannot write, it is kept in memory.

    Example:
        index = ThreadIndex(saver)
        index.catch_up()
        for found in index.search('refund "order 17"', user="bob").threads:
            print(found.thread.info.id, found.thread.opening)
    """

    def __init__(self, checkpointer: BaseCheckpointSaver) -> None:
        """Nothing is read or written until the first question."""
        self._saver = checkpointer
        self._lock = threading.Lock()
        self._indexer: Indexer | None = None

    @property
    def behind(self) -> int:
        """How many threads were still to be indexed at the last look. Answers may lack those."""
        return self._indexer.behind if self._indexer else 0

    def catch_up(self) -> None:
        """Index all that has changed, and return when that is done."""
        self._open().catch_up()

    def version(self) -> Hashable:
        """A value that changes when an answer might."""
        indexer = self._refreshed()
        return indexer.queries.version(), indexer.behind

    def search(
        self,
        text: str = "",
        *,
        status: str | None = None,
        user: str | None = None,
        agent: str | None = None,
        with_failed_calls: bool = False,
        needing_person: bool = False,
        before: str | None = None,
        limit: int = 25,
    ) -> ThreadPage:
        """Find the threads that meet all of the conditions, latest change first.

        Args:
            text: Words and quoted phrases, each of which must be in one of the thread's messages, or in its
                name, user, agent or metadata. Case, accents and punctuation don't count. Outside quotes, a
                word of three letters or more also finds those that begin with it.
            status: As for `list_threads`.
            user: The user that the thread belongs to.
            agent: The name of its agent.
            with_failed_calls: Only those in which a call has failed.
            needing_person: Only those that wait for a decision, and after them those that can continue.
            before: The `older` of the page before.
            limit: How many threads a page has, up to 1,000.

        Raises:
            AgentCoreError: The text has over 500 characters or 12 phrases, or `before` is no cursor.
        """
        if not 1 <= limit <= _MAX_LIMIT:
            raise ValueError(f"limit= is a number of threads from 1 to {_MAX_LIMIT}, not {limit}.")
        wanted = ThreadFilter(
            phrases=phrases_in(text),
            status=status,
            user=user,
            agent=agent,
            with_failed_calls=with_failed_calls,
            needing_person=needing_person,
        )
        below = None if before is None else _rank_in(before)
        indexer = self._refreshed()
        if text.strip() and not wanted.phrases:  # Only punctuation, which is not indexed.
            return ThreadPage(threads=(), older=None)
        rows = indexer.queries.find(wanted, below, limit + 1)
        for _ in range(_MAX_RECHECKS):
            if is_current := not indexer.recheck([row.thread for row in rows]):
                break
            rows = indexer.queries.find(wanted, below, limit + 1)
        older = "_".join(map(str, rows[limit - 1].rank)) if len(rows) > limit else None
        found = (
            FoundThread(thread=row.thread, hit=self._find_hit(indexer.tables, row, wanted.phrases))
            for row in rows[:limit]
            if is_current or is_continued_by(self._saver, row.thread)
        )
        return ThreadPage(threads=tuple(found), older=older)

    def get(self, thread_id: str) -> IndexedThread | None:
        """A thread's summary as of now, or None if the index is far behind on it. It stores nothing."""
        row = self._open().queries.get([thread_id]).get(thread_id)
        last = self._saver.last_record(thread_id)
        if row is None or last is None or last.sequence - row.thread.sequence > _FEW_RECORDS:
            return None
        if last.digest.hex() == row.thread.digest and self._saver.get_thread(thread_id) == row.thread.info:
            return row.thread
        if not is_continued_by(self._saver, row.thread):
            return None
        update = read_update(self._saver, thread_id, row.thread, _FEW_RECORDS)
        return update.after if update and not update.after.is_partial else None

    def list_agents(self) -> list[str]:
        """The names of the agents that have threads, as far as those are indexed."""
        return self._open().queries.list_agents()

    def spending_by_day(
        self, since: date, until: date, *, user: str | None = None
    ) -> dict[tuple[date, str], CostTotal]:
        """What model calls have used and cost, by day in UTC and by model, from `since` to before `until`.

        As in `read_usage`, the calls of deleted threads count, and those that had no thread.
        """
        found = self._refreshed(with_usage_logs=True).queries.spending_by_day(_days(since, until), user)
        return {(_FIRST_DAY + timedelta(day), model): spent for (day, model), spent in found.items()}

    def spending_by_user(
        self, since: date, until: date, *, user: str | None = None, limit: int = 25
    ) -> dict[str | None, CostTotal]:
        """The same by user, for the dearest users. None has the calls of no user, or of a forgotten one."""
        queries = self._refreshed(with_usage_logs=True).queries
        return queries.spending_by_user(_days(since, until), user, limit)

    def _find_hit(self, tables: IndexTables, row: IndexRow, phrases: Sequence[Phrase]) -> MessageHit | None:
        passage = tables.find_passage(row.number, phrases, has_all=True) if phrases else None
        if passage is None and len(phrases) > 1:
            passage = tables.find_passage(row.number, phrases, has_all=False)
        if passage is None:
            return None
        cursor = passage.cursor
        if cursor.endswith(OPEN):  # A subgraph's message is indexed before its caller's step has committed.
            with suppress(JournalError):
                steps = self._saver.read_steps(row.thread.info.id, at=cursor, limit=1).steps
                cursor = steps[0].cursor if steps else cursor
        return MessageHit(cursor=cursor, role=passage.role, snippet=snippet_of(passage.text, phrases))

    def _refreshed(self, *, with_usage_logs: bool = False) -> Indexer:
        indexer = self._open()
        indexer.refresh(with_usage_logs=with_usage_logs)
        return indexer

    def _open(self) -> Indexer:
        """The indexer, with tables that are ready, also if they were dropped since the last call."""
        with self._lock:
            if self._indexer is None or not self._indexer.tables.prepare():
                tables = self._saver.open_index()
                is_usable = tables is not None and tables.prepare()
                self._indexer = Indexer(
                    self._saver, tables if tables and is_usable else MemoryIndex(self._saver)
                )
            return self._indexer


def _rank_in(cursor: str) -> list[int]:
    if found := _CURSOR.fullmatch(cursor):
        return list(map(int, found.groups()))
    raise AgentCoreError("That is no place in a list of threads. Start from its first page.")


def _days(since: date, until: date) -> range:
    first = _FIRST_DAY.toordinal()
    return range(since.toordinal() - first, until.toordinal() - first)
