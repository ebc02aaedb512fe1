"""Tells how a thread's last run ended, and whether a call is that run's caller trying again.

A caller that got no result sends its input again. Started afresh, the run would repeat what it has done, so
it is continued instead.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from agentcore._controls import Command, UnknownEffect
from agentcore._journal import entries
from agentcore._journal.codec import decode, skim
from agentcore._journal.history import Saved, Trail
from agentcore._journal.log import Log
from agentcore._journal.resumptions import resumptions_of
from agentcore._runtime.questions import looks_derived
from agentcore._runtime.scope import fingerprint


class Ending(Enum):
    """How a thread's last run ended."""

    FINISHED = auto()
    PAUSED = auto()
    """At its own questions or breakpoints, which its caller has been told of."""
    SUSPENDED = auto()
    """Paused for another reason: an effect's outcome is unknown, or an operator has paused its job."""
    CUT_SHORT = auto()
    """It crashed, failed or was stopped."""


def ending_of(log: Log, head: Saved | None) -> Ending:
    """Ask before the log has written anything."""
    info, last = log.info, log.last_read
    if head is None or last is None or info is None or info.status == "finished":
        return Ending.FINISHED
    # A claim on all tasks ends a job that was cancelled, paused by an operator, or lost.
    is_job_ended_early = last.kind == entries.CLAIM and not skim(last.body)
    if not head.has_work():
        # The run reached its end. Unless that was kept from its caller, the status is of something later.
        has_crashed = info.status == "running" and info.sequence < last.sequence
        is_unreported = has_crashed or is_job_ended_early or info.status == "failed"
        return Ending.CUT_SHORT if is_unreported else Ending.FINISHED
    if info.status != "paused":
        return Ending.CUT_SHORT
    is_just_reconciled = last.kind in (entries.EFFECT, entries.ACTION)
    has_unknown_effect = any(
        isinstance(each.value, UnknownEffect) for each in head.notes.all_open_questions()
    )
    return (
        Ending.SUSPENDED if is_job_ended_early or is_just_reconciled or has_unknown_effect else Ending.PAUSED
    )


def is_sent_again(input: Any, start: Saved, head: Saved, ending: Ending) -> bool:
    """Whether the head's run is unfinished, and has had this input. `start` is where the call would start."""
    if input is None or ending is Ending.FINISHED:
        return False
    if isinstance(input, Command):
        # After a pause, an equal answer is meant for the next question.
        return ending is Ending.CUT_SHORT and start is head and _is_latest_command(input, head)
    *_, first = _checkpoints_of_run(head)
    if _ends_earlier_work(first, head):
        return False
    if start is not head and start.ordinal != first.header.parent:
        return False
    digest = digest_of(input)
    return bool(digest) and digest in map(digest_of, _inputs_at(first))


def digest_of(input: Any) -> str:
    """Equal for an input and the same one sent again, and empty for one that cannot be stored."""
    if isinstance(input, Command):
        input = vars(input)
    if messages := sys.modules.get("langchain_core.messages.base"):
        input = _without_made_up_ids(input, messages.BaseMessage)
    return fingerprint(input)


def warn_of_unknown_effects(head: Saved) -> None:
    """For a new input, which leaves the head's step behind."""
    if unknown := [effect.key for effect in head.latest_effects() if effect.status == "started"]:
        warnings.warn(
            f"The new input on thread {head.trail.thread!r} leaves behind {', '.join(map(repr, unknown))}, "
            "which was cut off and may have happened. To settle such an effect, continue with None first.",
            stacklevel=2,
        )


def _is_latest_command(command: Command[Any], head: Saved) -> bool:
    """Whether the run was given it, and has not paused since."""
    if head.notes.rejected and command.update is None and not command.goto:
        return False  # The question is open again, and takes any answer.
    for saved in _checkpoints_of_run(head):
        for resumption in resumptions_of(saved).values():
            if resumption.command:
                return resumption.command == digest_of(command)
            if resumption.was_paused:
                return False
    return False


def _checkpoints_of_run(head: Saved) -> Iterator[Saved]:
    """Newest first, back to where the work began: at an input, at a fork, or at the end of earlier work."""
    saved = head
    yield saved
    while saved.header.parent and not (_has_input(saved) or _ends_earlier_work(saved, head)):
        parent, gap = saved.trail.require(saved.header.parent), saved.header.gap
        is_fork_of_older = gap and gap != parent.header.gap and gap[0] != gap[1]
        if is_fork_of_older:
            return
        saved = parent
        yield saved


def _ends_earlier_work(saved: Saved, head: Saved) -> bool:
    """Whether a run finished there, and an edit or a Command then gave the thread more to do."""
    return not saved.has_agenda() and (saved is not head or bool(saved.notes.commands))


def _has_input(saved: Saved) -> bool:
    opening = saved.header.unsaved_opening
    return opening[0] == "input" if opening else saved.header.source == "input"


def _inputs_at(saved: Saved) -> list[Any]:
    """The input that a checkpoint was made for, if any. A class that is gone must not stop a new input."""
    if not _has_input(saved):
        return []
    if opening := saved.header.unsaved_opening:
        return [decode(opening[1], lenient=True)]
    trail = Trail(saved.trail.storage, saved.trail.thread, "", saved.ordinal, lenient=True)
    return list(trail.require(saved.ordinal).agenda.inputs)


def _without_made_up_ids(value: Any, message_type: type[Any], depth: int = 4) -> Any:
    """Ids that the caller did not choose tell nothing of langchain-core's messages.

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
