"""A workspace's folder as an agent may see it: the paths that it can name, and a walk over them."""

from __future__ import annotations

import os
import posixpath
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from agentcore import ToolError
from agentcore.text import decode
from agentcore_workspace._disk import TEMPORARY_NAME, Disk
from agentcore_workspace._rules import GIT, Patterns, SecretPatterns, folders_above, open_for_writing

_MAX_ENTRIES = 500_000
_ALWAYS_IGNORED = GitIgnoreSpec.from_lines(["__pycache__/", "node_modules/", ".venv/"], backend="simple")


class Access(Enum):
    """What an agent may do with a path."""

    WRITE = auto()
    READ = auto()
    NONE = auto()


class Entry(NamedTuple):
    """A file, a link or a folder that a walk has found."""

    path: str
    status: os.stat_result
    access: Access
    is_ignored: bool
    """Whether a .gitignore leaves it out."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_git(self) -> bool:
        return posixpath.basename(self.path).casefold() == GIT


class _IgnoreFile(NamedTuple):
    """A .gitignore, and the path of its folder."""

    folder: str
    spec: GitIgnoreSpec


class Folder:
    """A folder and its rules. Its paths are relative, with "/" between their parts, and its own is ""."""

    def __init__(self, root: Path, hidden: Iterable[str], protected: Iterable[str], records: Path) -> None:
        self.root = root
        self.disk = Disk(root)
        self._hidden = SecretPatterns("hidden", hidden)
        self._protected = Patterns("protected", protected)
        self._git = Patterns("git", [GIT])
        self._records = records

    def locate(self, given: str, *, to_write: bool = False) -> str:
        """Return the path, free of links, of what a model has named. Raises ToolError if that is barred."""
        try:
            named = os.path.abspath(self.root / given)
            real = Path(os.path.realpath(self.root / given))
        except ValueError:  # A null byte, or half a surrogate pair.
            raise ToolError(f"{given!r} cannot be a path.") from None
        if not real.is_relative_to(self.root):
            raise ToolError(f"{given} leads out of the workspace. Give a path inside it, such as src/app.py.")
        if real.is_relative_to(self._records) or str(real) in open_for_writing():
            raise ToolError(f"{given} is hidden, since the agent's own program is using it.")
        is_folder = os.path.isdir(real)
        for each in {Path(named), real}:
            if each == self.root or not each.is_relative_to(self.root):
                continue
            path = each.relative_to(self.root).as_posix()
            if self._hidden.cover(path, is_folder=is_folder) or self._git.cover(path):
                raise ToolError(
                    f"{given} is hidden, since it may hold secrets. Ask the user for what you need."
                )
            if to_write and (self._protected.cover(path) or each.name == TEMPORARY_NAME):
                raise ToolError(
                    f"{given} is protected, since other programs run it. Ask the user to change it."
                )
        return "/".join(real.relative_to(self.root).parts)

    def walk(
        self,
        start: str = "",
        *,
        is_deep: bool = True,
        skips_ignored: bool = False,
        limit: float = _MAX_ENTRIES,
    ) -> Iterator[Entry]:
        """Yield what is under a folder, in order of names, and each folder before what it holds.

        It follows no link, and enters neither a hidden folder nor a .git.
        """
        in_use = {str(self._records), *open_for_writing()}
        waiting = self._entries_in(start, self._ignore_files_above(start), in_use)
        count = 0
        while waiting:
            entry, ignore_files = waiting.pop()
            if skips_ignored and entry.is_ignored:
                continue
            count += 1
            if count > limit:
                raise ToolError(f"The folder has more than {limit:,} files. Work in a smaller one.")
            if is_deep and entry.is_folder and entry.access is not Access.NONE and not entry.is_git:
                try:
                    waiting += self._entries_in(entry.path, ignore_files, in_use, entry.is_ignored)
                except OSError:  # What cannot be looked through may hold secrets.
                    entry = entry._replace(access=Access.NONE)
            yield entry

    def hides(self, path: str) -> bool:
        """Whether a file at this path would be hidden as a secret."""
        return self._hidden.match(path, is_folder=False)

    def guards_anywhere(self, entry: Entry) -> bool:
        """Whether an entry would be as hidden or protected in any other folder."""
        return self._access_to(f"elsewhere/{posixpath.basename(entry.path)}", entry.status) is entry.access

    def _entries_in(
        self, folder: str, above: list[_IgnoreFile], in_use: set[str], is_ignored: bool = False
    ) -> list[tuple[Entry, list[_IgnoreFile]]]:
        """A folder's entries, last first, each with the ignore files that hold for it."""
        ignore_files = above if is_ignored else [*above, *self._ignore_file_in(folder)]
        entries = []
        for name, status in self.disk.list_folder(folder):
            path = posixpath.join(folder, name)
            is_folder = stat.S_ISDIR(status.st_mode)
            access = Access.NONE if f"{self.root}/{path}" in in_use else self._access_to(path, status)
            is_left_out = is_ignored or _is_ignored(path, ignore_files, is_folder=is_folder)
            entries.append((Entry(path, status, access, is_left_out), ignore_files))
        return entries[::-1]

    def _access_to(self, path: str, status: os.stat_result) -> Access:
        kind = stat.S_IFMT(status.st_mode)
        is_folder = kind == stat.S_IFDIR
        is_special = kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)  # A socket leads to its server.
        if is_special or self._hidden.match(path, is_folder=is_folder):
            return Access.NONE
        if self._protected.match(path, is_folder=is_folder) or self._git.match(path, is_folder=is_folder):
            return Access.READ
        return Access.WRITE

    def _ignore_files_above(self, folder: str) -> list[_IgnoreFile]:
        """Those of the folders above. There are none for one that they ignore, since it was asked for."""
        found = [_IgnoreFile("", _ALWAYS_IGNORED)]
        for above in ["", *folders_above(folder)] if folder else []:
            found += self._ignore_file_in(above)
        return [] if folder and _is_ignored(folder, found, is_folder=True) else found

    def _ignore_file_in(self, folder: str) -> list[_IgnoreFile]:
        with suppress(OSError, ValueError):
            found = self.disk.read(posixpath.join(folder, ".gitignore"))
            if found and stat.S_ISREG(found.mode):
                lines = decode(found.data, "replace").splitlines()
                return [_IgnoreFile(folder, GitIgnoreSpec.from_lines(lines, backend="re2"))]
        return []


def _is_ignored(path: str, ignore_files: list[_IgnoreFile], *, is_folder: bool) -> bool:
    """What the innermost .gitignore that mentions the path says of it."""
    for folder, spec in reversed(ignore_files):
        relative = shown(path.removeprefix(folder).lstrip("/"))
        verdict = spec.check_file(relative + ("/" if is_folder else "")).include
        if verdict is not None:
            return verdict
    return False


def shown(path: str) -> str:
    """A path as text, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="replace")
