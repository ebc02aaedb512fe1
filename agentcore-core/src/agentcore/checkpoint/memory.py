"""A checkpointer that lasts as long as its process."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from agentcore.checkpoint.base import BaseCheckpointSaver, Record, Scalar, ThreadInfo

__all__ = ["InMemorySaver", "MemorySaver"]


class InMemorySaver(BaseCheckpointSaver):
    """Keeps the same records as a file would, so what works here works there."""

    def __init__(self) -> None:
        self._threads: dict[str, ThreadInfo] = {}
        self._logs: dict[str, list[Record]] = {}
        # By thread and namespace, the records of each checkpoint. Ordinals only ever join at the end.
        self._steps: dict[str, dict[str, dict[int, list[Record]]]] = {}

    def append_records(self, thread: str, records: Sequence[Record], *, durable: bool) -> bool:
        if thread not in self._logs:
            self._steps[thread], self._logs[thread] = {}, []
        log, namespaces = self._logs[thread], self._steps[thread]
        if log and records[0].sequence <= log[-1].sequence:
            return False
        log += records
        for record in records:
            namespaces.setdefault(record.namespace, {}).setdefault(record.checkpoint, []).append(record)
        return True

    def replace_records(self, thread: str, records: Sequence[Record]) -> None:
        if records:
            fresh = InMemorySaver()
            fresh.append_records(thread, records, durable=False)
            self._steps[thread], self._logs[thread] = fresh._steps[thread], fresh._logs[thread]
        else:
            for table in (self._threads, self._logs, self._steps):
                table.pop(thread, None)

    def last_record(self, thread: str) -> Record | None:
        log = self._logs.get(thread)
        return log[-1] if log else None

    def scan_records(self, thread: str, namespace: str, upto: int | None = None) -> Iterator[Record]:
        steps = self._steps.get(thread, {}).get(namespace, {})
        oldest, newest = next(iter(steps), 1), next(reversed(steps), 0)
        for checkpoint in range(newest if upto is None else min(upto, newest), oldest - 1, -1):
            yield from reversed(steps.get(checkpoint, ()))

    def read_records(self, thread: str) -> Iterator[Record]:
        return iter(self._logs.get(thread, ()))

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


def _typed(metadata: Mapping[str, Scalar]) -> set[tuple[str, str]]:
    """So that 1 matches neither True nor 1.0, as in a database."""
    return {(key, repr(value)) for key, value in metadata.items()}


MemorySaver = InMemorySaver
