"""Reads where a thread stands, and settles its unknown effects, without its graph or its classes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import descriptions, entries
from agentcore._journal.log.actions import effect_drafts
from agentcore._journal.log.entries import EffectEntry
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint, TaskKey
from agentcore._journal.log.records import DISPATCHED, Scalar, ThreadInfo
from agentcore._journal.log.writer import Log, has_writer
from agentcore._journal.values.codec import encode
from agentcore._journal.verifying import no_such_thread
from agentcore._types.controls import Interrupt, Reconciled, UnknownEffect
from agentcore.checkpoint._plain_knowledge import with_plain_knowledge
from agentcore.constants import START
from agentcore.errors import ResumeError

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage

_NONE_IN_STEP = (
    "It has none in its unfinished step. For a call that a chat has moved past, use the agent's reconcile, "
    "or give agentcore threads reconcile a key that agentcore threads show lists."
)


@dataclass(frozen=True)
class ThreadOverview:
    """A thread at its newest checkpoint. An object whose class is not imported is a `StoredObject`."""

    thread_id: str
    status: str
    """As in `list_threads`."""
    metadata: dict[str, Scalar]
    checkpoint_id: str
    step: int
    created_at: str
    values: dict[str, Any]
    """As committed. The writes of an unfinished step need the graph's reducers, and are left out."""
    next: tuple[str, ...]
    """The nodes of the next step that have not finished."""
    errors: tuple[tuple[str, str], ...]
    """The node, and the repr of the exception, of each of those that failed."""
    interrupts: tuple[Interrupt, ...]
    """The open questions, other than those about `unknown_effects`."""
    unknown_effects: tuple[UnknownEffect, ...]
    answers: tuple[Any, ...]
    """Those that the next step's questions have been given."""


def is_being_written(saver: Storage, thread: str) -> bool | None:
    """Whether a run has the thread, here, elsewhere or on workers. None if the saver cannot tell."""
    if has_writer(saver, thread):
        return True
    info = saver.get_thread(thread)
    if info and info.status == DISPATCHED:
        return True
    return saver.is_locked(thread)


def with_true_status(saver: Storage, info: ThreadInfo) -> ThreadInfo:
    """The entry, with "crashed" for "running" if no run holds the thread any more."""
    if info.status != "running" or is_being_written(saver, info.id) is not False:
        return info
    # A run writes its status before it lets go, so one that has only just ended has changed the entry.
    latest = saver.get_thread(info.id) or info
    return info._replace(status="crashed") if latest == info else latest


def read_thread(saver: Storage, thread: str, *, with_values: bool) -> ThreadOverview:
    """Describe a thread at its newest checkpoint. Raises JournalError if there is none."""
    head = CheckpointReader(saver, thread, "", lenient=True).newest()
    info = saver.get_thread(thread)
    if head is None or info is None:
        raise no_such_thread(thread)
    settled = head.notes.tasks
    done = {key for key, task in settled.items() if task.status == "done"}
    return ThreadOverview(
        thread_id=thread,
        status=with_true_status(saver, info).status,
        metadata=dict(info.metadata),
        checkpoint_id=head.id,
        step=head.header.step,
        created_at=descriptions.time_of(head),
        values=with_plain_knowledge(head.image().values(lenient=True)) if with_values else {},
        next=tuple(node for node, index in planned_tasks(head) if (node, index) not in done),
        errors=tuple((task.node, task.detail) for task in settled.values() if task.status == "failed"),
        interrupts=tuple(
            each for each in head.notes.all_open_questions() if not isinstance(each.value, UnknownEffect)
        ),
        # While a run goes on, an intent without a result is an effect in progress.
        unknown_effects=() if is_being_written(saver, thread) else tuple(_cut_off(head)),
        answers=tuple(head.notes.answers.values()),
    )


def reconcile(saver: Storage, thread: str, effect: UnknownEffect | str, verdict: Reconciled) -> UnknownEffect:
    """Record the verdict on an unknown effect, and return which effect that was."""
    with closing(Log(saver, thread)) as log:
        head = CheckpointReader(saver, thread, "", lenient=True).newest()
        if head is None:
            raise no_such_thread(thread)
        cut_off = _cut_off(head)
        chosen = _choose(thread, list(cut_off), effect if isinstance(effect, str) else effect.idempotency_key)
        # The same records as a run writes when it is resumed with the verdict.
        questions = head.notes.all_open_questions()
        answered = [each for each in questions if _is_about(each, chosen)]
        status = "done" if verdict.done else "failed"
        end = cut_off[chosen]._replace(
            status=status, result=verdict.result, reconciled_by=str(verdict.by or "")
        )
        answers = [("", head.ordinal, entries.ANSWER, encode([each.id, verdict])) for each in answered]
        log.append([*answers, *effect_drafts(end, head.ordinal)], durable=False)
        log.close("paused" if len(questions) > len(answered) or len(cut_off) > 1 else "stopped")
    return chosen


def planned_tasks(head: StoredCheckpoint) -> Iterator[TaskKey]:
    """The tasks of the step after a checkpoint, Sends first."""
    agenda = head.agenda
    targets = [target for command in head.notes.commands for target in command.targets]
    sends = [*(send for send, *_ in agenda.sends), *(each for each in targets if not isinstance(each, str))]
    yield from ((send.node, index) for index, send in enumerate(sends))
    nodes = [*agenda.triggered, *agenda.released, *(each for each in targets if isinstance(each, str))]
    yield from ((node, None) for node in dict.fromkeys([START] * len(agenda.inputs) + nodes))


def _is_about(question: Interrupt, effect: UnknownEffect) -> bool:
    return (
        isinstance(question.value, UnknownEffect) and question.value.idempotency_key == effect.idempotency_key
    )


def _cut_off(head: StoredCheckpoint) -> dict[UnknownEffect, EffectEntry]:
    """The effects of the head's step that have an intent and no end."""
    return {
        UnknownEffect(entry.key, entry.node, entry.idempotency_key, entry.is_delegated): entry
        for entry in head.latest_effects()
        if entry.status == "started"
    }


def _choose(thread: str, effects: list[UnknownEffect], name: str) -> UnknownEffect:
    matches = [effect for effect in effects if name in (effect.key, effect.idempotency_key)]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(f"{effect.key!r} ({effect.idempotency_key})" for effect in matches or effects)
    if matches:
        raise ResumeError(f"Thread {thread!r} has several such effects. Give an idempotency key: {listed}.")
    advice = f"The unknown ones are {listed}." if effects else _NONE_IN_STEP
    raise ResumeError(f"Thread {thread!r} has no effect {name!r} with an unknown outcome. {advice}")
