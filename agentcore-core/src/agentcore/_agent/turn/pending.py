"""Finds the calls that are set aside: in a thread's journal, and by a label in the index of threads.

The label is for the threads that may have approvals without being "paused": those that have set a call aside,
and those whose pause a run has taken up. It is stored before what it stands for, and cleared only after that
has gone. So a crash may leave it on a thread that has no approvals, and never the other way round.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from agentcore._agent.graph_state import SET_ASIDE
from agentcore._agent.tool_step.approvals import Approval
from agentcore._agent.tool_step.effects import effect_key, inner_calls_key
from agentcore._agent.tool_step.inner_records import inner_calls_among
from agentcore._agent.tool_step.set_aside import SetAsideCall, approvals_of, entries_of, has_started, merge
from agentcore._contract.messages import ToolCall
from agentcore._journal.log.entries import Outcome
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.log.labels import LABEL_PREFIX
from agentcore._journal.log.writer import Log
from agentcore._kernel import Task
from agentcore.checkpoint._overview import is_being_written
from agentcore.errors import ThreadBusyError

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo

PENDING_LABEL = f"{LABEL_PREFIX}pending"
"""The key of a thread's metadata that is True while it may have approvals without being paused."""


def set_aside_approvals(saver: BaseCheckpointSaver, thread: str) -> tuple[Approval, ...]:
    """Read the approvals that a thread has set aside. They are no interrupts, since no run waits for them."""
    head = CheckpointReader(saver, str(thread), "", lenient=True).newest()
    if head is None:
        return ()
    entries = _entries_at(head)
    has_claims = any(entry["claimed_by"] for entry in entries)
    unstarted = _unstarted_calls(head) if has_claims and not is_being_written(saver, str(thread)) else ()
    return approvals_of((entry for entry in entries if entry["claimed_by"] in ("", *unstarted)), thread)


def set_aside_times(state: Mapping[str, Any]) -> dict[str, float]:
    """When each call in a chat's state was set aside, in seconds since 1970, by its approval's id."""
    return {entry["approval"].id: entry["asked_at"] for entry in entries_of(state.get(SET_ASIDE))}


def open_inner_calls(saver: BaseCheckpointSaver, thread: str) -> list[ToolCall]:
    """Read the calls that tools have made in a thread's unfinished step. No message has them."""
    head = CheckpointReader(saver, str(thread), "", lenient=True).newest()
    return inner_calls_among(head.latest_effects()) if head else []


def _entries_at(head: StoredCheckpoint) -> list[SetAsideCall]:
    """The entries at a checkpoint, with what the finished tasks of its step have written."""
    calls = head.image().values(lenient=True).get(SET_ASIDE)
    finished = [task for task in head.notes.tasks.values() if task.status == "done"]
    for task in sorted(finished, key=lambda task: task.send_index or 0):
        for key, write in Outcome(*task.detail).writes:
            if key == SET_ASIDE:
                calls = merge(calls, write)
    return entries_of(calls)


def _unstarted_calls(head: StoredCheckpoint) -> list[str]:
    """The ids of the calls that a run has left open, and whose tools have certainly not started."""
    if head.notes.asked:
        return []
    queue = head.image().values(lenient=True).get("agent_queued_calls", ())
    task_inputs = [
        *(send.arg for send, *_ in head.agenda.sends),
        *(each for batch in queue for each in batch),
    ]
    started = {effect.key for effect in head.latest_effects() if has_started(effect)}
    calls = (each["call"] for each in task_inputs)
    return [call.id for call in calls if started.isdisjoint((effect_key(call), inner_calls_key(call)))]


def label_from_task(task: Task, *, has_calls: bool) -> None:
    """Label the thread of a run, ahead of its next record. On workers, the run's caller does that."""
    log = task.run.journal.log
    if log and (has_calls or is_labelled(log.info)):
        log.relabel({PENDING_LABEL: has_calls})


def is_labelled(info: ThreadInfo | None) -> bool:
    return info is not None and info.metadata.get(PENDING_LABEL) is True


def clear_label(saver: BaseCheckpointSaver, thread: str) -> None:
    """Clear the label of a thread that workers have run, unless something waits or another run has it."""
    with suppress(ThreadBusyError), closing(Log(saver, thread)) as log:
        head = CheckpointReader(saver, thread, "", lenient=True).newest()
        if log.info and head and not (_entries_at(head) or head.notes.all_open_questions()):
            saver.put_thread(log.info._replace(metadata={**log.info.metadata, PENDING_LABEL: False}))
