"""Makes up a small value that fits a JSON Schema."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentcore import UnsupportedError
from agentcore._contract.schema_references import resolve_reference

_MAX_DEPTH = 40
_MAX_SIZE = 100_000
_UNHANDLED = ("not", "if", "contains", "dependentRequired", "dependentSchemas", "propertyNames")
_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "duration": "PT1S",
    "email": "mock@example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "00:00:00Z",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def example_of(schema: Mapping[str, Any]) -> Any:
    """Return a value that fits the schema, the same each time, or raise UnsupportedError."""
    try:
        return _ExampleMaker(schema).make(schema, 0)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, re.error):
        raise _unsupported("a schema that is not valid") from None


def _unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(
        f'The mock model cannot make up a value for {what}. Give "examples" there, or script the reply.'
    )


class _ExampleMaker:
    """Makes up a value for one schema, and gives up on one that is too deep or too large, or never ends."""

    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        self._size = 0
        self._open_references: list[str] = []

    def make(self, schema: Any, depth: int) -> Any:
        """Return a value for one part of the schema. A value that the part lists is preferred."""
        self._grow(1)
        if depth > _MAX_DEPTH or schema is False:
            raise _unsupported("a schema that is so deep, or that nothing fits")
        schema = {} if schema is True else dict(schema)
        if "const" in schema:
            return schema["const"]
        if listed := schema.get("enum") or schema.get("examples"):
            return listed[0]
        if reference := schema.pop("$ref", None):
            return self._follow(reference, schema, depth + 1)
        if parts := schema.pop("allOf", None):
            for part in parts:
                schema = _merged(schema, part)
            return self.make(schema, depth + 1)
        choices = schema.pop("anyOf", None) or schema.pop("oneOf", None)
        if not choices and isinstance(schema.get("type"), list):
            choices = [{"type": kind} for kind in schema["type"]]
        if choices:
            for choice in choices[:-1]:
                with suppress(UnsupportedError):
                    return self.make(_merged(schema, choice), depth + 1)
            return self.make(_merged(schema, choices[-1]), depth + 1)
        return self._of_type(schema, depth + 1)

    def _follow(self, reference: str, rest: dict[str, Any], depth: int) -> Any:
        """Return a value for the target of a "$ref", together with the keywords beside it."""
        target = resolve_reference(self._root, reference)
        if target is None or reference in self._open_references:
            raise _unsupported("a $ref that is missing or never ends")
        self._open_references.append(reference)
        try:
            return self.make(_merged(target, rest), depth)
        finally:
            self._open_references.pop()

    def _of_type(self, schema: dict[str, Any], depth: int) -> Any:
        """Return a small value for a schema that has one type, and no references or choices left."""
        if unhandled := [key for key in _UNHANDLED if key in schema]:
            raise _unsupported(f'"{unhandled[0]}"')
        match schema.get("type", "object" if "properties" in schema else "string"):
            case "object":
                names = schema.get("required", ())
                properties = schema.get("properties", {})
                if len(names) < schema.get("minProperties", 0):
                    raise _unsupported('"minProperties"')
                others = schema.get("additionalProperties", True)
                return {name: self.make(properties.get(name, others), depth) for name in names}
            case "array":
                items = [self.make(item, depth) for item in schema.get("prefixItems", ())]
                while len(items) < schema.get("minItems", 0):
                    items.append(self.make(schema.get("items", True), depth))
                if schema.get("uniqueItems") and len(set(map(repr, items))) < len(items):
                    raise _unsupported('"uniqueItems"')
                return items
            case "string":
                shortest = schema.get("minLength", 0)
                self._grow(shortest)
                text = _FORMATS.get(schema.get("format", ""), "mock").ljust(shortest, "k")
                if "pattern" in schema:
                    raise _unsupported('"pattern"')
                return text[: schema.get("maxLength")]
            case "integer" | "number":
                return _number(schema)
            case kind:
                return {"boolean": False, "null": None}[kind]

    def _grow(self, size: int) -> None:
        """Count towards the limit on the value's size."""
        self._size += max(size, 0)
        if self._size > _MAX_SIZE:
            raise _unsupported("a schema that needs so large a value")


def _merged(first: Any, second: Any) -> dict[str, Any]:
    """Return one schema with the keywords of two. Properties and required names add up."""
    first, second = ({} if each is True else each for each in (first, second))
    merged = {**first, **second}
    if "properties" in first and "properties" in second:
        merged["properties"] = {**first["properties"], **second["properties"]}
    if "required" in first and "required" in second:
        merged["required"] = [*first["required"], *second["required"]]
    if "$ref" in first and "$ref" in second:
        raise _unsupported('"allOf" with several references')
    return merged


def _number(schema: Mapping[str, Any]) -> float:
    """Return a number near zero that keeps to the schema's bounds and its `multipleOf`."""
    low = schema.get("minimum", -math.inf)
    high = schema.get("maximum", math.inf)
    above = schema.get("exclusiveMinimum", -math.inf)
    below = schema.get("exclusiveMaximum", math.inf)
    start = max(low, above)
    end = min(high, below)
    step = schema.get("multipleOf", 1)
    near = int(min(max(0, start), end) // step)
    candidates = [count * step for count in (near, near + 1, near - 1)]
    if schema["type"] == "number" and "multipleOf" not in schema:
        candidates.append((start + end) / 2)
    for value in candidates:
        if low <= value <= high and above < value < below and (schema["type"] == "number" or value % 1 == 0):
            return float(value) if value % 1 else int(value)
    raise _unsupported("these bounds on a number")
