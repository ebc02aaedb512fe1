"""The file tools that change nothing. Their docstrings are what the model is told."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Any

import re2
from pathspec import GitIgnoreSpec
from pydantic import Field

from agentcore import ToolContext, ToolError
from agentcore_workspace._disk import Content, explained
from agentcore_workspace._folder import Access, Entry, Folder, shown
from agentcore_workspace._seen import Seen
from agentcore_workspace._text_file import TextFile

MAX_CHARACTERS = 30_000
_MAX_RESULTS = 500
_MAX_MATCH_LENGTH = 300
_Count = Annotated[int, Field(ge=1)]


class Reader:
    """Reads, lists and searches a folder."""

    def __init__(self, folder: Folder, seen: Seen) -> None:
        self._folder = folder
        self._seen = seen

    def read_file(self, path: str, offset: _Count = 1, limit: _Count = 2000) -> str:
        """Read a text file of the workspace. A long one comes in parts.

        Args:
            path: Relative to the workspace.
            offset: The first line to read, from 1.
            limit: The most lines to read.
        """
        located = self._folder.locate(path)
        with explained(path):
            content = self._folder.disk.read(located)
        if content is None:
            if self._seen.hash_of(located):
                self._seen.note(located, None)
            raise _missing(path)
        text = TextFile.of(path, content).text
        part = _part_of(text, offset, limit) if text else "[The file is empty.]"
        self._seen.note(located, content)
        return part

    def list_files(self, path: str = ".") -> str:
        """List one folder of the workspace. The names of folders end in a slash.

        Args:
            path: Relative to the workspace.
        """
        with explained(path):
            entries = filter(_is_visible, self._folder.walk(self._folder.locate(path), is_deep=False))
            names = (shown(os.path.basename(each.path)) + ("/" if each.is_folder else "") for each in entries)
            return _listed(names, "The folder is empty.")

    def glob_files(self, pattern: str, call: ToolContext[Any], path: str = ".") -> str:
        """Find files by name, at any depth. What .gitignore lists is left out.

        Args:
            pattern: Such as *.py or src/**/test_*.py.
            path: The folder to search.
        """
        with explained(path):
            files = self._files_under(self._folder.locate(path), pattern, call)
            return _listed(map(shown, files), "No file matches.")

    def grep_files(self, pattern: str, call: ToolContext[Any], path: str = ".", glob: str = "*") -> str:
        """Find lines by a regular expression, as path:line:text. What .gitignore lists is left out.

        Args:
            pattern: A regular expression, without lookarounds. Start it with (?i) to ignore case.
            path: The file or folder to search.
            glob: Search only such files, as in *.py.
        """
        expression = _compiled(pattern)
        located = self._folder.locate(path)
        content = self._existing(path, located)
        if not content.is_folder:
            return _listed(_matches(expression, located, TextFile.of(path, content)), "No line matches.")
        unread: list[str] = []
        with explained(path):
            matches = self._matches_in(self._files_under(located, glob, call), expression, unread)
            found = _listed(matches, "No line matches.")
        if unread:
            found += f"\n[Not searched, as too large or not text: {_some_of(unread)}]"
        return found

    def _existing(self, given: str, path: str) -> Content:
        with explained(given):
            content = self._folder.disk.read(path)
        if content is None:
            raise _missing(given)
        return content

    def _files_under(self, folder: str, glob: str, call: ToolContext[Any]) -> Iterator[str]:
        try:
            spec = GitIgnoreSpec.from_lines([glob.removeprefix("./")], backend="re2")
        except (ValueError, re2.error):
            raise ToolError(f"{glob!r} is not a pattern of file names, such as src/**/*.py.") from None
        for entry in self._folder.walk(folder, skips_ignored=True):
            if call.is_cancelled:
                raise ToolError("The search was stopped.")
            inside = shown(entry.path.removeprefix(folder).lstrip("/"))
            if _is_visible(entry) and stat.S_ISREG(entry.status.st_mode) and spec.match_file(inside):
                yield entry.path

    def _matches_in(self, paths: Iterable[str], expression: Any, unread: list[str]) -> Iterator[str]:
        """Yield the matching lines, and add to `unread` each file that cannot be searched."""
        for path in paths:
            file = None
            with suppress(ToolError):
                file = TextFile.of(path, self._existing(path, path))
            if file:
                yield from _matches(expression, path, file)
            else:
                unread.append(shown(path))


def _missing(path: str) -> ToolError:
    return ToolError(f"There is no {path} in the workspace. List or search it to find the path.")


def _is_visible(entry: Entry) -> bool:
    return entry.access is not Access.NONE and not entry.is_git


def _compiled(pattern: str) -> Any:
    """The pattern for RE2, whose time is linear in the text whatever a model writes."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(f"(?m){pattern}", options)
    except (re2.error, UnicodeError):
        raise ToolError(
            f"{pattern!r} is not a regular expression, or has a lookaround or a backreference. "
            "Put a backslash before a bracket that is meant as it is."
        ) from None


def _matches(expression: Any, path: str, file: TextFile) -> Iterator[str]:
    text = file.text
    # One search of the file is far quicker than one of each line, but \A and \z would mean the file's ends.
    if not (r"\A" in expression.pattern or r"\z" in expression.pattern or expression.search(text)):
        return
    for number, line in enumerate(text.removesuffix("\n").split("\n"), start=1):
        if match := expression.search(line):
            start = 0 if match.end() <= _MAX_MATCH_LENGTH else match.start()
            yield f"{shown(path)}:{number}:{line[start : start + _MAX_MATCH_LENGTH]}"


def _part_of(text: str, offset: int, limit: int) -> str:
    """Some lines of a text, and a note of how to go on if it has more."""
    lines = text.removesuffix("\n").split("\n")
    if offset > len(lines):
        raise ToolError(f"The file ends at line {len(lines)}.")
    part = "\n".join(lines[offset - 1 : offset - 1 + limit])
    cut = ""
    if len(part) > MAX_CHARACTERS:
        whole_lines, newline, _ = part[: MAX_CHARACTERS + 1].rpartition("\n")
        part = whole_lines if newline else part[:MAX_CHARACTERS]
        cut = "" if newline else f"\n[Line {offset} is cut at {MAX_CHARACTERS:,} characters.]"
    last = offset + part.count("\n")
    if last < len(lines):
        return f"{part}{cut}\n[Lines {offset} to {last} of {len(lines)}. Go on with offset={last + 1}.]"
    return part + (cut or ("\n" if text.endswith("\n") else ""))


def _listed(results: Iterable[str], if_none: str) -> str:
    lines: list[str] = []
    length = 0
    for result in results:
        length += len(result) + 1
        if len(lines) == _MAX_RESULTS or length > MAX_CHARACTERS:
            lines.append("[There are more. Search for less, or in a smaller folder.]")
            break
        lines.append(result)
    return "\n".join(lines) or if_none


def _some_of(paths: list[str]) -> str:
    more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
    return ", ".join(paths[:5]) + more
