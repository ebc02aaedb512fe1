"""The effects that were cut off in the calls which chats have moved past."""

from __future__ import annotations

from collections.abc import Hashable

from agentcore import ToolCall
from agentcore.chat_state import cut_off_effects
from agentcore.checkpoint.base import BaseCheckpointSaver, RecordedEffect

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
