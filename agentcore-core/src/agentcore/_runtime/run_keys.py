"""Takes the keys that last one run out of whatever is about to be saved."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from agentcore._journal.log.entries import Outcome
from agentcore._types.controls import Command, Send


def saved_state(state: Any, run_keys: Set[str]) -> Any:
    """A state, an update or an input without those keys."""
    if not (run_keys and isinstance(state, dict)):
        return state
    return {key: value for key, value in state.items() if key not in run_keys}


def saved_writes(writes: Sequence[Sequence[Any]], run_keys: Set[str]) -> list[Sequence[Any]]:
    """The `[key, value]` pairs of the other keys."""
    return [write for write in writes if write[0] not in run_keys]


def saved_controls(value: Any, run_keys: Set[str]) -> Any:
    """A Send, a Command or a list of them without those keys. Any other value stays as it is."""
    if isinstance(value, Send):
        return replace(value, arg=saved_state(value.arg, run_keys))
    if isinstance(value, Command):
        update = saved_state(value.update, run_keys)
        return replace(value, update=update, goto=saved_controls(value.goto, run_keys))
    if type(value) in (list, tuple):
        return type(value)(saved_controls(item, run_keys) for item in value)
    return value


def saved_outcome(fields: Sequence[Any], run_keys: Set[str]) -> list[Any]:
    """The fields of an Outcome without those keys."""
    writes, *controls = Outcome(*fields)
    return [saved_writes(writes, run_keys), *saved_controls(controls, run_keys)]
