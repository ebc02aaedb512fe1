"""Finds what a git repository holds of hidden files, which `git show` would give to a command."""

from __future__ import annotations

import os
import posixpath
import subprocess
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from agentcore_workspace._folder import Entry, Folder, shown
from agentcore_workspace._sandbox import bare_system

_LIST_ALL = ("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)")
_LIST_NAMED = ("rev-list", "--objects", "--indexed-objects", "--missing=allow-any", "--stdin")
_MAX_SECONDS = 20
_MAX_LEFTOVERS = 500
"""Each takes a mount of the sandbox."""


class Verdict(NamedTuple):
    """What a command may not read of a repository."""

    reason: str = ""
    """Why it may read nothing of it, or else empty."""
    leftovers: tuple[Path, ...] = ()
    """The files of contents that have no name, as after `git add` and `git reset`. Any may be a secret."""


def examine(entry: Entry, folder: Folder, bubblewrap: str) -> Verdict:
    """The verdict on a .git and its submodules."""
    git = folder.root / entry.path
    work_tree = posixpath.dirname(entry.path)
    leftovers: tuple[Path, ...] = ()
    for objects in (*git.glob("objects"), *git.glob("modules/**/objects")):
        verdict = _search(objects.parent, _last_changes(objects), work_tree, folder, bubblewrap)
        if verdict.reason:
            return verdict
        leftovers += verdict.leftovers
    return Verdict(leftovers=leftovers)


def _last_changes(objects: Path) -> tuple[int, ...]:
    """Times that differ once a repository has a new object, or has staged another."""
    changing = (*sorted(objects.glob("*")), *objects.parent.glob("index"))
    return tuple(each.lstat().st_mtime_ns for each in changing)


@lru_cache(maxsize=256)
def _search(
    repository: Path, last_changes: tuple[int, ...], work_tree: str, folder: Folder, bubblewrap: str
) -> Verdict:
    """Go through all of a repository's objects. `last_changes` is only the cache's key."""
    try:
        objects = [line.split() for line in _git(repository, bubblewrap, _LIST_ALL)]
        commits = (id for kind, id in objects if kind == "commit")  # Also those that no branch leads to.
        named = [line.partition(" ") for line in _git(repository, bubblewrap, _LIST_NAMED, commits)]
    except subprocess.SubprocessError:
        return Verdict("git could not search it for secrets")
    paths = {posixpath.join(work_tree, path) for _, _, path in named if path}
    if secret := min(filter(folder.hides, paths), default=""):
        return Verdict(f"it holds the hidden file {shown(secret)}")
    nameless = {id for kind, id in objects if kind == "blob"}.difference(id for id, _, _ in named)
    leftovers = tuple(repository / "objects" / id[:2] / id[2:] for id in nameless)
    are_loose = len(leftovers) <= _MAX_LEFTOVERS and all(map(Path.is_file, leftovers))
    if not are_loose or _is_any_packed(repository, nameless):
        return Verdict("it holds files that were only ever staged. `git gc --prune=now` removes those")
    return Verdict(leftovers=leftovers)


def _is_any_packed(repository: Path, ids: set[str]) -> bool:
    """Whether a pack has one of the objects too. A pack's index holds each of its ids as bytes."""
    indexes = (file.read_bytes() for file in repository.glob("objects/pack/*.idx") if ids)
    return any(bytes.fromhex(id) in index for index in indexes for id in ids)


def _git(repository: Path, bubblewrap: str, arguments: Sequence[str], input: Iterable[str] = ()) -> list[str]:
    """The lines that git prints. It runs what a repository's settings say, so it gets a sandbox too."""
    sandbox = [bubblewrap, *bare_system(), "--ro-bind", str(repository), "/repository"]
    output = subprocess.check_output(
        [*sandbox, "git", "--git-dir=/repository", "--work-tree=/tmp", *arguments],
        env={"PATH": "/usr/local/bin:/usr/bin:/bin"},
        input="\n".join(input).encode(),
        stderr=subprocess.DEVNULL,
        timeout=_MAX_SECONDS,
    )
    return list(map(os.fsdecode, output.splitlines()))
