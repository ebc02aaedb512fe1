"""Enums, named tuples, dataclasses and pydantic models as data, and back without running their code."""

from __future__ import annotations

import dataclasses
import enum
from itertools import filterfalse
from typing import Any

from agentcore._journal.values.attributes import read_attributes, set_attributes
from agentcore._journal.values.class_names import class_name
from agentcore._journal.values.standard_types import checked
from agentcore.errors import JournalError, UnstorableValueError


def dump_member(member: enum.Enum) -> Any:
    is_named = type(member).__members__.get(member.name or "") is member
    return member.name if is_named else [member.value]  # Flags combine into members without a name.


def load_member(cls: type[enum.Enum], data: Any) -> enum.Enum:
    return cls[data] if isinstance(data, str) else cls(*checked(data, object))


def dump_named_tuple(value: Any) -> dict[str, Any]:
    if attributes := read_attributes(value, {}):
        raise UnstorableValueError(
            f"a {class_name(type(value))} would lose its attribute {min(attributes)!r}. Make that a field."
        )
    return dict(zip(value._fields, value, strict=True))


def load_named_tuple(cls: Any, stored: dict[str, Any]) -> Any:
    """Rebuild it without `__new__`, which may have changed the fields once already."""
    fields = getattr(cls, "_field_defaults", {}) | stored
    if differing := set(fields).symmetric_difference(cls._fields):
        name = differing.pop()
        if name in fields:
            raise JournalError(f"A saved {class_name(cls)} has the field {name!r}. Put that back.")
        raise _needs_default(cls, name)
    return tuple.__new__(cls, map(fields.get, cls._fields))


def dump_dataclass(slots: dict[str, Any], required: frozenset[str], value: Any) -> dict[str, Any]:
    attributes = read_attributes(value, slots)
    for name in required.difference(attributes):
        if not hasattr(value, name):
            raise _lacks(value, name)
    return attributes


def load_dataclass(slots: dict[str, Any], cls: Any, attributes: dict[str, Any]) -> Any:
    """Rebuild it without `__init__` and `__post_init__`. Added fields get their defaults."""
    value = object.__new__(cls)
    if not hasattr(value, "__dict__") and (extra := attributes.keys() - slots.keys()):
        raise JournalError(f"A saved {class_name(cls)} has the field {extra.pop()!r}. Put that back.")
    set_attributes(value, attributes, slots)
    for field in dataclasses.fields(cls):
        if hasattr(value, field.name):
            continue
        if field.default_factory is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default)
        elif field.init:
            raise _needs_default(cls, field.name)
    return value


def dump_model(model: Any) -> list[Any]:
    fields = model.__dict__
    declared = type(model).__pydantic_fields__.keys()
    if not declared <= fields.keys():
        raise _lacks(model, min(declared - fields.keys()))
    unset = list(filterfalse(model.__pydantic_fields_set__.__contains__, fields))
    return [fields, unset, model.__pydantic_extra__, model.__pydantic_private__]


def load_model(cls: Any, data: list[Any]) -> Any:
    """Rebuild a pydantic model without validators, which have run. Added fields get their defaults."""
    fields, unset, extra, private = checked(data, dict, list, dict | None, dict | None)
    were_set = {*fields, *(extra or ())}.difference(unset)
    for name, field in cls.__pydantic_fields__.items():
        if name not in fields:
            if field.is_required():
                raise _needs_default(cls, name)
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    model = object.__new__(cls)
    object.__setattr__(model, "__dict__", fields)
    object.__setattr__(model, "__pydantic_fields_set__", were_set)
    if not cls.__pydantic_root_model__:
        object.__setattr__(model, "__pydantic_extra__", extra)
        object.__setattr__(model, "__pydantic_private__", private)
    return model


def dump_v1_model(slots: dict[str, Any], model: Any) -> list[Any]:
    """A `pydantic.v1` model, in the parts of `dump_model`. Its private attributes are its slots."""
    fields = vars(model)
    unset = [name for name in fields if name not in model.__fields_set__]
    private = {name: item for name, item in read_attributes(model, slots).items() if name in slots}
    return [fields, unset, None, private]


def load_v1_model(slots: dict[str, Any], cls: Any, data: list[Any]) -> Any:
    fields, unset, _, private = checked(data, dict, list, type(None), dict)
    model = object.__new__(cls)
    object.__setattr__(model, "__fields_set__", set(fields).difference(unset))
    for name, field in cls.__fields__.items():
        if name not in fields:
            if field.required:
                raise _needs_default(cls, name)
            fields[name] = field.get_default()
    set_attributes(model, fields | private, slots)
    return model


def _lacks(value: object, field: str) -> UnstorableValueError:
    return UnstorableValueError(f"a {class_name(type(value))} lacks its field {field!r}. Set it first.")


def _needs_default(cls: type, field: str) -> JournalError:
    return JournalError(f"A saved {class_name(cls)} is older than its field {field!r}. Give that a default.")
