"""An output that is a union, in a form that providers accept and that shows which member the model chose."""

from __future__ import annotations

import operator
from functools import reduce
from itertools import combinations
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import AfterValidator, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import TaggedUnionSchema
from typing_extensions import TypedDict


class AnyOfSchema(GenerateJsonSchema):
    """Writes a discriminated union as `anyOf`, which means the same there. Providers refuse `oneOf`."""

    def tagged_union_schema(self, schema: TaggedUnionSchema) -> JsonSchemaValue:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}


def with_distinct_members(annotation: Any) -> Any:
    """The type to validate with. In a union, classes that look alike in JSON go under their names.

    Otherwise `Approved(reason) | Denied(reason)` would always be read as the first.
    """
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    members = get_args(annotation)
    schemas = {each: _object_schema(each) for each in members if isinstance(each, type)}
    pairs = (pair for pair in combinations(schemas, 2) if _look_alike(schemas[pair[0]], schemas[pair[1]]))
    alike = [member for pair in pairs for member in pair]
    if not alike:
        return annotation
    return reduce(operator.or_, (_under_its_name(each) if each in alike else each for each in members))


def _object_schema(member: type) -> JsonSchemaValue:
    """A class's schema, with its fields at the top even if it is recursive."""
    schema = TypeAdapter(member).json_schema()
    if "$ref" in schema:
        schema = schema["$defs"][schema["$ref"].rpartition("/")[2]]
    return schema


def _look_alike(first: JsonSchemaValue, second: JsonSchemaValue) -> bool:
    """Whether the fields that two classes share are enough for either, and none of them tells which."""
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


def _under_its_name(member: type) -> Any:
    """A type that reads `{"Name": {...}}` as the member."""
    name = member.__name__
    named = TypedDict(f"{name}Answer", {name: member})  # type: ignore[misc]
    return Annotated[named, AfterValidator(operator.itemgetter(name))]
