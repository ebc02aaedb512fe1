"""The node in which the model speaks. Mending the history and making it fit each take a step before that."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agentcore._agent import window
from agentcore._agent.asking import COMPLAINT_TOKENS, Asker
from agentcore._agent.budgets import BudgetError, Meter, request_tokens
from agentcore._agent.calling import no_such_tool
from agentcore._agent.errands import Errand, depends_on_errand
from agentcore._agent.history import (
    answer_lost_calls,
    latest_question,
    latest_results,
    with_distinct_call_ids,
)
from agentcore._agent.marks import COST, OUTCOME, REQUEST_PREFIX, doubts, is_in_doubt, latest_handoff
from agentcore._agent.modes import Mode
from agentcore._agent.state import MODEL, TOOLS, CallOrder, ChatState
from agentcore._contract.errors import CutShortError, ToolError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest
from agentcore._kernel import Task
from agentcore.graph import Command, Send
from agentcore.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage


async def speak(mode: Mode, task: Task, errand: Errand, state: ChatState) -> Command[str] | None:
    if errand.abandons is not None:
        depends_on_errand(task)
        return None
    errand.is_at_first_step = not state["messages"] or as_message(state["messages"][-1]).role == "user"
    if errand.failure:
        raise errand.failure
    step = _Visit(task, errand, state)
    if update := await step.mend(mode) or await step.compress(mode):
        return Command(update=update, goto=MODEL)
    return await step.answer(mode)


class _Visit:
    def __init__(self, task: Task, errand: Errand, state: ChatState) -> None:
        self._task, self._errand, self._state = task, errand, state
        self._history = [*map(as_message, state["messages"])]
        self._role = errand.role_after(self._history)
        self._replaced: list[Any] = []
        if errand.regenerates:  # The old answer goes only with the new one, so a failure loses nothing.
            depends_on_errand(task)
            self._replaced = [self._history.pop()]
        question, spent = latest_question(self._history), state.get("agent_spent", {})
        spent = spent if spent.get("question") == question else {"question": question}
        self._meter = Meter(errand.team.first.budget, spent, errand.started)
        self._asker = Asker(task, errand, self._role, self._meter)

    async def mend(self, mode: Mode) -> ChatState | None:
        """An input that went straight to the graph is unchecked, and may have left calls without results."""
        history, errand, is_changed = self._history, self._errand, False
        at = len(history) - 1
        while not errand.is_checked and at >= 0 and history[at].role == "user":
            checked = await errand.team.hooks(self._role.definition.name).check_input(
                mode, history[at], errand.turn
            )
            is_changed, history[at] = is_changed or checked != history[at], checked
            at -= 1
        errand.is_checked = True
        if answer_lost_calls(history) or is_changed:
            return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *history, *self._replaced]}
        return None

    async def compress(self, mode: Mode) -> ChatState | None:
        if (limits := self._role.window) is None:
            return None
        model, archive = self._role.model, self._state.get("agent_archive", {})
        fixed_tokens = request_tokens(model, self._request(())) + (
            COMPLAINT_TOKENS if self._role.output else 0
        )
        handoff = latest_handoff(self._history)

        def must_stay(message: Message) -> bool:
            return message is handoff or is_in_doubt(message)

        if not (cut := window.plan_cut(limits, model, self._history, fixed_tokens, archive, must_stay)):
            return None
        if limits.summarize:
            writer = limits.summarize if isinstance(limits.summarize, Model) else model
            for transcript in window.transcripts(limits, writer, cut.dropped):
                request = window.summary_request(limits, archive, transcript)
                summary = await self._asker.aside(mode, writer, request)
                if not summary.text.strip():
                    raise CutShortError("The model wrote no summary, so nothing was dropped. Try again.")
                archive = {"summary": window.fit_summary(limits, model, summary.text)}
        ids = [str(message.id) for message in cut.dropped]
        return {
            "messages": [*map(RemoveMessage, ids)],
            "agent_spent": self._meter.spent,
            "agent_archive": {
                "summary": archive.get("summary", ""),
                "checkpoint": self._task.ordinal,
                "count": cut.position,
            },
            "agent_archived_requests": [id for id in ids if id.startswith(REQUEST_PREFIX)],
        }

    async def answer(self, mode: Mode) -> Command[str]:
        self._account_for_tools()
        summary = window.summary_messages(self._state.get("agent_archive", {}))
        # Providers refuse a message of the model's that has nothing in it.
        said = [m for m in self._history if m.content or m.tool_calls or m.role != "assistant"]
        reply = await self._asker.reply(mode, self._request([*summary, *said] if summary else said))
        self._errand.regenerates = False
        reply = with_distinct_call_ids(reply, self._task.activation)
        for call in reply.tool_calls:
            self._errand.say(self._task, call)
        removals = [RemoveMessage(message.id) for message in self._replaced]
        return Command(
            update={"messages": [*removals, reply], "agent_spent": self._meter.spent},
            goto=[Send(TOOLS, self._order(call, reply)) for call in reply.tool_calls],
        )

    def _request(self, history: Sequence[Message]) -> ModelRequest:
        role = self._role
        messages = role.render.messages(self._state.get("variables", {}), history)
        if output := role.output:
            # Some chat templates take only one system message, at the start.
            if messages and messages[0].role == "system":
                messages[0] = Message("system", f"{messages[0].text}\n\n{output.instruction.text}")
            else:
                messages.insert(0, output.instruction)
        is_forbidden = self._errand.forbids_tools and role.tools
        return ModelRequest(messages, tuple(role.tools), tool_choice="none" if is_forbidden else None)

    def _account_for_tools(self) -> None:
        meter, is_repair = self._meter, False
        for result in latest_results(self._history) if meter.spent["steps"] else ():
            is_repair |= result.extra.get(OUTCOME) == "invalid"
            if result.usage:  # The tool was an agent.
                meter.charge(self._role.model, result.usage, result.extra.get(COST))
        if not is_repair:
            meter.spent["repairs"] = 0
        elif not meter.may_repair():
            raise BudgetError(
                f"The model's tool calls were malformed {meter.spent['repairs']} times in a row. "
                "Send another message, use a stronger model, or raise the budget's repairs.",
                "repairs",
            )

    def _order(self, call: ToolCall, reply: Message) -> CallOrder:
        speaker, tool = self._role.definition.name, self._role.tools.get(call.name)
        order: CallOrder = {"call": call, "ask": False, "note": "", "refusal": "", "speaker": speaker}
        if reply.status == "incomplete":
            order["refusal"] = "The reply met its token limit, so this call may be cut off. It did not run."
        elif call.name not in self._asker.offered:
            order["refusal"] = no_such_tool(call, self._asker.offered)
        elif tool and not tool.safe_to_repeat and any(call.name == c.name for c, _ in doubts(self._history)):
            order["note"] = f"An earlier call to {call.name} was cut off, and may have taken effect."
            order["ask"] = True
            if self._task.run.saver is None:  # Without a thread, no answer could come.
                order["refusal"] = f"{order['note']} So this one did not run."
        elif tool and tool.needs_approval:
            with suppress(ToolError):  # Its task will tell the model.
                order["ask"] = tool.asks_approval(tool.parse(call), ToolContext(self._errand.turn.context))
        return order
