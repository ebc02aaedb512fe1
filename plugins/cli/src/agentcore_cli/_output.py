"""All that the command says. Replies go to standard output, and the rest to standard error."""

from __future__ import annotations

import os
import re
import sys
from enum import IntEnum

import agentcore

# Control characters but for tab and newline, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Status(IntEnum):
    """The exit statuses. argparse has 2, and the last two are the shell's for their signals."""

    OK = 0
    FAILED = 1
    WAITING = 3
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def printable(text: str) -> str:
    """Text that cannot steer a terminal. Carriage returns are dropped, and the rest show as escapes."""
    return _UNSAFE.sub(lambda found: "" if found[0] == "\r" else ascii(found[0])[1:-1], text)


def notify(text: str) -> None:
    """Say one line on standard error."""
    print(re.sub(r"\s*\n\s*", " ", printable(text)), file=sys.stderr, flush=True)


def report_failure(error: Exception) -> None:
    if os.environ.get("AGENTCORE_DEBUG"):
        import traceback

        print(printable("".join(traceback.format_exception(error))), end="", file=sys.stderr)
    elif isinstance(error, agentcore.AgentCoreError):
        notify(f"error: {error}")
    elif isinstance(error, agentcore.MissingVariablesError):
        notify(f"error: {error} Add {' '.join(f'--var {name}=VALUE' for name in error.names)}.")
    else:
        notify(f"error: {type(error).__name__}: {error} (AGENTCORE_DEBUG=1 shows where)")


class ReplyPrinter:
    """Prints a reply as its pieces come."""

    def __init__(self) -> None:
        self._is_mid_line = False

    def write(self, piece: str) -> None:
        if text := printable(piece):
            self._is_mid_line = not text.endswith("\n")
            print(text, end="", flush=True)

    def end_line(self) -> None:
        if self._is_mid_line:
            self.write("\n")
