"""The lines that were entered in saved chats: one JSON object each, in a file that only its owner reads.

A line is `{"version": 1, "text": ...}`. An unsaved chat recalls lines too, but adds none.
"""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from agentcore import AgentCoreError

_VERSION = 1
_RECALLED_LINES = 1000


def recall_lines() -> Iterator[str]:
    """Yield the latest lines, newest first. A chat goes on without them if the file cannot be read."""
    with suppress(OSError), open(_path(), "rb") as file:
        yield from filter(None, map(_text_of, reversed(deque(file, _RECALLED_LINES))))


def keep_line(text: str) -> None:
    """Add a line to the file. A chat goes on if the file cannot be written."""
    path = _path()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(json.dumps({"version": _VERSION, "text": text}) + "\n")


def has_lines() -> bool:
    return _path().is_file()


def forget_lines(is_unwanted: Callable[[str], bool]) -> None:
    """Remove the unwanted lines from the file. A line that cannot be read stays."""

    def is_kept(line: bytes) -> bool:
        text = _text_of(line)
        return not text or not is_unwanted(text)

    try:
        lines = _path().read_bytes().splitlines(keepends=True)
        kept = [line for line in lines if is_kept(line)]
        if len(kept) < len(lines):
            _path().write_bytes(b"".join(kept))
    except OSError as error:
        raise AgentCoreError(
            f"Cannot remove the thread's lines from {_path()}: {error.strerror}. "
            "Fix or delete that file, and try again."
        ) from None


def _text_of(line: bytes) -> str | None:
    with suppress(ValueError):  # A crash may have cut it.
        match json.loads(line):
            case {"version": version, "text": str(text)} if version == _VERSION:
                return text
    return None


def _path() -> Path:
    if given := os.environ.get("AGENTCORE_HISTORY"):
        return Path(given)
    base = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/state"
    return Path(os.path.expanduser(base), "agentcore", "history.jsonl")
