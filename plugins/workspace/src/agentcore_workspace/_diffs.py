"""Shows a change to a file as git would."""

from __future__ import annotations

import operator
import os
import re
from contextlib import suppress
from io import BytesIO
from itertools import takewhile

from dulwich.objects import Blob
from dulwich.patch import write_blob_diff

from agentcore.text import decode
from agentcore_workspace._disk import Content

_CONTEXT_LINES = 3
_MAX_LINES = 20_000
_HUNK = re.compile(r"^@@ -(\d+)(,\d+|) \+(\d+)", re.MULTILINE)
_INDEX_LINE = re.compile(r"^index .*\n", re.MULTILINE)
"""Its hashes would be those of the compared lines, not of the files."""


def diff_of(path: str, old: Content | None, new: Content | None) -> str:
    """A unified diff. Text is compared as UTF-8, and without its carriage returns if more has changed."""
    old_text = _as_utf8(old)
    new_text = _as_utf8(new)
    if old and new and _without_returns(old_text) != _without_returns(new_text):
        old_text = _without_returns(old_text)
        new_text = _without_returns(new_text)
    skipped, old_lines, new_lines = _where_they_differ(old_text, new_text)
    if min(len(old_lines), len(new_lines)) > _MAX_LINES:
        return f"{path!a} changes in a span of {len(old_lines):,} lines, which is too long to compare\n"
    output = BytesIO()
    write_blob_diff(output, _side(path, old, b"".join(old_lines)), _side(path, new, b"".join(new_lines)))
    diff = _INDEX_LINE.sub("", output.getvalue().decode(errors="replace"))
    return _HUNK.sub(lambda at: f"@@ -{int(at[1]) + skipped}{at[2]} +{int(at[3]) + skipped}", diff)


def _where_they_differ(old: bytes, new: bytes) -> tuple[int, list[bytes], list[bytes]]:
    """How many lines of two texts' start can be skipped, and the lines of each that need comparing.

    Comparing takes quadratic time, so a small edit of a large file must not pay for all of it.
    """
    old_lines = BytesIO(old).readlines()
    new_lines = BytesIO(new).readlines()
    start = _equal_lines(old_lines, new_lines)
    end = _equal_lines(old_lines[start:][::-1], new_lines[start:][::-1])
    start = max(start - _CONTEXT_LINES, 0)
    end = max(end - _CONTEXT_LINES, 0)
    return start, old_lines[start : len(old_lines) - end], new_lines[start : len(new_lines) - end]


def _equal_lines(old: list[bytes], new: list[bytes]) -> int:
    return sum(takewhile(bool, map(operator.eq, old, new)))


def _as_utf8(content: Content | None) -> bytes:
    data = content.data if content else b""
    with suppress(UnicodeError):
        return decode(data).encode()
    return data


def _without_returns(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n")


def _side(path: str, content: Content | None, text: bytes) -> tuple[bytes | None, int | None, Blob | None]:
    if content is None or content.is_folder:
        return None, None, None
    # A name with a line break in it must not pass for lines of the diff.
    name = os.fsencode(path if path.isprintable() else ascii(path)[1:-1])
    return name, content.mode, Blob.from_string(text)
