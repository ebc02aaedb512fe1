"""What a step changed in the state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from agentcore import Message
from agentcore_console._values import KNOWLEDGE, as_code, message_in

_MOST_ITEMS = 50
_DEEPEST = 3


@dataclass(frozen=True)
class Change:
    """Of a list, only the items that went and came. Of any other value, the old and the new."""

    key: str
    removed: list[Message | str]
    added: list[Message | str]


def changes_between(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[Change]:
    name = ".".join(path) or "state"
    if isinstance(old, Mapping) and isinstance(new, Mapping) and len(path) < _DEEPEST:
        for key in {**old, **new}:
            inner = path if key == "__root__" else (*path, "(knowledge)" if key == KNOWLEDGE else str(key))
            if key not in new:
                yield Change(".".join(inner), _shown([old[key]]), [])
            elif key in old:
                yield from changes_between(old[key], new[key], inner)
            elif type(new[key]) in (list, dict) and new[key]:
                yield from changes_between(type(new[key])(), new[key], inner)
            else:
                yield Change(".".join(inner) or name, [], _shown([new[key]]))
    elif isinstance(old, list) and isinstance(new, list):
        head = _shared(old, new)
        tail = _shared(old[head:][::-1], new[head:][::-1])
        removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
        if removed or added:
            yield Change(f"{name}[{head}:]" if head else name, _shown(removed), _shown(added))
    elif not _is_same(old, new):
        yield Change(name, _shown([old]), _shown([new]))


def _shared(old: list[Any], new: list[Any]) -> int:
    return sum(takewhile(bool, map(_is_same, old, new)))


def _is_same(old: Any, new: Any) -> bool:
    try:
        if type(old) is type(new) and old == new:
            return True
    except ValueError:  # An array has no one answer.
        pass
    return type(old) is type(new) and as_code(old) == as_code(new)  # Nor is NaN equal to itself.


def _shown(items: list[Any]) -> list[Message | str]:
    rest = [f"… and {len(items) - _MOST_ITEMS:,} more"] if len(items) > _MOST_ITEMS else []
    return [*(_message(item) or as_code(item) for item in items[:_MOST_ITEMS]), *rest]


def _message(item: Any) -> Message | None:
    """A dict stays data, since it may have more than a message shows."""
    return None if isinstance(item, Mapping) else message_in(item)
