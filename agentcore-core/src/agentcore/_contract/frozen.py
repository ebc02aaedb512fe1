"""Read-only values. The dicts and lists still compare, print and dump as JSON like plain ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


def _refuse(self: object, *args: object, **kwargs: object) -> NoReturn:
    raise TypeError("This value is read-only. Change a copy of it: dict(value) or list(value).")


class FrozenDict(dict[str, Any]):
    """A dict that cannot change. Its values must be frozen already: make one with `freeze`."""

    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


class FrozenList(list[T]):
    """A list that cannot change. Its items must be frozen already: make one with `freeze`."""

    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)


EMPTY_DICT = FrozenDict()
EMPTY_LIST: FrozenList[Any] = FrozenList()

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})


def freeze(value: Any) -> Any:
    """Return a deeply read-only value that equals `value`, or raise TypeError if it is not plain data."""
    kind: Any = type(value)
    if kind in _SCALARS or kind is FrozenDict or kind is FrozenList:
        return value
    if kind is dict or isinstance(value, Mapping):
        if _SCALARS.issuperset(map(type, value.values())):
            return FrozenDict(value)
        return FrozenDict({key: freeze(item) for key, item in value.items()})
    if isinstance(value, list):
        return FrozenList(map(freeze, value))
    if isinstance(value, tuple):
        return tuple(map(freeze, value))
    if isinstance(value, set):
        return frozenset(value)
    if kind.__hash__ not in (None, object.__hash__):  # Hashing by value is Python's promise not to change.
        hash(value)  # Raises if it holds something that can.
        return value
    raise TypeError(
        f"A message holds only plain data, and {kind.__name__} is not. Turn it into a dict or text."
    )


def thaw(value: Any) -> Any:
    """Return `value` with fresh, plain dicts and lists in place of its own."""
    if isinstance(value, dict):
        if _SCALARS.issuperset(map(type, value.values())):
            return value.copy()
        return {key: thaw(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(thaw, value))
    if type(value) is tuple:
        return tuple(map(thaw, value))
    return value
