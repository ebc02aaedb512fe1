"""What a step changed in the state, and what each of its tasks wrote."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from agentcore import Message
from agentcore.chat_state import ChatState
from agentcore.checkpoint.steps import RecordedStep, StepTask, stored_message
from agentcore_console._web.values import KNOWLEDGE, as_code

_MAX_ITEMS = 50
_MAX_DEPTH = 3
_ROOT = "__root__"
"""The key of a state that is one value."""
_AGENT_KEYS = frozenset(key for key in ChatState.__annotations__ if key.startswith("agent_"))


@dataclass(frozen=True)
class Change:
    """A change to one key of the state.

    For a list it has only the items that went and came. For any other value it has the old and the new.
    """

    key: str
    removed: list[Message | str]
    added: list[Message | str]


def is_bookkeeping(key: str) -> bool:
    """Whether a key of the state is an agent's or the runtime's own."""
    return key in _AGENT_KEYS or (key.startswith("__") and key not in (_ROOT, KNOWLEDGE))


def changes_in(step: RecordedStep) -> Iterator[Change]:
    """Yield what a step has changed, other than bookkeeping."""
    for key in step.changed_keys:
        change = None if is_bookkeeping(key) else step.read_change(key)
        if change is None:
            continue
        path = _path_to(key, ())
        if change.is_list or not change.added:
            yield Change(_name_of(path), _shown(change.removed), _shown(change.added))
        elif change.removed:
            yield from _changes_between(change.removed[0], change.added[0], path)
        else:
            yield from _new_value(change.added[0], path)


def writes_of(task: StepTask) -> Iterator[Change]:
    """Yield what a task gave to the state's reducers, other than bookkeeping."""
    if keys := [key for key in task.written_keys if not is_bookkeeping(key)]:
        for key, value in task.read_writes(*keys):
            items = value if isinstance(value, list) and value else [value]
            yield Change(_name_of(_path_to(key, ())), [], _shown(items))


def _changes_between(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[Change]:
    """Yield the differences between two values at `path`."""
    if isinstance(old, Mapping) and isinstance(new, Mapping) and len(path) < _MAX_DEPTH:
        for key in {**old, **new}:
            inner = _path_to(key, path)
            if key not in new:
                yield Change(_name_of(inner), _shown([old[key]]), [])
            elif key in old:
                yield from _changes_between(old[key], new[key], inner)
            else:
                yield from _new_value(new[key], inner)
    elif isinstance(old, list) and isinstance(new, list):
        head = _common_prefix_length(old, new)
        tail = _common_prefix_length(old[head:][::-1], new[head:][::-1])
        removed = old[head : len(old) - tail]
        added = new[head : len(new) - tail]
        if removed or added:
            yield Change(_name_of(path), _shown(removed), _shown(added))
    elif not _is_same(old, new):
        yield Change(_name_of(path), _shown([old]), _shown([new]))


def _new_value(value: Any, path: tuple[str, ...]) -> Iterator[Change]:
    if type(value) in (list, dict) and value:
        yield from _changes_between(type(value)(), value, path)
    else:
        yield Change(_name_of(path), [], _shown([value]))


def _path_to(key: object, path: tuple[str, ...]) -> tuple[str, ...]:
    """Extend a path by a key, as a page names it."""
    if key == _ROOT:
        return path
    return (*path, "(knowledge)" if key == KNOWLEDGE else str(key))


def _name_of(path: tuple[str, ...]) -> str:
    return ".".join(path) or "state"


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


def _shown(items: Sequence[Any]) -> list[Message | str]:
    rest = [f"… and {len(items) - _MAX_ITEMS:,} more"] if len(items) > _MAX_ITEMS else []
    return [*(_message(item) or as_code(item) for item in items[:_MAX_ITEMS]), *rest]


def _message(item: object) -> Message | None:
    """Return the message that an item is. A dict stays data, as it may have more than a message shows."""
    return None if isinstance(item, Mapping) else stored_message(item)
