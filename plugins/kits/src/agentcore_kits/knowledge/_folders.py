"""Finds the files in a folder."""

from __future__ import annotations

import os
import stat
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..rules import Issue
from ._records import KnowledgeError

_CLOCK_TICK_NS = 2_000_000_000  # The coarsest of the common file systems.


@dataclass(frozen=True, slots=True)
class File:
    """A file in one of the catalog's folders, not yet read."""

    id: str
    path: str
    stamp: str
    """A text that differs after any change. It is empty if the file could change again in the same tick."""

    @property
    def format(self) -> str:
        """Its suffix, in lower case and without the dot."""
        _, suffix = os.path.splitext(self.id)
        return suffix.lower().removeprefix(".")


def walk(root: Path, prefix: str, *, follow_links: bool) -> Iterator[File | Issue]:
    """Yield each file below `root`, or why it is left out. Hidden files are passed over."""
    waiting = [(str(root), prefix)]
    linked = {root}  # The trees that are walked already, so that a link into one of them is not followed.
    while waiting:
        folder, above = waiting.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if above == prefix:  # An unmounted drive must not look like deleted documents.
                raise KnowledgeError(f"Cannot read the folder {folder!r}: {error.strerror}.") from None
            yield unreadable(above, error)
            continue
        for entry in entries:
            id = above + unicodedata.normalize("NFC", entry.name)
            is_folder = entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and os.path.isdir(entry))
            is_hidden = entry.name.startswith((".", "~$"))  # "~$" starts an Office lock file.
            if is_hidden or (is_folder and _holds_packages(entry)):
                continue
            target = Path(os.path.realpath(entry)) if entry.is_symlink() else None
            if has_bad_characters(id):
                yield Issue(repr(id)[1:-1], "Its name has a control character, or is not UTF-8. Rename it.")
            elif target and not follow_links and not target.is_relative_to(root):
                yield Issue(id, "It is a link out of the folder. To read it, set follow_links.")
            elif not is_folder:
                yield _file(id, entry)
            elif not target:
                waiting.append((entry.path, f"{id}/"))
            elif not any(map(target.is_relative_to, linked)):
                linked.add(target)
                waiting.append((entry.path, f"{id}/"))


def has_bad_characters(id: str) -> bool:
    """Whether an id has a control character, or a surrogate from a name that is not UTF-8."""
    return not id.isprintable() and any(unicodedata.category(each) in ("Cc", "Cs") for each in id)


def _holds_packages(folder: os.DirEntry[str]) -> bool:
    """Whether a folder holds installed packages, whose thousands of pages would bury a project's own."""
    return folder.name == "node_modules" or os.path.exists(os.path.join(folder, "pyvenv.cfg"))


def _file(id: str, entry: os.DirEntry[str]) -> File | Issue:
    """Stamp a folder's entry as a File, or return why it is left out."""
    try:
        status = entry.stat()
    except OSError as error:
        return unreadable(id, error)
    if not stat.S_ISREG(status.st_mode):
        return Issue(id, "It is not a regular file.")
    is_settled = abs(time.time_ns() - status.st_mtime_ns) > _CLOCK_TICK_NS
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return File(id, entry.path, stamp if is_settled else "")


def unreadable(id: str, error: OSError) -> Issue:
    return Issue(id, f"It cannot be read: {error.strerror}.")
