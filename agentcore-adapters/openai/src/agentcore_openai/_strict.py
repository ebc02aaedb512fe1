"""Fits a JSON Schema to OpenAI's strict mode, such that every reply still fits the original.

Strict mode wants closed objects whose properties are all required. Closing an object only narrows it, and
so does requiring a property that has a way to say nothing: a default, null or an empty list. Any other
optional property may be null instead, and that null is taken out of the reply. A format or a pattern that
strict mode refuses is only told in words.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from agentcore.schemas import resolve_reference

Schema: TypeAlias = Mapping[str, Any]

_KEPT = {"type", "enum", "const", "title", "description", "$ref", "pattern", "multipleOf"}
_KEPT |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_KEPT |= {"minLength", "maxLength", "minItems", "maxItems"}
_REWRITTEN = {
    "properties",
    "required",
    "additionalProperties",
    "items",
    "anyOf",
    "oneOf",
    "$defs",
    "definitions",
}
_NOTES = {"default", "format", "examples", "discriminator", "deprecated", "readOnly", "writeOnly"}
_NOTES |= {"$schema", "$comment"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_KEPT_PLACE = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")  # Any other may move in the strict form.
_REFUSED_IN_LITERALS = re.compile(r'["\n]')
_LOOKAROUND_OR_BACKREFERENCE = re.compile(r"\(\?<?[=!]|\\[1-9]")


class _CannotBeStrict(Exception):
    """Strict mode would lose a constraint, or forbid something that the schema is there to allow."""


class StrictSchema:
    """An output schema, fitted to strict mode if it can be.

    `schema` is what to send. If `is_strict` is false, it is the original.
    """

    def __init__(self, original: Schema) -> None:
        self._original = original
        self.adds_nulls = False
        """Whether the reply's text must pass through `restore`."""
        try:
            root = self._resolved(original)
            if root.get("type") != "object":
                raise _CannotBeStrict
            rest = {key: value for key, value in original.items() if key != "$ref"}
            self.schema = self._converted({**root, **rest})
            self.is_strict = True
        except (_CannotBeStrict, RecursionError, AttributeError, TypeError):  # The provider judges it.
            self.schema = dict(original)
            self.is_strict = False
            self.adds_nulls = False

    def restore(self, text: str) -> str:
        """The reply without the nulls that stand for absent properties. Text that is no JSON stays."""
        try:
            value = json.loads(text)
            restored = self._restored(value, self._original)
        except (ValueError, RecursionError):
            return text
        return text if restored == value else json.dumps(restored, ensure_ascii=False)

    def _converted(self, schema: object) -> dict[str, Any]:
        """Return the strict form of a schema, or raise `_CannotBeStrict`."""
        if not isinstance(schema, Mapping) or schema.keys().isdisjoint(("type", "$ref", "anyOf", "oneOf")):
            raise _CannotBeStrict
        if any(not key.startswith("x-") for key in schema.keys() - _KEPT - _REWRITTEN - _NOTES):
            raise _CannotBeStrict
        literals = [*schema.get("enum", ()), schema.get("const"), *schema.get("properties", ())]
        if any(isinstance(each, str) and _REFUSED_IN_LITERALS.search(each) for each in literals):
            raise _CannotBeStrict
        strict = {key: value for key, value in schema.items() if key in _KEPT}
        if schema.get("format") in _FORMATS:
            strict["format"] = schema["format"]
        if _LOOKAROUND_OR_BACKREFERENCE.search(schema.get("pattern", "")):  # A Decimal's pattern has one.
            del strict["pattern"]
        notes = [
            f"{key}: {json.dumps(schema[key], ensure_ascii=False, default=str)}"
            for key in ("format", "pattern", "default", "examples")
            if schema.get(key) is not None and key not in strict
        ]
        if notes:
            strict["description"] = f"{schema.get('description', '')} ({', '.join(notes)})".lstrip()
        for key in schema.keys() & {"$defs", "definitions"}:
            strict[key] = {name: self._converted(each) for name, each in schema[key].items()}
        if "$ref" in schema or _branches(schema):
            return self._converted_choice(strict, schema)
        if _has_type(schema, "array"):
            strict["items"] = self._converted(schema.get("items"))
        if _has_type(schema, "object"):
            strict.update(self._closed_object(schema))
        return strict

    def _converted_choice(self, strict: dict[str, Any], schema: Schema) -> dict[str, Any]:
        """Finish the strict form of a schema that is a `$ref`, an `anyOf` or a `oneOf`."""
        if schema.keys() & {"properties", "required", "items"}:
            raise _CannotBeStrict
        # A value may fit two branches of a oneOf, unless a discriminator keeps them apart.
        if "oneOf" in schema and "discriminator" not in schema:
            raise _CannotBeStrict
        if len(schema.keys() & {"$ref", "anyOf", "oneOf"}) > 1:
            raise _CannotBeStrict
        if "$ref" not in schema:
            return {**strict, "anyOf": [self._converted(branch) for branch in _branches(schema)]}
        self._resolved(schema)  # It raises if the reference leads nowhere.
        reference = {"$ref": strict.pop("$ref")}
        return {**strict, "anyOf": [reference]} if strict else reference  # A $ref must stand alone.

    def _closed_object(self, schema: Schema) -> dict[str, Any]:
        """The keywords that require all of an object's properties, and allow no others."""
        given = schema.get("properties")
        if given is None or schema.get("additionalProperties", False) is not False:
            raise _CannotBeStrict  # A dict, whose keys the model is to choose.
        if any(name not in given for name in schema.get("required", ())):
            raise _CannotBeStrict
        properties = {name: self._converted(each) for name, each in given.items()}
        for name in given:
            if self._needs_null(schema, name):
                properties[name] = {"anyOf": [properties[name], {"type": "null"}]}
                self.adds_nulls = True
        return {"properties": properties, "required": list(properties), "additionalProperties": False}

    def _needs_null(self, parent: Schema, name: str) -> bool:
        """Whether a property is optional, and has no way to say nothing unless null is added."""
        schema = parent.get("properties", {}).get(name)
        if schema is None or name in parent.get("required", ()) or schema.get("default") is not None:
            return False
        may_be_empty = _has_type(schema, "array") and not schema.get("minItems")
        return not may_be_empty and not self._fits(None, schema)

    def _restored(self, value: Any, schema: Schema) -> Any:
        schema = self._resolved(schema)
        if branches := _branches(schema):
            return next((self._restored(value, each) for each in branches if self._fits(value, each)), value)
        if isinstance(value, list):
            return [self._restored(item, schema.get("items", {})) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            name: self._restored(item, schema.get("properties", {}).get(name, {}))
            for name, item in value.items()
            if item is not None or not self._needs_null(schema, name)
        }

    def _fits(self, value: Any, schema: Schema) -> bool:
        """Whether a strict reply has this schema's shape, which is enough to tell branches apart."""
        schema = self._resolved(schema)
        if branches := _branches(schema):
            return any(self._fits(value, branch) for branch in branches)
        if value not in schema.get("enum", [value]) or value != schema.get("const", value):
            return False
        if isinstance(value, list):
            return _has_type(schema, "array") and all(self._fits(item, schema["items"]) for item in value)
        if isinstance(value, dict):
            properties = schema.get("properties", {})
            return (_has_type(schema, "object") and value.keys() == properties.keys()) and all(
                (item is None and self._needs_null(schema, name)) or self._fits(item, properties[name])
                for name, item in value.items()
            )
        return any(_has_type(schema, name) for name in _TYPE_NAMES[type(value)])

    def _resolved(self, schema: Schema) -> Schema:
        if "$ref" not in schema:
            return schema
        target = resolve_reference(self._original, schema["$ref"])
        if target is None or not _KEPT_PLACE.fullmatch(schema["$ref"]):
            raise _CannotBeStrict
        return self._resolved(target)


_TYPE_NAMES: dict[type, tuple[str, ...]] = {
    type(None): ("null",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    str: ("string",),
}


def _branches(schema: Schema) -> list[Schema]:
    return schema.get("anyOf") or schema.get("oneOf") or []


def _has_type(schema: Schema, name: str) -> bool:
    kind = schema.get("type", ())
    return name == kind if isinstance(kind, str) else name in kind
