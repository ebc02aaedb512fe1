"""Reads typed signatures with pydantic: a tool's schema and validator, and a factory's settings."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType, SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import pydantic
from pydantic.fields import FieldInfo

from agentcore._contract.argument_repair import repair_arguments
from agentcore._contract.docstrings import joined, split_docstring
from agentcore._contract.errors import ToolDefinitionError
from agentcore._contract.typed_schemas import SchemaWriter, described, plain_names


@dataclass(frozen=True, slots=True)
class ToolSignature:
    """What a function's signature and docstring say of it as a tool."""

    name: str
    description: str
    schema: dict[str, Any]
    validate: Callable[[dict[str, Any]], dict[str, Any]]
    injected: Mapping[str, Any]
    aliases: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class _Parameter:
    """A parameter that the model fills. `shown` is its name in the schema."""

    name: str
    shown: str
    annotation: Any
    default: Any

    def as_field(self) -> tuple[Any, Any]:
        """Return the type and the default of its field in a pydantic model."""
        alias = pydantic.Field(alias=self.shown)
        if isinstance(self.default, FieldInfo):
            return Annotated[self.annotation, self.default], alias
        return Annotated[self.annotation, alias], self.default


def read_signature(function: Callable[..., Any], marker: type) -> ToolSignature:
    """Describe a function as a tool. Parameters annotated with `marker` are left out of its schema."""
    source = _unwrapped(function)
    name = getattr(source, "__name__", type(source).__name__)
    bound = function.keywords if isinstance(function, partial) else {}  # The model must not override these.
    parameters: list[_Parameter] = []
    injected: dict[str, Any] = {}
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD and not bound:
            config["extra"] = "allow"
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) or parameter.name in bound:
            continue
        annotation = _tool_annotation(name, function, parameter)
        if (found := find_marker(annotation, marker)) is not None:
            injected[parameter.name] = found
        else:
            default = ... if parameter.default is parameter.empty else parameter.default
            shown = _alias_of(annotation, default) or parameter.name
            parameters.append(_Parameter(parameter.name, shown, annotation, default))
    _check_distinct(name, [*injected, *(each.shown for each in parameters)])

    # Under an alias, a parameter can have any name, even one of BaseModel's own.
    fields: dict[str, Any] = {f"parameter_{at}": each.as_field() for at, each in enumerate(parameters)}
    writer = SchemaWriter()
    try:
        model = pydantic.create_model(name, __config__=config, **fields)
        model.model_rebuild()
        schema = writer.generate(model.__pydantic_core_schema__)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        raise ToolDefinitionError(
            f"A parameter of {name} has a type that a model cannot write as JSON. Use plain types, "
            f"dataclasses or pydantic models. ({error.message.splitlines()[0].partition('. ')[0]})"
        ) from error
    del schema["title"]
    if not writer.has_open_objects:
        for definition in schema.get("$defs", {}).values():
            if "properties" in definition:
                definition.setdefault("additionalProperties", False)

    description, notes = split_docstring(
        _docstring_of(source),
        names={*injected, *bound, *(each.name for each in parameters), *(each.shown for each in parameters)},
        untyped={each.name for each in parameters if each.annotation is Any},
    )
    properties = schema["properties"]
    for each in parameters:
        if each.shown in properties:
            note = notes.get(each.name) or notes.get(each.shown)
            properties[each.shown] = described(properties[each.shown], note)
    aliases = {each.shown: each.name for each in parameters if each.shown != each.name}
    validate = _validator(model, [each.name for each in parameters], schema, writer)
    return ToolSignature(
        name, description, schema, validate, MappingProxyType(injected), MappingProxyType(aliases)
    )


def _alias_of(annotation: Any, default: Any) -> str | None:
    """Return the name that a pydantic `Field` gives a parameter: of several, the first that is one key."""
    if not isinstance(default, FieldInfo) and get_origin(annotation) is not Annotated:
        return None
    alias = FieldInfo.from_annotated_attribute(annotation, default).validation_alias
    names = plain_names(alias if isinstance(alias, str | None) else alias.convert_to_aliases())
    return names[0] if names else None


def _check_distinct(tool_name: str, names: list[str]) -> None:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ToolDefinitionError(f"Two parameters of {tool_name} go by {repeated[0]!r}. Change the alias.")


def _docstring_of(source: Any) -> str:
    """Return a function's docstring. That of a class or an object goes on with its method's."""
    method = source.__init__ if isinstance(source, type) else type(source).__call__  # type: ignore[misc]
    texts = [inspect.getdoc(source)]
    if inspect.isfunction(method) and not method.__module__.startswith("pydantic"):
        texts.append(inspect.cleandoc(method.__doc__ or ""))
    return joined(*texts, separator="\n\n")


def _validator(
    model: type[pydantic.BaseModel], names: list[str], schema: dict[str, Any], writer: SchemaWriter
) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Return a function that turns a call's arguments into keywords of these names, or raises ValueError."""
    from_python = model.__pydantic_validator__.validate_python
    from_json = model.__pydantic_validator__.validate_json
    if "$defs" in schema and not writer.has_open_objects:
        # pydantic would drop a misspelt key of a nested object, and the tool would get the field's default.
        from_python = partial(from_python, extra="forbid")
        from_json = partial(from_json, extra="forbid")
    if writer.shows_field_names:
        from_python = partial(from_python, by_name=True)
        from_json = partial(from_json, by_name=True)
    must_repair_first = writer.has_iterables

    def read_again(arguments: dict[str, Any], first_error: pydantic.ValidationError) -> Any:
        """Repair refused arguments and read them as JSON, in which a strict date may be text."""
        repair_arguments(schema, arguments)
        try:
            text = json.dumps(arguments)
        except TypeError:  # They are a program's own objects.
            raise ValueError(describe_problems(first_error)) from None
        try:
            return from_json(text)
        except pydantic.ValidationError as error:
            raise ValueError(describe_problems(error)) from None

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        if must_repair_first:
            repair_arguments(schema, arguments)
        try:
            parsed = from_python(arguments)
        except pydantic.ValidationError as error:
            parsed = read_again(arguments, error)
        keywords = dict(zip(names, parsed.__dict__.values()))  # noqa: B905 (strict= is slow to parse)
        extra: dict[str, Any] | None = parsed.__pydantic_extra__
        if not extra:
            return keywords
        if taken := extra.keys() & keywords.keys():  # It would pass unchecked for one that has an alias.
            raise ValueError(f"{min(taken)}: no such parameter")
        return keywords | extra

    return validate


def parse_setting(factory: Callable[..., Any], parameter: inspect.Parameter, text: str) -> Any:
    """Read a setting that was given as text, such as "0.5" or "[1, 2]", as its parameter's type."""
    try:
        adapter = pydantic.TypeAdapter(annotation_of(factory, parameter))
    except (NameError, pydantic.PydanticUserError):
        return text  # Only the factory knows this type.
    try:
        return adapter.validate_python(text)
    except pydantic.ValidationError as error:
        try:
            return adapter.validate_json(text)
        except pydantic.ValidationError as as_json:
            is_inside = bool(as_json.errors()[0]["loc"])  # It was JSON of the right kind, with a wrong part.
            raise ValueError(describe_problems(as_json if is_inside else error)) from None


def describe_problems(error: pydantic.ValidationError) -> str:
    """Return what is wrong, on one line, and without the values: they may be secrets."""
    lines = (
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" if problem["loc"] else problem["msg"]
        for problem in error.errors()[:10]
    )
    return "; ".join(line[:300] for line in lines)  # One may list a thousand choices.


def _tool_annotation(name: str, function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Return the type of a tool's parameter, or raise ToolDefinitionError if no model could fill it."""
    if parameter.kind is parameter.POSITIONAL_ONLY:
        raise ToolDefinitionError(
            f"A tool gets keywords, so {name} cannot take {parameter.name} by position only."
        )
    if parameter.name == "self" and parameter.annotation is parameter.empty:
        raise ToolDefinitionError(f"{name} is a method. Make the tool from an object's: tool(obj.{name}).")
    try:
        return annotation_of(function, parameter)
    except NameError as error:
        raise ToolDefinitionError(
            f"Cannot read the type of {name}'s parameter {parameter.name}: {error}. "
            "Define or import it at the top level of the module, before the tool."
        ) from error


def annotation_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Return one parameter's type. Each is resolved alone, so an unreadable return type does no harm."""
    if parameter.annotation is parameter.empty:
        return Any
    source = _unwrapped(function)
    scope = getattr(source.__init__ if isinstance(source, type) else source, "__globals__", None)  # type: ignore[misc]
    if scope is None:
        scope = getattr(sys.modules.get(source.__module__), "__dict__", {})
    holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
    return get_type_hints(holder, scope, include_extras=True)["value"]


def _unwrapped(function: Any) -> Any:
    """Return the function beneath any partials and decorators."""
    while isinstance(function, partial):
        function = function.func
    return inspect.unwrap(function)


def find_marker(annotation: Any, marker: type) -> Any:
    """Return the subclass or the instance of `marker` in an annotation, or None."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        found = (find_marker(part, marker) for part in reversed(get_args(annotation)))
        return next((part for part in found if part is not None), None)
    candidate = origin or annotation
    is_marker = (
        issubclass(candidate, marker) if isinstance(candidate, type) else isinstance(candidate, marker)
    )
    return candidate if is_marker else None
