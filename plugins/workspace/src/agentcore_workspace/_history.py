"""Tells whether a git repository holds a hidden file, which `git show` would give to a command."""

from __future__ import annotations

import os
import posixpath
import subprocess
from functools import lru_cache
from pathlib import Path

from agentcore_workspace._folder import Entry, Folder, shown
from agentcore_workspace._sandbox import bare_system

_LIST_OBJECTS = ("rev-list", "--objects", "--all", "--reflog", "--indexed-objects", "--missing=allow-any")
_MAX_SECONDS = 20


def why_unsafe(entry: Entry, folder: Folder, bubblewrap: str) -> str:
    """Why a command may not read the entry, if it is a .git with a hidden file in it or in a submodule."""
    if not (entry.is_git and entry.is_folder):
        return ""
    git = folder.root / entry.path
    reasons = (
        _search(objects.parent, _last_changes(objects), posixpath.dirname(entry.path), folder, bubblewrap)
        for objects in (*git.glob("objects"), *git.glob("modules/**/objects"))
    )
    return next(filter(None, reasons), "")


def _last_changes(objects: Path) -> tuple[int, ...]:
    """Times that differ once a repository has a new object."""
    return tuple(each.lstat().st_mtime_ns for each in sorted(objects.glob("*")))


@lru_cache(maxsize=256)
def _search(
    repository: Path, last_changes: tuple[int, ...], work_tree: str, folder: Folder, bubblewrap: str
) -> str:
    """Go through all the paths that a repository has had. `last_changes` is only the cache's key."""
    # Git runs what a repository's settings say, so it gets a sandbox too.
    sandbox = [bubblewrap, *bare_system(), "--ro-bind", str(repository), "/repository"]
    git = ["git", "--git-dir=/repository", "--work-tree=/tmp", *_LIST_OBJECTS]
    try:
        listing = subprocess.check_output(
            [*sandbox, *git],
            env={"PATH": "/usr/local/bin:/usr/bin:/bin"},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_MAX_SECONDS,
        )
    except subprocess.SubprocessError:
        return "git could not search it for secrets"
    paths = {os.fsdecode(line.partition(b" ")[2]) for line in listing.splitlines()}
    secret = min(
        filter(folder.hides, (posixpath.join(work_tree, path) for path in paths if path)), default=""
    )
    return secret and f"it holds the hidden file {shown(secret)}"
