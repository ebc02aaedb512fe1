"""Locks between processes, one for each thread id: a byte of a file beside the database.

The system drops them when their process dies, and a forked child does not get them.
"""

from __future__ import annotations

import errno
import os
import struct
import sys
import threading
from dataclasses import dataclass
from hashlib import sha256


@dataclass
class _LockFile:
    """An open lock file, and how many of its bytes this process has locked."""

    descriptor: int
    held: int = 0


# Closing any descriptor of a file drops all of the process's locks on it, so each file has just one.
_files: dict[str, _LockFile] = {}
_guard = threading.Lock()


def try_lock(path: str, name: str) -> bool:
    """Lock the name's byte of the file, or return False if another process has it."""
    with _guard:
        file = _open(path)
        try:
            _set(file.descriptor, name, locked=True)
        except OSError as error:
            _close_if_unused(path)
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return False
            raise
        file.held += 1
        return True


def unlock(path: str, name: str) -> None:
    with _guard:
        _set(_files[path].descriptor, name, locked=False)
        _files[path].held -= 1
        _close_if_unused(path)


def is_locked(path: str, name: str) -> bool | None:
    """Whether another process holds it, found without taking it. Windows cannot tell."""
    if sys.platform == "win32":
        return None
    import fcntl

    is_bsd = sys.platform != "linux"  # struct flock orders its fields differently there.
    layout = struct.Struct("qqihh" if is_bsd else "hhqqi4x")
    query = (_offset(name), 1, 0, fcntl.F_WRLCK, 0) if is_bsd else (fcntl.F_WRLCK, 0, _offset(name), 1, 0)
    with _guard:
        if path not in _files:
            if not os.path.exists(path):
                return False
            _files[path] = _LockFile(os.open(path, os.O_RDONLY))  # The disk may be read-only.
        descriptor = _files[path].descriptor
        try:
            answer = layout.unpack(fcntl.fcntl(descriptor, fcntl.F_GETLK, layout.pack(*query)))
        finally:
            _close_if_unused(path)
    lock_type = answer[3 if is_bsd else 0]
    return bool(lock_type != fcntl.F_UNLCK)


def _open(path: str) -> _LockFile:
    if path not in _files:
        _files[path] = _LockFile(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    return _files[path]


def _offset(name: str) -> int:
    return int.from_bytes(sha256(name.encode()).digest()[:7], "big")


def _close_if_unused(path: str) -> None:
    if _files[path].held == 0:
        os.close(_files.pop(path).descriptor)


def _set(descriptor: int, name: str, *, locked: bool) -> None:
    offset = _offset(name)
    if sys.platform == "win32":
        import msvcrt

        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, offset)


def _forget_parents_locks() -> None:
    global _guard
    _guard = threading.Lock()
    while _files:
        _, file = _files.popitem()
        os.close(file.descriptor)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_locks)
