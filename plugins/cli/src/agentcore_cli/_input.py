"""Reads what the user says, from a terminal, a pipe or an argument."""

from __future__ import annotations

import argparse
import io
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from agentcore import AgentCoreError


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask(prompt: str) -> str:
    """One line from the terminal. Raises EOFError."""
    if not sys.stdout.isatty():  # input() would put the prompt among the replies.
        print(prompt, end="", file=sys.stderr, flush=True)
        return input().strip()
    with suppress(ImportError):
        import readline  # noqa: F401 (importing it gives input() line editing)
    return input(prompt).strip()


def piped_lines() -> Iterator[str]:
    """The lines of standard input as they arrive, with newlines as "\\n" and without a BOM."""
    if sys.stdin is None:
        return
    source = cast(io.BufferedReader, sys.stdin.buffer)
    # It tells UTF-8, -16 and -32 apart by a BOM, or else by where the first bytes are zero.
    encoding = json.detect_encoding(source.peek(4)[:4])
    reader = io.TextIOWrapper(source, encoding)
    try:
        for line in iter(reader.readline, ""):
            yield checked(line.removeprefix("\ufeff"))  # Files that were joined have one each.
    except UnicodeError:
        raise _not_text() from None
    finally:
        reader.detach()


def checked(message: str) -> str:
    """Refuses binary data, and the stand-ins that Python makes for an argument's undecodable bytes."""
    try:
        message.encode()
    except UnicodeError:
        raise _not_text() from None
    if "\0" in message:
        raise _not_text()
    return message


def pair(argument: str) -> tuple[str, str]:
    key, equals, value = argument.partition("=")
    if not (key.strip() and equals):
        raise argparse.ArgumentTypeError("write it as KEY=VALUE")  # Without the text, which may be a key.
    return key.strip(), checked(value)


def non_empty(argument: str) -> str:
    if not argument.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return argument


def _not_text() -> AgentCoreError:
    return AgentCoreError("The input is not text in UTF-8 or UTF-16. Save or convert it as UTF-8.")
