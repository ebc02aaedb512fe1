"""Side records: small values that a plugin keeps beside a thread, where no lock is needed to write them.

Each is stored as a log of one record, under a name that the index of threads never has. So every
checkpointer can keep them with the methods that it already has, and no listing shows them.
"""

from __future__ import annotations

import re
from hashlib import sha256

from agentcore._journal.log.records import GENESIS, Record
from agentcore._journal.log.storage import Storage
from agentcore.errors import JournalError

_KEY = re.compile(r"[\w.-]+/\d+/[\w.-]+")


def add(storage: Storage, thread: str, key: str, body: bytes) -> bool:
    if not isinstance(body, bytes):
        raise TypeError(f"A side record's body is bytes, not {type(body).__name__}. Encode it first.")
    name = _name(thread, key)
    if storage.get_thread(name):
        raise JournalError(f"A thread has the id {name!r}, which this side record needs. Use another key.")
    # A second one is refused for its sequence number.
    return storage.append_records(name, [_record(body)], durable=True)


def get(storage: Storage, thread: str, key: str) -> bytes | None:
    record = storage.last_record(_name(thread, key))
    # A thread may happen to have that id. Its records are chained, so none looks like ours.
    return record.body if record and record == _record(record.body) else None


def delete(storage: Storage, thread: str, key: str) -> None:
    if get(storage, thread, key) is not None:
        storage.replace_records(_name(thread, key), ())


def _name(thread: str, key: str) -> str:
    if not _KEY.fullmatch(key):
        raise ValueError(f"A side record's key is PACKAGE/VERSION/NAME, as in 'shop/1/stop', not {key!r}.")
    return f"{key}/{thread}"


def _record(body: bytes) -> Record:
    digest = sha256(body).digest()
    return Record(sequence=1, namespace="", checkpoint=0, kind=0, body=body, previous=GENESIS, digest=digest)
