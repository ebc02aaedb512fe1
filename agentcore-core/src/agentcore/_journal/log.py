"""The one writer of a thread: it holds the lock, and chains each record to the last."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Iterable

from agentcore._journal.records import GENESIS, Record, check, digest_of
from agentcore._journal.storage import Storage
from agentcore.errors import RunCancelled, ThreadBusyError

Draft = tuple[str, int, int, bytes]
"""A record's namespace, checkpoint, kind and body."""

# Locks of the operating system belong to a whole process, so its own writers meet here.
_writers: dict[tuple[Hashable, str], Log] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_writers.clear)


class Log:
    def __init__(self, storage: Storage, thread: str, give_way: Callable[[], object] | None = None) -> None:
        """Raises ThreadBusyError. `give_way` is called if another writer wants the thread, and may close."""
        self.storage, self.thread = storage, thread
        self.lock = threading.RLock()
        self._give_way = give_way
        self._key = (storage.location, thread)
        if (holder := _writers.get(self._key)) and (ask := holder._give_way):
            ask()
        if _writers.setdefault(self._key, self) is not self:
            raise self._busy()
        self._is_locked = False
        try:
            self._is_locked = storage.try_lock(thread)
            if not self._is_locked:
                raise self._busy()
            last = storage.last_record(thread)
            self._sequence, self._head = (last.sequence, check(last, thread).digest) if last else (0, GENESIS)
        except BaseException:
            self.close()
            raise

    @property
    def is_open(self) -> bool:
        """False in a forked child too, where the lock does not reach."""
        return _writers.get(self._key) is self

    @property
    def is_empty(self) -> bool:
        return self._sequence == 0

    def append(self, drafts: Iterable[Draft], *, durable: bool) -> list[Record]:
        """Add all of the records or none."""
        with self.lock:
            if _writers.get(self._key) is not self:
                raise RunCancelled
            sequence, head, records = self._sequence, self._head, []
            for namespace, checkpoint, kind, body in drafts:
                sequence, previous = sequence + 1, head
                head = digest_of(sequence, namespace, checkpoint, kind, body, previous)
                records.append(Record(sequence, namespace, checkpoint, kind, body, previous, head))
            if not self.storage.append_records(self.thread, records, durable=durable):
                raise self._busy()
            self._sequence, self._head = sequence, head
            return records

    def close(self) -> None:
        with self.lock:
            self._give_way = None
            if self.is_open:
                try:
                    if self._is_locked:
                        self.storage.unlock(self.thread)
                finally:
                    del _writers[self._key]

    def _busy(self) -> ThreadBusyError:
        return ThreadBusyError(
            f"Another run is writing thread {self.thread!r}. Try again when it has finished or paused."
        )
