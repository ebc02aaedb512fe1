"""What a job's caller and its workers pass each other beside the journal: settings, chunks and errors.

The records lie in the checkpointer under a name that no index lists, and go when the job ends. They may hold
a context, and so a secret, and a database keeps what it deletes for a while. So each is sealed with the job's
key, which only the runtime has.
"""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator, Sequence
from hashlib import shake_256
from itertools import takewhile
from typing import Any, Final, NamedTuple

from agentcore._journal.codec import decode, encode
from agentcore._journal.records import DISPATCHED, GENESIS, Record
from agentcore._journal.storage import Storage, relay_of
from agentcore._runtime.effects import class_and_text
from agentcore._runtime.settings import Config
from agentcore.errors import JournalError, UnstorableValueError, WorkerError

# The topics.
ORDER: Final = "order"
CHUNKS: Final = "chunks"
"""The arguments of `Stream.put`, or None where a pause is coming."""
HELD: Final = "held"
"""`[task id, packed error]` of each task that has failed, and with None of each that has paused."""
ENDING: Final = "ending"
"""`[status, packed error or None]`. The index has the status too, but does not say which job wrote it."""
BAGGAGE: Final = "baggage"
"""What a run's Companion has packed."""

_NONCE_SIZE = 16


class Order(NamedTuple):
    """How the caller wants the job run."""

    settings: Config
    context: Any
    durability: str
    breakpoints: Sequence[Any]
    stream: dict[str, Any] | None
    """The keywords of a Stream."""
    first_step: int
    """From which the recursion limit counts."""
    first_checkpoint: int
    last_sequence: int
    """Of the thread's records before the job."""
    early_answers: list[Any]


class Relay:
    def __init__(self, storage: Storage, thread: str, key: str) -> None:
        self._storage, self._thread, self._name = storage, thread, relay_of(thread)
        self._key = bytes.fromhex(key)
        self._tag = shake_256(self._key).hexdigest(8)  # Keeps out a straggler from the thread's last job.
        self._read_upto: dict[str, int] = {}

    def open(self, order: Order) -> None:
        self._storage.replace_records(self._name, self._sealed(1, ORDER, [encode([*order])]))

    def close(self) -> None:
        if self._is_open():
            self._storage.replace_records(self._name, ())

    def is_current(self) -> bool:
        """Whether the thread is still with this job's workers."""
        info = self._storage.get_thread(self._thread)
        return info is not None and info.status == DISPATCHED and self._is_open()

    def put(self, topic: str, *encoded: bytes) -> None:
        """Does nothing once the job has ended."""
        while encoded and (last := self._storage.last_record(self._name)):
            records = self._sealed(last.sequence + 1, topic, encoded)
            if self._storage.append_records(self._name, records, durable=False):
                return

    def take(self, topic: str) -> list[Any]:
        """What has come since this object last asked, oldest first."""
        return [*self.fetch(topic)]

    def fetch(self, topic: str) -> Iterator[Any]:
        """`take` for a reader that tells the database's errors, raised now, from those of decoding."""
        read_upto = self._read_upto.get(topic, 0)
        scan = self._storage.scan_records(self._name, self._tag + topic)
        records = [*takewhile(lambda record: record.sequence > read_upto, scan)]
        if records:
            self._read_upto[topic] = records[0].sequence
        return (decode(self._masked(r.body[:_NONCE_SIZE], r.body[_NONCE_SIZE:])) for r in reversed(records))

    def _is_open(self) -> bool:
        return next(self._storage.scan_records(self._name, self._tag + ORDER), None) is not None

    def _sealed(self, first: int, topic: str, bodies: Sequence[bytes]) -> list[Record]:
        nonces = (os.urandom(_NONCE_SIZE) for _ in bodies)
        return [
            Record(first + at, self._tag + topic, 1, 0, nonce + self._masked(nonce, body), GENESIS, GENESIS)
            for at, (nonce, body) in enumerate(zip(nonces, bodies, strict=True))
        ]

    def _masked(self, nonce: bytes, data: bytes) -> bytes:
        """SHAKE-256 as a stream cipher, so masking twice unmasks."""
        mask = shake_256(self._key + nonce).digest(len(data))
        return (int.from_bytes(data, "big") ^ int.from_bytes(mask, "big")).to_bytes(len(data), "big")


class WorkerTraceback(Exception):
    """The cause of an error that came from a worker. It shows where that was raised."""


def pack_error(error: Exception) -> list[Any]:
    try:
        encoded = encode(error)
    except UnstorableValueError:
        encoded = class_and_text(error)
    return [encoded, f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))]


def unpack_error(packed: Sequence[Any]) -> Exception:
    """The worker's own exception, or a WorkerError if this process lacks its class."""
    encoded, summary, trace = packed
    try:
        error: Exception = decode(encoded)
    except JournalError:
        error = WorkerError(summary)
    error.__cause__ = WorkerTraceback(f"\n\n{trace.rstrip()}")
    return error
