"""The unions in an output, in a form that providers accept and that shows which member the model chose.

pydantic would always read `Approved(reason) | Denied(reason)` as the first. So members that look alike in
JSON go under their names, as in `{"Denied": {"reason": "Late"}}`. This is done to a copy of pydantic's core
schema, which has the unions at every depth, and leaves the user's classes as they are.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaValidator, core_schema

from agentcore._contract.errors import SettingError
from agentcore._contract.schema_references import resolve_reference

_HOLD_SCHEMAS = {"choices", "definitions", "fields", "schema", "steps"}
_HOLD_SCHEMAS |= {f"{role}_schema" for role in ("arguments", "extras", "items", "keys", "values")}
_HOLD_SCHEMAS |= {f"{mode}_schema" for mode in ("json", "lax", "strict")}
"""The keys of a core schema that hold the schemas with which JSON is read."""


class AnyOfSchema(GenerateJsonSchema):
    """Writes a discriminated union as `anyOf`, which means the same there. Providers refuse `oneOf`."""

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}


def with_distinct_members(adapter: TypeAdapter[Any]) -> tuple[JsonSchemaValue, Callable[[str], Any]]:
    """Return a type's JSON Schema and the reader of its JSON, with look-alike members under their names.

    Raises:
        SettingError: Members look alike where they cannot be put under their names.
    """
    plain = adapter.json_schema(schema_generator=AnyOfSchema)
    root = _copied(adapter.core_schema)
    definitions = {each["ref"]: each for each in root.get("definitions", ())}
    schemas = list(_reachable([root], definitions))
    unions = [each for each in schemas if each["type"] == "union"]
    names = _names_of_look_alikes(root, unions)
    if not names:
        return plain, adapter.validate_json
    unclear = {id(each): names[id(one)] for each in unions for one in _members(each) if id(one) in names}
    own_readers = [each for each in schemas if _has_own_reader(each)]
    _refuse_any(unclear, _reachable(own_readers, definitions), "a validator or an __init__ reads them first")
    for union in unions:
        union["choices"] = [
            _under_its_name(member, names[id(member)]) if id(member) in names else member
            for member in _members(union)
        ]
    try:
        # By default, a model would be read by its class's own validator, which has the unions as they were.
        validator = SchemaValidator(root, _use_prebuilt=False)
    except TypeError:  # pydantic 2.12 lacks that option.
        models = [each for each in schemas if hasattr(each.get("cls"), "__pydantic_validator__")]
        _refuse_any(unclear, _reachable(models, definitions), "in a model, that needs pydantic 2.13")
        validator = SchemaValidator(root)
    return AnyOfSchema().generate(root), validator.validate_json


def _refuse_any(unions: dict[int, str], schemas: Iterator[Any], reason: str) -> None:
    """Raise SettingError if a schema is among the `unions`, which maps their ids to a member's name."""
    for schema in schemas:
        if name := unions.get(id(schema)):
            raise SettingError(
                f"In the output, {name} looks like another member of its union, and the model cannot name "
                f'its choice: {reason}. Give each a field that tells which, such as kind: Literal["{name}"].'
            )


def _under_its_name(member: Any, name: str) -> tuple[core_schema.CoreSchema, str]:
    """Return a union's labelled choice that reads `{"Name": ...}` as the member."""
    fields = {name: core_schema.typed_dict_field(member)}
    named = core_schema.typed_dict_schema(fields, extra_behavior="forbid")
    return core_schema.no_info_after_validator_function(operator.itemgetter(name), named), name


def _has_own_reader(schema: Any) -> bool:
    """Whether the user's code gets this schema's JSON before pydantic does, and so expects no names in it."""
    if schema["type"] in ("function-before", "function-wrap"):
        function = schema["function"]["function"]
        module = getattr(getattr(function, "func", function), "__module__", None)
        return not str(module).startswith("pydantic.")
    return bool(schema.get("custom_init"))


def _members(union: Any) -> list[Any]:
    """Return a union's members, without the labels that some have."""
    return [choice[0] if isinstance(choice, tuple) else choice for choice in union["choices"]]


def _copied(schema: Any) -> Any:
    return _map_inner(schema, _copied)


def _reachable(starts: list[Any], definitions: dict[str, Any]) -> Iterator[Any]:
    """Yield these core schemas and all that they hold or refer to, each once."""
    seen: set[int] = set()
    waiting = list(starts)
    while waiting:
        schema = waiting.pop()
        if id(schema) not in seen:
            seen.add(id(schema))
            yield schema
            _map_inner(schema, waiting.append)
            if schema.get("schema_ref") in definitions:
                waiting.append(definitions[schema["schema_ref"]])


def _map_inner(schema: Any, change: Callable[[Any], Any]) -> Any:
    """Return a copy of a core schema, with `change` applied to each schema directly inside it."""

    def changed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(changed, value))
        if not isinstance(value, dict):
            return value
        if isinstance(value.get("type"), str):
            return change(value)
        return {key: changed(each) for key, each in value.items()}

    return {key: changed(value) if key in _HOLD_SCHEMAS else value for key, value in schema.items()}


def _names_of_look_alikes(root: Any, unions: list[Any]) -> dict[int, str]:
    """Return a name for each member that looks like another of its union, by the member's id."""
    if not unions:
        return {}
    # Within a union, pydantic leaves out a member that has no JSON Schema, and does not raise.
    members = {id(each): core_schema.union_schema([each]) for union in unions for each in _members(union)}
    inputs = {id(root): root, **members}  # The root has the definitions that the members refer to.
    written, definitions = AnyOfSchema().generate_definitions(
        [(key, "validation", schema) for key, schema in inputs.items()]
    )
    names = {}
    for union in unions:
        classes = {
            id(member): _classes_in(written[id(member), "validation"], {"$defs": definitions})
            for member in _members(union)
        }
        for first, second in combinations(classes, 2):
            if any(one.is_mistaken_for(other) for one, other in product(classes[first], classes[second])):
                for member in (first, second):
                    names[member] = "Or".join(dict.fromkeys(each.label for each in classes[member]))
    return names


@dataclass(frozen=True, slots=True)
class _Class:
    """A class that a union's member is, or holds."""

    name: str
    schema: JsonSchemaValue
    containers: tuple[str, ...]
    """What it is in, from the inside out: each is "List" or "Dict"."""

    @property
    def label(self) -> str:
        return self.name + "".join(self.containers)

    def is_mistaken_for(self, other: _Class) -> bool:
        is_rival = self.name != other.name and self.containers == other.containers
        return is_rival and _look_alike(self.schema, other.schema)


def _classes_in(member: JsonSchemaValue, document: JsonSchemaValue) -> list[_Class]:
    """Return the classes that a member is, or has as its items. It does not look into their fields."""
    classes = []
    aliases: set[str] = set()
    waiting: list[tuple[Any, tuple[str, ...]]] = [(member, ())]
    for schema, containers in waiting:
        if not isinstance(schema, dict):
            continue
        if target := resolve_reference(document, schema.get("$ref")):
            name = schema["$ref"].rpartition("/")[2]
            if target.keys() & {"properties", "enum", "prefixItems"} or "title" in target:
                classes.append(_Class(name, target, containers))
            elif name not in aliases:
                aliases.add(name)
                waiting.append((target, containers))
        items = (schema.get("items"), *schema.get("prefixItems", ()))
        waiting += [(each, containers) for each in schema.get("anyOf", ())]
        waiting += [(each, ("List", *containers)) for each in items]
        waiting.append((schema.get("additionalProperties"), ("Dict", *containers)))
    return classes


def _look_alike(first: JsonSchemaValue, second: JsonSchemaValue) -> bool:
    """Whether the fields that two classes share are enough for either, and none of them tells which."""
    if "properties" not in first and "properties" not in second:  # Enums, named tuples and root models.
        return not _differ(first, second)
    if "properties" not in first or "properties" not in second:
        return False
    shared = first["properties"].keys() & second["properties"].keys()
    if not shared.issuperset([*first.get("required", ()), *second.get("required", ())]):
        return False
    return not any(_differ(first["properties"][name], second["properties"][name]) for name in shared)


def _differ(first: JsonSchemaValue, second: JsonSchemaValue) -> bool:
    """Whether two fields plainly take different values."""
    if _choices(first) and _choices(second):
        return not any(value in _choices(second) for value in _choices(first))
    types = {first.get("type"), second.get("type")}
    return len(types) == 2 and None not in types and types != {"integer", "number"}


def _choices(field: JsonSchemaValue) -> list[Any]:
    """The only values that a field takes, or none if it does not list them."""
    return [field["const"]] if "const" in field else list(field.get("enum", ()))
