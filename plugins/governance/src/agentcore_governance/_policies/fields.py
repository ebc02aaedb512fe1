"""What an operation's schema says of its input's fields: which there can be, and their defaults."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .schemas import Schema

FieldPath = tuple[str | int, ...]
"""The names and list positions that lead from an input to one of its values."""


def with_defaults(value: Any, schema: Schema) -> Any:
    """Return the value with the default of each field that it leaves out, at any depth."""
    for part in _parts_for(value, schema):
        if isinstance(value, dict):
            fields = part.named("properties")
            left_out = {
                name: field.keywords["default"]
                for name, field in fields.items()
                if name not in value and "default" in field.keywords
            }
            value = {name: _fill(each, name, part) for name, each in (value | left_out).items()}
        elif isinstance(value, list):
            value = [_fill(each, position, part) for position, each in enumerate(value)]
    return value


def _fill(value: Any, key: str | int, parent: Schema) -> Any:
    """Fill in the defaults inside one field or item of a value that `parent` describes."""
    if isinstance(value, dict | list):
        for schema in parent.describing(key):
            value = with_defaults(value, schema)
    return value


def _parts_for(value: Any, schema: Schema) -> Iterator[Schema]:
    """Yield the schema, and those of its parts that surely describe this same value."""
    yield schema
    parts = [*schema.referred(), *schema.listed("allOf")]
    for keyword in ("anyOf", "oneOf"):
        fitting = [branch for branch in schema.listed(keyword) if branch.accepts(value)]
        if len(fitting) == 1:
            parts += fitting
    for part in parts:
        yield from _parts_for(value, part)


def may_have(schema: Schema, path: FieldPath) -> bool:
    """Return whether an input can have this field. An object has only those that its schema describes."""
    if schema.contents is False:
        return False
    if not path:
        return True
    key = path[0]
    parts = schema.in_place()
    if described := [each for part in parts for each in part.describing(key)]:
        return any(may_have(each, path[1:]) for each in described)
    if any("properties" in part.keywords for part in parts):
        return False
    types = {name for part in parts for name in part.types}
    container = "object" if isinstance(key, str) else "array"
    return not types or container in types


def changed_default(given: Any, expected: Any, actual: Any) -> FieldPath | None:
    """Find a field that `given` leaves out, and whose `actual` value is not the `expected` one."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        keys: list[Any] = [name for name in expected if name in actual]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        keys = list(range(len(expected)))
    else:
        return None
    for key in keys:
        if isinstance(given, dict) and key not in given:
            if expected[key] != actual[key]:
                return (key,)
        elif below := changed_default(given[key], expected[key], actual[key]):
            return (key, *below)
    return None


def name_of(path: FieldPath) -> str:
    """Return a field's path as a message shows it, such as "items.0.amount"."""
    return ".".join(map(str, path))[:200] or "the input"
