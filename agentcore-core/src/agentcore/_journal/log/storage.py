"""What the journal needs from a place to keep records."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import dropwhile, islice, takewhile
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from agentcore._journal.log.records import Record, Scalar, ThreadInfo
from agentcore._journal.values.image_cache import ImageCache

if TYPE_CHECKING:
    from agentcore._journal.log.queues import Queues


def relay_of(thread: str) -> str:
    """The name under which a dispatched thread's caller and workers keep records that are not its journal."""
    return f"{thread}\x1frelay"


class Head(NamedTuple):
    """Where a thread ends. Both parts are None for a thread that does not exist."""

    info: ThreadInfo | None
    last: Record | None


class Commit(NamedTuple):
    """What a run writes to its thread at one time."""

    thread: str
    records: Sequence[Record]
    """For `append_records`. There may be none."""
    info: ThreadInfo | None
    """For `put_thread`, if the index changes."""
    durable: bool
    """Whether all of the thread must be on the disk afterwards."""


_SINGLE_METHODS = ("append_records", "put_thread", "get_thread", "last_record", "try_lock", "unlock")
_BULK_METHODS = ("read_heads", "lock_heads", "commit_together", "unlock_all")


class Storage(ABC):
    """Keeps each thread's records. Every method may be called from any OS thread."""

    put_thread_flushes: ClassVar[bool] = False
    """Whether `put_thread`, with any status but "running", has the entry and its thread's records on the disk
    when it returns. If not, each run ends by appending one more record, with `durable`."""

    _is_in_memory = False
    """Whether none of its methods ever waits, so that an event loop may call them itself."""

    _has_bulk_methods: ClassVar[bool] = False

    def __init_subclass__(cls, **keywords: object) -> None:
        """Keep a base's shortcuts from going around the methods that a subclass has changed."""
        super().__init_subclass__(**keywords)
        base = next((each for each in cls.__bases__ if issubclass(each, Storage)), Storage)
        changed = {name for name in dir(Storage) if getattr(cls, name, None) is not getattr(base, name, None)}
        if not changed.isdisjoint(_SINGLE_METHODS):
            for name in set(_BULK_METHODS) - changed:
                setattr(cls, name, vars(Storage)[name])
        if "scan_records" in changed and "scan_together" not in changed:
            cls.scan_together = Storage.scan_together  # type: ignore[method-assign]
        if "read_records" in changed and "read_between" not in changed:
            cls.read_between = Storage.read_between  # type: ignore[method-assign]
        if "_is_in_memory" not in vars(cls) and not changed.isdisjoint((*_SINGLE_METHODS, "scan_records")):
            cls._is_in_memory = False
        cls._has_bulk_methods = cls.commit_together is not Storage.commit_together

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

    def read_heads(self, threads: Sequence[str]) -> list[Head]:
        """The `last_record` and the `get_thread` of each thread. Override it to ask for all at once."""
        heads = []
        for thread in threads:
            last = self.last_record(thread)
            heads.append(Head(self.get_thread(thread), last))
        return heads

    def scan_together(self, threads: Sequence[str], namespace: str, limit: int) -> list[list[Record]]:
        """The first `limit` of `scan_records` for each thread. Override it to ask for all at once."""
        return [list(islice(self.scan_records(thread, namespace), limit)) for thread in threads]

    def read_between(self, thread: str, after: int, before: int) -> Iterator[Record]:
        """The `read_records` between two sequence numbers. Override it to skip the earlier ones."""
        later = dropwhile(lambda record: record.sequence <= after, self.read_records(thread))
        return takewhile(lambda record: record.sequence < before, later)

    def lock_heads(self, threads: Sequence[str]) -> list[Head | None]:
        """`try_lock` each thread, and then read its head. One that is busy has None.

        If this raises, it holds none of the locks.
        """
        locked: list[str] = []
        try:
            locked.extend(thread for thread in threads if self.try_lock(thread))
            heads = dict(zip(locked, self.read_heads(locked), strict=True))
        except BaseException:
            for thread in locked:
                self.unlock(thread)
            raise
        return [heads.get(thread) for thread in threads]

    def commit_together(self, commits: Sequence[Commit]) -> bool:
        """Make the commits of several locked threads in one transaction, and return True.

        Return False to have each made on its own by the methods above: that is how a conflict or a lost lock
        is sorted out. Raising JournalError fails every one of the runs.
        """
        return False

    def unlock_all(self, threads: Sequence[str]) -> None:
        """`unlock` each thread."""
        for thread in threads:
            self.unlock(thread)

    def _erase_deleted_soon(self) -> None:  # noqa: B027
        """Overwrite any copies that its files still have of replaced records."""

    @property
    def _is_shared(self) -> bool:
        """Whether other processes can reach its threads."""
        return type(self).try_lock is not Storage.try_lock

    @cached_property
    def _queues(self) -> Queues:
        from agentcore._journal.log.queues import Queues

        return Queues()

    @cached_property
    def _images(self) -> ImageCache:
        return ImageCache()
