"""A checkpointer that lasts as long as its process."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from agentcore.checkpoint.base import BaseCheckpointSaver, Record, Scalar, ThreadInfo

__all__ = ["InMemorySaver", "MemorySaver"]

_checkpoint_of = attrgetter("checkpoint")
_sequence_of = attrgetter("sequence")


class InMemorySaver(BaseCheckpointSaver):
    """A checkpointer in this process's memory. It keeps the same records as a file would."""

    put_thread_flushes = True  # There is no disk to wait for.
    _is_in_memory = True

    def __init__(self) -> None:
        self._threads: dict[str, ThreadInfo] = {}
        self._logs: dict[str, list[Record]] = {}
        # By thread and namespace, the records in the order of their checkpoints.
        self._steps: dict[str, dict[str, list[Record]]] = {}

    def append_records(self, thread: str, records: Sequence[Record], *, durable: bool) -> bool:
        if thread not in self._logs:
            self._steps[thread] = {}
            self._logs[thread] = []
        log = self._logs[thread]
        namespaces = self._steps[thread]
        if log and records[0].sequence <= log[-1].sequence:
            return False
        log += records
        for record in records:
            steps = namespaces.get(record.namespace)
            if steps and steps[-1].checkpoint <= record.checkpoint:
                steps.append(record)
            else:  # A new list, so that a scan that is under way keeps its place.
                steps = list(steps or ())
                insort(steps, record, key=_checkpoint_of)
                namespaces[record.namespace] = steps
        return True

    def replace_records(self, thread: str, records: Sequence[Record]) -> None:
        if records:
            fresh = InMemorySaver()
            fresh.append_records(thread, records, durable=False)
            self._steps[thread] = fresh._steps[thread]
            self._logs[thread] = fresh._logs[thread]
        else:
            for table in (self._threads, self._logs, self._steps):
                table.pop(thread, None)

    def last_record(self, thread: str) -> Record | None:
        log = self._logs.get(thread)
        return log[-1] if log else None

    def scan_records(self, thread: str, namespace: str, upto: int | None = None) -> Iterator[Record]:
        steps = self._steps.get(thread, {}).get(namespace, [])
        end = len(steps) if upto is None else bisect_right(steps, upto, key=_checkpoint_of)
        return map(steps.__getitem__, reversed(range(end)))

    def read_records(self, thread: str) -> Iterator[Record]:
        return iter(self._logs.get(thread, ()))

    def read_between(self, thread: str, after: int, before: int) -> Iterator[Record]:
        log = self._logs.get(thread, [])
        first = bisect_right(log, after, key=_sequence_of)
        return map(log.__getitem__, range(first, bisect_left(log, before, key=_sequence_of)))

    def put_thread(self, info: ThreadInfo) -> None:
        self._threads[info.id] = info

    def get_thread(self, thread: str) -> ThreadInfo | None:
        return self._threads.get(thread)

    def find_threads(
        self, *, status: str | None = None, metadata: Mapping[str, Scalar] | None = None
    ) -> Iterator[ThreadInfo]:
        for info in sorted(
            self._threads.values(), key=lambda info: (info.microseconds, info.id), reverse=True
        ):
            if status in (None, info.status) and _typed(metadata or {}) <= _typed(info.metadata):
                yield info


class PrivateSaver(InMemorySaver):
    """The checkpointer of an agent or a graph that was given none."""

    _keeps_usage = False


def _typed(metadata: Mapping[str, Scalar]) -> set[tuple[str, str]]:
    """Metadata as pairs in which 1 matches neither True nor 1.0, as in a database."""
    return {(key, repr(value)) for key, value in metadata.items()}


MemorySaver = InMemorySaver
