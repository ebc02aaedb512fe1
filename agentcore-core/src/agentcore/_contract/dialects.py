"""Rewrites a tool's JSON Schema into one that a provider takes.

The result is only shown to the model. Calls are checked against the original, so it may allow more, and must
never allow less. What a provider cannot be told in the schema is told in words.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentcore._contract.schema_drafts import (
    JSON_TYPES,
    MAX_DEPTH,
    Schema,
    map_subschemas,
    mend_keywords,
    type_names,
)
from agentcore._contract.schema_references import resolve_reference

_DROPPED = ("$schema", "$id", "$defs", "definitions")
_REFUSED_AT_ROOT = ("not", "enum", "const")
_MAX_REPEATED = 2000
"""The most characters of a tuple's members that are repeated under `items`."""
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
    return _Rewriter(schema, dialect).adapted()


def loosen(schema: Mapping[str, Any]) -> Adapted:
    """Reduce a tool's schema to its parameters' names, types and `required`, which every provider takes."""
    flat = _Flattener(schema).flattened(schema)
    names = filter(_PORTABLE_NAME.fullmatch, flat.properties)
    properties = {name: _only_type(flat.properties[name]) for name in names}
    loose: Schema = {"type": "object", "properties": properties}
    if required := [name for name in flat.required if name in properties]:
        loose["required"] = required
    return Adapted(loose, [f"The arguments must fit this JSON Schema: {_as_json(schema)}"])


def _only_type(schemas: list[Any]) -> Schema:
    """Return a schema with just the one type that all of these state, or an empty one."""
    kind, *others = _distinct(
        mend_keywords(each).get("type") if isinstance(each, Mapping) else None for each in schemas
    )
    if others or kind == "null" or kind not in JSON_TYPES:
        return {}
    return {"type": kind, "items": {}} if kind == "array" else {"type": kind}


@dataclass(frozen=True, slots=True)
class _FlatObject:
    """An object's schema without `$ref`, `allOf`, `anyOf` or `oneOf`."""

    properties: dict[str, list[Any]] = field(default_factory=dict)
    """The schemas that its parts have for each property."""
    required: list[str] = field(default_factory=list)
    keywords: Schema = field(default_factory=dict)
    """All its other keywords."""


class _Flattener:
    """Merges the parts of a tool's root into one object. It reads each once, since references multiply."""

    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        self._known: dict[int, tuple[object, _FlatObject]] = {}
        """Each part by its id, which holding the part keeps its own, and what it has become."""
        self.choices: list[str] = []
        """A sentence for each `anyOf` and `oneOf`."""

    def flattened(self, schema: object, depth: int = 0) -> _FlatObject:
        if not isinstance(schema, Mapping) or depth > MAX_DEPTH:
            return _FlatObject()
        if id(schema) not in self._known:
            self._known[id(schema)] = (schema, _FlatObject())  # A part that leads back here adds nothing.
            self._known[id(schema)] = (schema, self._with_its_parts(mend_keywords(schema), depth + 1))
        _, flat = self._known[id(schema)]
        return flat

    def _with_its_parts(self, schema: Schema, depth: int) -> _FlatObject:
        inherited = [resolve_reference(self._root, schema.pop("$ref", None)), *schema.pop("allOf", ())]
        parts = [self.flattened(each, depth) for each in inherited]
        for keyword, how_many in (("anyOf", "at least one"), ("oneOf", "exactly one")):
            if branches := [self.flattened(each, depth) for each in schema.pop(keyword, ())]:
                forms = "; ".join(_distinct(map(_outline, branches)))
                self.choices.append(f"Give the arguments in {how_many} of these forms: {forms}.")
                parts.append(_union(branches))
        properties = {name: [each] for name, each in schema.pop("properties", {}).items()}
        required = schema.pop("required", [])
        return _merged([*parts, _FlatObject(properties, required, schema)])


class _Rewriter:
    """Rewrites one schema, and gathers all that it refers to under `$defs`."""

    def __init__(self, root: Mapping[str, Any], dialect: SchemaDialect) -> None:
        self._root = root
        self._dialect = dialect
        self._names: dict[str, str] = {}
        """The name under `$defs` of each reference in the original."""
        self._definitions: Schema = {}
        self._waiting: list[str] = []
        """The names of the definitions that are not rewritten yet."""
        self._notes: list[str] = []

    def adapted(self) -> Adapted:
        root = self._rewritten(self._flat_root())
        while self._waiting:
            name = self._waiting.pop()
            self._definitions[name] = self._rewritten(self._definitions[name])
        if not self._dialect.any_parameter_name:
            self._describe_odd_names(root)
        if self._definitions:
            root["$defs"] = self._definitions
        return Adapted(root, self._notes)

    def _flat_root(self) -> Schema:
        """Return the root as one object, and note what that loses."""
        flattener = _Flattener(self._root)
        flat = flattener.flattened(self._root)
        self._notes += _distinct(flattener.choices)
        # What one branch asks of a property does not bind a call that takes another branch.
        joiner = "anyOf" if flattener.choices else "allOf"
        properties = {name: _combined(joiner, each) for name, each in flat.properties.items()}
        root = {**flat.keywords, "type": "object", "properties": properties}
        if flat.required or self._root.get("required") == []:
            root["required"] = flat.required
        for keyword in _REFUSED_AT_ROOT:
            if keyword in root:
                self._notes.append(f"The arguments must fit {_as_json({keyword: root.pop(keyword)})}.")
        return root

    def _rewritten(self, schema: Any, depth: int = 0) -> Any:
        if not isinstance(schema, Mapping):
            return schema
        if depth > MAX_DEPTH:
            return {}
        result = {key: value for key, value in mend_keywords(schema).items() if key not in _DROPPED}
        if any(name not in JSON_TYPES for name in type_names(result)):
            del result["type"]
        result = map_subschemas(result, lambda each: self._rewritten(each, depth + 1))
        if "array" in type_names(result):
            _give_items(result)
        return self._with_local_reference(result) if "$ref" in result else result

    def _with_local_reference(self, schema: Schema) -> Schema:
        """Point a schema's `$ref` into `$defs`. One that leads nowhere is dropped, and so allows anything."""
        reference = schema.pop("$ref")
        target = resolve_reference(self._root, reference)
        if not isinstance(target, Mapping | bool):
            return schema
        if reference not in self._names:
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII)
            while name in self._definitions:
                name += f"_{len(self._definitions)}"
            self._names[reference] = name
            self._definitions[name] = target
            self._waiting.append(name)
        local = {"$ref": f"#/$defs/{self._names[reference]}"}
        if self._dialect.ref_siblings or schema.keys() <= {"description", "default"}:
            return {**local, **schema}
        return {**schema, "anyOf": [local]}

    def _describe_odd_names(self, root: Schema) -> None:
        """Move the parameters whose names the provider refuses out of the schema, and into a note."""
        odd = [name for name in root["properties"] if not _PORTABLE_NAME.fullmatch(name)]
        required = root.get("required", [])
        for name in odd:
            need = "Also give" if name in required else "You may also give"
            details = _as_json(root["properties"].pop(name))
            self._notes.append(f"{need} the argument {_as_json(name)}, which must fit {details}.")
        if odd:
            root["required"] = [name for name in required if name not in odd]
            root.pop("additionalProperties", None)


def _give_items(array: Schema) -> None:
    """Give an array one schema under `items`."""
    rest = array.get("items")
    if isinstance(rest, Mapping):
        return
    members = array.get("prefixItems", [])
    if rest is False:
        array.setdefault("maxItems", len(members))
    # For a provider that does not read `prefixItems`. Tuples in tuples would double at each level.
    is_closed = members and array.get("maxItems") == len(members)
    is_repeatable = is_closed and len(_as_json(members)) <= _MAX_REPEATED
    array["items"] = _combined("anyOf", members) if is_repeatable else {}


def _union(branches: list[_FlatObject]) -> _FlatObject:
    """Return one object that allows all that any of the branches allows."""
    always = set(branches[0].required).intersection(*(each.required for each in branches))
    return _FlatObject(_by_property(branches), [name for name in branches[0].required if name in always])


def _merged(parts: list[_FlatObject]) -> _FlatObject:
    """Return one object with the properties and the keywords of all the parts."""
    required = list(dict.fromkeys(name for part in parts for name in part.required))
    keywords = {keyword: value for part in parts for keyword, value in part.keywords.items()}
    return _FlatObject(_by_property(parts), required, keywords)


def _by_property(objects: list[_FlatObject]) -> dict[str, list[Any]]:
    """Return the schemas that these objects have for each property, each once."""
    by_id: dict[str, dict[int, Any]] = {}
    for each in objects:
        for name, schemas in each.properties.items():
            by_id.setdefault(name, {}).update((id(schema), schema) for schema in schemas)
    return {name: list(schemas.values()) for name, schemas in by_id.items()}


def _combined(keyword: str, schemas: Iterable[Any]) -> Any:
    distinct = _distinct(schemas)
    return distinct[0] if len(distinct) == 1 else {keyword: distinct}


def _outline(branch: _FlatObject) -> str:
    """Return a branch's arguments in brief, such as `(kind="card", number, optional cvc)`."""
    required = set(branch.required)
    words = []
    for name in dict.fromkeys([*branch.required, *branch.properties]):
        match _distinct(branch.properties.get(name, ())):
            case [{"const": value} | {"enum": [value]}]:
                word = f"{name}={_as_json(value)}"
            case _:
                word = str(name)
        words.append(word if name in required else f"optional {word}")
    return f"({', '.join(words)})"


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({_as_json(value): value for value in values}.values())


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
