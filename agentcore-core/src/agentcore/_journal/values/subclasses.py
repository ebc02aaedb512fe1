"""Subclasses of str, dict and the like: the plain value, and the attributes that they add to it."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from agentcore._journal.values.attributes import (
    first_native_base,
    may_be_key,
    read_attributes,
    set_attributes,
    slots_of,
)
from agentcore._journal.values.class_names import class_name
from agentcore.errors import UnstorableValueError


class _PlainType(NamedTuple):
    """How to get at a built-in type's part of an instance, past all that a subclass overrides."""

    read: Callable[[Any], Any]
    fill: Callable[[Any, Any], object] | None = None
    """Puts the plain value into an empty instance. An immutable type takes it in `__new__`."""


def _fill_ordered(value: Any, plain: OrderedDict[Any, Any]) -> None:
    for key, item in plain.items():
        OrderedDict.__setitem__(value, key, item)


_PLAIN_TYPES: dict[type, _PlainType] = {
    str: _PlainType(str.__str__),
    int: _PlainType(int.__int__),
    float: _PlainType(float.__float__),
    bytes: _PlainType(lambda value: bytes(memoryview(value))),
    tuple: _PlainType(lambda value: tuple(tuple.__iter__(value))),
    frozenset: _PlainType(frozenset),
    list: _PlainType(list.copy, list.extend),
    set: _PlainType(set, set.update),
    dict: _PlainType(lambda value: dict(dict.items(value)), dict.update),
    OrderedDict: _PlainType(lambda value: OrderedDict(OrderedDict.items(value)), _fill_ordered),
    defaultdict: _PlainType(
        lambda value: defaultdict(value.default_factory, dict.items(value)),
        lambda value, plain: defaultdict.__init__(value, plain.default_factory, plain),
    ),
    deque: _PlainType(
        lambda value: deque(deque.__iter__(value), value.maxlen),
        lambda value, plain: deque.__init__(value, plain, plain.maxlen),
    ),
}


def plain_type_of(cls: type) -> type | None:
    """The built-in type that a class written in Python extends, if it is one of those above."""
    base = first_native_base(cls)
    return base if base is not cls and base in _PLAIN_TYPES else None


def dump_subclass(base: type, value: Any) -> list[Any]:
    """`[class name, plain value, attributes]`. The last is None for a dict that is its own `__dict__`."""
    name = class_name(type(value))
    plain = _PLAIN_TYPES[base].read(value)
    if getattr(value, "__dict__", None) is value:
        return [name, plain, None]
    attributes = read_attributes(value, _added_slots(type(value), base))
    # An SDK's objects may carry the client's key beside their data, where nobody who stores them sees it.
    for attribute, item in attributes.items():
        if item and may_be_key(attribute):
            raise UnstorableValueError(
                f"a {name} has the attribute {attribute!r}, which may be a key. Store {base.__name__}(value)."
            )
    return [name, plain, attributes]


def load_subclass(cls: type, plain: Any, attributes: dict[str, Any] | None) -> Any:
    """Rebuild it without the subclass's constructor, which may have changed the value once already."""
    base: Any = type(plain)
    if fill := _PLAIN_TYPES[base].fill:
        value = base.__new__(cls)
        fill(value, plain)
    else:
        value = base.__new__(cls, plain)
    if attributes is None:
        object.__setattr__(value, "__dict__", value)
    else:
        set_attributes(value, attributes, _added_slots(cls, base))
    return value


def _added_slots(cls: type, base: type) -> dict[str, Any]:
    return {name: slot for name, slot in slots_of(cls).items() if slot.__objclass__ is not base}
