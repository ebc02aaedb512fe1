"""Keeps an index up to date: a little for each caller who waits, and the rest in the background."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

from agentcore._index.queries import IndexQueries
from agentcore._index.reading import is_continued_by, read_update
from agentcore._index.rows import IndexedThread, IndexUpdate
from agentcore._journal.log import usage_logs
from agentcore._journal.log.usage import UNFINISHED
from agentcore.checkpoint._overview import is_being_written
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.checkpoint.index import IndexTables
from agentcore.errors import DatabaseLockedError, JournalError

_NEWEST = 1000
"""How many of the newest entries a caller compares with the index. A sweep compares all."""
_RUNNING = 100
"""How many running threads a caller asks for new records."""
_ALL = 1 << 31
_BATCH_THREADS = 50
_BATCH_RECORDS = 1000
"""A batch is one transaction, which must be short: every other writer of a SQLite file waits for it."""
_PAUSE_SECONDS = 0.02
"""Between batches, so that callers and other processes get their turn."""
_SWEEP_SECONDS = 2.0
"""How often old entries are compared. Few changes leave one old: an import does, and pruning."""
_SWEEP_SHARE = 0.02
"""In a large database, sweeps are so rare that they take at most this share of the time."""
_URGENT_SWEEP_SHARE = 0.25
"""The same, once the index has lost a thread. If that was pruned, it is unlisted until a sweep."""

_log = logging.getLogger("agentcore")


class Indexer:
    """Finds the threads that have changed, and indexes what is new in them."""

    def __init__(self, saver: BaseCheckpointSaver, tables: IndexTables) -> None:
        self.tables = tables
        self.queries = IndexQueries(tables)
        self._saver = saver
        self._lock = threading.Lock()
        self._backlog: dict[str, bool] = {}
        """The threads that are behind, in the order in which they will be read, and whether each is long."""
        self._working = threading.Lock()
        """Held while the background is at work."""
        _, self._count = self.queries.version()
        self._has_shrunk = False
        self._next_urgent_sweep = 0.0
        # In a small index, a caller's own look takes in every thread.
        self._next_sweep = time.monotonic() + _SWEEP_SECONDS if self._count < _NEWEST else 0.0

    @property
    def behind(self) -> int:
        """How many threads are known to wait."""
        return len(self._backlog)

    def refresh(self, *, with_usage_logs: bool = False) -> None:
        """Index one batch of the latest changes, and leave any more to the background."""
        _, count = self.queries.version()
        self._has_shrunk |= count < self._count
        self._count = count
        changed = self._find_stale(UNFINISHED, _RUNNING)
        if with_usage_logs:
            changed += self._find_stale([usage_logs.STATUS], _NEWEST)
        changed += self.tables.find_changed(_NEWEST)
        # Once there is much to do, a caller waits only for what the background does not know of yet.
        is_little = self.behind <= _BATCH_THREADS
        fresh = [
            each
            for each in changed
            if each not in self._backlog or (is_little and not self._backlog.get(each))
        ]
        self._index_now(fresh)
        next_sweep = self._next_urgent_sweep if self._has_shrunk else self._next_sweep
        if (self._backlog or time.monotonic() > next_sweep) and self._working.acquire(blocking=False):
            threading.Thread(target=self._work, name="agentcore-indexer", daemon=True).start()

    def catch_up(self) -> None:
        """Index all that has changed, on the caller's OS thread."""
        self._sweep()
        while self._backlog:
            with self._lock:
                self._index(self._backlog)
            time.sleep(_PAUSE_SECONDS if self._backlog else 0)

    def recheck(self, threads: Sequence[IndexedThread]) -> bool:
        """Index again those of the threads that the journal no longer has so, and return whether any was."""
        try:
            heads = self._saver.read_heads([thread.info.id for thread in threads])
        except JournalError:  # The thread's own page says what is damaged.
            return False
        stale = [
            thread.info.id
            for thread, (info, last) in zip(threads, heads, strict=True)
            if info != thread.info
            or not (thread.is_partial or (last.digest.hex() if last else "") == thread.digest)
        ]
        self._index_now(stale)
        return bool(stale)

    def _index_now(self, threads: Sequence[str]) -> None:
        """Index one batch of the threads, unless another program keeps the database locked."""
        if threads:
            with self._lock, suppress(DatabaseLockedError):
                self._backlog.update(dict.fromkeys(threads, False))
                self._index(threads)

    def _work(self) -> None:
        try:
            self.catch_up()
        except JournalError as error:  # As when it is closed. The next caller starts another try.
            _log.info("Indexing has stopped. %s", error)
        finally:
            self._working.release()

    def _sweep(self) -> None:
        began = time.monotonic()
        self._has_shrunk = False
        changed = self.tables.find_changed(None)
        changed += self._find_stale([*UNFINISHED, usage_logs.STATUS], _ALL)
        with self._lock:
            self._backlog.update(dict.fromkeys(changed, False))
            ended = time.monotonic()
            self._next_sweep = ended + max(_SWEEP_SECONDS, (ended - began) / _SWEEP_SHARE)
            self._next_urgent_sweep = began + (ended - began) / _URGENT_SWEEP_SHARE

    def _find_stale(self, statuses: Sequence[str], limit: int) -> list[str]:
        """Of threads whose entries don't tell of new records, those that have some, or whose run has died."""
        rows = self.queries.find_by_status(statuses, limit)
        heads = self._saver.read_heads([thread for thread, _, _ in rows]) if rows else []
        return [
            thread
            for (thread, sequence, status), (_, last) in zip(rows, heads, strict=True)
            if (last and last.sequence) != sequence
            or (status == "running" and is_being_written(self._saver, thread) is False)
        ]

    def _read(self, thread: str, before: IndexedThread | None, allowance: int) -> IndexUpdate | None:
        try:
            if before and not is_continued_by(self._saver, before):
                self.tables.forget(thread)
                before = None
            return read_update(self._saver, thread, before, allowance)
        except JournalError as error:  # It must not hold up the others. The next sweep tries it again.
            _log.warning("A thread could not be indexed. %s", error)
            return None

    def _index(self, threads: Iterable[str]) -> None:
        """Index as many of the first threads as make one batch, and take them off the backlog."""
        batch = list(islice(threads, _BATCH_THREADS))
        rows = self.queries.get(batch)
        updates: dict[str, IndexUpdate | None] = {}
        allowance = _BATCH_RECORDS
        for thread in dict.fromkeys(batch):
            before = rows[thread].thread if thread in rows else None
            update = updates[thread] = self._read(thread, before, allowance)
            allowance -= update.work if update else 0
            if allowance <= 0:
                break
        if found := [update for update in updates.values() if update]:
            self.queries.put(found)
        for thread, update in updates.items():
            self._backlog.pop(thread, None)
            if update and update.after.is_partial:  # It goes last, so that no long thread holds up others.
                self._backlog[thread] = True
