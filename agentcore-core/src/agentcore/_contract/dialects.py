"""Rewrites a tool's JSON Schema into one that a provider takes.

The result is only shown to the model. Calls are checked against the original, so it may allow more, and must
never allow less. What a provider cannot be told in the schema is told in words.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from agentcore._contract.argument_repair import resolve_reference

Schema: TypeAlias = dict[str, Any]

_HOLD_ONE = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_HOLD_A_LIST = ("prefixItems", "allOf", "anyOf", "oneOf")
_HOLD_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_DROPPED = ("$schema", "$id", "$defs", "definitions", "additionalItems")
_REFUSED_AT_ROOT = ("not", "enum", "const")
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object")
_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


@dataclass(frozen=True, slots=True, kw_only=True)
class SchemaDialect:
    """What a provider takes in a tool's schema, where providers differ.

    In every dialect the root is an object with `properties` and without `anyOf`, `oneOf` or `allOf`, each
    array has `items`, and each `$ref` leads into `$defs`.
    """

    ref_siblings: bool = True
    """A `$ref` may have other keywords beside it."""
    any_parameter_name: bool = True
    """A parameter may have any name, and not only one of up to 64 ASCII letters, digits, "_", "." and "-"."""


class Adapted(NamedTuple):
    """A schema that a provider takes, and sentences for the tool's description that say what it has lost."""

    schema: Schema
    notes: list[str]


def adapt(schema: Mapping[str, Any], dialect: SchemaDialect) -> Adapted:
    """Rewrite a tool's schema in a dialect."""
    try:
        return _Rewriter(schema, dialect).adapted()
    except RecursionError:  # Its root refers to itself.
        return loosen(schema)


def loosen(schema: Mapping[str, Any]) -> Adapted:
    """Reduce a tool's schema to its parameters' names and types, which every provider takes."""
    properties = {}
    for name, details in _properties(schema).items():
        if _PORTABLE_NAME.fullmatch(name):
            kind = details.get("type") if isinstance(details, Mapping) else None
            properties[name] = {"type": kind} if kind in _JSON_TYPES else {}
            if kind == "array":
                properties[name]["items"] = {}
    note = f"The arguments must fit this JSON Schema: {_as_json(schema)}"
    return Adapted({"type": "object", "properties": properties}, [note])


class _Rewriter:
    """Rewrites one schema, and gathers all that it refers to under `$defs`."""

    def __init__(self, root: Mapping[str, Any], dialect: SchemaDialect) -> None:
        self._root = root
        self._dialect = dialect
        self._names: dict[str, str] = {}
        """The name under `$defs` of each reference in the original."""
        self._definitions: Schema = {}
        self._notes: list[str] = []
        self._has_choices = False

    def adapted(self) -> Adapted:
        root = self._flattened(self._root)
        for keyword in _REFUSED_AT_ROOT:
            if keyword in root:
                self._notes.append(f"The arguments must fit {_as_json({keyword: root.pop(keyword)})}.")
        root = self._rewritten({**root, "type": "object", "properties": _properties(root)})
        if not self._dialect.any_parameter_name:
            self._describe_odd_names(root)
        if self._definitions:
            root["$defs"] = self._definitions
        return Adapted(root, self._notes)

    def _flattened(self, schema: object) -> Schema:
        """Return an object's schema with its `$ref`, `allOf`, `anyOf` and `oneOf` merged into it."""
        if not isinstance(schema, Mapping):
            return {}
        flat = dict(schema)
        parts = [self._resolved(flat.pop("$ref", None)), *_as_list(flat.pop("allOf", None))]
        parts = [self._flattened(part) for part in parts if part]
        for keyword, how_many in (("anyOf", "at least one"), ("oneOf", "exactly one")):
            if branches := [self._flattened(branch) for branch in _as_list(flat.pop(keyword, None))]:
                forms = "; ".join(map(_outline, branches))
                self._notes.append(f"Give the arguments in {how_many} of these forms: {forms}.")
                parts.append(_union(branches))
                self._has_choices = True
        if not parts:
            return flat
        # What one branch asks of a property does not bind a call that takes another branch.
        return _merged([*parts, flat], "anyOf" if self._has_choices else "allOf")

    def _rewritten(self, schema: Any) -> Any:
        if not isinstance(schema, Mapping):
            return schema
        # Servers written in Go send null for an empty list.
        result = {
            keyword: value
            for keyword, value in schema.items()
            if keyword not in _DROPPED and (value is not None or keyword in ("default", "const"))
        }
        if not isinstance(result.get("required", []), list | tuple):
            del result["required"]
        if "array" in _as_list(result.get("type")):
            _give_items(result, rest=schema.get("additionalItems"))
        for keyword, value in result.items():
            if keyword in _HOLD_ONE:
                result[keyword] = self._rewritten(value)
            elif keyword in _HOLD_A_LIST:
                result[keyword] = [self._rewritten(each) for each in _as_list(value)]
            elif keyword in _HOLD_BY_NAME and isinstance(value, Mapping):
                result[keyword] = {name: self._rewritten(each) for name, each in value.items()}
        return self._with_local_reference(result) if "$ref" in result else result

    def _with_local_reference(self, schema: Schema) -> Schema:
        """Point a schema's `$ref` into `$defs`. One that leads nowhere is dropped, and so allows anything."""
        reference = schema.pop("$ref")
        target = self._resolved(reference)
        if target is None:
            return schema
        if reference not in self._names:
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII)
            while name in self._names.values():
                name += "_"
            self._names[reference] = name
            self._definitions[name] = self._rewritten(target)
        local = {"$ref": f"#/$defs/{self._names[reference]}"}
        if self._dialect.ref_siblings or schema.keys() <= {"description", "default"}:
            return {**local, **schema}
        return {**schema, "anyOf": [local]}

    def _resolved(self, reference: object) -> Any:
        """Return what a reference within the schema points to, or None."""
        return resolve_reference(self._root, reference) if isinstance(reference, str) else None

    def _describe_odd_names(self, root: Schema) -> None:
        """Move the parameters whose names the provider refuses out of the schema, and into a note."""
        odd = [name for name in root["properties"] if not _PORTABLE_NAME.fullmatch(name)]
        required = _required(root)
        for name in odd:
            need = "Also give" if name in required else "You may also give"
            details = _as_json(root["properties"].pop(name))
            self._notes.append(f"{need} the argument {_as_json(name)}, which must fit {details}.")
        if odd:
            root["required"] = [name for name in required if name not in odd]
            root.pop("additionalProperties", None)


def _give_items(array: Schema, rest: object) -> None:
    """Give an array one schema under `items`. `rest` is what older drafts allow after a tuple's members."""
    if isinstance(array.get("items"), list):  # How older drafts spell a tuple.
        array["prefixItems"] = array.pop("items")
    else:
        rest = array.get("items")
    members = _as_list(array.get("prefixItems"))
    if rest is False:
        array.setdefault("maxItems", len(members))
    if isinstance(rest, Mapping):
        array["items"] = rest
    elif members and array.get("maxItems") == len(members):
        array["items"] = _combined("anyOf", members)  # For a provider that does not read `prefixItems`.
    else:
        array["items"] = {}


def _union(branches: list[Schema]) -> Schema:
    """Return one object's schema that allows all that any of the branches allows."""
    properties = {}
    for name, schemas in _by_property(branches).items():
        properties[name] = _combined("anyOf", schemas)
    required = [name for name in _required(branches[0]) if all(name in _required(each) for each in branches)]
    return {"properties": properties, "required": required}


def _merged(parts: list[Schema], joiner: str) -> Schema:
    """Return one object's schema with the properties of all the parts. `joiner` joins two of one name."""
    merged = {keyword: value for part in parts for keyword, value in part.items()}
    merged["properties"] = {name: _combined(joiner, each) for name, each in _by_property(parts).items()}
    merged["required"] = _distinct(name for part in parts for name in _required(part))
    return merged


def _by_property(objects: list[Schema]) -> dict[str, list[Any]]:
    """Return the schemas that these objects have for each property."""
    schemas: dict[str, list[Any]] = {}
    for each in objects:
        for name, details in _properties(each).items():
            schemas.setdefault(name, []).append(details)
    return schemas


def _combined(keyword: str, schemas: Iterable[Any]) -> Any:
    distinct = _distinct(schemas)
    return distinct[0] if len(distinct) == 1 else {keyword: distinct}


def _outline(branch: Schema) -> str:
    """Return a branch's arguments in brief, such as `(kind="card", number, optional cvc)`."""
    properties = _properties(branch)
    required = _required(branch)
    words = []
    for name in _distinct([*required, *properties]):
        details = properties.get(name)
        values = []
        if isinstance(details, Mapping):
            values = [details["const"]] if "const" in details else _as_list(details.get("enum"))
        word = f"{name}={_as_json(values[0])}" if len(values) == 1 else str(name)
        words.append(word if name in required else f"optional {word}")
    return f"({', '.join(words)})"


def _properties(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    properties = schema.get("properties")
    return properties if isinstance(properties, Mapping) else {}


def _required(schema: Mapping[str, Any]) -> list[str]:
    return [name for name in _as_list(schema.get("required")) if isinstance(name, str)]


def _as_list(value: object) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({_as_json(value): value for value in values}.values())


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
