"""Writes a JSON Schema as a short type, such as `list[{"id": int, "note"?: str}]`."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from typing import Any

from agentcore import Attachment, Message, Tool
from agentcore.schemas import resolve_reference

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_MAX_DEPTH = 10
_MAX_PARTS = 300
"""References let a small schema stand for a huge type, so the parts past this many are left open."""


def annotation_of(schema: object, root: Mapping[str, Any]) -> str:
    """The type for a schema, whose references are to parts of `root`."""
    return _TypeWriter(root).write(schema, ())


def result_annotation(tool: Tool) -> str | None:
    """The type of what a script gets from the tool, if its function declares one that can be told."""
    from pydantic import TypeAdapter

    try:
        declared = inspect.signature(tool.function, eval_str=True).return_annotation
        if declared in (Message, Attachment):  # A script gets only the text.
            return "str"
        if declared in (inspect.Signature.empty, Any):
            return None
        schema = TypeAdapter(declared).json_schema(mode="serialization")
    except Exception:  # Evaluating an annotation may raise anything.
        return None
    return annotation_of(schema, schema)


def properties_of(schema: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The schema of each of an object's properties. One that is no schema allows anything."""
    properties = schema.get("properties")
    if not isinstance(properties, Mapping):
        return {}
    return {name: each if isinstance(each, Mapping) else {} for name, each in properties.items()}


class _TypeWriter:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        self._parts_left = _MAX_PARTS

    def write(self, schema: object, outer: tuple[object, ...]) -> str:
        """`outer` are the schemas that this one is inside, by which a recursive type is found."""
        self._parts_left -= 1
        is_recursive = any(schema is each for each in outer)
        if not isinstance(schema, Mapping) or is_recursive or len(outer) > _MAX_DEPTH or self._parts_left < 0:
            return "Any"
        outer = (*outer, schema)
        if "$ref" in schema:
            return self.write(resolve_reference(self._root, schema["$ref"]), outer)
        if values := [schema["const"]] if "const" in schema else _list_in(schema, "enum"):
            return " | ".join(map(repr, values))
        options = _list_in(schema, "anyOf") or _list_in(schema, "oneOf") or _list_in(schema, "allOf")[:1]
        if options and "properties" not in schema:
            return " | ".join(dict.fromkeys(self.write(option, outer) for option in options))
        kinds = _list_in(schema, "type") or [schema.get("type", "object" if "properties" in schema else "")]
        return " | ".join(self._write_kind(str(kind).lower(), schema, outer) for kind in kinds)

    def _write_kind(self, kind: str, schema: Mapping[str, Any], outer: tuple[object, ...]) -> str:
        if kind == "object":
            return self._write_object(schema, outer)
        if kind == "array":
            if items := _list_in(schema, "prefixItems"):
                return f"[{', '.join(self.write(item, outer) for item in items)}]"
            return f"list[{self.write(schema.get('items'), outer)}]".removesuffix("[Any]")
        if kind == "string" and schema.get("format"):
            return f"str ({schema['format']})"
        return _SCALARS.get(kind, "Any")

    def _write_object(self, schema: Mapping[str, Any], outer: tuple[object, ...]) -> str:
        required = _list_in(schema, "required")
        fields = []
        for name, each in properties_of(schema).items():
            key = json.dumps(name, ensure_ascii=False) + ("" if name in required else "?")
            fields.append(f"{key}: {self.write(each, outer)}")
        if fields:
            return f"{{{', '.join(fields)}}}"
        return f"dict[str, {self.write(schema.get('additionalProperties'), outer)}]".removesuffix(
            "[str, Any]"
        )


def _list_in(schema: Mapping[str, Any], keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return list(value) if isinstance(value, (list, tuple)) else []
