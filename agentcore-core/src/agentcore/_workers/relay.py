"""What a job's caller and its workers pass each other beside the journal: settings, chunks and errors.

The records lie in the checkpointer under a name that no index lists, and go when the job ends. They may hold
a context, and so a secret or a user's rights, and a database keeps what it deletes for a while. So each is
sealed with AES-GCM under the job's key, which only the runtime has. The seal also covers the record's thread,
its topic, its sequence number and that of the topic's record before it, so a record opens nowhere else.
"""

from __future__ import annotations

import json
import os
import threading
import traceback
from collections.abc import Iterator, Sequence
from hashlib import shake_256
from itertools import chain, islice, takewhile
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from agentcore._journal.log.records import DISPATCHED, GENESIS, Record
from agentcore._journal.log.storage import Storage, relay_of
from agentcore._journal.values.codec import decode, encode
from agentcore._journal.values.recorded_errors import class_and_text
from agentcore._runtime.settings import Config
from agentcore.errors import JournalError, UnstorableValueError, WorkerError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

# The topics.
ORDER: Final = "order"
CHUNKS: Final = "chunks"
"""The arguments of `Stream.put`, or None where a pause is coming."""
STOPPED_TASKS: Final = "held"
"""`[task id, packed error]` of each task that has failed, with None if it has paused, or with HALTED."""
HALTS: Final = "halt"
"""Each Halt that the caller has asked for, or None where it has taken one back."""
ENDING: Final = "outcome"
"""`[status, packed error or None]`. The index has the status too, but does not say which job wrote it."""
DEPENDENCIES: Final = "baggage"
"""`[sequence, packed]`: what a run's Dependencies have packed, having taken in the topic up to there."""

_NONCE_SIZE = 12


class JobOptions(NamedTuple):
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
    is_supervised: bool = False
    """Whether the caller may ask for a halt, so that workers must look for one."""


class PackedDependencies(NamedTuple):
    """What a worker must unpack to know as much as those before it."""

    packed: list[Any]
    """Oldest first."""
    sequence: int
    """Of the last record that this stands for."""


class BrokenSealError(WorkerError):
    """A record is not what the job's caller or workers put in its place. Trying again cannot help."""


def require_cipher() -> type[AESGCM]:
    """The cipher, from a library that only programs with workers install."""
    try:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    except ImportError as error:
        raise WorkerError(
            "To run on workers, AgentCore needs the package cryptography. "
            "Install agentcore-core with its extra [workers]."
        ) from error
    return AESGCM


class Relay:
    """One job's records, by topic. Reading one that was changed or moved raises BrokenSealError."""

    def __init__(self, storage: Storage, thread: str, key: str) -> None:
        self._storage = storage
        self._thread = thread
        self._name = relay_of(thread)
        secret = bytes.fromhex(key)
        self._cipher = require_cipher()(secret)
        self._tag = shake_256(secret).hexdigest(8)  # Keeps out a straggler from the thread's last job.
        self._read_upto: dict[str, int] = {}
        self._putting = threading.Lock()  # Its users would only make each other try again.

    def open(self, order: JobOptions) -> None:
        """Start the job's records with its order, in place of those of any earlier job."""
        records = self._seal(ORDER, [encode(list(order))], first=1, previous=0)
        self._storage.replace_records(self._name, records)

    def close(self) -> None:
        if self._is_open():
            self._storage.replace_records(self._name, ())

    def is_current(self) -> bool:
        """Whether the thread is still with this job's workers."""
        info = self._storage.get_thread(self._thread)
        return info is not None and info.status == DISPATCHED and self._is_open()

    def put(self, topic: str, *encoded: bytes) -> None:
        """Add encoded values to a topic. It does nothing once the job has ended."""
        with self._putting:
            while encoded and (last := self._storage.last_record(self._name)):
                records = self._seal(topic, encoded, first=last.sequence + 1, previous=self._newest(topic))
                if self._storage.append_records(self._name, records, durable=False):
                    return

    def latest_dependencies(self) -> PackedDependencies:
        """The newest DEPENDENCIES, after those that their packer had not taken in."""
        scan = self._storage.scan_records(self._name, self._tag + DEPENDENCIES)
        newest = list(islice(scan, 2))
        if not newest:
            return PackedDependencies([], 0)
        previous = newest[1].sequence if len(newest) > 1 else 0
        [(taken_in, _)] = self._unseal(DEPENDENCIES, newest[:1], previous=previous)
        records = list(takewhile(lambda record: record.sequence > taken_in, chain(newest, scan)))
        unsealed = self._unseal(DEPENDENCIES, records[::-1], previous=taken_in)
        return PackedDependencies([packed for _, packed in unsealed], newest[0].sequence)

    def take(self, topic: str) -> list[Any]:
        """What has come since this object last asked, oldest first."""
        return list(self.fetch(topic))

    def fetch(self, topic: str) -> Iterator[Any]:
        """`take` for a reader that tells the database's errors, raised now, from those of decoding."""
        read_upto = self._read_upto.get(topic, 0)
        scan = self._storage.scan_records(self._name, self._tag + topic)
        records = list(takewhile(lambda record: record.sequence > read_upto, scan))
        if records:
            self._read_upto[topic] = records[0].sequence
        return self._unseal(topic, records[::-1], previous=read_upto)

    def _is_open(self) -> bool:
        return self._newest(ORDER) != 0

    def _newest(self, topic: str) -> int:
        """The sequence number of the topic's last record, or 0."""
        record = next(self._storage.scan_records(self._name, self._tag + topic), None)
        return record.sequence if record else 0

    def _seal(self, topic: str, bodies: Sequence[bytes], *, first: int, previous: int) -> list[Record]:
        records = []
        for sequence, body in enumerate(bodies, first):
            nonce = os.urandom(_NONCE_SIZE)
            sealed = nonce + self._cipher.encrypt(nonce, body, self._place(topic, sequence, previous))
            records.append(Record(sequence, self._tag + topic, 1, 0, sealed, GENESIS, GENESIS))
            previous = sequence
        return records

    def _unseal(self, topic: str, records: Sequence[Record], *, previous: int) -> Iterator[Any]:
        from cryptography.exceptions import InvalidTag

        for record in records:
            nonce = record.body[:_NONCE_SIZE]
            sealed = record.body[_NONCE_SIZE:]
            try:
                body = self._cipher.decrypt(nonce, sealed, self._place(topic, record.sequence, previous))
            except (InvalidTag, ValueError):  # The second is for a record that is too short to have a nonce.
                raise BrokenSealError(
                    f"A record that the caller and the workers of thread {self._thread!r} pass each other "
                    "is not authentic, so it was not used. It was changed in the database, or written by "
                    "another version of AgentCore. What has finished is kept: continue the thread with None."
                ) from None
            yield decode(body)
            previous = record.sequence

    def _place(self, topic: str, sequence: int, previous: int) -> bytes:
        """What the seal covers besides the record's body."""
        return json.dumps([self._thread, topic, sequence, previous]).encode()


class WorkerTraceback(Exception):
    """The cause of an error that came from a worker. It shows where that was raised."""


def pack_error(error: Exception) -> list[Any]:
    """An error as plain data, for `unpack_error` in another process."""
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
