"""Reads the fields of a record, whichever library its class was made with."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping


def fields_of_record(value: object) -> Mapping[str, object] | None:
    """The fields of a named tuple, a dataclass or a pydantic model, and None for any other value."""
    if isinstance(value, type):
        return None
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_fields"):
        return vars(value)
    return None
