"""Structured output: the schema that Claude is held to, and the check of its answer against the original.

Anthropic enforces a part of JSON Schema. The SDK moves the other constraints, such as `minimum`, into
descriptions. A schema that cannot be enforced at all goes into the system prompt.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from agentcore.schemas import find_problems, resolve_reference

Schema: TypeAlias = Mapping[str, Any]

_MOST_OPTIONAL_PROPERTIES = 24
_MOST_UNIONS = 16
_MOST_SUBSCHEMAS = 10_000  # References can make a small schema unfold into a huge one.
_UNENFORCEABLE_KEYWORDS = frozenset({"allOf", "patternProperties", "prefixItems"})
_CODE_FENCE = re.compile(r"^```(?:json)?\s*\n(.*)\n```\s*\Z", re.DOTALL | re.MULTILINE)


class _CannotEnforce(Exception):
    """Anthropic would refuse the schema, or forbid something that the schema is there to allow."""


class Output:
    """A request's `output_schema`."""

    def __init__(self, schema: Schema, *, may_enforce: bool) -> None:
        self._schema = schema
        self.enforced = _enforceable(schema) if may_enforce else None
        """The schema for the server to enforce, or None if `instruction` must ask for it."""

    @property
    def instruction(self) -> str:
        schema = json.dumps(self._schema, ensure_ascii=False, separators=(",", ":"))
        return f"Give your final answer as JSON alone, with no code fence. It fits this JSON Schema: {schema}"

    def problem(self, text: str) -> str | None:
        """Return what is wrong with an answer, or None if it fits the original schema."""
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return "it is not JSON"
        return "; ".join(find_problems(self._schema, value)) or None


def without_code_fence(text: str) -> str:
    """Return the JSON in an answer that ends with a code fence, and any other answer as it is."""
    match = _CODE_FENCE.search(text)
    return match[1] if match else text


def _enforceable(schema: Schema) -> dict[str, Any] | None:
    """Return the schema as Anthropic can enforce it, or None if it cannot."""
    from anthropic import transform_schema

    optional_count = 0
    union_count = 0
    try:
        for count, subschema in enumerate(_subschemas(schema, schema, ())):
            optional_count += len(
                subschema.get("properties", {}).keys() - set(subschema.get("required") or ())
            )
            union_count += bool(_variants(subschema)) or isinstance(subschema.get("type"), list)
            if optional_count > _MOST_OPTIONAL_PROPERTIES or union_count > _MOST_UNIONS:
                return None
            if count > _MOST_SUBSCHEMAS:
                return None
        return transform_schema(dict(schema))
    except (_CannotEnforce, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return None


def _subschemas(schema: Schema, root: Schema, open_references: tuple[str, ...]) -> Iterator[Schema]:
    """Yield a schema and all that are inside it, through references, or raise `_CannotEnforce`."""
    if reference := schema.get("$ref"):
        target = resolve_reference(root, reference)
        is_definition = reference.rpartition("/")[0] == "#/$defs"  # The SDK keeps no other place.
        if target is None or not is_definition or reference in open_references:
            raise _CannotEnforce
        yield from _subschemas(target, root, (*open_references, reference))
        return
    if _loses_values(schema):
        raise _CannotEnforce
    yield schema
    items = [schema["items"]] if "items" in schema else []
    for child in (*schema.get("properties", {}).values(), *items, *_variants(schema)):
        yield from _subschemas(child, root, open_references)


def _loses_values(schema: Schema) -> bool:
    """Whether the SDK's form of it would shut out what it is meant for, as `{}` alone fits a closed dict."""
    declared = schema.get("type")
    types = declared if isinstance(declared, list) else [declared]
    if not _UNENFORCEABLE_KEYWORDS.isdisjoint(schema) or (_variants(schema) and "properties" in schema):
        return True
    if "object" in types:
        return bool(schema.get("additionalProperties", "properties" not in schema))
    return "array" in types and "items" not in schema


def _variants(schema: Schema) -> list[Schema]:
    return list(schema.get("anyOf") or schema.get("oneOf") or ())
