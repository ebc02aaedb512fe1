"""Turns what leaves a script into JSON or text, within a limit.

A list that holds another twice, forty times over, is small in the script and vast as text. So nothing here
writes out more than its limit.
"""

from __future__ import annotations

import json
import reprlib
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any

from pydantic_monty import MontyClassProxy

_MAX_ARGUMENTS = 1_000_000


def as_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments as JSON data, such as a model would have written.

    Raises:
        TypeError: They cannot be JSON, or are too long.
    """
    if _is_longer_than(arguments, _MAX_ARGUMENTS):
        raise TypeError(f"A call's arguments may have {_MAX_ARGUMENTS:,} characters.")
    try:
        data: dict[str, Any] = json.loads(json.dumps(arguments, default=_plain, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"A call's arguments must be JSON data: {error}") from None
    return data


def _is_longer_than(value: object, limit: int) -> bool:
    """Whether the value's JSON is sure to be longer. Each part counts with its separator."""
    unvisited = [value]
    while unvisited and limit >= 0:
        part = unvisited.pop()
        if isinstance(part, MontyClassProxy):
            part = part.attributes
        if isinstance(part, dict):
            part = [*part, *part.values()]
        if isinstance(part, (list, tuple, set, frozenset)):
            unvisited += part
            limit -= 2 * len(part)
        elif isinstance(part, str):
            limit -= len(part)
        elif isinstance(part, int):
            limit -= part.bit_length() // 4
    return limit < 0


def as_text(value: object, limit: int) -> str:
    """A script's result for the model. It is longer than `limit` if there is more."""
    if isinstance(value, str):
        return value
    try:
        return _start_of(json.JSONEncoder(default=_plain, ensure_ascii=False).iterencode(value), limit)
    except (TypeError, ValueError, RecursionError):  # Such as a dict whose keys are tuples.
        return _abridged_repr(value)


def _abridged_repr(value: object) -> str:
    writer = reprlib.Repr()
    writer.maxlevel = 3
    writer.maxdict = writer.maxlist = writer.maxtuple = writer.maxset = 50
    writer.maxstring = writer.maxother = 200
    try:
        return writer.repr(value)
    except ValueError:
        return "The script has finished, but its result has a number that is too long to show."


def shortened(text: str, limit: int) -> str:
    """At most `limit` characters of the text, and a note if there were more."""
    return (
        text
        if len(text) <= limit
        else f"{text[:limit]}\n[The rest is left out: the limit is {limit} characters.]"
    )


def _start_of(pieces: Iterator[str], limit: int) -> str:
    """The pieces as one text, up to the first that passes the limit."""
    taken = []
    for piece in pieces:
        taken.append(piece)
        limit -= len(piece)
        if limit < 0:
            break
    return "".join(taken)


def _plain(value: object) -> object:
    if isinstance(value, (set, frozenset)):
        return sorted(value)  # Their own order differs between processes.
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, MontyClassProxy):
        return value.attributes
    if isinstance(value, Decimal):
        return str(value)
    raise TypeError(f"it has a {type(value).__name__}")
