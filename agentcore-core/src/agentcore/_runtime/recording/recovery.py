"""Tells how a thread's last run ended, and whether a call is that run's caller trying again.

A caller that got no result sends its input again. Started afresh, the run would repeat what it has done, so
it is continued instead.
"""

from __future__ import annotations

import sys
import warnings
from enum import Enum, auto
from typing import Any

from agentcore._journal.log import entries
from agentcore._journal.log.history import StoredCheckpoint
from agentcore._journal.log.resumptions import resumptions_of
from agentcore._journal.log.runs import checkpoints_of_run, opening_of_run
from agentcore._journal.log.writer import Log
from agentcore._journal.values.codec import skim
from agentcore._runtime.tasks.ids import fingerprint, looks_derived
from agentcore._types.controls import Command, UnknownEffect


class Ending(Enum):
    """How a thread's last run ended."""

    FINISHED = auto()
    PAUSED = auto()
    """At its own questions or breakpoints, which its caller has been told of."""
    SUSPENDED = auto()
    """Paused for another reason: an effect's outcome is unknown, or an operator has paused its job."""
    CUT_SHORT = auto()
    """It crashed, failed or was stopped."""


def ending_of(log: Log, head: StoredCheckpoint | None) -> Ending:
    """How the last run of the log's thread ended. Ask before the log has written anything."""
    info = log.info
    last = log.last_read
    if head is None or last is None or info is None or info.status == "finished":
        return Ending.FINISHED
    note = head.note_records[-1] if head.note_records else None
    # A claim on all tasks ends a job that was cancelled, paused by an operator, or lost.
    has_job_ended_early = note is not None and note.kind == entries.CLAIM and not skim(note.body)
    if not head.has_work():
        # The run reached its end. Unless that was kept from its caller, the status is of something later.
        is_unreported = log.has_crashed_run() or has_job_ended_early or info.status == "failed"
        return Ending.CUT_SHORT if is_unreported else Ending.FINISHED
    if info.status != "paused":
        return Ending.CUT_SHORT
    is_just_reconciled = note is not None and note.kind == entries.EFFECT
    questions = head.notes.all_open_questions()
    has_unknown_effect = any(isinstance(question.value, UnknownEffect) for question in questions)
    if has_job_ended_early or is_just_reconciled or has_unknown_effect:
        return Ending.SUSPENDED
    return Ending.PAUSED


def is_sent_again(input: Any, start: StoredCheckpoint, head: StoredCheckpoint, ending: Ending) -> bool:
    """Whether the head's run is unfinished, and has had this input. `start` is where the call would start."""
    if input is None or ending is Ending.FINISHED:
        return False
    if isinstance(input, Command):
        # After a pause, an equal answer is meant for the next question.
        return ending is Ending.CUT_SHORT and start is head and _is_latest_command(input, head)
    opening = opening_of_run(head)
    if opening is None or (start is not head and start.ordinal != opening.parent):
        return False
    digest = input_digest(input)
    return bool(digest) and digest == input_digest(opening.input)


def input_digest(input: Any) -> str:
    """A digest that an input shares with the same one sent again. It is empty if it cannot be stored."""
    if isinstance(input, Command):
        input = vars(input)
    if messages := sys.modules.get("langchain_core.messages.base"):
        input = _without_made_up_ids(input, messages.BaseMessage)
    return fingerprint(input)


def warn_of_unknown_effects(head: StoredCheckpoint) -> None:
    """Warn if a new input leaves behind an effect of the head's step whose outcome is unknown."""
    if unknown := [effect.key for effect in head.latest_effects() if effect.status == "started"]:
        warnings.warn(
            f"The new input on thread {head.reader.thread!r} leaves behind {', '.join(map(repr, unknown))}, "
            "which was cut off and may have happened. To settle such an effect, continue with None first.",
            stacklevel=2,
        )


def _is_latest_command(command: Command[Any], head: StoredCheckpoint) -> bool:
    """Whether the run was given it, and has not paused since."""
    if head.notes.rejected and command.update is None and not command.goto:
        return False  # The question is open again, and takes any answer.
    for saved in checkpoints_of_run(head):
        for resumption in resumptions_of(saved).values():
            if resumption.command:
                return resumption.command == input_digest(command)
            if resumption.was_paused:
                return False
    return False


def _without_made_up_ids(value: Any, message_type: type[Any], depth: int = 4) -> Any:
    """The value, without those ids of langchain-core's messages that the caller did not choose.

    That library gives each new message a random one. Where it does not, `add_messages` names it in place.
    """
    if isinstance(value, message_type):
        is_made_up = looks_derived(value.id) or str(value.id).startswith("lc_")
        return {**vars(value), "id": None if is_made_up and value.type != "remove" else value.id}
    if depth == 0:
        return value
    if isinstance(value, (list, tuple)):
        return [_without_made_up_ids(item, message_type, depth - 1) for item in value]
    if isinstance(value, dict):
        return {key: _without_made_up_ids(item, message_type, depth - 1) for key, item in value.items()}
    if fields := getattr(value, "__dataclass_fields__", None) or getattr(value, "__pydantic_fields__", None):
        state = {name: getattr(value, name, None) for name in fields}
        return [type(value).__name__, _without_made_up_ids(state, message_type, depth)]
    return value
