"""How a value reads in a prompt."""

import json
from collections.abc import Mapping, Sequence

from ._syntax import Field


def as_text(value: object, field: Field) -> str:
    """The text that takes the place of `field`."""
    if field.spec:
        try:
            return format(value, field.spec)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The prompt's field {{{field.name}:{field.spec}}} can't format a value of type "
                f"{type(value).__name__}. Pass a value that suits it, or drop ':{field.spec}'."
            ) from error
    if value is None:
        return ""
    if isinstance(value, (bool, int, float)):
        return json.dumps(value)
    plain = _plain(value)
    if isinstance(plain, str):
        return plain
    try:
        return json.dumps(plain, indent=2, ensure_ascii=False, default=_plain, sort_keys=True)
    except TypeError:  # keys that can't be compared, or that JSON lacks
        return str(value)


def _plain(value: object) -> str | list[object] | dict[object, object]:
    if isinstance(value, str):
        return value
    if isinstance(value, (bytes, bytearray, memoryview)):
        try:
            return str(value, "utf-8")
        except UnicodeDecodeError:
            return value.hex()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    return str(value)
