"""A record, as a checkpointer stores it, and the digest that chains it to the one before."""

from __future__ import annotations

from hashlib import sha256
from typing import Final, NamedTuple

from agentcore._journal.log.labels import AGENT_LABEL, USER_LABEL
from agentcore._kernel import Chain
from agentcore.errors import JournalError

FORMAT_VERSION = 2
"""The version of what records hold. Every earlier one is read as it is."""

Scalar = str | int | float | bool
"""A value of a thread's metadata."""

GENESIS: Final[bytes] = bytes(32)
"""What a thread's first record is chained to."""

DISPATCHED = "dispatched"
"""The status of a thread that a runtime's workers run. They hold no lock, so this keeps other writers off."""

USAGE_PREFIX = "\x1fusage/"
"""Starts the name of each log that usage_logs.py keeps."""


def is_usage_log(name: str) -> bool:
    return name.startswith(USAGE_PREFIX)


class Record(NamedTuple):
    """One entry of a thread's log. A checkpointer keeps the fields as they are, and never reads `body`."""

    sequence: int
    """Its place in the thread, from 1. A checkpointer must take any below 2**32."""
    namespace: str
    """The subgraph that it belongs to, or "" for the root."""
    checkpoint: int
    """The ordinal of the checkpoint that it is, or whose step it tells of."""
    kind: int
    body: bytes
    previous: bytes
    digest: bytes


class ThreadInfo(NamedTuple):
    """A thread's entry in the index. A run writes it before its first record, and after its last."""

    id: str
    status: str
    """"running", which a crash leaves too; "dispatched"; "paused"; "failed"; "stopped"; or "finished"."""
    metadata: dict[str, Scalar]
    """That of its runs' configs, later over earlier."""
    microseconds: int
    """When the entry was written, since 1970."""
    sequence: int
    """The thread had this many records by then. A log that has fewer has lost some."""

    @property
    def agent(self) -> str | None:
        """The name of the `ChatAgent` that the thread belongs to, if any."""
        return self._label(AGENT_LABEL)

    @property
    def user(self) -> str | None:
        """The user that the thread belongs to, if it was given one."""
        return self._label(USER_LABEL)

    def _label(self, key: str) -> str | None:
        value = self.metadata.get(key)
        return value if isinstance(value, str) else None


_chain = Chain(Record, sha256)
digest_of = _chain.digest_of
link = _chain.link


def check(record: Record, thread: str) -> Record:
    """Return the record, unless it has changed since it was written."""
    try:
        if digest_of(*record[:-1]) == record.digest:
            return record
    except TypeError:
        pass  # Damage can change a field's type too.
    raise JournalError(
        f"Record {record.sequence} of thread {thread!r} is damaged: it does not match its digest. "
        "Restore the journal from a backup."
    )


def check_length(info: ThreadInfo | None, last_sequence: int) -> None:
    """Raise JournalError if the log is shorter than the index says that it once was."""
    if info and info.sequence > last_sequence:
        raise JournalError(
            f"Thread {info.id!r} had {info.sequence} records, and now ends at {last_sequence}. "
            "Restore the journal from a backup."
        )
