"""Takes the keys that last one run out of whatever is about to be saved."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from copy import copy
from dataclasses import MISSING, fields, is_dataclass, replace
from typing import Any

from agentcore._journal.log.entries import Outcome
from agentcore._types.controls import Command, Send


def saved_state(state: Any, run_keys: Set[str]) -> Any:
    """A state, an update or an input without those keys. An object has their defaults instead, or None."""
    if not run_keys:
        return state
    if isinstance(state, Mapping):
        return {key: value for key, value in state.items() if key not in run_keys}
    blanks = {name: default for name, default in _defaults_of(state).items() if name in run_keys}
    if not blanks:
        return state
    saved = copy(state)
    for name, blank in blanks.items():
        object.__setattr__(saved, name, blank)  # It may be frozen, or validate what is assigned.
    return saved


def _defaults_of(instance: object) -> dict[str, Any]:
    """The fields of a dataclass or a pydantic model, each with its plain default or None."""
    if is_dataclass(instance) and not isinstance(instance, type):
        return {each.name: None if each.default is MISSING else each.default for each in fields(instance)}
    declared = getattr(type(instance), "__pydantic_fields__", {})
    return {
        name: None if each.is_required() or each.default_factory else each.default
        for name, each in declared.items()
    }


def saved_writes(writes: Sequence[Sequence[Any]], run_keys: Set[str]) -> list[Sequence[Any]]:
    """The `[key, value]` pairs of the other keys."""
    return [write for write in writes if write[0] not in run_keys]


def saved_controls(value: Any, run_keys: Set[str]) -> Any:
    """A Send, a Command or a list of them without those keys. Any other value stays as it is."""
    if isinstance(value, Send):
        return replace(value, arg=saved_state(value.arg, run_keys))
    if isinstance(value, Command):
        update = value.update
        if isinstance(update, (list, tuple)) and all(type(pair) is tuple and pair for pair in update):
            update = saved_writes(update, run_keys)
        else:
            update = saved_state(update, run_keys)
        return replace(value, update=update, goto=saved_controls(value.goto, run_keys))
    if type(value) in (list, tuple):
        return type(value)(saved_controls(item, run_keys) for item in value)
    return value


def saved_outcome(outcome: Sequence[Any], run_keys: Set[str]) -> list[Any]:
    """The fields of an Outcome without those keys."""
    writes, *controls = Outcome(*outcome)
    return [saved_writes(writes, run_keys), *saved_controls(controls, run_keys)]
