"""Rewrites a JSON Schema of an older draft, or a sloppy one, as draft 2020-12."""

from __future__ import annotations

from typing import Any

_DATA = frozenset({"const", "default", "dependentRequired", "enum", "example", "examples", "required"})
_SCHEMAS_BY_NAME = frozenset(
    {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)
_LISTS = frozenset({"allOf", "anyOf", "enum", "oneOf", "prefixItems", "required", "type"})
_BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})


def in_current_draft(schema: Any) -> Any:
    """Return a copy of a schema in draft 2020-12, without the keywords whose values are of a wrong kind.

    Go writes an empty list as `"required": null`, for one, and draft 3 had `"required": true`.
    """
    if isinstance(schema, list | tuple):
        return [in_current_draft(each) for each in schema]
    if not isinstance(schema, dict):
        return True if schema is None else schema
    copy = {}
    for keyword, value in _with_current_keywords(schema).items():
        if not _is_well_formed(keyword, value):
            continue
        if keyword in _DATA:
            copy[keyword] = value
        elif keyword in _SCHEMAS_BY_NAME:
            copy[keyword] = {name: in_current_draft(each) for name, each in value.items()}
        else:
            copy[keyword] = in_current_draft(value)
    return copy


def _with_current_keywords(original: dict[str, Any]) -> dict[str, Any]:
    """Return one schema with the keywords of older drafts and of OpenAPI 3.0 replaced. `type` is a list."""
    schema = dict(original)
    schema.pop("$schema", None)
    if isinstance(schema.get("items"), list | tuple):
        schema["prefixItems"] = schema["items"]
        schema["items"] = schema.get("additionalItems")
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if schema.get(exclusive) is True:
            schema[exclusive] = schema.pop(bound, None)
    if stated := schema.get("type"):
        names = stated if isinstance(stated, list | tuple) else [stated]
        schema["type"] = [str(name or "null").lower() for name in names]
    if schema.get("nullable") is True:
        for keyword, null in (("type", "null"), ("enum", None)):
            if _is_well_formed(keyword, schema.get(keyword)):
                schema[keyword] = [*schema[keyword], null]
    return schema


def _is_well_formed(keyword: str, value: object) -> bool:
    """Whether a keyword's value is of the right kind, as far as a wrong one would mislead a validator."""
    if keyword in _LISTS:
        return isinstance(value, list | tuple) and len(value) > 0
    if keyword in _SCHEMAS_BY_NAME:
        return isinstance(value, dict)
    if keyword in _BOUNDS:
        return type(value) in (int, float)
    if keyword in ("$id", "$ref"):
        return isinstance(value, str)
    return value is not None or keyword == "const"
