"""A checkpointer that lasts as long as its process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from agentcore.checkpoint.base import BaseCheckpointSaver, Record

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["InMemorySaver", "MemorySaver"]


class InMemorySaver(BaseCheckpointSaver):
    """Keeps the same records as a file would, so what works here works there."""

    def __init__(self) -> None:
        self._logs: dict[str, list[Record]] = {}
        # By thread and namespace, the records of each checkpoint. Ordinals only ever join at the end.
        self._steps: dict[str, dict[str, dict[int, list[Record]]]] = {}

    def append_records(self, thread: str, records: Sequence[Record], *, durable: bool) -> bool:
        if thread not in self._logs:
            self._steps[thread], self._logs[thread] = {}, []
        log, namespaces = self._logs[thread], self._steps[thread]
        if records[0].sequence != len(log) + 1:
            return False
        log += records
        for record in records:
            namespaces.setdefault(record.namespace, {}).setdefault(record.checkpoint, []).append(record)
        return True

    def last_record(self, thread: str) -> Record | None:
        log = self._logs.get(thread)
        return log[-1] if log else None

    def scan_records(self, thread: str, namespace: str, upto: int | None = None) -> Iterator[Record]:
        steps = self._steps.get(thread, {}).get(namespace, {})
        newest = next(reversed(steps), 0)
        for checkpoint in range(newest if upto is None else min(upto, newest), 0, -1):
            yield from reversed(steps.get(checkpoint, ()))

    def read_records(self, thread: str) -> Iterator[Record]:
        return iter(self._logs.get(thread, ()))

    def thread_ids(self) -> list[str]:
        return [*self._logs]

    def erase_records(self, thread: str) -> None:
        self._logs.pop(thread, None)
        self._steps.pop(thread, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to close."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        """There is nothing to close."""


MemorySaver = InMemorySaver
