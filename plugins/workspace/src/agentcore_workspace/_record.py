"""The record of a folder's changes: files' contents as git objects, and an index of the calls in SQLite.

It has a folder of its own, so the user's repository is never touched.
"""

from __future__ import annotations

import fcntl
import json
import os
import sqlite3
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from dulwich.object_store import DiskObjectStore
from dulwich.objects import Blob, ObjectID

from agentcore import ToolContext, ToolError
from agentcore.sqlite_file import SqliteFile
from agentcore_workspace._disk import Content

_FORMAT = 1
_KEPT_SECONDS = 30 * 24 * 3600
# is_undone is 0, or the number of the undo that took the call back.
_SCHEMA = f"""
BEGIN;
CREATE TABLE calls (
    key TEXT UNIQUE NOT NULL, thread TEXT NOT NULL, turn TEXT NOT NULL, began REAL NOT NULL,
    folder_state TEXT NOT NULL, result TEXT, is_undone INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX calls_of_turns ON calls (thread, turn);
CREATE INDEX calls_by_age ON calls (began);
CREATE TABLE changes (
    key TEXT NOT NULL REFERENCES calls (key) ON DELETE CASCADE, path BLOB NOT NULL,
    old_mode INTEGER, old_blob TEXT, new_mode INTEGER, new_blob TEXT
);
CREATE INDEX changes_of_calls ON changes (key);
CREATE TABLE copies (signature TEXT PRIMARY KEY, blob TEXT NOT NULL);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""


@dataclass(frozen=True, slots=True)
class Version:
    """What a path held at some time."""

    mode: int
    blob: str | None
    """The id of the git object with its bytes. It is "" for a folder, and None for a file with no copy."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @classmethod
    def of(cls, content: Content | None) -> Version | None:
        if content is None:
            return None
        if content.is_folder:
            return cls(content.mode, "")
        return cls(content.mode, Blob.from_string(content.data).id.decode())


class Change(NamedTuple):
    """What a call did to one path. None stands for nothing being there."""

    path: str
    old: Version | None
    new: Version | None


class RecordedCall(NamedTuple):
    """A call that has begun."""

    changes: list[Change]
    folder_state: str
    """For a command, a digest of the folder before it ran."""
    result: str | None
    """None until it has finished."""


def call_key(call: ToolContext[Any], *arguments: str) -> str:
    """A name for a call that is the same each time it is tried."""
    return sha256(json.dumps([call.idempotency_key, *arguments]).encode()).hexdigest()


class Record:
    """The record of one folder. It is made when it is first opened."""

    def __init__(self, records: Path, folder: Path) -> None:
        self._path = records / sha256(os.fsencode(folder)).hexdigest()[:24]
        self.backups = self._path / "backups"

    @contextmanager
    def opened(self, call: ToolContext[Any] | None = None) -> Iterator[OpenRecord]:
        """Wait until no process is changing the folder, and keep the others waiting meanwhile."""
        try:
            self._path.mkdir(0o700, parents=True, exist_ok=True)
            (self._path / "objects" / "pack").mkdir(parents=True, exist_ok=True)
            lock = os.open(self._path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise ToolError(
                f"The record of changes cannot be kept in {self._path.parent}: {error.strerror}. "
                "Set XDG_STATE_HOME to a folder that can be written."
            ) from None
        try:
            _wait_for(lock, call)
            objects = DiskObjectStore(self._path / "objects", loose_compression_level=1)
            with closing(SqliteFile(self._path / "index.db")) as index, closing(objects):
                yield OpenRecord(index, objects, lock)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough if the process has forked.
            os.close(lock)


def _wait_for(lock: int, call: ToolContext[Any] | None) -> None:
    while not (call and call.is_cancelled):
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)
    raise ToolError("The call was stopped before it began.")


class OpenRecord:
    """A record, while its lock is held."""

    def __init__(self, index: SqliteFile, objects: DiskObjectStore, lock: int) -> None:
        self.lock = lock
        """The descriptor of the lock, which a child process can inherit."""
        self._index = index
        self._objects = objects
        [(version,)] = self._rows("PRAGMA user_version")
        if version > _FORMAT:
            raise ToolError(f"{index.path} is of a later format, {version}. Upgrade agentcore-workspace.")
        if not version:
            with index.lock:
                index.connection.executescript(_SCHEMA)
        if self._rows("SELECT 1 FROM calls WHERE began < ? LIMIT 1", time.time() - _KEPT_SECONDS - 24 * 3600):
            self._delete("began < ?", time.time() - _KEPT_SECONDS)  # At most once a day.

    def keep(self, content: Content) -> Version:
        """Store a copy of a file or a link."""
        blob = Blob.from_string(content.data)
        self._objects.add_object(blob)
        return Version(content.mode, blob.id.decode())

    def content_of(self, version: Version | None) -> Content | None:
        """What a version held. Raises KeyError if there is no copy."""
        if version is None:
            return None
        if version.is_folder:
            return Content(version.mode)
        if version.blob is None:
            raise KeyError(version)
        return Content(version.mode, self._objects[ObjectID(version.blob.encode())].as_raw_string())

    def copies(self) -> dict[str, str]:
        """The blobs of the latest snapshot, by the signatures of their files."""
        return dict(self._rows("SELECT signature, blob FROM copies"))

    def update_copies(self, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        with self._transaction() as index:
            index.executemany("DELETE FROM copies WHERE signature = ?", zip(old.keys() - new.keys()))
            index.executemany("INSERT OR REPLACE INTO copies VALUES (?, ?)", new.items() - old.items())

    def begin(
        self, key: str, call: ToolContext[Any], changes: Iterable[Change] = (), folder_state: str = ""
    ) -> None:
        """Record that a call is about to act. Outside a conversation, it is a turn of its own."""
        with self._transaction() as index:
            index.execute(
                "INSERT INTO calls (key, thread, turn, began, folder_state) VALUES (?, ?, ?, ?, ?)",
                (key, call.thread or "", call.turn_id or key, time.time(), folder_state),
            )
            _add_changes(index, key, changes)

    def finish(self, key: str, result: str = "", changes: Iterable[Change] = ()) -> None:
        with self._transaction() as index:
            index.execute("UPDATE calls SET result = ? WHERE key = ?", (result, key))
            _add_changes(index, key, changes)

    def drop(self, key: str) -> None:
        """Forget a call that has done nothing."""
        with self._transaction() as index:
            index.execute("DELETE FROM calls WHERE key = ?", (key,))

    def find(self, key: str) -> RecordedCall | None:
        return next(iter(self._calls("key = ?", key)), None)

    def latest_thread(self) -> str | None:
        """The thread whose call has last changed something, or may have."""
        query = "SELECT thread FROM calls WHERE result IS NULL OR key IN (SELECT key FROM changes)"
        return next((thread for (thread,) in self._rows(f"{query} ORDER BY rowid DESC LIMIT 1")), None)

    def turns_to_undo(self, thread: str) -> list[str]:
        """The thread's turns that have, or may have, changed something and are not undone, latest first."""
        turns = self._rows(
            "SELECT turn FROM calls WHERE thread = ? AND NOT is_undone "
            "AND (result IS NULL OR key IN (SELECT key FROM changes)) ORDER BY rowid DESC",
            thread,
        )
        return list(dict.fromkeys(turn for (turn,) in turns))

    def calls_of(self, thread: str, turn: str) -> list[RecordedCall]:
        """A turn's calls that are not undone, in their order."""
        return self._calls("thread = ? AND turn = ? AND NOT is_undone", thread, turn)

    def mark_undone(self, thread: str, turn: str) -> None:
        """Give the turn's calls the number of this undo, which is 1 more than that of the thread's last."""
        number = self.latest_undo(thread) + 1
        self._rows(
            "UPDATE calls SET is_undone = ? WHERE thread = ? AND turn = ? AND NOT is_undone",
            number,
            thread,
            turn,
        )

    def latest_undo(self, thread: str) -> int:
        """The number of the thread's latest undo that took something back, or 0."""
        query = "SELECT max(is_undone) FROM calls WHERE thread = ? AND key IN (SELECT key FROM changes)"
        [(number,)] = self._rows(query, thread)
        return number or 0

    def undone_calls(self, thread: str, number: int) -> list[RecordedCall]:
        return self._calls("thread = ? AND is_undone = ?", thread, number)

    def mark_redone(self, thread: str, number: int) -> None:
        self._rows("UPDATE calls SET is_undone = 0 WHERE thread = ? AND is_undone = ?", thread, number)

    def forget(self, thread: str) -> None:
        self._rows("DELETE FROM copies")
        self._delete("thread = ?", thread)

    def _delete(self, condition: str, value: object) -> None:
        """Delete some calls, and the copies that nothing needs any more."""
        with self._transaction() as index:
            index.execute(f"DELETE FROM calls WHERE {condition}", (value,))
        query = (
            "SELECT old_blob FROM changes UNION SELECT new_blob FROM changes UNION SELECT blob FROM copies"
        )
        needed = {blob for (blob,) in self._rows(query)}
        for id in list(self._objects):
            if id.decode() not in needed:
                self._objects.delete_loose_object(id)

    def _calls(self, condition: str, *values: object) -> list[RecordedCall]:
        rows = self._rows(
            f"SELECT key, folder_state, result FROM calls WHERE {condition} ORDER BY rowid", *values
        )
        return [RecordedCall(self._changes_of(key), state, result) for key, state, result in rows]

    def _changes_of(self, key: str) -> list[Change]:
        query = (
            "SELECT path, old_mode, old_blob, new_mode, new_blob FROM changes WHERE key = ? ORDER BY rowid"
        )
        return [
            Change(os.fsdecode(path), _version(old_mode, old_blob), _version(new_mode, new_blob))
            for path, old_mode, old_blob, new_mode, new_blob in self._rows(query, key)
        ]

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._index.lock:
            return self._index.connection.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._index.lock, self._index.connection as index:
            index.execute("PRAGMA foreign_keys = ON")
            index.execute("BEGIN")
            yield index


def _add_changes(index: sqlite3.Connection, key: str, changes: Iterable[Change]) -> None:
    rows = ((key, os.fsencode(path), *_columns(old), *_columns(new)) for path, old, new in changes)
    index.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", rows)


def _columns(version: Version | None) -> Sequence[object]:
    return (version.mode, version.blob) if version else (None, None)


def _version(mode: int | None, blob: str | None) -> Version | None:
    return None if mode is None else Version(mode, blob)
