"""Brings a catalog's file in line with its folders."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from sqlite3 import Connection
from typing import Protocol

from agentcore import Registry

from .._progress import in_batches
from ..rules import Issue, Report
from . import _tables
from ._folders import File, unreadable, walk
from ._reader import Limits, Reader, Reading
from ._records import Changes, KnowledgeError

_FILES_PER_COMMIT = 32
_NO_LOADER = "No loader reads this kind of file. Convert it, or install a plugin that has one."
_IN_PART = "Only some of it was read."
_MAX_NAMES_LOGGED = 10
_log = logging.getLogger("agentcore")


class _Transaction(Protocol):
    def __call__(self, *, writes: bool = False) -> AbstractContextManager[Connection]: ...


class Refresher:
    """Reads the files that have changed, and remembers which could not be read."""

    def __init__(
        self,
        folders: Mapping[str, Path],
        transaction: _Transaction,
        *,
        catalog_path: Path,
        follow_links: bool,
        limits: Limits,
        registry: Registry,
    ) -> None:
        self._folders = folders
        self._transaction = transaction
        self._own_files = tuple(
            f"{catalog_path.resolve()}{end}" for end in ("", "-journal", ".index", ".index-journal")
        )
        self._follow_links = follow_links
        self._limits = limits
        self._registry = registry
        self._refusals: dict[File, Issue] = {}  # So that a slow failure is not repeated at each refresh.
        self._logged: set[Issue] = set()
        self.has_run = False

    def refresh(self, *, progress: bool) -> Changes:
        with self._transaction() as db:
            known = _tables.heads(db)
        updated = []
        with closing(Reader(self._registry, self._limits)) as reader:
            files, skipped = self._scan(reader, {id for id, head in known.items() if head.stamp is None})
            touched = [
                file for file in files.values() if _may_have_changed(reader.stamp(file), known.get(file.id))
            ]
            for batch in in_batches(touched, _FILES_PER_COMMIT, "Reading", "file", shown=progress):
                readings = {}
                for file in batch:
                    outcome = self._read(reader, file)
                    if isinstance(outcome, Issue):
                        skipped.append(outcome)
                        del files[file.id]
                    else:
                        readings[file] = outcome
                updated += self._store(readings, reader, known)
        removed = [id for id, head in known.items() if head.stamp is not None and id not in files]
        with self._transaction(writes=bool(removed)) as db:
            for id in removed:
                _tables.remove_head(db, known[id].document)
            skipped += [Issue(id, f"{_IN_PART} {gaps}") for id, gaps in _tables.omissions(db)]
        skipped.sort(key=lambda issue: issue.path)
        self._warn_of(skipped)
        self.has_run = True
        return Changes(updated=tuple(sorted(updated)), removed=tuple(removed), skipped=Report(tuple(skipped)))

    def _scan(self, reader: Reader, published: set[str]) -> tuple[dict[str, File], list[Issue]]:
        """Find the folders' files, by id, and the reason for each one that is left out."""
        files: dict[str, File] = {}
        skipped = []
        for prefix, folder in self._folders.items():
            for found in walk(folder, prefix, follow_links=self._follow_links):
                if isinstance(found, Issue):
                    skipped.append(found)
                elif found.path in self._own_files:
                    continue
                elif not reader.can_read(found):
                    skipped.append(Issue(found.id, _NO_LOADER))
                elif found.id in published or found.id in files:
                    skipped.append(Issue(found.id, "Another document has this id. Rename the file."))
                else:
                    files[found.id] = found
        return files, skipped

    def _read(self, reader: Reader, file: File) -> Reading | Issue:
        if file in self._refusals:
            return self._refusals[file]
        try:
            return reader.read(file)
        except OSError as error:
            return unreadable(file.id, error)
        except KnowledgeError as error:
            issue = Issue(file.id, str(error))
            if file.stamp:
                self._refusals[file] = issue
            return issue

    def _store(
        self, readings: Mapping[File, Reading], reader: Reader, known: Mapping[str, _tables.Head]
    ) -> list[str]:
        """Store what was read, and return the ids of the documents that it has changed."""
        updated = []
        with self._transaction(writes=bool(readings)) as db:
            for file, reading in readings.items():
                before = known[file.id].document if file.id in known else None
                head = _tables.heads(db, file.id).get(file.id)
                # If another process has been here meanwhile, it may have read a later state of the file.
                # And a file that has gone since it was read may have been forgotten.
                if (head and head.document) != before or not Path(file.path).exists():
                    continue
                after = _tables.put(
                    db, file.id, reading.content, stamp=reader.stamp(file), omissions=reading.omissions
                )
                if after != before:
                    updated.append(file.id)
        return updated

    def _warn_of(self, skipped: Sequence[Issue]) -> None:
        """Log each new issue. Files of other kinds share one line, since a folder may have thousands."""
        new = [issue for issue in skipped if issue not in self._logged]
        self._logged = set(skipped)
        for issue in new:
            if issue.reason.startswith(_IN_PART):
                _log.warning("%s: %s", issue.path, issue.reason)
            elif issue.reason != _NO_LOADER:
                _log.warning("Skipped %s: %s", issue.path, issue.reason)
        if others := [issue.path for issue in new if issue.reason == _NO_LOADER]:
            more = len(others) - _MAX_NAMES_LOGGED
            named = ", ".join(others[:_MAX_NAMES_LOGGED]) + (f" and {more} more" if more > 0 else "")
            _log.warning("Skipped %s: %s", named, _NO_LOADER)


def _may_have_changed(stamp: str, head: _tables.Head | None) -> bool:
    """Whether a file must be read. An empty stamp proves nothing."""
    return not stamp or head is None or head.stamp != stamp
