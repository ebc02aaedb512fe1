"""The calls of a reply that wait for its earlier ones: around a sequential tool, or after a handoff.

Each batch of calls is a step of the graph, and the model's node starts the next. The queue is in the state,
and a batch leaves it in the write that makes its tasks. So the order holds across a pause, a crash and
workers, and a call that is still queued has certainly not run.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from agentcore._agent.conversation.extras import HANDOFF, latest_handoff
from agentcore._agent.conversation.tool_messages import error_message
from agentcore._agent.conversation.unknown_outcomes import has_unknown_outcome, unknown_outcome
from agentcore._agent.definition import ResolvedAgent
from agentcore._agent.graph_state import SET_ASIDE, CallQueue, ChatState, ToolTaskInput
from agentcore._agent.model_step.next_steps import RewriteHistory, RunTools
from agentcore._agent.tool_step.batches import in_batches
from agentcore._agent.tool_step.set_aside import is_set_aside, released, waiting_reply
from agentcore._agent.turn.events import result_event
from agentcore._agent.turn.state import Turn, keep_result_on_replay
from agentcore._contract.messages import Message, ToolCall
from agentcore._kernel import Task
from agentcore.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage

_NEVER_BEGUN = "The turn was stopped while this call waited for earlier ones, so it did not run."
_AFTER_CUT_OFF = "An earlier call of this reply was cut off and may still be running, so this did not run."
_AFTER_SET_ASIDE = "An earlier call of this reply waits for a reviewer, so this one did not run."
_OTHER_CONTEXT = "The turn was continued for someone else, so this call did not run."


def start_calls(agent: ResolvedAgent, update: ChatState, tool_tasks: Sequence[ToolTaskInput]) -> RunTools:
    """Run the first batch of a reply's calls, and queue the others.

    Each handoff but the first runs alone, since it must know whether an earlier one has succeeded.
    """
    runs_alone = []
    has_handoff = False
    for task_input in tool_tasks:
        name = task_input["call"].name
        is_handoff = name in agent.handoff_targets
        runs_alone.append(name in agent.sequential_tools or (is_handoff and has_handoff))
        has_handoff |= is_handoff
    first, *queue = in_batches(tool_tasks, runs_alone)
    return RunTools({**update, "agent_queued_calls": queue} if queue else update, first)


def continue_calls(
    task: Task, turn: Turn, history: list[Message], queue: CallQueue
) -> RunTools | RewriteHistory:
    """Run the next batch of the queue, or tell the model why its calls do not run."""
    open_calls, results, end = _latest_calls(history)
    queued = _calls_in(queue)
    if end < len(history) or open_calls != queued:  # A new message or an edit has ended the turn.
        update = abandon_calls(queue)
        replies = {reply.tool_call_id: reply for reply in update["messages"]}
        history[end:end] = [replies.get(call.id) or unknown_outcome(call) for call in open_calls]
        return RewriteHistory({**update, "messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *history]})
    if turn.forbids_tools:
        keep_result_on_replay(task)
        return _skip(task, turn, queued, _OTHER_CONTEXT, [])
    if any(map(has_unknown_outcome, results)):
        return _skip(task, turn, queued, _AFTER_CUT_OFF, [])
    if any(map(is_set_aside, results)):
        return _skip(task, turn, queued, _AFTER_SET_ASIDE, [])
    batch, *rest = queue
    call = batch[0]["call"]
    if "decided" in batch[0]:  # No model has made this call, so no stream has had it.
        turn.emit(task, call)
    winner = latest_handoff(results)
    if winner and call.name in turn.agent_named(batch[0]["speaker"]).handoff_targets:
        reason = f"An earlier call has handed the conversation to {winner.extra[HANDOFF]}, so this did not."
        return _skip(task, turn, [call], reason, rest)
    return RunTools({"agent_queued_calls": rest}, batch)


def abandon_calls(queue: CallQueue) -> ChatState:
    """The update that replies to all the queued calls without running them."""
    first = queue[0][0]
    if decided := first.get("decided"):  # Such a call is alone in its queue.
        replies = [waiting_reply(first["call"])]
        return {"messages": replies, "agent_queued_calls": [], SET_ASIDE: released(decided)}
    replies = [error_message(call, _NEVER_BEGUN) for call in _calls_in(queue)]
    return {"messages": replies, "agent_queued_calls": []}


def _skip(task: Task, turn: Turn, calls: Sequence[ToolCall], reason: str, rest: CallQueue) -> RewriteHistory:
    """Reply to calls without running them, and leave `rest` in the queue."""
    replies = [error_message(call, reason) for call in calls]
    for reply in replies:
        turn.emit(task, result_event(reply))
    return RewriteHistory({"messages": replies, "agent_queued_calls": rest})


def _calls_in(queue: CallQueue) -> list[ToolCall]:
    return [task_input["call"] for batch in queue for task_input in batch]


def _latest_calls(history: Sequence[Message]) -> tuple[list[ToolCall], list[Message], int]:
    """The model's latest calls that have no result, the results of its others, and the index after those."""
    start = len(history)
    while start and not history[start - 1].tool_calls:
        start -= 1
    calls = history[start - 1].tool_calls if start else ()
    answered = {message.tool_call_id for message in history[start:]}
    results = list(takewhile(lambda message: message.role == "tool", history[start:]))
    return [call for call in calls if call.id not in answered], results, start + len(results)
