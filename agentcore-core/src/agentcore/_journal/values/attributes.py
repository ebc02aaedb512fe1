"""All that an object holds, in its `__dict__` and its slots, read and set without running its code."""

from __future__ import annotations

import re
from contextlib import suppress
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any

_IMMUTABLE_TYPE = 1 << 8
"""The flag of a class that takes no new attributes, which only one written in C can have."""
_CREDENTIAL = re.compile(
    r"(api_?key|secret|password|credentials?|(\b_*|request_)headers|(\b_*|access_|auth_|api_)token)$", re.I
)


def may_be_key(attribute: str) -> bool:
    """Whether an attribute is named as one that holds a credential."""
    return _CREDENTIAL.search(attribute) is not None


def first_native_base(cls: type) -> type:
    """The nearest of a class and its bases that is written in C."""
    natives = native_bases(cls)
    return next(base for base in cls.__mro__ if base in natives or base.__flags__ & _IMMUTABLE_TYPE)


def native_bases(cls: type) -> list[type]:
    """A class's bases that are written in C, whose instances hold more than attributes show."""
    return [base for base in cls.__mro__[:-1] if isinstance(vars(base).get("__new__"), BuiltinFunctionType)]


def slots_of(cls: type) -> dict[str, MemberDescriptorType]:
    """A class's slots by name, with built-in exceptions' fields such as `filename`, but not `obj`."""
    return {
        name: slot
        for base in reversed(cls.__mro__)
        for name, slot in vars(base).items()
        if type(slot) is MemberDescriptorType
        and not name.startswith("__")
        and (base, name) != (AttributeError, "obj")
    }


def read_attributes(value: object, slots: dict[str, MemberDescriptorType]) -> dict[str, Any]:
    attributes = {}
    for name, slot in slots.items():
        try:
            item = slot.__get__(value)
        except AttributeError:  # It has not been set.
            continue
        # A built-in exception shows None for a field that is unset, and setting that changes its text.
        if item is not None or slot.__objclass__.__module__ != "builtins":
            attributes[name] = item
    attributes.update(getattr(value, "__dict__", ()))
    attributes.pop("__orig_class__", None)  # What `Box[int](...)` leaves behind.
    return attributes


def set_attributes(value: object, attributes: dict[str, Any], slots: dict[str, MemberDescriptorType]) -> None:
    for name, item in attributes.items():
        if name not in slots:
            vars(value)[name] = item
        else:
            with suppress(AttributeError):  # It is read-only, so `__new__` has set it.
                slots[name].__set__(value, item)
