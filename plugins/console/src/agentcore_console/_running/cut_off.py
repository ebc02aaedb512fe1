"""Reads the effects that were cut off: in a thread's last step, and in calls that a chat has moved past."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence

from agentcore import ToolCall
from agentcore.chat_state import cut_off_effects
from agentcore.checkpoint.base import BaseCheckpointSaver, RecordedEffect
from agentcore.checkpoint.steps import RecordedStep
from agentcore.types import UnknownEffect

_MAX_CALLS = 10_000


class CutOffEffects:
    """Finds each call's effects once, since that reads its thread from the end back to the call."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._saver = saver
        self._found: dict[Hashable, list[RecordedEffect]] = {}

    def of(self, thread: str, card_id: str, call: ToolCall) -> list[RecordedEffect]:
        # A thread that was deleted and begun again may have the same call, under another key.
        [first_step] = self._saver.read_steps(thread, after="0", limit=1).steps
        key = (thread, first_step.ended, card_id)
        if (effects := self._found.get(key)) is None:
            if len(self._found) >= _MAX_CALLS:
                self._found.clear()
            effects = self._found[key] = cut_off_effects(self._saver, thread, call)
        return effects


def by_try(
    saver: BaseCheckpointSaver, thread: str, effects: Sequence[UnknownEffect]
) -> dict[str, UnknownEffect]:
    """Name each effect of a thread's unfinished step by its latest try.

    All tries have the same key. If one did not happen, the next may have, so no verdict may carry over.
    """
    steps = saver.read_steps(thread, limit=1).steps if effects else ()
    began = {each.idempotency_key: each.microseconds for each in _effects_in(steps)}
    return {f"{each.idempotency_key}/{began.get(each.idempotency_key)}": each for each in effects}


def _effects_in(steps: Iterable[RecordedStep]) -> Iterator[RecordedEffect]:
    """The steps' effects, with those of their subgraphs."""
    for step in steps:
        yield from step.other_effects
        subgraphs = list(step.other_subgraphs)
        for task in step.tasks:
            yield from task.effects
            subgraphs += task.subgraphs
        for subgraph in subgraphs:
            yield from _effects_in(subgraph.steps)
