"""Reads and replaces the files under a folder, and follows no link on the way.

Each part of a path is opened from the one before it. So a link that appears after the path was checked is an
error, and cannot lead out.
"""

from __future__ import annotations

import errno
import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from agentcore import ToolError

MAX_FILE_BYTES = 10 * 2**20
TEMPORARY_NAME = ".agentcore-write"
"""One name will do, since writes take turns. The next write there removes what a crash has left."""


class Content(NamedTuple):
    """What is at a path: a file with its bytes, a link with its target, or a folder."""

    mode: int
    data: bytes = b""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class Disk:
    """The files under a folder, by their relative paths. Its methods raise OSError."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self, path: str) -> Content | None:
        """Return what is at a path, or None if nothing is."""
        with suppress(FileNotFoundError, NotADirectoryError), self._opened(posixpath.dirname(path)) as folder:
            return _read(folder, posixpath.basename(path) or ".")
        return None

    def list_folder(self, path: str) -> list[tuple[str, os.stat_result]]:
        """Return the names in a folder, in order, each with its status."""
        found = []
        with self._opened(path) as folder:
            for name in sorted(os.listdir(folder)):
                with suppress(FileNotFoundError):
                    found.append((name, os.lstat(name, dir_fd=folder)))
        return found

    def replace(self, path: str, old: Content | None, new: Content | None) -> bool:
        """Put `new` at a path, unless that no longer holds `old`. A file is replaced in one step.

        Returns:
            Whether it was done. If so, it is on the disk.
        """
        parent, name = posixpath.split(path)
        with self._opened(parent, creates=new is not None) as folder:
            _remove_temporary(folder)
            try:
                if new and not new.is_folder:
                    _write_temporary(folder, name, new)
                if _read(folder, name) != old:  # As late as can be, since editors take no lock.
                    return False
                _put_in_place(folder, name, old, new)
            finally:
                _remove_temporary(folder)
            os.fsync(folder)
        return True

    @contextmanager
    def _opened(self, path: str, *, creates: bool = False) -> Iterator[int]:
        """The descriptor of a folder."""
        folder = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in filter(None, path.split("/")):
                if creates:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                outer = folder
                folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=outer)
                os.close(outer)
            yield folder
        finally:
            os.close(folder)


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn the operating system's errors about a path into ones that the model reads."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"Cannot use {path}: {error.strerror}.") from None


def new_file_mode() -> int:
    """The mode that a new file gets from this process. `os.umask` cannot tell without changing it."""
    umask = 0o022
    with suppress(OSError):
        for line in Path("/proc/self/status").read_bytes().splitlines():
            if line.startswith(b"Umask:"):
                umask = int(line.split()[1], 8)
    return stat.S_IFREG | 0o666 & ~umask


def _read(folder: int, name: str) -> Content | None:
    try:
        mode = os.lstat(name, dir_fd=folder).st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISLNK(mode):
        return Content(mode, os.readlink(os.fsencode(name), dir_fd=folder))
    if not stat.S_ISREG(mode):
        return Content(mode)
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, f"It is larger than {MAX_FILE_BYTES // 2**20} MiB")
        return Content(mode, file.read())


def _write_temporary(folder: int, name: str, new: Content) -> None:
    """Write what is to take the place of `name`, with that file's owner if this process may give it."""
    if stat.S_ISLNK(new.mode):
        os.symlink(new.data, TEMPORARY_NAME, dir_fd=folder)
        return
    descriptor = os.open(TEMPORARY_NAME, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(descriptor, "wb") as file:
        file.write(new.data)
        file.flush()
        with suppress(FileNotFoundError, PermissionError):
            old = os.lstat(name, dir_fd=folder)
            os.fchown(descriptor, old.st_uid, old.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(new.mode))
        os.fsync(descriptor)


def _put_in_place(folder: int, name: str, old: Content | None, new: Content | None) -> None:
    if new and new.is_folder:
        os.mkdir(name, stat.S_IMODE(new.mode), dir_fd=folder)
    elif new:
        os.replace(TEMPORARY_NAME, name, src_dir_fd=folder, dst_dir_fd=folder)
    elif old and old.is_folder:
        os.rmdir(name, dir_fd=folder)
    else:
        os.unlink(name, dir_fd=folder)


def _remove_temporary(folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(TEMPORARY_NAME, dir_fd=folder)
