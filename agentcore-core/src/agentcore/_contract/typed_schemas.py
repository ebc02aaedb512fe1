"""Writes the JSON Schema of a tool's types, with every description that their author gave."""

from __future__ import annotations

import inspect
from collections.abc import Container, Iterator, Mapping
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import pydantic
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from typing_extensions import Doc

from agentcore._contract.docstrings import attribute_docstrings, joined, split_docstring

_LIBRARIES = ("abc", "agentcore", "builtins", "enum", "pydantic", "typing", "typing_extensions")
"""The packages of the base classes whose docstrings say nothing of a user's type."""


class SchemaWriter(GenerateJsonSchema):
    """pydantic's writer of JSON Schema, which also reads docstrings and the text in `Annotated`."""

    shows_field_names = False
    """Whether some field is shown by its own name, since no name can stand for its `AliasPath`."""
    has_open_objects = False
    """Whether some type's config says that it allows or ignores keys that are none of its fields."""
    has_iterables = False
    """Whether some type is an `Iterable`, as which pydantic would take a string too."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # Titles only repeat names, and cost tokens in every request.

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        written = super().model_schema(schema)
        return written if schema.get("root_model") else self._describe_fields(written, schema)

    def dataclass_schema(self, schema: Any) -> JsonSchemaValue:
        return self._describe_fields(super().dataclass_schema(schema), schema)

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        return self._describe_fields(super().typed_dict_schema(schema), schema)

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Describe enums and named tuples here, since pydantic overwrites what `enum_schema` says."""
        written = super().generate_inner(schema)
        # In older versions of pydantic, a named tuple is a call.
        cls = schema.get("function") if schema["type"] == "call" else schema.get("cls")
        if schema["type"] == "enum":
            labels = {name: member.value for name, member in cls.__members__.items()}
        elif isinstance(cls, type) and issubclass(cls, tuple):
            labels = {name: name for name in getattr(cls, "_fields", ())}
        else:
            return written
        definition = self.resolve_ref_schema(written)
        definition.update(_describe_members(definition, cls, labels))
        return written

    def generator_schema(self, schema: Any) -> JsonSchemaValue:
        self.has_iterables = True
        return super().generator_schema(schema)

    def _describe_fields(self, written: JsonSchemaValue, schema: Any) -> JsonSchemaValue:
        """Add to an object's properties what its class says of its fields."""
        self.has_open_objects |= schema.get("config", {}).get("extra_fields_behavior") in ("allow", "ignore")
        cls = schema.get("cls")
        properties = written.get("properties")
        if cls is None or not properties:
            return written
        fields = _fields_of(schema)
        description, notes = _read_class(cls, fields)
        is_by_name = schema.get("config", {}).get("validate_by_alias") is False
        for name, field in fields.items():
            alias = field.get("validation_alias")
            choices = plain_names(alias)
            self.shows_field_names |= bool(alias and not choices)
            if shown := next((each for each in (*choices, name) if each in properties), None):
                properties[shown] = described(properties[shown], notes.get(name))
                if is_by_name and shown != name:  # Older versions of pydantic show an alias that they ignore.
                    _rename(written, shown, name)
        if written.get("description", "") in ("", _own_docstring(cls)):
            written.pop("description", None)
            return described(written, description)
        return written


def described(schema: JsonSchemaValue, *notes: str | None) -> JsonSchemaValue:
    """Return a schema whose description has these notes too."""
    description = joined(schema.get("description"), *notes)
    return {**schema, "description": description} if description else schema


def annotated_texts(annotation: Any, aliases_above: tuple[Any, ...] = ()) -> Iterator[str]:
    """Yield the text of each `Annotated[T, "text"]` in a type, also inside a list or a union."""
    inner = get_args(annotation)
    if get_origin(annotation) is Annotated:
        for each in annotation.__metadata__:
            if isinstance(each, str | Doc):
                yield inspect.cleandoc(each if isinstance(each, str) else each.documentation)
        inner = inner[:1]
    elif type(annotation).__name__ == "TypeAliasType" and annotation not in aliases_above:
        aliases_above += (annotation,)
        inner = (annotation.__value__,)
    for each in inner:
        yield from annotated_texts(each, aliases_above)


def plain_names(alias: str | list[Any] | None) -> list[str]:
    """Return the single keys among a field's aliases: pydantic's core gives a key, a path or paths."""
    if isinstance(alias, str):
        return [alias]
    return [path[0] for path in alias or () if isinstance(path, list) and len(path) == 1]


def _fields_of(schema: Any) -> dict[str, Any]:
    """Return the fields in a class's core schema by name, from beneath any validators."""
    while "fields" not in schema or schema["type"] == "dataclass":
        if "schema" not in schema:
            return {}
        schema = schema["schema"]
    fields = schema["fields"]
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def _rename(written: JsonSchemaValue, old: str, new: str) -> None:
    written["properties"][new] = written["properties"].pop(old)
    if "required" in written:
        written["required"] = [new if name == old else name for name in written["required"]]


def _describe_members(written: JsonSchemaValue, cls: type, labels: Mapping[str, object]) -> JsonSchemaValue:
    """Describe a type that has no properties to carry its members' notes. Each note gets a labelled line."""
    description, notes = _read_class(cls, labels)
    lines = [f"{label}: {notes[name]}" for name, label in labels.items() if notes.get(name)]
    text = joined(description, *lines, separator="\n")
    return {**written, "description": text} if text else written


def _read_class(cls: type, names: Container[str]) -> tuple[str, dict[str, str]]:
    """Return a class's description, and what it and its bases say of each of these attributes."""
    notes: dict[str, str] = {}
    description = ""
    for base in reversed(cls.__mro__):
        if base.__module__.partition(".")[0] not in _LIBRARIES:
            description, listed = split_docstring(_own_docstring(base), names)
            below = attribute_docstrings(base)
            notes |= {name: joined(below.get(name), listed.get(name)) for name in (*below, *listed)}
    for name, annotation in _annotations_of(cls).items():
        notes[name] = joined(*annotated_texts(annotation), notes.get(name))
    return description, notes


def _own_docstring(cls: type) -> str:
    """Return the docstring that a class's author wrote, and not one that Python has made up."""
    text = inspect.cleandoc(vars(cls).get("__doc__") or "")
    return "" if text.startswith(f"{cls.__name__}(") or text == "An enumeration." else text


def _annotations_of(cls: type) -> dict[str, Any]:
    if issubclass(cls, pydantic.BaseModel):
        return {name: field.rebuild_annotation() for name, field in cls.model_fields.items()}
    try:
        return get_type_hints(cls, include_extras=True)
    except NameError:  # It refers to a name that is local to a function.
        return inspect.get_annotations(cls)
