"""Exceptions as data, and back without running their code."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentcore._journal.values.attributes import (
    may_be_key,
    native_bases,
    read_attributes,
    set_attributes,
    slots_of,
)
from agentcore._journal.values.standard_types import checked


def dump_exception(slots: dict[str, Any], error: Exception) -> list[Any]:
    return [list(error.args), read_attributes(error, slots)]


def load_exception(slots: dict[str, Any], cls: type[Exception], data: Any) -> Exception:
    arguments, attributes = checked(data, list, dict)
    # A group's members are read-only, so only `__new__` can set them.
    is_group = "exceptions" in slots and slots["exceptions"].__objclass__.__module__ == "builtins"
    parts = checked([attributes["message"], attributes["exceptions"]], str, tuple) if is_group else ()
    maker: Any = native_bases(cls)[0]
    error: Exception = maker.__new__(cls, *parts)
    object.__setattr__(error, "args", tuple(arguments))
    set_attributes(error, attributes, slots)
    return error


def can_rebuild(cls: type) -> bool:
    """Whether an exception of this class holds nothing but its arguments and attributes."""
    return all(base.__module__ == "builtins" for base in native_bases(cls))


def storable_exception(error: Exception, has_form: Callable[[type], bool]) -> Exception:
    """The exception itself if all of it can be stored, and otherwise one with its text and plain attributes.

    An HTTP client's errors hold their request, and so its key. Such attributes become None.
    """
    cls = type(error)
    attributes = read_attributes(error, slots_of(cls))
    if can_rebuild(cls) and _all_have_forms([error.args, attributes], has_form):
        return error
    return plain_exception(error)


def plain_exception(error: Exception) -> Exception:
    """A copy with the error's text, and with those of its attributes that are numbers or harmless texts."""
    cls = type(error)
    text = _plain(str(error))
    attributes = read_attributes(error, slots_of(cls))
    kept = {name: None if may_be_key(name) else _plain(item) for name, item in attributes.items()}
    for base in cls.__mro__:
        if not (issubclass(base, Exception) and can_rebuild(base)):
            continue
        for arguments in ([text], list(map(_plain, error.args))):
            with suppress(Exception):  # Its text may be made of what has been left out.
                copy = load_exception(slots_of(base), base, [arguments, kept])
                if str(copy) == text:
                    return copy
    return Exception(text)


def _all_have_forms(items: list[Any], has_form: Callable[[type], bool]) -> bool:
    """Whether the journal knows the class of each item, also of those inside containers."""
    seen = set()
    while items:
        item = items.pop()
        if id(item) in seen or item is None or type(item) in (bool, bytes, float, int, str):
            continue
        seen.add(id(item))
        if type(item) not in (dict, list) and not has_form(type(item)):
            return False
        if isinstance(item, dict):
            items += [*item, *item.values()]
        elif isinstance(item, (list, tuple, set, frozenset)):
            items += item
    return True


def _plain(item: object) -> object:
    """A number as it is, a text without the secrets of its URLs, and None for anything else."""
    from agentcore._toolkit.network.secrets import hide_url_secrets

    if type(item) is str:
        return hide_url_secrets(item)
    return item if type(item) in (bool, float, int) else None
