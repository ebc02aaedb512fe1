"""Turns a stored value into data that JSON can hold, for a person or a script to read."""

from __future__ import annotations

import enum
import math
from collections import deque
from collections.abc import Mapping
from datetime import date, time
from typing import Any

from agentcore._contract.fields import fields_of_record
from agentcore._contract.messages import Message, ToolCall
from agentcore._journal.values.kinds import StoredObject

_MOST_DECIMAL_BITS = 2048
"""Python refuses to write a much longer integer in decimal."""


def as_plain_data(value: object, *, class_names: bool = False) -> Any:
    """The nearest to `value` that JSON can hold. It is for reading: only an export keeps the types.

    A dataclass, named tuple or pydantic model becomes a dict of its fields, and an enum's member its name.
    With `class_names`, they become `{"Order": {"id": 17}}` and `"Color.RED"`. What JSON has no form for,
    such as a date, becomes text.
    """

    def convert(item: object) -> Any:
        return as_plain_data(item, class_names=class_names)

    if isinstance(value, enum.Enum):
        name = value.name or convert(value.value)  # A combination of flags may have no name.
        return f"{type(value).__name__}.{name}" if class_names else name
    if isinstance(value, StoredObject):
        data = convert(value.data)
        return {value.name: data} if class_names else {"class": value.name, "data": data}
    if isinstance(value, (Message, ToolCall)):
        return convert(value.to_dict())
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else repr(key): convert(item) for key, item in value.items()}
    if (fields := fields_of_record(value)) is not None:
        return convert({type(value).__name__: fields} if class_names else fields)
    if isinstance(value, (list, tuple, deque)):
        return [convert(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(convert, value), key=repr)
    return _as_scalar(value)


def _as_scalar(value: object) -> str | int | float | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        return hex(value) if value.bit_length() > _MOST_DECIMAL_BITS else value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, (date, time)):
        return value.isoformat()
    return repr(value) if isinstance(value, BaseException) else str(value)
