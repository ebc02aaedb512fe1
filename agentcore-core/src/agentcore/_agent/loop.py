"""The graph of a chat agent: the model, then one task for each of its tool calls, then the model again."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Final, TypedDict

from agentcore._agent.calling import abandon_call, arun_call, error_message, run_call
from agentcore._agent.history import TOOL_FAILED, answer_lost_calls, unknown_outcome, with_distinct_call_ids
from agentcore._agent.prompts import Renderer
from agentcore._contract.errors import AgentCoreError
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest
from agentcore._contract.toolsets import Toolset
from agentcore._runtime.scope import running_task, scope_of
from agentcore.errors import JournalError, OutcomeUnknownError, ResumeError
from agentcore.graph import END, START, Command, Send, StateGraph, add_messages
from agentcore.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage
from agentcore.runtime import get_runtime

# Stored threads name these nodes, and the keys of the two schemas below.
MODEL: Final = "model"
TOOLS: Final = "tools"


class StepLimitError(AgentCoreError):
    """The model kept calling tools, and never answered. Every call has its result in the thread."""


class ChatState(TypedDict, total=False):
    messages: Annotated[list[Any], add_messages]
    """The conversation. The prompt is no part of it, so a new prompt applies to old threads."""
    variables: Annotated[dict[str, Any], operator.or_]
    steps: int
    """The model's replies in this turn."""
    unknown: Annotated[list[ToolCall], operator.add]
    """The calls that were cut off, until someone reconciles them."""


class CallOrder(TypedDict):
    """What a tool's task is sent. Whether to ask is settled here, so that no later process can skip it."""

    call: ToolCall
    ask: bool
    note: str


@dataclass(frozen=True, slots=True)
class Abandon:
    """As a run's context: answer the open calls without running them, and then stop."""

    reasons: Mapping[str, str]
    """What to tell the model, by the id of the task."""


@dataclass(frozen=True, slots=True)
class Failures:
    """As a run's context: keep tools' exceptions until their step is over, and then stop.

    A task that raised would cancel its siblings, and so one tool's bug could cut off another's payment.
    """

    errors: list[Exception] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ModelNode:
    model: Model
    render_prompt: Renderer
    tools: Toolset
    max_steps: int

    def invoke(self, state: ChatState, config: object = None) -> Command[str] | None:
        if _must_stop():
            return None
        step = _Step(self, state)
        return step.after(
            get_runtime(object).effect(MODEL, lambda: self.model.invoke(step.request), safe_to_repeat=True)
        )

    async def ainvoke(self, state: ChatState, config: object = None) -> Command[str] | None:
        if _must_stop():
            return None
        step = _Step(self, state)
        return step.after(
            await get_runtime(object).aeffect(
                MODEL, lambda: self.model.ainvoke(step.request), safe_to_repeat=True
            )
        )


def _must_stop() -> bool:
    context = get_runtime(object).context
    if stops := isinstance(context, Abandon) or (isinstance(context, Failures) and bool(context.errors)):
        _depends_on_context()
    return stops


def _depends_on_context() -> None:
    """The context is not recorded, so a replay must take this task's result as it is."""
    scope_of(running_task("An agent")).is_given = True


class _Step:
    """What comes before and after one call of the model."""

    def __init__(self, node: ModelNode, state: ChatState) -> None:
        self._tools, self._unknown = node.tools, state.get("unknown", [])
        self._history = history = [*map(as_message, state["messages"])]
        self._lost = answer_lost_calls(history)
        self._count = state.get("steps", 0) if history and history[-1].role == "tool" else 0
        if self._count >= node.max_steps:
            raise StepLimitError(
                f"The model called tools {self._count} times in a row without answering. "
                "Send another message, use a stronger model, or raise max_steps."
            )
        prompt = node.render_prompt(state.get("variables", {}))
        self.request = ModelRequest([*prompt, *history], tuple(node.tools))

    def after(self, reply: Message) -> Command[str]:
        reply = with_distinct_call_ids(reply, len(self._history))
        update: ChatState = {"messages": [reply], "steps": self._count + 1}
        if self._lost:
            update["messages"] = [RemoveMessage(REMOVE_ALL_MESSAGES), *self._history, reply]
            update["unknown"] = [call for call in self._lost if not self._is_safe(call)]
        in_doubt = {call.name for call in (*self._unknown, *update.get("unknown", ()))}
        orders = [Send(TOOLS, self._order(call, call.name in in_doubt)) for call in reply.tool_calls]
        return Command(update=update, goto=orders)

    def _is_safe(self, call: ToolCall) -> bool:
        tool = self._tools.get(call.name)
        return tool is None or tool.safe_to_repeat

    def _order(self, call: ToolCall, is_in_doubt: bool) -> CallOrder:
        if is_in_doubt:
            note = f"An earlier call to {call.name} was cut off, and may have taken effect."
            return {"call": call, "ask": True, "note": note}
        tool = self._tools.get(call.name)
        return {"call": call, "ask": tool is not None and bool(tool.needs_approval), "note": ""}


@dataclass(frozen=True, slots=True)
class ToolsNode:
    tools: Toolset

    def invoke(self, order: CallOrder, config: object = None) -> ChatState:
        call = order["call"]
        if isinstance(context := get_runtime(object).context, Abandon):
            return _abandon(call, context)
        try:
            return {"messages": [run_call(self.tools, call, ask=order["ask"], note=order["note"])]}
        except Exception as error:
            return _put_off(call, error)

    async def ainvoke(self, order: CallOrder, config: object = None) -> ChatState:
        call = order["call"]
        try:
            return {"messages": [await arun_call(self.tools, call, ask=order["ask"], note=order["note"])]}
        except Exception as error:
            return _put_off(call, error)


def _abandon(call: ToolCall, context: Abandon) -> ChatState:
    task = get_runtime(Abandon).execution_info
    assert task is not None
    _depends_on_context()
    message = abandon_call(call, context.reasons.get(task.task_id, "The call has no result."))
    return {"messages": [message]} if message else _in_doubt(call)


def _put_off(call: ToolCall, error: Exception) -> ChatState:
    failures = get_runtime(object).context
    if not isinstance(failures, Failures) or isinstance(error, (ResumeError, JournalError)):
        raise error
    failures.errors.append(error)
    _depends_on_context()
    if isinstance(error, OutcomeUnknownError):
        return _in_doubt(call)
    return {"messages": [error_message(call, TOOL_FAILED)]}


def _in_doubt(call: ToolCall) -> ChatState:
    return {"messages": [unknown_outcome(call)], "unknown": [call]}


def build_loop(model_node: ModelNode) -> StateGraph[ChatState, Any, ChatState, ChatState]:
    builder: StateGraph[ChatState, Any, ChatState, ChatState] = StateGraph(ChatState, name="ChatAgent")
    builder.add_node(MODEL, model_node, destinations=(TOOLS, END))
    builder.add_node(TOOLS, ToolsNode(model_node.tools))
    return builder.add_edge(START, MODEL).add_edge(TOOLS, MODEL)
