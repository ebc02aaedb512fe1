"""Turns a document's schemas into plain JSON Schema for one tool, and checks arguments against it."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from ._document import Document, UnusableError

Schema = dict[str, Any]

_MAX_PARTS = 3000
_MAX_DEPTH = 40
_MAX_REFERENCES_CHECKED = 10_000
_MAX_DESCRIPTION = 1000
_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_NUMBERS = "minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems"
_COPIED: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(_NUMBERS.split(), (int, float)),
    "enum": (list,),
    "format": (str,),
    "pattern": (str,),
    "uniqueItems": (bool,),
}


class Schemas:
    """One tool's schemas. Each that is referred to stands once in `definitions`, so cycles do no harm."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self._waiting: list[tuple[str, Any]] = []
        self._parts = 0
        self.property_names: set[str] = set()
        """The names of the properties of every object converted so far, at any depth."""

    def definitions(self) -> dict[str, Schema]:
        """Convert the schemas that were referred to, for `$defs`. Call it once, after the last `convert`."""
        found = {}
        while self._waiting:
            name, node = self._waiting.pop()
            found[name] = self.convert(node)
        return found

    def convert(self, node: Any, depth: int = 0) -> Schema:
        """Turn one of the document's schemas into JSON Schema.

        Keywords that are unknown, or have values of the wrong kind, are left to the server.
        """
        self._count(depth)
        if not isinstance(node, dict):
            return {"not": {}} if node is False else {}
        schema = {key: node[key] for key, kinds in _COPIED.items() if type(node.get(key)) in kinds}
        for key in _NUMBERS.split():  # Some generators quote their numbers.
            text = node.get(key)
            if isinstance(text, str) and re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]+)?", text):
                schema[key] = float(text) if "." in text else int(text)
        schema |= {key: node[key] for key in ("const", "default") if key in node}
        for value in schema.values():
            self._count_data(value, depth)
        for bound in ("Minimum", "Maximum"):  # OpenAPI 3.0 has a flag where JSON Schema has a number.
            if node.get(f"exclusive{bound}") is True and bound.lower() in schema:
                schema[f"exclusive{bound}"] = schema.pop(bound.lower())
        if kinds := _types(node):
            schema["type"] = kinds[0] if len(kinds) == 1 else kinds
        if "$ref" in node:
            schema["$ref"] = f"#/$defs/{self._define(node['$ref'])}"
        schema |= self._children(node, depth + 1)
        if node.get("nullable") is True:
            schema = {"anyOf": [schema, {"type": "null"}]}
        return described(schema, node.get("description"))

    def _children(self, node: Schema, depth: int) -> Schema:
        """Convert the keywords of a schema that hold other schemas."""
        schema: Schema = {}
        if "properties" in node or isinstance(node.get("required"), list):
            properties, required = self._own_properties(node)
            self.property_names |= properties.keys()
            schema["properties"] = {name: self.convert(each, depth) for name, each in properties.items()}
            if required:
                schema["required"] = required
        # Where patterns name more properties, which are not kept, the rest can't be judged.
        keywords = ("items",) if "patternProperties" in node else ("items", "additionalProperties")
        for key in keywords:
            if isinstance(node.get(key), bool | dict):
                schema[key] = node[key] if isinstance(node[key], bool) else self.convert(node[key], depth)
        # Documents often tell oneOf's cases apart only by a discriminator, and fewer models know oneOf.
        for key in ("prefixItems", "allOf", "oneOf", "anyOf"):
            if isinstance(node.get(key), list) and node[key]:
                schema[key.replace("one", "any")] = [self.convert(each, depth) for each in node[key]]
        return schema

    def flatten(self, node: Any, depth: int = 0) -> tuple[dict[str, Any], list[str]] | None:
        """The properties and required names of a plain object, through `allOf`. Else None."""
        self._count(depth)
        node = self._document.object(node)
        if "anyOf" in node or "oneOf" in node:
            cases = self._document.objects(node.get("anyOf") or node.get("oneOf"))
            cases = [case for case in cases if case.get("type") != "null"]
            is_optional = len(cases) == 1 and "properties" not in node
            return self.flatten(cases[0], depth + 1) if is_optional else None
        is_open = node.get("additionalProperties", False) is not False or "patternProperties" in node
        if is_open or "object" not in (_types(node) or ["object"]):
            return None
        properties, required = self._own_properties(node)
        for part in self._document.objects(node.get("allOf")):
            if (inherited := self.flatten(part, depth + 1)) is None:
                return None
            inherited_properties, inherited_required = inherited
            for name, each in inherited_properties.items():
                properties[name] = {"allOf": [properties[name], each]} if name in properties else each
            required += inherited_required
        return properties, required

    def _own_properties(self, node: Schema) -> tuple[dict[str, Any], list[str]]:
        """An object's properties and required names, without the read-only ones, which belong to replies."""
        given = node["properties"] if isinstance(node.get("properties"), dict) else {}
        kept = {
            name: each
            for name, each in given.items()
            if not (isinstance(each, dict) and self._document.object(each).get("readOnly") is True)
        }
        required = [name for name in _listed(node.get("required")) if isinstance(name, str)]
        return kept, [name for name in dict.fromkeys(required) if name in kept or name not in given]

    def _define(self, reference: Any) -> str:
        """Return a reference's name in `$defs`, and queue its target for `definitions`."""
        target = self._document.target(reference)
        if reference not in self._names:
            name = re.sub(r"[^\w.-]", "_", reference.split("/")[-1], flags=re.A)
            self._names[reference] = unique(name, self._names.values())
            self._waiting.append((self._names[reference], target))
        return self._names[reference]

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


def _types(node: Schema) -> list[str]:
    """The JSON types that a schema allows. People also write String, and YAML reads a bare null as None."""
    declared = node.get("type")
    given = [kind or "null" for kind in declared] if isinstance(declared, list) else [declared]
    return [kind for kind in _TYPES if kind in (str(each).strip().lower() for each in given)]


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


class _TooIntricateError(Exception):
    """Checking the arguments would follow too many references."""


def validator(schema: Schema, omissible: set[str]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """A tool's `validate`. Models write null to mean nothing, so an `omissible` null is dropped."""
    names_only = {**schema, "properties": dict.fromkeys(schema["properties"], True)}

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        arguments = {k: v for k, v in arguments.items() if v is not None or k not in omissible}
        try:
            problems = _problems(schema, arguments)
        except _TooIntricateError:  # Such as a Pet that is a Cat that is a Pet. The server will judge.
            problems = _problems(names_only, arguments)
        if problems:
            raise ValueError("; ".join(problems))
        return arguments

    return validate


def _problems(schema: Schema, arguments: dict[str, Any]) -> list[str]:
    """Describe the first ten ways in which the arguments break the schema."""
    followed = depth = 0

    def follow(checker: Any, reference: str, value: Any, _: Schema) -> Iterator[ValidationError]:
        nonlocal followed, depth
        followed += 1
        depth += 1
        if followed > _MAX_REFERENCES_CHECKED or depth > _MAX_DEPTH:
            raise _TooIntricateError
        errors = list(checker.descend(value, schema["$defs"][reference.split("/")[-1]]))
        depth -= 1
        return iter(errors)

    # A pattern is in JavaScript's dialect, and a careless one can run for hours. The server checks those.
    keywords = {"$ref": follow, "pattern": lambda *_: ()}
    checker = validators.extend(Draft202012Validator, keywords)(schema)  # type: ignore[no-untyped-call]
    try:
        errors = list(islice(checker.iter_errors(arguments), 10))
    except RecursionError:
        raise _TooIntricateError from None
    return [f"{'.'.join(map(str, e.absolute_path))}: {e.message[:300]}".removeprefix(": ") for e in errors]
