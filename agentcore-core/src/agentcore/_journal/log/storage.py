"""What the journal needs from a place to keep records."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from agentcore._journal.log.records import Record, Scalar, ThreadInfo
from agentcore._journal.values.images import ImageCache


def relay_of(thread: str) -> str:
    """The name under which a dispatched thread's caller and workers keep records that are not its journal."""
    return f"{thread}\x1frelay"


class Storage(ABC):
    """Keeps each thread's records. Every method may be called from any OS thread."""

    put_thread_flushes: ClassVar[bool] = False
    """Whether `put_thread`, with any status but "running", has the entry and its thread's records on the disk
    when it returns. If not, each run ends by appending one more record, with `durable`."""

    @abstractmethod
    def append_records(self, thread: str, records: Sequence[Record], *, durable: bool) -> bool:
        """Add all of the records or none. Returns False if the thread has the first one's sequence number.

        That fences a stale writer. With `durable`, they and the thread's earlier records are on the disk when
        this returns.
        """

    @abstractmethod
    def replace_records(self, thread: str, records: Sequence[Record]) -> None:
        """Make these the thread's only records, at once and durably. With none, forget the thread whole."""

    @abstractmethod
    def last_record(self, thread: str) -> Record | None:
        """The one with the highest sequence number."""

    @abstractmethod
    def scan_records(self, thread: str, namespace: str, upto: int | None = None) -> Iterator[Record]:
        """A namespace's records, by falling checkpoint and then falling sequence, from checkpoint `upto`.

        Callers usually stop after a few, so fetch lazily.
        """

    @abstractmethod
    def read_records(self, thread: str) -> Iterator[Record]:
        """All of a thread's records, in the order that they were added."""

    @abstractmethod
    def put_thread(self, info: ThreadInfo) -> None:
        """Add or replace a thread's entry in the index."""

    @abstractmethod
    def get_thread(self, thread: str) -> ThreadInfo | None:
        """A thread's entry in the index."""

    @abstractmethod
    def find_threads(
        self, *, status: str | None = None, metadata: Mapping[str, Scalar] | None = None
    ) -> Iterator[ThreadInfo]:
        """Those with that status and those items of metadata, latest change first. Fetch lazily."""

    @property
    def location(self) -> Hashable:
        """Equal for two checkpointers in one process that keep the same threads."""
        return id(self)

    def try_lock(self, thread: str) -> bool:
        """Keep other processes off the thread, or return False. The lock must die with this process."""
        return True

    def unlock(self, thread: str) -> None:  # noqa: B027
        """Undo `try_lock`."""

    def is_locked(self, thread: str) -> bool | None:
        """Whether another process holds the thread, or None if only taking its lock would tell.

        A checkpointer that overrides `try_lock` should override this too.
        """
        return False if type(self).try_lock is Storage.try_lock else None

    @property
    def _is_shared(self) -> bool:
        """Whether other processes can reach its threads."""
        return type(self).try_lock is not Storage.try_lock

    @cached_property
    def _images(self) -> ImageCache:
        return ImageCache()
