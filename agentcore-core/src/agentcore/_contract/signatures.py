"""Reads typed signatures with pydantic: a tool's schema and validator, and a factory's settings."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType, SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from agentcore._contract.docstrings import split_docstring
from agentcore._contract.errors import ToolDefinitionError


@dataclass(frozen=True, slots=True)
class ToolSignature:
    """What a function's signature and docstring say of it as a tool."""

    name: str
    description: str
    schema: dict[str, Any]
    validate: Callable[[dict[str, Any]], dict[str, Any]]
    injected: Mapping[str, Any]


class _WithoutTitles(GenerateJsonSchema):
    """Writes a JSON Schema without titles, which only repeat names and cost tokens in every request."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def read_signature(function: Callable[..., Any], marker: type) -> ToolSignature:
    """Describe a function as a tool. Parameters annotated with `marker` are left out of its schema."""
    source = _unwrapped(function)
    name = getattr(source, "__name__", type(source).__name__)
    description, notes = split_docstring(inspect.getdoc(source) or "")
    bound = function.keywords if isinstance(function, partial) else {}  # The model must not override these.
    fields: dict[str, Any] = {}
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
            # Under an alias, a parameter can have any name, even one of BaseModel's own.
            fields[f"parameter_{len(fields)}"] = (
                Annotated[annotation, pydantic.Field(alias=parameter.name)],
                ... if parameter.default is parameter.empty else parameter.default,
            )
    try:
        model = pydantic.create_model(name, __config__=config, **fields)
        schema = model.model_json_schema(schema_generator=_WithoutTitles)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        raise ToolDefinitionError(
            f"A parameter of {name} has a type that a model cannot write as JSON. Use plain types, "
            f"dataclasses or pydantic models. ({error.message.splitlines()[0].partition('. ')[0]})"
        ) from error
    del schema["title"]
    for key, details in schema["properties"].items():
        if notes.get(key):
            details.setdefault("description", notes[key])
    return ToolSignature(name, description, schema, _validator(model), MappingProxyType(injected))


def _validator(model: type[pydantic.BaseModel]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Return a function that turns a call's arguments into keywords, or raises ValueError."""
    names = [field.alias or key for key, field in model.model_fields.items()]
    check = model.__pydantic_validator__.validate_python

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            parsed = check(arguments)
        except pydantic.ValidationError as error:
            raise ValueError(describe_problems(error)) from None
        keywords = dict(zip(names, parsed.__dict__.values()))  # noqa: B905 (strict= is slow to parse)
        extra = parsed.__pydantic_extra__
        return keywords | extra if extra else keywords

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
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" if problem["loc"] else problem["msg"]
        for problem in error.errors()[:10]
    )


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
