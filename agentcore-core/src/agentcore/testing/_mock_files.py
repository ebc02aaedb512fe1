"""Reads a mock model's script or rules from a JSON file.

A file has up to 8 MiB, and may say `"version": 1`. docs/reference/testing.md lists its keys.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Annotated, Any

import pydantic

from agentcore import Incomplete, ModelError, Reasoning, SettingError, Source, ToolCall, Usage
from agentcore._contract import errors
from agentcore._contract.text import decode
from agentcore.testing._mock import Delay, MockReply

_VERSION = 1
_MAX_BYTES = 8 * 2**20
_ERRORS = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, ModelError)
}
_Seconds = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]


def _error(error: str, message: str = "", retry_after: _Seconds | None = None) -> ModelError:
    if error not in _ERRORS:
        raise ValueError(f"{error!r} is none of {', '.join(_ERRORS)}")
    return _ERRORS[error](message, retry_after=retry_after)


def _tool(tool: str, args: dict[str, Any] | None = None, id: str = "") -> ToolCall:
    return ToolCall(id=id, name=tool, args=args or {})


def _reasoning(reasoning: str) -> Reasoning:
    return Reasoning(reasoning)


def _source(source: str, title: str = "") -> Source:
    return Source(source, title)


def _delay(delay: _Seconds) -> Delay:
    return Delay(delay)


def _usage(
    input_tokens: int,
    output_tokens: int = 0,
    cached_tokens: int = 0,
    reasoning_tokens: int = 0,
    cache_write_tokens: int = 0,
) -> Usage:
    return Usage(input_tokens, output_tokens, cached_tokens, reasoning_tokens, cache_write_tokens)


def _incomplete(incomplete: bool) -> MockReply:
    return Incomplete() if incomplete else []


_READERS: dict[str, Callable[..., MockReply]] = {
    read.__code__.co_varnames[0]: pydantic.validate_call(read)
    for read in (_tool, _reasoning, _source, _delay, _usage, _incomplete, _error)
}
"""The reader of each kind of JSON object, by the key that shows the kind: the reader's first parameter."""


def read_replies(path: str | os.PathLike[str]) -> list[MockReply] | dict[str, MockReply]:
    """Read a file's script or rules as `MockModel` takes them, or raise a SettingError that says where."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ValueError(f"it is larger than {_MAX_BYTES >> 20} MiB")
        return _read_document(json.loads(decode(data)))
    except OSError as error:
        cause = error.strerror
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text. Save it as UTF-8"
    except json.JSONDecodeError as error:
        cause = f"it is not JSON at line {error.lineno}, column {error.colno} ({error.msg})"
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = str(error)
    raise SettingError(f"Cannot read the mock model's file {os.fspath(path)!r}: {cause}.")


def _read_document(document: object) -> list[MockReply] | dict[str, MockReply]:
    version = document.pop("version", _VERSION) if isinstance(document, dict) else _VERSION
    if str(version) != str(_VERSION):
        raise ValueError(f"it has version {version!r}, and this core reads version {_VERSION}")
    match document:
        case {"script": list(script), **rest} if not rest:
            return [_read_reply(reply, f"reply {number}") for number, reply in enumerate(script, 1)]
        case {"rules": dict(rules), **rest} if not rest:
            return {pattern: _read_reply(reply, f"the rule {pattern!r}") for pattern, reply in rules.items()}
    raise ValueError('it must hold either {"script": [REPLY, ...]} or {"rules": {"PATTERN": REPLY, ...}}')


def _read_reply(given: object, place: str) -> MockReply:
    """Read one reply: a text, a list, or an object that one of `_READERS` knows. `place` is for errors."""
    if isinstance(given, str):
        return given
    if isinstance(given, list):
        return [_read_reply(step, place) for step in given]
    keys = [key for key in _READERS if key in given] if isinstance(given, dict) else []
    if not keys or not isinstance(given, dict):
        raise ValueError(f"{place} needs text, a list, or an object with one of {', '.join(_READERS)}")
    try:
        return _READERS[keys[0]](**given)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"in {place}, {problem['loc'][0]!r}: {problem['msg']}") from None
    except ValueError as error:
        raise ValueError(f"in {place}, {error}") from None
