"""What a tool is about to be called with, as JSON for the policies.

That can differ from the input that they judged: a tool converts values, and its defaults may have changed.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from math import isfinite
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import AliasChoices, AnyUrl, BaseModel, RootModel
from pydantic.fields import FieldInfo

from agentcore import Tool

from ._policies.fields import with_defaults
from ._policies.schemas import Schema
from ._records import Json, Operation

_NORMALIZED = (AnyUrl, IPv4Address, IPv6Address, PurePath, UUID)
"""Parsing normalizes values of these types, and the normal form is the one to judge."""


def arguments_of(tool: Tool, input: Json, keywords: Mapping[str, Any]) -> Json:
    """Return what the tool will get, as JSON. `keywords` are what it has parsed from `input`."""
    written = tool.repair(input)
    with suppress(Exception):  # If the schema is broken, a field that lacks its default is unreadable.
        written = with_defaults(written, Schema.of(Operation.of(tool).input_schema))
    if tool.validate is None:  # It passes its input on, and only its schema knows the defaults.
        return {name: value for name, value in written.items() if name not in tool.injected}
    shown_names = {keyword: shown for shown, keyword in tool.aliases.items()}
    return _fields_as_json({shown_names.get(name, name): value for name, value in keywords.items()}, written)


def _as_json(parsed: Any, written: Any) -> Any:
    """Return a parsed value as JSON. One with no JSON form, such as a date, stays as it was `written`."""
    if isinstance(parsed, Enum):
        return _as_json(parsed.value, written)
    if isinstance(parsed, RootModel):
        return _as_json(parsed.root, written)
    if parsed is None or isinstance(parsed, bool | int | str):
        return parsed
    if isinstance(parsed, float) or (isinstance(parsed, Decimal) and not isinstance(written, str)):
        return float(parsed) if isfinite(parsed) else str(parsed)
    if isinstance(parsed, _NORMALIZED):
        return str(parsed)
    if isinstance(parsed, BaseModel):
        fields = type(parsed).model_fields
        values = {_key_of(name, field): getattr(parsed, name) for name, field in fields.items()}
        return _fields_as_json(values | (parsed.model_extra or {}), written)
    if is_dataclass(parsed):
        values = {name: getattr(parsed, name, None) for name in parsed.__dataclass_fields__}
        return _fields_as_json(values, written)
    if isinstance(parsed, Mapping):
        known = written if isinstance(written, dict) else {}
        entries = {str(_as_json(key, key)): value for key, value in parsed.items()}
        return {key: _as_json(value, known.get(key)) for key, value in entries.items()}
    if isinstance(parsed, list | tuple | set | frozenset):
        return _items_as_json(parsed, written)
    return written


def _fields_as_json(parsed: Mapping[str, Any], written: Any) -> Json:
    """Return an object's fields as JSON: those that were given, or that have a stated default.

    The others never leave the worker, since a default factory may make a secret.
    """
    if not isinstance(written, dict):
        return {}
    return {name: _as_json(parsed[name], value) for name, value in written.items() if name in parsed}


def _items_as_json(parsed: list[Any] | tuple[Any, ...] | set[Any] | frozenset[Any], written: Any) -> Any:
    """Return a collection as a JSON list. A set that has only been reordered stays as it was written."""
    is_aligned = isinstance(written, list) and len(written) == len(parsed)
    counterparts = written if is_aligned else [None] * len(parsed)
    items = [_as_json(each, counterpart) for each, counterpart in zip(parsed, counterparts, strict=True)]
    if isinstance(parsed, set | frozenset) and sorted(map(repr, items)) == sorted(map(repr, counterparts)):
        return counterparts
    return items


def _key_of(name: str, field: FieldInfo) -> str:
    """Return the field's name in the schema, which is its alias if it has one."""
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), name)
