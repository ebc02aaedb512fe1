"""All that the command says. Replies go to standard output, and the rest to standard error."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from enum import IntEnum
from typing import TextIO

import agentcore
from agentcore.commands import printable

# Fillers, joiners and variation selectors, which Python counts as printable though they show as nothing.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


class Status(IntEnum):
    """The exit statuses. argparse has 2, and the last two are the shell's for their signals."""

    OK = 0
    FAILED = 1
    WAITING = 3
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def one_line(text: str) -> str:
    """Join the text's lines with spaces, and make it safe to print on a terminal."""
    return " ".join(filter(None, map(str.strip, printable(text).split("\n"))))


def notify(text: str) -> None:
    """Say one line on standard error."""
    print(one_line(text), file=_real_stderr(), flush=True)


def visible(text: str) -> str:
    """Write each invisible character but the line break as an escape, and tabs as spaces."""
    shown = (char if char in "\n\t" or _shows(char) else ascii(char)[1:-1] for char in text)
    return "".join(shown).expandtabs(4)


def visible_json(value: object, indent: int | None = None) -> str:
    """Write JSON with every invisible character as an escape, so that none hides from a reviewer."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=repr)
    if _shows(text):
        return text
    return "".join(char if char == "\n" or _shows(char) else json.dumps(char)[1:-1] for char in text)


def _shows(text: str) -> bool:
    return text.isprintable() and not _BLANK.search(text)


def report_failure(error: Exception) -> None:
    """Print an error in one line, or with its traceback if AGENTCORE_DEBUG is set."""
    if os.environ.get("AGENTCORE_DEBUG"):
        import traceback

        print(printable("".join(traceback.format_exception(error))), end="", file=sys.stderr)
    else:
        notify(f"error: {explain(error)}")


def explain(error: Exception) -> str:
    """Describe an error for the user, with the way out where the error itself has none."""
    if isinstance(error, agentcore.AgentCoreError):
        return str(error)
    if isinstance(error, agentcore.MissingVariablesError):
        return f"{error} Add {' '.join(f'--var {name}=VALUE' for name in error.names)}."
    if isinstance(error, agentcore.PromptError):
        return str(error)
    return f"{type(error).__name__}: {error} (AGENTCORE_DEBUG=1 shows where)"


def can_draw_on(stream: TextIO | None) -> bool:
    """Whether it is a terminal that can move its cursor."""
    return stream is not None and stream.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


@contextmanager
def diverted_prints(say: Callable[[str], None]) -> Iterator[None]:
    """Hand `say` each line that a tool prints or logs, so that none gets among the replies, or out raw."""
    lines = _LineWriter(say, _real_stderr())
    try:
        with redirect_stdout(lines), redirect_stderr(lines):
            yield
    finally:
        lines.write("\n")
        lines.say = notify  # A logging handler that was made meanwhile keeps the stream.


class _LineWriter(io.TextIOBase):
    """A stream that hands `say` each finished line that is not blank."""

    encoding = "utf-8"

    def __init__(self, say: Callable[[str], None], errors: TextIO) -> None:
        self.say = say
        self.real_errors = errors
        self._unfinished: list[str] = []

    def write(self, text: str) -> int:
        *ends, rest = text.split("\n")
        for end in ends:
            line = "".join(self._unfinished) + end
            self._unfinished = []
            if line.strip():
                self.say(line)
        self._unfinished.append(rest)
        return len(text)

    def fileno(self) -> int:
        """Return standard error's descriptor, for a child process that is given this stream."""
        return self.real_errors.fileno()


def _real_stderr() -> TextIO:
    """Return standard error, also while prints are diverted."""
    return getattr(sys.stderr, "real_errors", sys.stderr)
