"""The file tools that change a file. Their docstrings are what the model is told."""

from __future__ import annotations

import stat
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from agentcore import ToolContext, ToolError
from agentcore_workspace._diffs import diff_of
from agentcore_workspace._disk import MAX_FILE_BYTES, Content, explained, new_file_mode
from agentcore_workspace._folder import Folder
from agentcore_workspace._record import Change, OpenRecord, Record, Version, call_key
from agentcore_workspace._rules import folders_above
from agentcore_workspace._seen import Seen, hash_of
from agentcore_workspace._text_file import TextFile, with_newlines

_Rewrite = Callable[[TextFile | None], bytes]
"""Makes a file's new bytes from what it holds, which is None if it does not exist."""


class _Plan(NamedTuple):
    """A write that has passed its checks."""

    path: str
    old: Content | None
    new: Content


class Writer:
    """Writes and edits a folder's files.

    A write is safe to repeat. It is recorded before it is made, so after a crash the file's hash tells
    whether it was.
    """

    def __init__(self, folder: Folder, seen: Seen, record: Record) -> None:
        self._folder = folder
        self._seen = seen
        self._record = record

    def write_file(self, path: str, content: str, call: ToolContext[Any]) -> str:
        """Create a text file in the workspace, or replace all of one that you have read.

        Args:
            path: Relative to the workspace. Missing folders are made.
            content: The whole text.
        """
        self._write(call, call_key(call, path, content), path, partial(_rewritten, content))
        return f"Wrote {path}."

    def edit_file(
        self, path: str, old_text: str, new_text: str, call: ToolContext[Any], replace_all: bool = False
    ) -> str:
        """Replace a piece of text in a file that you have read.

        Args:
            path: Relative to the workspace.
            old_text: Exactly as the file has it, and enough to be found only once.
            new_text: What takes its place.
            replace_all: Replace it wherever it is found.
        """
        key = call_key(call, path, old_text, new_text)
        self._write(call, key, path, partial(_edited, old_text, new_text, replace_all))
        return f"Edited {path}."

    def preview_write(self, arguments: Mapping[str, Any]) -> str:
        return diff_of(*self._plan(arguments["path"], partial(_rewritten, arguments["content"])))

    def preview_edit(self, arguments: Mapping[str, Any]) -> str:
        replaces_all = arguments.get("replace_all", False)
        edit = partial(_edited, arguments["old_text"], arguments["new_text"], replaces_all)
        return diff_of(*self._plan(arguments["path"], edit))

    def _plan(self, given: str, rewrite: _Rewrite) -> _Plan:
        path = self._folder.locate(given, to_write=True)
        with explained(given):
            old = self._folder.disk.read(path)
        file = None if old is None else TextFile.of(given, old)
        seen = self._seen.hash_of(path)
        if old and seen is None:
            raise ToolError(f"{given} exists, and you have not read it. Read it first.")
        if seen != hash_of(old):
            raise _stale(given)
        if old and not old.mode & stat.S_IWUSR:
            raise ToolError(f"{given} is read-only.")
        data = rewrite(file)
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"{given} would be larger than {MAX_FILE_BYTES // 2**20} MiB.")
        return _Plan(path, old, Content(old.mode if old else new_file_mode(), data))

    def _write(self, call: ToolContext[Any], key: str, given: str, rewrite: _Rewrite) -> None:
        with self._record.opened(call) as record, explained(given):
            if self._was_made(record, key):
                return
            path, old, new = self._plan(given, rewrite)
            folders = [
                Change(each, None, Version(stat.S_IFDIR | 0o777, "")) for each in self._missing_folders(path)
            ]
            change = Change(path, old and record.keep(old), record.keep(new))
            record.begin(key, call, [*folders, change])
            if not self._folder.disk.replace(path, old, new):
                record.drop(key)
                raise _stale(given)
            record.finish(key)
            self._seen.note(path, new)

    def _was_made(self, record: OpenRecord, key: str) -> bool:
        """Whether an earlier try of this call has made its write. If so, this completes what that left."""
        earlier = record.find(key)
        if earlier is None:
            return False
        path, _, after = earlier.changes[-1]
        if earlier.result is None and Version.of(self._folder.disk.read(path)) != after:
            record.drop(key)
            return False
        record.finish(key)
        self._seen.note(path, record.content_of(after))
        return True

    def _missing_folders(self, path: str) -> list[str]:
        return [each for each in folders_above(path) if self._folder.disk.read(each) is None]


def _stale(path: str) -> ToolError:
    return ToolError(f"{path} has changed since you read it, so it was left as it is. Read it again.")


def _rewritten(content: str, file: TextFile | None) -> bytes:
    return (file or TextFile()).rewritten(content)


def _edited(old_text: str, new_text: str, replaces_all: bool, file: TextFile | None) -> bytes:
    if file is None:
        raise ToolError("There is no such file. Create it with write_file.")
    if not old_text:
        raise ToolError("old_text is empty. Give the text to replace.")
    old_text = with_newlines(old_text)
    count = file.text.count(old_text)
    if not count:
        raise ToolError("The file does not have old_text. Copy it exactly, with its indentation.")
    if count > 1 and not replaces_all:
        raise ToolError(f"The file has old_text {count} times. Give more of its lines, or set replace_all.")
    if count * len(new_text) > MAX_FILE_BYTES:
        raise ToolError(f"The file would be larger than {MAX_FILE_BYTES // 2**20} MiB.")
    return file.edited(old_text, new_text)
