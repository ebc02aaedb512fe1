"""Runs a tool call as an effect, and reads what earlier runs have recorded of it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.approvals import Approval, Decision
from agentcore._agent.tool_step.inner_agents import has_acted, is_agent, passes_errors_on
from agentcore._contract.messages import ToolCall
from agentcore._contract.tools import Tool
from agentcore._journal.log.entries import EffectEntry
from agentcore._kernel import Task, current_task
from agentcore._runtime.tasks.effects import Effect
from agentcore._runtime.tasks.questions import next_answer

T = TypeVar("T")

INNER_CALLS_PREFIX = "inner call of "


def effect_key(call: ToolCall) -> str:
    """The key under which the journal records a call's effect."""
    return f"{call.name}:{call.id}"


def inner_calls_key(call: ToolCall) -> str:
    """The key of the notes of each call that this one's tool makes."""
    return INNER_CALLS_PREFIX + effect_key(call)


def earlier_decision(task: Task) -> Decision | None:
    """The decision that an approval would now be given, if an earlier run of the task has asked."""
    answer = next_answer(task)
    return answer if isinstance(answer, Decision) else None


def run_as_effect(
    mode: Mode, tool: Tool, call: ToolCall, work: Callable[[], Awaitable[T]], keeps_result: bool = True
) -> Awaitable[T]:
    """Do `work` as the call's effect: once it has returned, a re-run of the node gets the same result.

    The journal stores that result, so let `work` return the tool message and not the tool's own value.
    """
    if (task := current_task.get()) is None:
        return work()
    return mode.perform(tool_effect(task, tool, call, keeps_result=keeps_result), work)


def tool_effect(
    task: Task, tool: Tool, call: ToolCall, *, action: str = "", keeps_result: bool = True
) -> Effect:
    """The task's next effect for that call."""
    return Effect(
        task,
        effect_key(call),
        safe_to_repeat=tool.safe_to_repeat,
        is_composite=is_agent(tool) and not action,
        can_lose_answer=bool(action) or not passes_errors_on(tool),
        keeps_result=keeps_result,
        action=action,
        stage="tool",
        name=call.name,
        subject=tool,
        input=call,
    )


def was_begun(task: Task, call: ToolCall) -> bool:
    """Whether the step's records show that the call was started, or that its approval was asked for.

    A tool that is safe to repeat leaves no record of its start. The model may call that one again.
    """
    if has_effect(task, call):
        return True
    key = effect_key(call)
    asked = (question.value for question in task.run.ledger.earlier_questions())
    return any(isinstance(each, Approval) and effect_key(each.call) == key for each in asked)


def has_effect(task: Task, call: ToolCall) -> bool:
    """Whether the step has a record of the call's own work, or of a call that its tool has made."""
    keys = (effect_key(call), inner_calls_key(call))
    histories = list(task.run.ledger.effects.values())  # The step's other tasks add to them meanwhile.
    return any(history and history[0].key in keys for history in histories)


def last_execution(task: Task, call: ToolCall) -> EffectEntry | None:
    """What earlier runs of the task recorded of the call, if anything.

    This uses up the call's effects, so call it in place of `run_as_effect`.
    """
    last = None
    # Middleware may have retried, and each try is an effect.
    while entry := Effect(task, effect_key(call), safe_to_repeat=True).last_entry:
        last = entry
    if last is None or not _is_unfinished_agent(task, last):
        return last
    if has_acted(task):  # Nothing will continue the agent now, and nothing tells its caller what it has done.
        return last._replace(status="started")
    return last._replace(status="failed") if last.status == "entered" else last


def _is_unfinished_agent(task: Task, last: EffectEntry) -> bool:
    """Whether the effect is an inner agent that was cut off, or that waits for an answer."""
    intent = task.run.ledger.effects[last.identity][0]
    return intent.status == "entered" and last.status in ("entered", "paused")
