"""Repairs the two slips that models make in arguments: `7.0` for `7`, and a list or an object as JSON text.

A value changes only if its schema does not take it as it is, and takes what it stands for.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from agentcore._contract.schema_references import resolve_reference

_Path = tuple[str | int, ...]

_ANY_TYPE = frozenset({"array", "boolean", "integer", "null", "number", "object", "string"})
_NO_TYPE: frozenset[str] = frozenset()
_TYPE_NAMES = {
    bool: "boolean",  # Before int, since a bool is one.
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def repair_arguments(schema: Mapping[str, Any], arguments: dict[str, Any]) -> None:
    """Repair a call's arguments in place, at any depth. The schema may be malformed."""

    def repair_within(container: Any, path: _Path) -> None:
        for key, value in container.items() if isinstance(container, dict) else enumerate(container):
            if (meant := _other_reading(value)) is not None:
                allowed = _allowed_types(schema, arguments, (*path, key))
                if _type_name(meant) in allowed and _type_name(value) not in allowed:
                    container[key] = meant
            if isinstance(container[key], dict | list):
                repair_within(container[key], (*path, key))

    repair_within(arguments, ())


def _other_reading(value: object) -> object:
    """Return the integer, list or object that a value may stand for, or None."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value, parse_constant=_refuse_constant)
        except (ValueError, RecursionError):
            return None
    return None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON.")


def _type_name(value: object) -> str:
    return next((name for kind, name in _TYPE_NAMES.items() if isinstance(value, kind)), "null")


def _allowed_types(root: Mapping[str, Any], arguments: dict[str, Any], path: _Path) -> frozenset[str]:
    """Return the JSON types that the schema allows at a path in these arguments."""
    known: dict[tuple[int, int, bool], frozenset[str]] = {}  # References may circle or multiply.

    def allowed(schema: Any, value: Any, depth: int, is_case: bool) -> frozenset[str]:
        """The same for a part of the schema that applies to `value`, which is at `path[:depth]`.

        `is_case` says that the part belongs to one case of a union, which may be meant for other values.
        """
        if not isinstance(schema, dict):
            return _NO_TYPE if schema is False else _ANY_TYPE
        place = (id(schema), depth, is_case)
        if place in known:
            return known[place]
        known[place] = _ANY_TYPE
        if depth == len(path):
            types = _stated_types(schema)
        elif is_case and _rules_out(schema, value):
            types = _NO_TYPE
        else:
            step = path[depth]
            types = allowed(_schema_of_member(schema, step), value[step], depth + 1, is_case)
        for part in _keyword(schema, "allOf", list):
            types &= allowed(part, value, depth, is_case)
        if reference := _keyword(schema, "$ref", str):
            types &= allowed(resolve_reference(root, reference), value, depth, is_case)
        for keyword in ("anyOf", "oneOf"):
            if cases := _keyword(schema, keyword, list):
                types &= _NO_TYPE.union(*(allowed(case, value, depth, is_case=True) for case in cases))
        known[place] = types
        return types

    return allowed(root, arguments, depth=0, is_case=False)


def _stated_types(schema: dict[str, Any]) -> frozenset[str]:
    """Return the JSON types that a schema's own `type`, `enum` or `const` allows."""
    if choices := [schema["const"]] if "const" in schema else _keyword(schema, "enum", list):
        names = set(map(_type_name, choices))
    else:
        stated = _keyword(schema, "type", list) or [schema.get("type")]
        names = {str(name).strip().lower() for name in stated}
    if not names <= _ANY_TYPE:
        return _ANY_TYPE
    return frozenset(names | {"integer"} if "number" in names else names)


def _schema_of_member(schema: dict[str, Any], key: str | int) -> Any:
    """Return the schema of an object's property or a list's item, or None if it is not known."""
    if isinstance(key, int):
        leading = _keyword(schema, "prefixItems", list) or _keyword(schema, "items", list)
        return leading[key] if key < len(leading) else schema.get("items")
    if key in (properties := _keyword(schema, "properties", dict)):
        return properties[key]
    return None if schema.get("patternProperties") else schema.get("additionalProperties")


def _rules_out(schema: dict[str, Any], container: dict[str, Any] | list[Any]) -> bool:
    """Whether a schema is plainly not meant for this list or object, as another case of a union is not."""
    if _type_name(container) not in _stated_types(schema):
        return True
    if isinstance(container, list):
        return False
    if any(isinstance(name, str) and name not in container for name in _keyword(schema, "required", list)):
        return True
    for name, details in _keyword(schema, "properties", dict).items():
        tag = container.get(name)
        if isinstance(tag, str) and isinstance(details, dict):
            tags = [details["const"]] if "const" in details else _keyword(details, "enum", list)
            if tags and tag not in tags:
                return True
    return False


def _keyword(schema: dict[str, Any], name: str, kind: type) -> Any:
    """Return a keyword's value, or an empty one if it is missing or of another kind."""
    value = schema.get(name)
    return value if isinstance(value, kind) else kind()
