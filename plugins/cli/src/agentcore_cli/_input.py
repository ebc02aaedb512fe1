"""Reads what the user says, from a terminal, a pipe or an argument."""

from __future__ import annotations

import argparse
import io
import json
import sys
from collections.abc import Iterator
from typing import Any, cast

from agentcore import AgentCoreError

DB_HELP = "the threads' SQLite file, or a checkpointer's spec (default: one file per user)"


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
