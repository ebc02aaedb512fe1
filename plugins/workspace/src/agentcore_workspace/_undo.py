"""Takes a turn's changes back, or shows them."""

from __future__ import annotations

import stat
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentcore_workspace._backups import Backup
from agentcore_workspace._diffs import diff_of
from agentcore_workspace._disk import Content, Disk
from agentcore_workspace._folder import shown
from agentcore_workspace._record import Change, OpenRecord, RecordedCall, Version


@dataclass(frozen=True, slots=True, kw_only=True)
class Undone:
    """What came of undoing a turn. It is false if there was nothing to undo, and `str` gives a report."""

    restored: tuple[str, ...] = ()
    """The files that are as they were before the turn. Those that it made are gone."""
    kept: tuple[str, ...] = ()
    """The files that keep the turn's changes, since someone else has changed them too."""
    failed: tuple[str, ...] = ()
    """The files that the record has no copy of, or that could not be written."""
    has_cut_off_command: bool = False
    """Whether a crash has cut a command off, whose changes are therefore unknown and stay."""
    backup: Path | None = field(default=None, compare=False)
    """The folder with the files as each command left them, and so with whatever was saved while it ran."""

    def __bool__(self) -> bool:
        return bool(self.restored or self.kept or self.failed or self.has_cut_off_command)

    def __str__(self) -> str:
        lines = [f"Restored {path}" for path in self.restored]
        lines += [f"Kept {path}, which someone else has changed" for path in self.kept]
        lines += [f"Could not restore {path}" for path in self.failed]
        if self.has_cut_off_command:
            lines.append("A command was cut off, so what it changed is unknown, and stays")
        if self.backup:
            lines.append(f"If you saved one of these files while a command ran, find it in {self.backup}")
        return "\n".join(lines) or "There is nothing to undo"


def undo(calls: Sequence[RecordedCall], disk: Disk, record: OpenRecord, backup: Backup) -> Undone:
    """Restore each path that is still as the calls left it. After a crash, it can simply run again."""
    kept: set[str] = set()
    failed: set[str] = set()
    steps: dict[str, tuple[Content | None, Content | None]] = {}
    for path, changes in _by_path(calls).items():
        try:
            current = disk.read(path)
            version = Version.of(current)
            target = _earliest_own(version, changes)
            if not _is_same(target, changes[0].old):
                has_copies = all(each.new is None or each.new.blob is not None for each in changes)
                (kept if has_copies else failed).add(path)
            if not _is_same(target, version):
                steps[path] = (current, record.content_of(target))
        except (OSError, KeyError):
            failed.add(path)
    not_backed_up = _back_up(calls, steps, record, backup)
    failed |= not_backed_up | _take({path: steps[path] for path in steps.keys() - not_backed_up}, disk)
    files = {change.path for call in calls for change in call.changes if not _is_about_folder(change)}
    return Undone(
        restored=_names((files & steps.keys()) - kept - failed),
        kept=_names((files & kept) - failed),
        failed=_names(files & failed),
        has_cut_off_command=has_cut_off_command(calls),
        backup=backup.folder,
    )


def _back_up(
    calls: Sequence[RecordedCall], paths: Collection[str], record: OpenRecord, backup: Backup
) -> set[str]:
    """Copy what the commands have left at these paths. Returns those that failed, which must stay."""
    failed = set()
    commands = (call for call in calls if call.folder_state)
    for number, command in enumerate(commands, start=1):
        for path, _, new in command.changes:
            if path in paths and new and new.blob and stat.S_ISREG(new.mode):
                try:
                    if content := record.content_of(new):
                        backup.add(number, path, content.data)
                except (OSError, KeyError):
                    failed.add(path)
    return failed


def has_cut_off_command(calls: Sequence[RecordedCall]) -> bool:
    return any(call.result is None and call.folder_state for call in calls)


def inverse(calls: Sequence[RecordedCall]) -> list[RecordedCall]:
    """What undoing the calls has done, as calls that can be undone in turn."""
    return [
        RecordedCall([Change(path, new, old) for path, old, new in call.changes], folder_state="", result="")
        for call in reversed(calls)
    ]


def _earliest_own(version: Version | None, changes: Sequence[Change]) -> Version | None:
    """Go back from a path's present version through its changes, as far as nobody else's came between."""
    for change in reversed(changes):
        if _is_same(version, change.new):
            version = change.old
        elif not _is_same(version, change.old):  # Else the change was cut off, or has been taken back.
            break
    return version


def _is_same(one: Version | None, other: Version | None) -> bool:
    """Whether two versions are equal. Of a folder, only its being there counts."""
    return one == other or bool(one and other and one.is_folder and other.is_folder)


def _take(steps: dict[str, tuple[Content | None, Content | None]], disk: Disk) -> set[str]:
    """Remove what must go, from the inside out, and then restore the rest. Returns the paths that failed."""
    removals = []
    restorations = []
    for path, (current, target) in sorted(steps.items()):
        if current and (target is None or current.is_folder or target.is_folder):
            removals.append((path, current, None))
            current = None
        if target:
            restorations.append((path, current, target))
    failed = set()
    for path, old, new in [*reversed(removals), *restorations]:
        is_done = False
        with suppress(OSError):  # As for a folder that has other files by now.
            is_done = disk.replace(path, old, new)
        if not is_done:
            failed.add(path)
    return failed


def diff(calls: Sequence[RecordedCall], record: OpenRecord) -> str:
    """The calls' changes to files, one after another."""
    parts = []
    for path, old, new in (each for call in calls for each in call.changes if not _is_about_folder(each)):
        try:
            parts.append(diff_of(path, record.content_of(old), record.content_of(new)))
        except KeyError:
            parts.append(f"{shown(path)!r} has changed, and the record has no copy of it\n")
    return "".join(parts)


def _by_path(calls: Sequence[RecordedCall]) -> dict[str, list[Change]]:
    changes: dict[str, list[Change]] = {}
    for call in calls:
        for change in call.changes:
            changes.setdefault(change.path, []).append(change)
    return changes


def _is_about_folder(change: Change) -> bool:
    return all(version is None or version.is_folder for version in (change.old, change.new))


def _names(paths: set[str]) -> tuple[str, ...]:
    return tuple(sorted(map(shown, paths)))
