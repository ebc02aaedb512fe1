"""What a step changed in the state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from agentcore import Message
from agentcore_console._web.values import KNOWLEDGE, as_code, message_in

_MAX_ITEMS = 50
_MAX_DEPTH = 3


@dataclass(frozen=True)
class Change:
    """A change to one key of the state.

    For a list it has only the items that went and came. For any other value it has the old and the new.
    """

    key: str
    removed: list[Message | str]
    added: list[Message | str]


def changes_between(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[Change]:
    """Yield the differences between two states, or between their values at `path`."""
    name = ".".join(path) or "state"
    if isinstance(old, Mapping) and isinstance(new, Mapping) and len(path) < _MAX_DEPTH:
        for key in {**old, **new}:
            inner = _path_to(key, path)
            if key not in new:
                yield Change(".".join(inner), _shown([old[key]]), [])
            elif key in old:
                yield from changes_between(old[key], new[key], inner)
            elif type(new[key]) in (list, dict) and new[key]:
                yield from changes_between(type(new[key])(), new[key], inner)
            else:
                yield Change(".".join(inner) or name, [], _shown([new[key]]))
    elif isinstance(old, list) and isinstance(new, list):
        head = _common_prefix_length(old, new)
        tail = _common_prefix_length(old[head:][::-1], new[head:][::-1])
        removed = old[head : len(old) - tail]
        added = new[head : len(new) - tail]
        if removed or added:
            yield Change(f"{name}[{head}:]" if head else name, _shown(removed), _shown(added))
    elif not _is_same(old, new):
        yield Change(name, _shown([old]), _shown([new]))


def _path_to(key: object, path: tuple[str, ...]) -> tuple[str, ...]:
    """Extend a path by a key, as a page names it. "__root__" stands for the whole state."""
    if key == "__root__":
        return path
    return (*path, "(knowledge)" if key == KNOWLEDGE else str(key))


def _common_prefix_length(old: list[Any], new: list[Any]) -> int:
    return sum(takewhile(bool, map(_is_same, old, new)))


def _is_same(old: object, new: object) -> bool:
    """Whether two values are of one type, and are equal or look the same, as two NaNs do."""
    if type(old) is not type(new):
        return False
    with suppress(ValueError):  # Comparing arrays gives no single truth value.
        if old == new:
            return True
    return as_code(old) == as_code(new)


def _shown(items: list[Any]) -> list[Message | str]:
    rest = [f"… and {len(items) - _MAX_ITEMS:,} more"] if len(items) > _MAX_ITEMS else []
    return [*(_message(item) or as_code(item) for item in items[:_MAX_ITEMS]), *rest]


def _message(item: object) -> Message | None:
    """Return the message that an item is. A dict stays data, as it may have more than a message shows."""
    return None if isinstance(item, Mapping) else message_in(item)
