"""Rewrites a JSON Schema of an older draft, or a sloppy one, as draft 2020-12.

Both the check of a call and the copy that a model is shown start from here, so they read a schema alike.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]

JSON_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
MAX_DEPTH = 64
"""How many schemas deep one is read. What lies deeper allows anything, so that the stack never runs out."""

_KEYWORDS = {
    "schema": "additionalProperties contains contentSchema else if items not propertyNames then "
    "unevaluatedItems unevaluatedProperties",
    "list of schemas": "allOf anyOf oneOf prefixItems",
    "schemas by name": "$defs definitions dependencies dependentSchemas patternProperties properties",
    "number": "exclusiveMaximum exclusiveMinimum maxContains maxItems maxLength maxProperties maximum "
    "minContains minItems minLength minProperties minimum multipleOf",
    "text": "$id $ref description format pattern title",
    "flag": "uniqueItems",
    "names": "required",
    "types": "type",
    "choices": "enum",
    "value": "const default",
    "data": "dependentRequired example examples",
}
_KIND_OF = {keyword: kind for kind, keywords in _KEYWORDS.items() for keyword in keywords.split()}
"""What each keyword holds."""
_QUOTED_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?")


def in_current_draft(schema: Any, depth: int = 0) -> Any:
    """Return a copy of a schema with its keywords mended at every depth."""
    if not isinstance(schema, Mapping | list):
        return schema
    if depth > MAX_DEPTH:
        return {}
    if isinstance(schema, list):
        return [in_current_draft(each, depth + 1) for each in schema]
    copy = map_subschemas(mend_keywords(schema), lambda each: in_current_draft(each, depth + 1))
    copy.pop("$schema", None)
    for keyword in copy.keys() - _KIND_OF.keys():  # A `$ref` may lead into any, such as "components".
        copy[keyword] = in_current_draft(copy[keyword], depth + 1)
    return copy


def mend_keywords(schema: Mapping[str, Any]) -> Schema:
    """Return a copy of a schema with its own keywords in draft 2020-12. The schemas inside it are not mended.

    It reads older drafts, OpenAPI 3.0's `nullable`, `"type": "String"` and quoted numbers. A keyword whose
    value is of a wrong kind is left out, such as the `"required": null` that Go writes for an empty list.
    """
    mended = dict(schema)
    rest = mended.pop("additionalItems", None)
    if isinstance(mended.get("items"), list | tuple):
        mended["prefixItems"] = mended["items"]
        mended["items"] = rest
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if mended.get(exclusive) is True:
            mended[exclusive] = mended.pop(bound, None)
    for keyword, value in list(mended.items()):
        mended[keyword] = _mended_value(keyword, value)
        if mended[keyword] is None and _KIND_OF.get(keyword) != "value":
            del mended[keyword]
    if mended.pop("nullable", None) is True:
        _allow_null(mended)
    return mended


def map_subschemas(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    """Return a copy of a mended schema, with `change` applied to each schema directly inside it."""
    copy = dict(schema)
    for keyword, value in schema.items():
        match _KIND_OF.get(keyword):
            case "schema":
                copy[keyword] = change(value)
            case "list of schemas":
                copy[keyword] = [change(each) for each in value]
            case "schemas by name":
                copy[keyword] = {name: change(each) for name, each in value.items()}
    return copy


def type_names(schema: Schema) -> list[str]:
    """Return the names under a mended schema's `type`."""
    stated = schema.get("type", [])
    return [stated] if isinstance(stated, str) else list(stated)


def _mended_value(keyword: str, value: Any) -> Any:
    """Return a keyword's value as the current draft has it, or None if it is of a wrong kind."""
    is_list = isinstance(value, list | tuple)
    match _KIND_OF.get(keyword):
        case "schema":
            return value if isinstance(value, Mapping | bool) else None
        case "list of schemas":
            return [_as_schema(each) for each in value] if is_list and value else None
        case "schemas by name" if isinstance(value, Mapping):
            may_list_names = keyword == "dependencies"
            return {
                name: each if may_list_names and isinstance(each, list) else _as_schema(each)
                for name, each in value.items()
            }
        case "schemas by name":
            return {} if is_list and not value else None  # PHP writes an empty map as [].
        case "number":
            return _as_number(value)
        case "text":
            return value if isinstance(value, str) else None
        case "flag":
            return value if isinstance(value, bool) else None
        case "names":
            return list(dict.fromkeys(name for name in value if isinstance(name, str))) if is_list else None
        case "types" if is_list:  # YAML reads a bare null as None.
            return list(dict.fromkeys(str(name or "null").strip().lower() for name in value)) or None
        case "types":
            return value.strip().lower() if isinstance(value, str) else None
        case "choices":
            return list(value) if is_list and value else None
    return value


def _as_schema(value: object) -> object:
    return value if isinstance(value, Mapping | bool) else {}


def _as_number(value: object) -> float | None:
    if isinstance(value, str) and _QUOTED_NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int) and not isinstance(value, bool) else None


def _allow_null(schema: Schema) -> None:
    """Make each keyword that would refuse null allow it."""
    if "type" in schema and "null" not in type_names(schema):
        schema["type"] = [*type_names(schema), "null"]
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    others = {key: schema.pop(key) for key in ("$ref", "allOf", "anyOf", "oneOf", "const") if key in schema}
    if others:
        schema["anyOf"] = [others, {"type": "null"}]
