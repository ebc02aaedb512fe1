"""Encodes the notes of a step: its effects, model calls, answers and commands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._journal.log.actions import effect_drafts
from agentcore._journal.log.entries import EffectEntry, ModelCallEntry
from agentcore._journal.log.model_calls import call_draft
from agentcore._journal.log.whole_results import result_draft
from agentcore._journal.values.codec import encode
from agentcore._runtime.run_keys import saved_outcome

if TYPE_CHECKING:
    from agentcore._journal.log.writer import Draft


def note_drafts(
    kind: int, fields: Sequence[Any], namespace: str, ordinal: int, run_keys: frozenset[str]
) -> Sequence[Draft]:
    """The records of one note, in the step after the checkpoint with that ordinal."""
    if isinstance(fields, EffectEntry):
        return effect_drafts(fields, ordinal)
    if isinstance(fields, ModelCallEntry):
        return [call_draft(fields, ordinal)]
    if kind == entries.WHOLE_RESULT:
        return [result_draft(fields, ordinal)]
    if kind == entries.COMMAND and run_keys:
        fields = saved_outcome(fields, run_keys)
    return [(namespace, ordinal, kind, encode(list(fields)))]
