"""Reads what a thread has done, without its graph or its classes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._journal.log.entries import EffectEntry
from agentcore._journal.log.history import CheckpointReader
from agentcore._journal.log.model_calls import call_in
from agentcore._journal.log.shapes import well_formed
from agentcore._journal.values.codec import decode
from agentcore._journal.values.kinds import StoredObject
from agentcore._journal.verifying import read_verified
from agentcore.checkpoint._overview import is_being_written
from agentcore.checkpoint._usage import RecordedModelCall, as_recorded

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage


@dataclass(frozen=True, kw_only=True)
class RecordedEffect:
    """A model call, tool call, `@task` or other effect, as the journal last has it."""

    id: str
    parent_id: str
    """Both as in its `Invocation`. The parent is a node, or another effect."""
    stage: str
    """"model", "tool" or "effect"."""
    key: str
    node: str
    status: str
    """"done", "failed", "paused", "running" or "unknown"."""
    result: Any
    """Of one that is done."""
    errors: tuple[str, ...]
    """The class and text of the exception of each try that failed or lost its answer."""
    safe_to_repeat: bool
    idempotency_key: str | None
    """Recorded only for one that is not safe to repeat."""
    checkpoint_id: str
    """Of the root's checkpoint in whose step it last ran."""
    microseconds: int | None
    """When its last try began, since 1970."""
    seconds: float | None
    """How long that took, if it ran to an end."""
    model_calls: tuple[RecordedModelCall, ...] = ()
    """Those that were made in it, over all of its tries. An inner agent's are in its own effects."""
    is_delegated: bool = False
    """Another system carries it out, at most once, and `idempotency_key` is the key that it has there."""
    is_reconciled: bool = False
    """It was cut off, and someone has said what became of it."""
    reconciled_by: str | None = None
    """Who last said what became of it, if it was cut off and they were named."""


def read_effects(saver: Storage, thread: str) -> list[RecordedEffect]:
    """Verify a thread, and list its effects in the order that they were first recorded."""
    was_running = is_being_written(saver, thread)  # A run may end, or begin, while the records are read.
    histories: dict[str, list[EffectEntry]] = {}
    places: dict[str, int] = {}
    calls: dict[str, list[RecordedModelCall]] = {}
    _, records, _ = read_verified(saver, thread)
    for record in records:
        if record.kind == entries.EFFECT:
            entry = EffectEntry(*well_formed(decode(record.body, lenient=True), record, thread))
            histories.setdefault(entry.identity, []).append(entry)
            places[entry.identity] = record.checkpoint
        elif record.kind == entries.MODEL_CALL and (call := call_in(record, thread)).invocation:
            calls.setdefault(call.invocation, []).append(as_recorded(call))
    unfinished = "running" if was_running or is_being_written(saver, thread) else "unknown"
    id_of = CheckpointReader(saver, thread, "").checkpoint_id
    effects = (summary_of(history, unfinished, id_of(places[key])) for key, history in histories.items())
    return [
        replace(each, model_calls=tuple(calls[each.id])) if each.id in calls else each for each in effects
    ]


def summary_of(history: list[EffectEntry], unfinished: str, checkpoint_id: str) -> RecordedEffect:
    """An effect as its entries leave it. One with only an intent gets the status `unfinished`."""
    last = history[-1]
    tried = next((each for each in reversed(history) if each.microseconds), last)
    return RecordedEffect(
        id=last.invocation,
        parent_id=last.parent,
        stage=last.stage,
        key=last.key,
        node=last.node,
        status=_status(last, unfinished),
        result=last.result if last.status == "done" else None,
        errors=tuple(_error(each.result) for each in history if _has_raised(each)),
        safe_to_repeat=not last.idempotency_key,
        idempotency_key=last.idempotency_key or None,
        is_delegated=last.is_delegated,
        checkpoint_id=checkpoint_id,
        microseconds=tried.microseconds or None,
        seconds=None if tried.duration is None else tried.duration / 1e6,
        is_reconciled=any(map(_is_verdict, history)),
        reconciled_by=next((each.reconciled_by for each in reversed(history) if each.reconciled_by), None),
    )


def _is_verdict(entry: EffectEntry) -> bool:
    """Whether the entry ends an effect that no try has ended. Each of those has a duration."""
    is_timed = bool(entry.stage)  # The earliest entries have neither a stage nor times.
    return (
        is_timed
        and bool(entry.idempotency_key)
        and entry.status in ("done", "failed")
        and entry.duration is None
    )


def _has_raised(entry: EffectEntry) -> bool:
    return entry.status in ("failed", "started") and bool(entry.result)


def _status(last: EffectEntry, unfinished: str) -> str:
    if last.status == "entered":  # Its own effects say what is unknown.
        return "running" if unfinished == "running" else "paused"
    return unfinished if last.status == "started" else last.status


def _error(encoded: bytes) -> str:
    error = decode(encoded, lenient=True)
    if isinstance(error, StoredObject):
        _, _, class_name = error.name.rpartition(":")
        arguments, _ = error.data
        return f"{class_name}: {arguments[0]}"
    return f"{type(error).__qualname__}: {error.args[0]}"
