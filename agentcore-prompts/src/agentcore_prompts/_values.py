"""How a value reads in a prompt."""

import json
from collections.abc import Mapping, Sequence

from ._errors import PromptError
from ._rendered import RenderedChatPrompt

_plain_str = str.__str__  # A subclass may redefine +, as markupsafe's does to escape the other side.


def formatted(value: object, name: str, spec: str) -> str:
    """The text that takes the place of `{name:spec}`."""
    try:
        return _plain_str(format(value, spec))
    except (TypeError, ValueError, OverflowError) as error:
        raise PromptError(
            f"The prompt's field {{{name}:{spec}}} can't format a value of type "
            f"{type(value).__name__}. Pass a value that suits it, or drop ':{spec}'."
        ) from error


def as_text(value: object) -> str:
    """The text that takes the place of a field with no spec."""
    if value is None:
        return ""
    if isinstance(value, (bool, int, float)):
        return json.dumps(value)
    data = plain(value)
    if isinstance(data, str):
        return _plain_str(data)
    try:
        return json.dumps(data, indent=2, ensure_ascii=False, default=plain, sort_keys=True)
    except (TypeError, ValueError):  # keys that can't be compared or that JSON lacks, or a cycle
        return str(value)


def plain(value: object) -> str | list[object] | dict[object, object]:
    """What JSON can hold of a value that it doesn't know."""
    if isinstance(value, str):
        return value
    if isinstance(value, (bytes, bytearray, memoryview)):
        try:
            return str(value, "utf-8")
        except UnicodeDecodeError:
            return value.hex()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, RenderedChatPrompt):
        return list(value)
    return str(value)
