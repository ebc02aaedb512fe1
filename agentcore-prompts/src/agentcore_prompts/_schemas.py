"""The JSON Schemas of a prompt file's variables and output. `jsonschema` is imported only if it has one."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from decimal import Decimal
from enum import Enum
from typing import TYPE_CHECKING, Any

from ._errors import PromptError
from ._variables import Values

if TYPE_CHECKING:
    from ._yaml import Item

_TYPES = "string, integer, number, boolean, array and object"
_DEFINING_KEYWORDS = {"type", "properties", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}


def checked_schema(item: "Item") -> dict[str, Any]:
    """The item's value, if it is a JSON Schema."""
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    schema = item.value
    if not isinstance(schema, dict) or not schema.keys() & _DEFINING_KEYWORDS:
        raise item.error(f"{item.name!r} must be a JSON Schema, with a `type`. The types are {_TYPES}.")
    try:
        draft: Any = (
            validator_for(schema, Draft202012Validator) if "$schema" in schema else Draft202012Validator
        )
        draft.check_schema(schema)
    except SchemaError as error:
        place = ".".join(map(str, [item.name, *error.path]))
        advice = f" The types are {_TYPES}." if place.endswith(".type") else ""
        raise item.error(f"{place} can't be {error.instance!r:.60} in a JSON Schema.{advice}") from None
    except (RecursionError, TypeError):
        raise item.error(f"{item.name!r} is not a JSON Schema that can be read. Simplify it.") from None
    return schema


def checked_default(item: "Item", schema: Values | None) -> Any:
    """The value of a default in the file, if it has its variable's type."""
    declared = (schema or {}).get("properties", {}).get(item.name)
    is_text = isinstance(declared, dict) and declared.get("type") == "string"
    value = item.text() if is_text and isinstance(item.value, (int, float)) else item.value
    try:
        return value if value is None else typed_values({item.name: value}, schema)[item.name]
    except PromptError as error:
        raise item.error(str(error)) from None


def typed_values(values: Values, schema: Values | None) -> Values:
    """The values, each checked against its type. Text is read as JSON where the type asks for that."""
    if not schema:
        return values
    typed = dict(values)
    for name, declared in schema.get("properties", {}).items():
        if name in values and not callable(values[name]):
            typed[name] = _typed(name, values[name], declared, schema)
    return typed


def _typed(name: str, value: Any, declared: Any, schema: Values) -> Any:
    problem = _problem(name, as_data(value), declared, schema)
    if problem is None:
        return value
    if isinstance(value, str):  # A command line and a form give nothing but text.
        with suppress(ValueError, RecursionError):
            parsed = json.loads(value)
            if _problem(name, parsed, declared, schema) is None:
                return parsed
    raise PromptError(problem)


def _problem(name: str, data: Any, declared: Any, schema: Values) -> str | None:
    """Why a variable's data does not fit. It quotes no value, since one may be private."""
    from jsonschema import Draft202012Validator
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # With a registry of its own, it fetches no $ref.
    validator = Draft202012Validator(schema, registry=Registry()).evolve(schema=declared)
    try:
        error = next(validator.iter_errors(data), None)
    except (Unresolvable, RecursionError):
        return f"The type of {name!r} has a $ref that can't be followed. Write the type out."
    if error is None:
        return None
    place = ".".join(map(str, [name, *error.path]))
    return f"The variable {place!r} must have `{error.validator}: {json.dumps(error.validator_value)}`."


def as_data(value: Any) -> Any:
    """The value as JSON would hold it."""
    if isinstance(value, Enum):
        return as_data(value.value)
    if value is None or isinstance(value, (str, bool, int, float)):
        return value
    if isinstance(value, Mapping):
        return {key: as_data(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [as_data(each) for each in value]
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "model_dump"):
        return as_data(value.model_dump())
    if hasattr(value, "url") and hasattr(value, "to_dict"):  # An attachment.
        return value.url
    if is_dataclass(value) and not isinstance(value, type):
        return as_data(asdict(value))
    return str(value)
