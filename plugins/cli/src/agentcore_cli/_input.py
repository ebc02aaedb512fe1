"""Reads what the user says, from a terminal, a pipe or an argument."""

from __future__ import annotations

import argparse
import errno
import io
import json
import sys
import threading
from collections.abc import Iterator
from typing import Any, cast

from agentcore import AgentCoreError
from agentcore.text import decode
from agentcore_cli._output import notify

DB_HELP = "the threads' SQLite file, or a checkpointer's spec (default: one file per user)"

_MAX_PIPED_BYTES = 20 * 2**20
_PATIENCE_SECONDS = 2.0


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def user_name() -> str | None:
    """Return the login name, which a decision records."""
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


def piped_lines() -> Iterator[str]:
    """Yield the lines of standard input as they arrive, with newlines as "\\n" and without a BOM."""
    if sys.stdin is None:
        return
    source = cast(io.BufferedReader, sys.stdin.buffer)
    reader = io.TextIOWrapper(source, json.detect_encoding(source.peek(4)[:4]))
    try:
        for line in iter(reader.readline, ""):
            yield checked(line.removeprefix("\ufeff"))  # Files that were joined have one each.
    except UnicodeError:
        raise _not_text() from None
    finally:
        reader.detach()


def piped_text() -> str:
    """Read all of standard input. It waits, and says so, since a slow program's output must not be lost."""
    if sys.stdin is None or not sys.stdin.readable():
        return ""
    advice = "Ctrl-D ends it." if has_terminal() else "If none is coming, run the command with </dev/null."
    reminder = threading.Timer(_PATIENCE_SECONDS, notify, [f"Waiting for standard input to end. {advice}"])
    reminder.start()
    try:
        data = sys.stdin.buffer.read(_MAX_PIPED_BYTES + 1)
    except OSError as error:
        if error.errno != errno.EBADF:  # nohup leaves an input that cannot be read.
            raise
        return ""
    finally:
        reminder.cancel()
    if len(data) > _MAX_PIPED_BYTES:
        raise AgentCoreError(f"The piped input is over {_MAX_PIPED_BYTES // 2**20} MiB. Send a part of it.")
    try:
        text = io.StringIO(decode(data), newline=None).read()
    except UnicodeError:
        raise _not_text() from None
    return checked(text.replace("\n\ufeff", "\n").strip("\n"))  # Files that were joined have a BOM each.


def checked(message: str) -> str:
    """Return the message if it is text.

    It refuses binary data, and the surrogates that Python makes of an argument's undecodable bytes.
    """
    try:
        message.encode()
    except UnicodeError:
        raise _not_text() from None
    if "\0" in message:
        raise _not_text()
    return message


def json_object(text: str) -> dict[str, Any]:
    """Parse a call's arguments as the user has typed them."""
    try:
        value = json.loads(checked(text))
    except (ValueError, RecursionError) as error:
        raise AgentCoreError(f'That is not JSON: {error}. Write it as {{"name": "value"}}.') from None
    if not isinstance(value, dict):
        raise AgentCoreError('The arguments are a JSON object, as in {"name": "value"}.')
    return value


def non_empty(argument: str) -> str:
    if not argument.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return argument


def _not_text() -> AgentCoreError:
    return AgentCoreError("The input is not text in UTF-8 or UTF-16. Save or convert it as UTF-8.")
