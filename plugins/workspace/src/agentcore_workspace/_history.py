"""Tells whether a git repository holds a hidden file, which `git show` would give to a command."""

from __future__ import annotations

import os
import posixpath
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from dulwich.objects import Blob

from agentcore_workspace._folder import Access, Entry, Folder, shown
from agentcore_workspace._sandbox import bare_system

_LIST_REACHABLE = ("rev-list", "--objects", "--all", "--reflog", "--indexed-objects", "--missing=allow-any")
_LIST_ALL = ("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
_MAX_SECONDS = 20


class _Contents(NamedTuple):
    """What a search of a repository has found."""

    secret: str
    """The path of a hidden file in its history or its index, or else empty."""
    nameless: frozenset[str]
    """The ids of its objects that nothing leads to, such as a file that was staged and then reset."""


def why_unsafe(entry: Entry, entries: Sequence[Entry], folder: Folder, bubblewrap: str) -> str:
    """Why a command may not read the entry, if it is a .git with a hidden file in it or in a submodule."""
    if not (entry.is_git and entry.is_folder):
        return ""
    git = folder.root / entry.path
    work_tree = posixpath.dirname(entry.path)
    for objects in (*git.glob("objects"), *git.glob("modules/**/objects")):
        contents = _search(objects.parent, _last_changes(objects), work_tree, folder, bubblewrap)
        if contents is None:
            return "git could not search it for secrets"
        if secret := contents.secret or _hidden_file_among(contents.nameless, entries, folder):
            return f"it holds the hidden file {shown(secret)}"
    return ""


def _last_changes(objects: Path) -> tuple[int, ...]:
    """Times that differ once a repository has a new object."""
    return tuple(each.lstat().st_mtime_ns for each in sorted(objects.glob("*")))


@lru_cache(maxsize=256)
def _search(
    repository: Path, last_changes: tuple[int, ...], work_tree: str, folder: Folder, bubblewrap: str
) -> _Contents | None:
    """Go through all of a repository's objects, if git can. `last_changes` is only the cache's key."""
    try:
        reachable = [line.partition(" ") for line in _git(repository, bubblewrap, _LIST_REACHABLE)]
        every_id = _git(repository, bubblewrap, _LIST_ALL)
    except subprocess.SubprocessError:
        return None
    paths = {posixpath.join(work_tree, path) for _, _, path in reachable if path}
    nameless = frozenset(every_id).difference(id for id, _, _ in reachable)
    return _Contents(min(filter(folder.hides, paths), default=""), nameless)


def _git(repository: Path, bubblewrap: str, arguments: Sequence[str]) -> list[str]:
    """The lines that git prints. It runs what a repository's settings say, so it gets a sandbox too."""
    sandbox = [bubblewrap, *bare_system(), "--ro-bind", str(repository), "/repository"]
    output = subprocess.check_output(
        [*sandbox, "git", "--git-dir=/repository", "--work-tree=/tmp", *arguments],
        env={"PATH": "/usr/local/bin:/usr/bin:/bin"},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=_MAX_SECONDS,
    )
    return list(map(os.fsdecode, output.splitlines()))


def _hidden_file_among(ids: frozenset[str], entries: Sequence[Entry], folder: Folder) -> str:
    """The path of a hidden file whose content is one of these objects, or else empty."""
    if not ids:
        return ""
    for entry in entries:
        if entry.access is Access.NONE and entry.status.st_size and folder.hides(entry.path):
            with suppress(OSError):
                content = folder.disk.read(entry.path)
                if content and content.data and Blob.from_string(content.data).id.decode() in ids:
                    return entry.path
    return ""
