"""Turns a document's schemas into plain JSON Schema for one tool."""

from __future__ import annotations

import math
import re
from collections.abc import Container
from typing import Any

from agentcore.schemas import mend_keywords

from ._document import Document, UnusableError
from ._read_only import Path, ReadOnlyFields, inside

Schema = dict[str, Any]
_Fields = tuple[dict[str, Any], list[str]]
"""An object's properties, and the names of those that it requires."""

_MAX_PARTS = 3000
_MAX_DEPTH = 40
_MAX_DESCRIPTION = 1000
_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_COPIED = ["enum", "const", "default", "nullable", "format", "pattern", "uniqueItems"]
_COPIED += ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
_COPIED += ["minLength", "maxLength", "minItems", "maxItems"]


class Schemas:
    """One tool's schemas. Each that is referred to stands once in `definitions`, so cycles do no harm."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._read_only = ReadOnlyFields(document)
        self._names: dict[tuple[str, frozenset[Path]], str] = {}
        self._waiting: list[tuple[str, Any, frozenset[Path]]] = []
        self._parts = 0
        self.property_names: set[str] = set()
        """The names of the properties of every object converted so far, at any depth."""

    def definitions(self) -> dict[str, Schema]:
        """Convert the schemas that were referred to, for `$defs`. Call it once, after the last `convert`."""
        found = {}
        while self._waiting:
            name, node, read_only = self._waiting.pop()
            found[name] = self.convert(node, read_only=read_only)
        return found

    def convert(self, node: Any, depth: int = 0, read_only: frozenset[Path] = frozenset()) -> Schema:
        """Turn one of the document's schemas into JSON Schema.

        Keywords that are unknown, or have values of the wrong kind, are left to the server. Read-only fields
        are left out: its own, and those in `read_only`, which other schemas of the same value have marked.
        """
        self._count(depth)
        if not isinstance(node, dict):
            return {"not": {}} if node is False else {}
        schema = {key: node[key] for key in _COPIED if key in node}
        for value in schema.values():
            self._count_data(value, depth)
        schema = {key: value for key, value in schema.items() if _is_finite(value)}
        kinds = _types(node)
        schema["type"] = kinds[0] if len(kinds) == 1 else kinds
        read_only |= self._read_only.of(node)
        if "$ref" in node:
            schema["$ref"] = f"#/$defs/{self._define(node['$ref'], read_only)}"
        schema |= self._children(node, depth + 1, read_only)
        return described(mend_keywords(schema), node.get("description"))

    def _children(self, node: Schema, depth: int, read_only: frozenset[Path]) -> Schema:
        """Convert the keywords of a schema that hold other schemas."""
        schema: Schema = {}
        if "properties" in node or isinstance(node.get("required"), list):
            properties, required = _without(read_only, *_own_properties(node))
            self.property_names |= properties.keys()
            schema["properties"] = {
                name: self.convert(each, depth, inside(read_only, name)) for name, each in properties.items()
            }
            if required:
                schema["required"] = required
        if isinstance(items := node.get("items"), bool | dict):
            in_items = inside(read_only, None)
            schema["items"] = items if isinstance(items, bool) else self.convert(items, depth, in_items)
        # Where patterns name more properties, which are not kept, the rest can't be judged.
        if (
            isinstance(rest := node.get("additionalProperties"), bool | dict)
            and "patternProperties" not in node
        ):
            schema["additionalProperties"] = rest if isinstance(rest, bool) else self.convert(rest, depth)
        if isinstance(node.get("prefixItems"), list) and node["prefixItems"]:
            schema["prefixItems"] = [self.convert(each, depth) for each in node["prefixItems"]]
        # Documents often tell oneOf's cases apart only by a discriminator, and fewer models know oneOf.
        for key in ("allOf", "oneOf", "anyOf"):
            if isinstance(node.get(key), list) and node[key]:
                schema[key.replace("one", "any")] = [
                    self.convert(each, depth, read_only) for each in node[key]
                ]
        return schema

    def flatten(self, node: Any) -> _Fields | None:
        """The writable properties and required names of a plain object, through `allOf`. Else None."""
        fields = self._all_fields(node, depth=0)
        return fields and _without(self._read_only.of(node), *fields)

    def _all_fields(self, node: Any, depth: int) -> _Fields | None:
        self._count(depth)
        if not self._document.object(node):  # It also refuses references that go round in a circle.
            return {}, []
        parts = [self._document.target(node["$ref"])] if "$ref" in node else []
        if "anyOf" in node or "oneOf" in node:
            cases = self._document.listed(node.get("anyOf") or node.get("oneOf"))
            cases = [case for case in cases if self._document.object(case).get("type") != "null"]
            if len(cases) != 1 or "properties" in node:
                return None
            parts += cases  # The object is optional.
        is_open = node.get("additionalProperties", False) is not False or "patternProperties" in node
        if is_open or "object" not in (_types(node) or ["object"]):
            return None
        properties, required = _own_properties(node)
        for part in (*parts, *self._document.listed(node.get("allOf"))):
            if (inherited := self._all_fields(part, depth + 1)) is None:
                return None
            inherited_properties, inherited_required = inherited
            for name, each in inherited_properties.items():
                properties[name] = {"allOf": [properties[name], each]} if name in properties else each
            required += inherited_required
        return properties, required

    def _define(self, reference: Any, read_only: frozenset[Path]) -> str:
        """Return a reference's name in `$defs`, and queue its target for `definitions`.

        Where other schemas make more of the target's fields read-only, it gets a definition of its own.
        """
        target = self._document.target(reference)
        if read_only := read_only - self._read_only.of(target):
            mentioned = self._read_only.mentioned_in(target)
            read_only = frozenset(path for path in read_only if path[0] in mentioned)
        key = (reference, read_only)
        if key not in self._names:
            name = re.sub(r"[^\w.-]", "_", reference.split("/")[-1], flags=re.A)
            self._names[key] = unique(name, self._names.values())
            self._waiting.append((self._names[key], target, read_only))
        return self._names[key]

    def _count_data(self, value: Any, depth: int) -> None:
        if isinstance(value, dict | list):
            self._parts += len(value) // 20  # A long enum is cheap, but not free.
            self._count(depth)
            items = value.values() if isinstance(value, dict) else value
            for item in items:
                self._count_data(item, depth + 1)

    def _count(self, depth: int) -> None:
        """Count one more part, and raise if the schemas are too large or too deep."""
        self._parts += 1
        if self._parts > _MAX_PARTS or depth > _MAX_DEPTH:
            raise UnusableError(f"its schemas have over {_MAX_PARTS:,} parts, or {_MAX_DEPTH} levels")


def _own_properties(node: Schema) -> _Fields:
    properties = node["properties"] if isinstance(node.get("properties"), dict) else {}
    return dict(properties), [name for name in _listed(node.get("required")) if isinstance(name, str)]


def _without(read_only: frozenset[Path], properties: dict[str, Any], required: list[str]) -> _Fields:
    return (
        {name: each for name, each in properties.items() if (name,) not in read_only},
        [name for name in dict.fromkeys(required) if (name,) not in read_only],
    )


def _is_finite(value: Any) -> bool:
    """Whether a value has no NaN or infinity in it, for which a provider would refuse the whole request."""
    if isinstance(value, dict | list):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def _types(node: Schema) -> list[str]:
    """The JSON types that a schema states. Any other, such as `file`, is left to the server."""
    stated = _listed(mend_keywords({"type": node.get("type")}).get("type"))
    return [kind for kind in _TYPES if kind in stated]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def described(schema: Schema, description: Any) -> Schema:
    if isinstance(description, str) and description.strip():
        return {**schema, "description": description.strip()[:_MAX_DESCRIPTION]}
    return schema


def unique(name: str, taken: Container[str]) -> str:
    """`name`, or else with a number, in at most 64 characters."""
    candidate = name[:64]
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{name[: 63 - len(str(number))]}_{number}"
    return candidate
