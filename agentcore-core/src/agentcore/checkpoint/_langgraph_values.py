"""Decodes the values in LangGraph's checkpoints.

Those name a class or a function to call. Here a name only selects from a fixed list, or finds a class that
is imported already and is of a kind that the journal stores.
"""

from __future__ import annotations

import dataclasses
import enum
import importlib
import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

import msgpack

from agentcore._journal.values import kinds
from agentcore._journal.values.codec import MAX_OBJECT_DEPTH
from agentcore._journal.values.standard_types import STANDARD_TYPES
from agentcore.errors import JournalError

# LangGraph's msgpack extensions. The first six hold `[module, name, data]`.
_ONE_ARGUMENT, _ARGUMENTS, _KEYWORDS, _METHOD, _PYDANTIC_1, _PYDANTIC_2, _ARRAY, _DELTA_SNAPSHOT = range(8)

_SPECIAL: dict[str, Callable[[Any], Any]] = {
    "datetime:datetime": datetime.fromisoformat,
    "re:compile": lambda data: re.compile(*data),
    "uuid:UUID": UUID,
}
_VALUE_TYPES = re.compile(
    r"(frozen)?set|collections:deque|decimal:Decimal|zoneinfo:ZoneInfo|(datetime|ipaddress|pathlib):\w+"
)


def skim(data: bytes) -> Any:
    """The plain data. Objects stay undecoded, for `revive`."""
    return msgpack.unpackb(data, strict_map_key=False)


def revive(value: Any) -> Any:
    """What was skimmed, with its objects. Raises JournalError for one that cannot be rebuilt."""
    return _unpack(msgpack.packb(value), 0)


def _unpack(data: bytes, depth: int) -> Any:
    if depth > MAX_OBJECT_DEPTH:
        raise JournalError(f"it nests more than {MAX_OBJECT_DEPTH} objects")
    return msgpack.unpackb(data, strict_map_key=False, ext_hook=partial(_rebuild, depth + 1))


def _rebuild(depth: int, code: int, payload: bytes) -> Any:
    """The object that one of LangGraph's extensions holds."""
    if code > _DELTA_SNAPSHOT:
        raise JournalError("it is kept outside its checkpoint, in a form that only LangGraph reads")
    content = _unpack(payload, depth)
    if code == _DELTA_SNAPSHOT:
        return content
    if code == _ARRAY:
        dtype, shape, order, buffer = content
        return _import("numpy").frombuffer(buffer, dtype).reshape(shape, order=order).copy()
    module, name, data = content[:3]
    standard = f"{module.partition('.')[0]}:{name}".removeprefix("builtins:")
    if standard in _SPECIAL:
        return _SPECIAL[standard](data)
    if standard in STANDARD_TYPES and _VALUE_TYPES.fullmatch(standard):
        cls: Any = kinds.find_class(standard)
        if code == _ARGUMENTS:
            return cls(*data)
        return cls(**data) if code == _KEYWORDS else cls(data)
    return _rebuild_instance(code, module, name, data)


def _rebuild_instance(code: int, module: str, name: str, data: Any) -> Any:
    """An enum's member, a pydantic model, a named tuple or a dataclass, of a class that is imported."""
    if module.startswith("langchain_core."):
        _import("langchain_core")
    cls: Any = kinds.find_class(f"{module}:{name}")
    if cls is None:
        raise JournalError(f"it holds the unknown class {module}:{name}. Import its module first")
    if code == _ONE_ARGUMENT and issubclass(cls, enum.Enum):
        return cls(data)
    if code == _PYDANTIC_2 and hasattr(cls, "__pydantic_fields__"):
        # Models inside it were stored as dicts, and only validation makes them models again.
        return cls.model_validate(data, by_name=True)
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    if code == _KEYWORDS and (is_named_tuple or dataclasses.is_dataclass(cls)):
        return kinds.load(f"{module}:{name}", data)
    raise JournalError(f"it holds a {module}:{name}, which is not of a kind that can be imported")


def _import(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError:
        raise JournalError(f"it holds objects of {package}. Install that first") from None
