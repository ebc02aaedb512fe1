"""A graph's schemas as pydantic models and as JSON Schemas. Imported only when one is asked for."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Annotated, Any, get_args, get_origin

import pydantic

from agentcore._journal.values.keys import ROOT
from agentcore.graph._schemas import fields_of


class _Keys(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(arbitrary_types_allowed=True)

    def model_dump(self, **options: Any) -> dict[str, Any]:
        """The keys that were given. A tool would otherwise write None to each of the others."""
        return super().model_dump(**{"exclude_unset": True, **options})


def model_of(schema: Any, name: str) -> type[pydantic.BaseModel]:
    """The schema as a pydantic model: itself, one with its keys, or else a root model."""
    if isinstance(schema, type) and issubclass(schema, pydantic.BaseModel):
        return schema
    fields = fields_of(schema)
    if not fields or ROOT in fields:
        return pydantic.create_model(name, __base__=pydantic.RootModel[schema])
    required = _required_keys(schema, fields)
    definitions: Any = {
        key: (_unqualified(hint), ... if key in required else None) for key, hint in fields.items()
    }
    model: type[pydantic.BaseModel] = pydantic.create_model(name, __base__=_Keys, **definitions)
    return model


def json_schema_of(schema: Any) -> dict[str, Any]:
    """The JSON Schema of a graph's input, output or context."""
    try:
        return pydantic.TypeAdapter(schema).json_schema()
    except pydantic.PydanticUserError:  # Before Python 3.12, pydantic refuses typing's own TypedDict.
        return model_of(schema, getattr(schema, "__name__", "Value")).model_json_schema()


def _required_keys(schema: Any, fields: dict[str, Any]) -> Collection[str]:
    if dataclasses.is_dataclass(schema):
        missing = dataclasses.MISSING
        return [
            each.name
            for each in dataclasses.fields(schema)
            if each.default is each.default_factory is missing
        ]
    # `__required_keys__` cannot see a NotRequired in an annotation that was a string.
    declared = getattr(schema, "__required_keys__", fields)
    return [key for key in declared if "NotRequired[" not in repr(fields[key])]


def _unqualified(hint: Any) -> Any:
    """The annotation without Required, NotRequired and ReadOnly, which only a TypedDict may have."""
    origin = get_origin(hint)
    if origin is Annotated:
        inner, *notes = get_args(hint)
        return Annotated[(_unqualified(inner), *notes)]
    if getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly"):
        return _unqualified(get_args(hint)[0])
    return hint
