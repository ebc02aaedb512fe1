"""The sandbox of a command: what bubblewrap is told to show it, and what it may not leave behind."""

from __future__ import annotations

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from agentcore_workspace._folder import Access, Entry, Folder, shown
from agentcore_workspace._rules import folders_above

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_OF_ETC = ("alternatives", "ld.so.cache", "localtime")
"""What programs need in order to start. The rest of /etc may hold passwords."""
_SCRATCH_BYTES = 2**30


def find_bubblewrap() -> str | None:
    """The path of bwrap, if it is installed and the system lets it make a sandbox."""
    program = shutil.which("bwrap")
    return program if program and _works(program) else None


@cache
def _works(program: str) -> bool:
    arguments = [program, *bare_system(), "/bin/sh", "-c", ":"]
    try:
        probe = subprocess.run(arguments, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return probe.returncode == 0


def bare_system() -> Iterator[str]:
    """The options for a machine with the system's programs, and no network, privileges or other processes."""
    yield from ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
    for path in _SYSTEM:
        yield from ("--symlink", os.readlink(path), path) if os.path.islink(path) else _shown_if_there(path)
    for name in _OF_ETC:
        yield from _shown_if_there(f"/etc/{name}")
    yield from ("--proc", "/proc", "--dev", "/dev")
    for path in ("/tmp", "/dev/shm"):
        yield from ("--size", str(_SCRATCH_BYTES), "--tmpfs", path)
    yield from ("--remount-ro", "/dev")


def _shown_if_there(path: str) -> Sequence[str]:
    return ("--ro-bind-try", path, path)


def sandbox_options(
    folder: Folder,
    entries: Sequence[Entry],
    read_only: Sequence[Path],
    unreadable: Sequence[Path],
    empty_file: str,
) -> Iterator[str]:
    """The options for a command in a folder with these entries. The `unreadable` files are in a .git."""
    root = folder.root
    yield from bare_system()
    guarded = [entry for entry in entries if _needs_mount(entry)]
    frozen = {*read_only, *(root / entry.path for entry in guarded)}
    mounts = {path: ["--ro-bind", str(path), str(path)] for path in read_only}
    for path in {root, *_pinned(folder, guarded, read_only)}:
        is_frozen = any(each in frozen for each in (path, *path.parents) if each.is_relative_to(root))
        mounts[path] = ["--ro-bind" if is_frozen else "--bind", str(path), str(path)]
    for entry in guarded:
        mounts[root / entry.path] = list(_guard(root / entry.path, entry, empty_file))
    for file in unreadable:
        mounts[file] = ["--ro-bind", "/dev/null", str(file)]
    for _, options in sorted(mounts.items()):  # A later mount goes on top of an earlier one.
        yield from options
    yield from ("--remount-ro", "/", "--chdir", str(root))


def _needs_mount(entry: Entry) -> bool:
    return entry.access is not Access.WRITE and not stat.S_ISLNK(entry.status.st_mode)


def _guard(path: Path, entry: Entry, empty_file: str) -> Iterator[str]:
    """The options that hide an entry, or make it read-only."""
    if entry.access is Access.READ:
        yield from ("--ro-bind", str(path), str(path))
        if entry.is_git and entry.is_folder:  # Its remotes and headers often hold a token.
            for config in (*path.glob("config"), *path.glob("modules/**/config")):
                if config.is_file() and not config.is_symlink():
                    yield from ("--ro-bind", empty_file, str(config))
    elif entry.is_folder:
        yield from ("--tmpfs", str(path), "--remount-ro", str(path))
    else:
        yield from ("--ro-bind", "/dev/null", str(path))  # A device cannot be opened on such a mount.


def _pinned(folder: Folder, guarded: Sequence[Entry], read_only: Sequence[Path]) -> set[Path]:
    """The folders that must not be renamed, since a rule would then miss what is in them.

    Each is mounted on itself, as a mount cannot be renamed.
    """
    by_place = [folder.root / entry.path for entry in guarded if not folder.guards_anywhere(entry)]
    return {
        above for path in (*by_place, *read_only) for above in path.parents if folder.root in above.parents
    }


def disarm(folder: Folder, before: Sequence[Entry], after: Sequence[Entry]) -> list[str]:
    """Rename each protected file that a command has made, which no mount can forbid, and return notes.

    A new .git, say, could name a program that the user's next `git status` would run.
    """
    known = {_identity(entry) for entry in before if entry.access is Access.READ}
    # What is under these is not the command's doing, though the user may have changed it meanwhile.
    settled = {entry.path for entry in before if _needs_mount(entry)}
    notes = []
    for entry in after:
        if entry.access is not Access.READ or _identity(entry) in known:
            continue
        if not settled.isdisjoint([entry.path, *folders_above(entry.path)]):
            continue
        blocked = f"{entry.path}.blocked"
        while os.path.lexists(folder.root / blocked):
            blocked += "_"
        os.rename(folder.root / entry.path, folder.root / blocked)
        settled.add(entry.path)
        notes.append(f"[Only the user may make {shown(entry.path)}, so it is now {shown(blocked)}.]")
    return notes


def _identity(entry: Entry) -> tuple[int, ...]:
    """What tells an entry from one that was made since, wherever its folder has moved."""
    status = entry.status
    # A link is not mounted, so it can be deleted, and a new one can get its number.
    return (status.st_dev, status.st_ino, status.st_ctime_ns if stat.S_ISLNK(status.st_mode) else 0)
