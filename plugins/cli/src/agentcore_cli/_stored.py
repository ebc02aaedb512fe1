"""Shows stored values, as JSON and as text that stays on its line."""

from __future__ import annotations

import dataclasses
import enum
import json
import math
from collections import deque
from collections.abc import Mapping
from datetime import date, time
from typing import Any

from agentcore import Message, ToolCall
from agentcore.checkpoint import StoredObject
from agentcore.commands import printable


def as_json(value: object) -> str:
    """In ASCII, where every control character is an escape."""
    return json.dumps(plain(value))


def as_text(value: object) -> str:
    return one_line(json.dumps(plain(value), ensure_ascii=False))


def one_line(text: str) -> str:
    """With a line break of its own, stored text could pass for another line of the output."""
    return printable(text.translate({ord(each): ascii(each)[1:-1] for each in "\t\n\r\u2028\u2029"}))


def plain(value: Any) -> Any:
    """The nearest that JSON can hold. It is for reading: only an export keeps the types."""
    if isinstance(value, enum.Enum):
        return value.name or plain(value.value)
    if isinstance(value, int) and value.bit_length() > 2048:  # Python limits the length of decimal numbers.
        return hex(value)
    if value is None or isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, StoredObject):
        return {"class": value.name, "data": plain(value.data)}
    if isinstance(value, (Message, ToolCall)):
        return plain(value.to_dict())
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else repr(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return plain(value._asdict())
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name, None)) for field in dataclasses.fields(value)}
    if hasattr(value, "__pydantic_fields__"):
        return plain(vars(value))
    if isinstance(value, (list, tuple, deque)):
        return [*map(plain, value)]
    if isinstance(value, (set, frozenset)):
        return sorted(map(plain, value), key=repr)
    if isinstance(value, (date, time)):
        return value.isoformat()
    return repr(value) if isinstance(value, BaseException) else str(value)
