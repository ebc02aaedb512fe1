"""Finds the documents in a folder, and reads them."""

from __future__ import annotations

import os
import stat
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..rules import Issue
from ._formats import SUFFIXES, Content, parse_file
from ._records import KnowledgeError

_OTHER_DOCUMENTS = (
    ".pdf",
    ".epub",
    ".doc",
    ".docx",
    ".odt",
    ".rtf",
    ".ppt",
    ".pptx",
    ".odp",
    ".xls",
    ".xlsx",
    ".ods",
)
_CLOCK_TICK_NS = 2_000_000_000  # The coarsest of the common file systems.


@dataclass(frozen=True, slots=True)
class File:
    """A file in one of the catalog's folders, not yet read."""

    id: str
    path: str
    stamp: str
    """A text that differs after any change. It is empty if the file could change again in the same tick."""

    def read(self, max_bytes: int) -> Content | Issue:
        """Read and parse the file, or return why it is left out."""
        try:
            with open(self.path, "rb") as file:
                if os.fstat(file.fileno()).st_size > max_bytes:
                    return Issue(self.id, f"It is larger than {max_bytes:,} bytes. Split it.")
                content = parse_file(file.read(max_bytes), _suffix(self.id))
            return content if content.text else Issue(self.id, "It has no text.")
        except OSError as error:
            return _unreadable(self.id, error)
        except ValueError as error:
            return Issue(self.id, str(error))


def walk(root: Path, prefix: str, *, follow_links: bool) -> Iterator[File | Issue]:
    """Yield each document below `root`, or why it is left out. Hidden and other files are passed over."""
    waiting = [(str(root), prefix)]
    linked = {root}  # The trees that are walked already, so that a link into one of them is not followed.
    while waiting:
        folder, above = waiting.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if above == prefix:  # An unmounted drive must not look like deleted documents.
                raise KnowledgeError(f"Cannot read the folder {folder!r}: {error.strerror}.") from None
            yield _unreadable(above, error)
            continue
        for entry in entries:
            id = above + unicodedata.normalize("NFC", entry.name)
            suffix = _suffix(entry.name)
            is_folder = entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and os.path.isdir(entry))
            is_wanted = not _holds_packages(entry) if is_folder else suffix in SUFFIXES + _OTHER_DOCUMENTS
            if not is_wanted or entry.name.startswith((".", "~$")):  # "~$" starts an Office lock file.
                continue
            target = Path(os.path.realpath(entry)) if entry.is_symlink() else None
            if has_bad_characters(id):
                yield Issue(repr(id)[1:-1], "Its name has a control character, or is not UTF-8. Rename it.")
            elif target and not follow_links and not target.is_relative_to(root):
                yield Issue(id, "It is a link out of the folder. To read it, set follow_links.")
            elif not is_folder:
                yield _file(id, entry, suffix)
            elif not target:
                waiting.append((entry.path, f"{id}/"))
            elif not any(map(target.is_relative_to, linked)):
                linked.add(target)
                waiting.append((entry.path, f"{id}/"))


def has_bad_characters(id: str) -> bool:
    """Whether an id has a control character, or a surrogate from a name that is not UTF-8."""
    return not id.isprintable() and any(unicodedata.category(each) in ("Cc", "Cs") for each in id)


def _suffix(name: str) -> str:
    _, suffix = os.path.splitext(name)
    return suffix.lower()


def _holds_packages(folder: os.DirEntry[str]) -> bool:
    """Whether a folder holds installed packages, whose thousands of pages would bury a project's own."""
    return folder.name == "node_modules" or os.path.exists(os.path.join(folder, "pyvenv.cfg"))


def _file(id: str, entry: os.DirEntry[str], suffix: str) -> File | Issue:
    """Stamp a folder's entry as a File, or return why it is left out."""
    if suffix in _OTHER_DOCUMENTS:
        return Issue(id, "Only Markdown, text and HTML are read. Convert it to one of these.")
    try:
        status = entry.stat()
    except OSError as error:
        return _unreadable(id, error)
    if not stat.S_ISREG(status.st_mode):
        return Issue(id, "It is not a regular file.")
    is_settled = abs(time.time_ns() - status.st_mtime_ns) > _CLOCK_TICK_NS
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return File(id, entry.path, stamp if is_settled else "")


def _unreadable(id: str, error: OSError) -> Issue:
    return Issue(id, f"It cannot be read: {error.strerror}.")
