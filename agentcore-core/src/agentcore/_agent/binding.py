"""Ties an approval to whom its call acts for: the plain values that the tool takes from the context.

The context is never stored, so an approval keeps only a digest of each value. Clients and connections are not
plain, and are left out. So are credentials, which may rotate while the call waits.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum
from numbers import Number
from types import SimpleNamespace
from typing import Any, TypeAlias

from agentcore._contract.injection import FromContext, WholeContext
from agentcore._contract.messages import ToolCall
from agentcore._runtime.scope import derive_id
from agentcore.errors import ResumeError

Binding: TypeAlias = tuple[tuple[str, str], ...]
"""Pairs of a key of the context and the digest of its value."""

_WHOLE = ""
"""The key of a context that is one value, such as a customer's id."""
_DEEPEST = 8
_TEXTUAL_MODULES = ("datetime", "ipaddress", "pathlib", "uuid")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[- .]")
_CREDENTIAL = re.compile(
    r"(^|_)(auth|auth_header|authorization|bearer|cookie|credentials?|expir\w+|jwt|passwd|password"
    r"|secret|token|(access|api|private|secret)_?key)$"
)


def default_keys(context: Any, markers: Collection[object]) -> list[str]:
    """The keys that an approval binds, for a tool whose hidden parameters have these markers."""
    keys = [marker.key for marker in markers if isinstance(marker, FromContext)]
    if any(isinstance(marker, type) and issubclass(marker, WholeContext) for marker in markers):
        keys += _all_keys(context)
    return [key for key in keys if _plain(_value_of(context, key), key) is not None]


def bind(call: ToolCall, context: Any, keys: Iterable[str]) -> Binding:
    """The digests of those keys' values. The call's id salts them."""
    texts = {key: _plain(_value_of(context, key)) for key in keys}
    return tuple((key, derive_id(call.id, key, text)) for key, text in texts.items())


def differing_keys(binding: Binding, call: ToolCall, context: Any) -> list[str]:
    """The keys under which `context` has other values than were bound."""
    now = dict(bind(call, context, dict(binding)))
    return [key for key, digest in binding if now[key] != digest]


def check_binding(binding: Binding, call: ToolCall, context: Any) -> None:
    """Raise ResumeError unless `context` has the values that were bound."""
    if keys := differing_keys(binding, call, context):
        what = "context" if keys == [_WHOLE] else f"{', '.join(map(repr, keys))} in the context"
        raise ResumeError(
            f"The call to {call.name} was made with another {what}, so it still waits. Approve it with the "
            "context that it was made with, or reject it. The tool's binds= can name the keys that count."
        )


def _all_keys(context: Any) -> list[str]:
    fields = _fields_of(context)
    if fields is None and _plain(context) is not None:
        return [_WHOLE]
    if fields is None:
        fields = getattr(context, "__dict__", {})  # An object of the application's own class.
    return [key for key in fields if isinstance(key, str)]


def _value_of(context: Any, key: str) -> Any:
    if key == _WHOLE:
        return context
    return context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)


def _plain(value: Any, name: object = "", depth: int = 0) -> str | None:
    """A text that is equal for equal plain data, in any process. None if the value has no plain part."""
    if isinstance(value, Enum):
        value = value.value
    if (
        isinstance(value, (str, bytes, Number))
        or type(value).__module__.partition(".")[0] in _TEXTUAL_MODULES
    ):
        # As text, so that the customer 7 is also the customer "7" that a user's name gives.
        return None if _is_credential(name) else repr(str(value))
    if depth == _DEEPEST:
        return None
    if (fields := _fields_of(value)) is not None:
        inner = {key: _plain(item, key, depth + 1) for key, item in fields.items()}
        parts = sorted(f"{key}: {text}" for key, text in inner.items() if text is not None)
    elif isinstance(value, (Sequence, set, frozenset)):
        texts = (_plain(item, name, depth + 1) for item in value)
        parts = [text for text in texts if text is not None]
        if not isinstance(value, Sequence):
            parts.sort()
    else:
        return None
    return f"[{', '.join(parts)}]" if parts else None


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The fields of a value that is a record: a mapping, a dataclass, a named tuple or a pydantic model."""
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {name: getattr(value, name) for name in value._fields}
    if isinstance(value, SimpleNamespace) or hasattr(type(value), "model_fields"):
        return dict(vars(value))
    return None


def _is_credential(name: object) -> bool:
    return bool(_CREDENTIAL.search(_WORD_START.sub("_", str(name)).lower()))
