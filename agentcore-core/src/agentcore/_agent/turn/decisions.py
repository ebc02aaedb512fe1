"""Makes a run's request and input from an answer: a decision on a call, or what a question has asked for.

An answer can be used only once, so whatever would fail the run is checked here, before anything is stored.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from agentcore._agent.conversation.extras import DECISION, with_extra
from agentcore._agent.conversation.history import changes_for, last_turn
from agentcore._agent.conversation.notices import notice_message
from agentcore._agent.definition import ResolvedAgent
from agentcore._agent.graph_state import SET_ASIDE, ToolTaskInput
from agentcore._agent.tool_step.approvals import Approval, Decision, check_in_time
from agentcore._agent.tool_step.context_binding import CallerValues
from agentcore._agent.tool_step.former_names import tool_once_named
from agentcore._agent.tool_step.repeats import approval_labels
from agentcore._agent.tool_step.set_aside import SetAsideCall
from agentcore._agent.turn.state import AnswerRequest, Turn
from agentcore._agent.turn.stored_thread import StoredThread
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.messages import Message, ToolCall, as_messages
from agentcore._journal.log.records import Scalar
from agentcore._runtime.tasks.ids import derive_id
from agentcore.errors import ResumeError
from agentcore.types import Command


class AnswerRun(NamedTuple):
    """The run that an answer leads to."""

    request: AnswerRequest
    input: Command[Any] | dict[str, Any] | None
    """None if a run that crashed has already taken the answer, so that its turn only has to be finished."""
    labels: Mapping[str, Scalar] = EMPTY_DICT
    """For the thread, by which its user's other threads find the calls that the answer approves."""


def decision_in(answer: Decision | Command[Any], thread: StoredThread) -> Decision | Command[Any]:
    """The answer, or the bare decision if it is a Command that only decides a call which is set aside."""
    resume = None if isinstance(answer, Decision) else answer.resume
    if isinstance(resume, dict) and len(resume) == 1:
        [(id, decision)] = resume.items()
        if isinstance(decision, Decision) and decision.id == id and thread.set_aside_call(id):
            return decision
    return answer


def answer_paused_turn(thread: StoredThread, turn: Turn, answer: Decision | Command[Any]) -> AnswerRun:
    """The run that gives a paused turn its answer."""
    messages = as_messages(thread.values.get("messages", ()))
    with_calls = (index for index, message in enumerate(messages) if message.tool_calls)
    asked_index = max(with_calls, default=0)
    agent = turn.agent_after(messages[:asked_index])  # Not after a handoff beside the waiting call.
    values = CallerValues(turn.context)
    paused = thread.paused_approvals
    # Anyone may reject a call, but the rest of the turn must not act for whoever that was.
    has_other_context = any(values.differing_keys(each.binding, each.call) for each in paused)
    request = AnswerRequest(forbids_tools=has_other_context)
    if not isinstance(answer, Decision):
        _check_decisions_in_time(answer.resume, paused, turn.sent_at)
        return AnswerRun(request, answer, _labels_for(answer.resume, thread))
    approval = next((each for each in paused if answer.id in ("", each.id)), None)
    if approval is None and thread.has_crashed_after(answer):
        calls = thread.calls_beside(answer)
        has_other_context = all(values.differing_keys(answer.binding, call) for call in calls)
        return AnswerRun(AnswerRequest(forbids_tools=has_other_context), None)
    if approval is None:
        raise _settled_error(thread)
    if answer.approved:
        check_in_time(approval, turn.sent_at)
    # Otherwise it is an inner agent's.
    is_own_call = any(
        call in messages[asked_index].tool_calls for call in (approval.call, approval.outer_call)
    )
    if answer.approved and answer.id and is_own_call:
        _check_can_run(agent, approval, answer, values)
    resume = {answer.id: answer} if answer.id else answer
    return AnswerRun(request, Command(resume=resume), _labels_for(resume, thread))


def _labels_for(resume: object, thread: StoredThread) -> dict[str, Scalar]:
    """The labels for the paused calls that a Command's answers approve."""
    labels: dict[str, Scalar] = {}
    for approval in thread.paused_approvals:
        answer = resume.get(approval.id) if isinstance(resume, dict) else resume
        if isinstance(answer, Decision) and answer.digest == approval.digest:
            labels |= approval_labels(approval, answer, approval.call, thread.metadata)
    return labels


def _check_decisions_in_time(resume: object, paused: tuple[Approval, ...], sent_at: float | None) -> None:
    """Raise if a Command's answers approve a call that has expired."""
    for approval in paused:
        answer = resume.get(approval.id) if isinstance(resume, dict) else resume
        if isinstance(answer, Decision) and answer.approved:
            check_in_time(approval, sent_at)


def check_decision(thread: StoredThread, turn: Turn, decision: Decision) -> None:
    """Raise if the decision could not be carried out. The thread may be running."""
    entry = thread.set_aside_call(decision.id)
    if entry is None:
        answer_paused_turn(thread, turn, decision)
    else:
        _check_set_aside_call(turn, entry, decision)


def _check_set_aside_call(turn: Turn, entry: SetAsideCall, decision: Decision) -> None:
    if decision.approved is True:
        approval = entry["approval"]
        check_in_time(approval, turn.sent_at)
        _check_can_run(turn.agent_named(entry["speaker"]), approval, decision, CallerValues(turn.context))


def has_crashed_with(thread: StoredThread, decision: Decision) -> bool:
    """Whether the latest turn is this very decision's, on a call that was set aside, and can go on."""
    turn_messages = last_turn(thread.values.get("messages", ()))
    is_its_turn = bool(turn_messages) and turn_messages[0].extra.get(DECISION) == _record_of(decision)
    return is_its_turn and thread.has_crashed_cleanly


def decide_set_aside_call(thread: StoredThread, turn: Turn, decision: Decision) -> AnswerRun:
    """The run that begins a turn for the decision on a call that is set aside."""
    entry = thread.set_aside_call(decision.id)
    if entry is None or not any(each.id == decision.id for each in thread.pending):
        thread.check_not_running()
        raise _settled_error(thread)
    approval = entry["approval"]
    if decision.digest != approval.digest:
        raise ResumeError(f"That decision is about another call, so this one to {approval.name} still waits.")
    thread.check_not_paused("decision")
    turn.agent_after(thread.values["messages"])  # Fail for a missing context before any change.
    _check_set_aside_call(turn, entry, decision)

    thread.abandon_open_calls()
    # Only a run, which holds the lock, can tell for certain that an earlier decision's tool has not started.
    entry = thread.set_aside_call(decision.id)
    if entry is None or entry["claimed_by"]:
        raise _settled_error(thread)
    if decision.approved is True:
        return _approval_run(thread, turn, entry, decision)
    has_other_context = bool(CallerValues(turn.context).differing_keys(approval.binding, approval.call))
    return AnswerRun(
        AnswerRequest(forbids_tools=has_other_context), _rejection_input(thread, entry, decision)
    )


def _approval_run(thread: StoredThread, turn: Turn, entry: SetAsideCall, decision: Decision) -> AnswerRun:
    """The run that claims the call, and makes it anew: providers take a result only right after a call."""
    approval = entry["approval"]
    id = f"call_{derive_id(approval.id, thread.access.last_sequence)[:24]}"
    call = ToolCall(id=id, name=approval.name, args=approval.args if decision.args is None else decision.args)
    notice = (
        f"A reviewer has approved your earlier call to {approval.name}, so it runs now. "
        "Tell the user what came of it."
    )
    shown = approval._preview_digest if decision.args is None else ""  # Nobody saw the preview of an edit.
    task_input: ToolTaskInput = {
        "call": call,
        "ask": True,
        "note": approval.note,
        "refusal": "",
        "speaker": entry["speaker"],
        "sets_aside": not turn.may_approve,
        "decided": {
            "waiting": entry,
            "decision": replace(decision, note=approval.note, binding=approval.binding, preview_digest=shown),
        },
    }
    input = {
        "messages": [*_opening(thread, notice, decision), Message("assistant", tool_calls=[call])],
        SET_ASIDE: {entry["key"]: {**entry, "claimed_by": id}},
        "agent_queued_calls": [[task_input]],
        "agent_spent": {},
    }
    labels = approval_labels(approval, decision, call, thread.metadata)
    return AnswerRun(AnswerRequest(forbids_tools=False), input, labels)


def _rejection_input(thread: StoredThread, entry: SetAsideCall, decision: Decision) -> dict[str, Any]:
    """The input that drops the call, and tells the model."""
    approval = entry["approval"]
    arguments = json.dumps(approval.args, ensure_ascii=False, default=str)
    reason = f" The reason: {decision.reason}" if decision.reason else ""
    notice = (
        f"Your earlier call to {approval.name} with {arguments} was rejected, and did not run.{reason}\n"
        "Tell the user."
    )
    return {
        "messages": _opening(thread, notice, decision),
        SET_ASIDE: {entry["key"]: None},
        "agent_spent": {},
    }


def _opening(thread: StoredThread, notice: str, decision: Decision) -> list[Message]:
    """The messages that begin a decision's turn."""
    message = with_extra(notice_message(notice), {DECISION: _record_of(decision)})
    return changes_for(message, thread.snapshot)


def _record_of(decision: Decision) -> dict[str, Any]:
    """What a notice records of its decision."""
    terms = json.dumps([decision.digest, decision.reason, decision.args], sort_keys=True, default=repr)
    return {"id": decision.id, "approved": decision.approved, "by": decision.by, "terms": derive_id(terms)}


def _check_can_run(
    agent: ResolvedAgent, approval: Approval, decision: Decision, values: CallerValues
) -> None:
    """Raise unless the approved call has its tool, its context, and arguments that fit."""
    call = approval.call
    tool = agent.tool_for(call.name, approval.outer_call) or tool_once_named(call.name, agent.tools)
    if tool is None:
        raise ResumeError(
            f"{call.name} is not on offer here, so the call still waits. "
            "Approve it with the context that it needs, or reject it."
        )
    values.check(approval.binding, call)
    if decision.args is not None:
        tool.parse(decision.args)


def _settled_error(thread: StoredThread) -> ResumeError:
    return ResumeError(
        f"That call is settled: it was decided or withdrawn, and no longer waits on {thread.name!r}. "
        "If the turn failed after that, regenerate(thread) continues it."
    )
