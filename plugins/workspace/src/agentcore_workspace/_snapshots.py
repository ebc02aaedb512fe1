"""Finds what a command has changed, by comparing the folder before and after it."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from posixpath import basename, dirname

from agentcore_workspace._disk import MAX_FILE_BYTES, Disk
from agentcore_workspace._folder import Access, Entry
from agentcore_workspace._record import Change, OpenRecord, Version
from agentcore_workspace._rules import folders_above

_MAX_SNAPSHOT_BYTES = 500 * 2**20
_CACHE_TAG = "CACHEDIR.TAG"
"""The file with which pytest, mypy, ruff, cargo and others mark a folder that they can make again."""
_CLOCK_TICK_NS = 2 * 10**9
"""A file that changed this recently can change again and keep its times, on the coarsest file systems."""


class Snapshot:
    """A folder at one moment, with a copy of each file that an agent may write and .gitignore does not list.

    Like git, it reads only the files whose status differs from the last snapshot's.
    """

    def __init__(self, entries: Sequence[Entry], disk: Disk, record: OpenRecord) -> None:
        self._entries = {entry.path: entry for entry in entries}
        self._blobs: dict[str, str] = {}
        known = record.copies()
        reusable = {}
        settled_by = time.time_ns() - _CLOCK_TICK_NS
        room = _MAX_SNAPSHOT_BYTES
        files = (entry for entry in entries if _is_followed(entry) and not entry.is_folder)
        for entry in sorted(files, key=lambda entry: entry.status.st_size):
            room -= entry.status.st_size
            if room < 0 or entry.status.st_size > MAX_FILE_BYTES:
                break
            signature = _signature(entry.status)
            if blob := known.get(signature) or _copy(entry.path, disk, record):
                self._blobs[entry.path] = blob
                if entry.status.st_ctime_ns < settled_by:
                    reusable[signature] = blob
        record.update_copies(known, reusable)

    def changes_since(self, before: Snapshot) -> list[Change]:
        """What differs from an earlier snapshot, among the files that are followed."""
        uncopied = {_origin(entry) for entry in before._entries.values() if entry.path not in before._blobs}
        changes = []
        for path in sorted(before._entries.keys() | self._entries.keys()):
            old_entry = before._entries.get(path)
            new_entry = self._entries.get(path)
            first = old_entry or new_entry
            if not (first and _is_followed(first)):
                continue
            if old_entry and not new_entry and self._is_out_of_sight(path):
                continue
            if new_entry and not old_entry and before._is_out_of_sight(path):
                continue
            old = before._version_at(path)
            new = self._version_at(path)
            if old_entry and new_entry and old and new and None in (old.blob, new.blob):
                is_changed = _signature(old_entry.status) != _signature(new_entry.status)
            else:
                is_changed = old != new
            if is_changed and new and new.blob and new_entry and _origin(new_entry) in uncopied:
                new = Version(new.mode, None)  # It was moved here. To undo that would delete its only copy.
            if is_changed:
                changes.append(Change(path, old, new))
        return changes

    def _is_out_of_sight(self, path: str) -> bool:
        """Whether the path is in a folder that was not looked through, so that it may well exist."""
        for folder in reversed(folders_above(path)):
            if entry := self._entries.get(folder):
                return entry.is_folder and (entry.access is Access.NONE or entry.is_git)
        return False

    def _version_at(self, path: str) -> Version | None:
        entry = self._entries.get(path)
        return entry and Version(entry.status.st_mode, "" if entry.is_folder else self._blobs.get(path))


def state_of(entries: Sequence[Entry]) -> str:
    """A digest that changes with any file that a command can write, ignored or not, except in a cache.

    A folder's times are left out, since they change when a cache is made in it.
    """
    caches = {entry.path for entry in entries if basename(entry.path) == "__pycache__"}
    caches |= {dirname(entry.path) for entry in entries if basename(entry.path) == _CACHE_TAG}
    state = [
        (entry.path, entry.status.st_mode if entry.is_folder else _signature(entry.status))
        for entry in entries
        if entry.access is Access.WRITE and caches.isdisjoint([entry.path, *folders_above(entry.path)])
    ]
    return sha256(ascii(state).encode()).hexdigest()


def _is_followed(entry: Entry) -> bool:
    return entry.access is Access.WRITE and not entry.is_ignored


def _origin(entry: Entry) -> tuple[int, int]:
    """What a file keeps when it is moved."""
    return entry.status.st_ino, entry.status.st_mtime_ns


def _signature(status: os.stat_result) -> str:
    return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _copy(path: str, disk: Disk, record: OpenRecord) -> str | None:
    content = None
    with suppress(OSError):
        content = disk.read(path)
    return record.keep(content).blob if content else None
