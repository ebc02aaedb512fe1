"""The node in which the model speaks. Mending the history and making it fit each take a step before that."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

from agentcore._agent import window
from agentcore._agent.asking import COMPLAINT_TOKENS, Asker
from agentcore._agent.budgets import BudgetError, Meter, request_tokens
from agentcore._agent.calling import no_such_tool
from agentcore._agent.errands import Errand, depends_on_errand
from agentcore._agent.history import (
    answer_lost_calls,
    question_id,
    with_distinct_call_ids,
)
from agentcore._agent.marks import (
    COST,
    REQUEST_PREFIX,
    has_doubt,
    is_in_doubt,
    is_invalid_call,
    latest_handoff,
)
from agentcore._agent.modes import Mode
from agentcore._agent.state import MODEL, TOOLS, CallOrder, ChatState
from agentcore._contract.errors import CutShortError, ToolError
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import Message, ToolCall, as_messages
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest, new_request
from agentcore._journal.entries import Outcome
from agentcore._kernel import Task
from agentcore.graph import Command, Send
from agentcore.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage

Result: TypeAlias = ChatState | Command[str] | Outcome | None


async def speak(mode: Mode, task: Task, errand: Errand, state: ChatState) -> Result:
    if errand.abandons is not None:
        depends_on_errand(task)
        return None
    history = as_messages(state["messages"])
    errand.is_at_first_step = not history or history[-1].role == "user"
    if errand.failure:
        raise errand.failure
    visit = _Visit(task, errand, state, history)
    if not errand.is_mended:
        # An input that went straight to the graph is unchecked, and may have left calls without results.
        is_changed = not errand.is_checked and await visit.check_input(mode)
        errand.is_mended = True
        if answer_lost_calls(history) or is_changed:
            return Command(update=visit.rewritten(), goto=MODEL)
    if (limits := visit.role.window) and (update := await visit.compress(mode, limits)):
        return Command(update=update, goto=MODEL)
    return await visit.answer(mode)


class _Visit:
    def __init__(self, task: Task, errand: Errand, state: ChatState, history: list[Message]) -> None:
        self._task, self._errand, self._state, self._history = task, errand, state, history
        self.role = errand.role_after(history)
        self._replaced: Message | None = None
        if errand.regenerates:  # The old answer goes only with the new one, so a failure loses nothing.
            depends_on_errand(task)
            self._replaced = history.pop()
        question = question_id(history)
        self._meter = Meter(errand.team.first.budget, state.get("agent_spent"), question, errand.deadline)
        self._asker = Asker(task, errand, self.role, self._meter)

    async def check_input(self, mode: Mode) -> bool:
        """Put the user's latest messages through the middleware. Returns whether that has changed any."""
        history, errand, is_changed = self._history, self._errand, False
        at = len(history) - 1
        while at >= 0 and history[at].role == "user":
            checked = await self.role.hooks.check_input(mode, history[at], errand.turn)
            is_changed, history[at] = is_changed or checked != history[at], checked
            at -= 1
        errand.is_checked = True
        return is_changed

    def rewritten(self) -> ChatState:
        kept = [self._replaced] if self._replaced else []
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *self._history, *kept]}

    async def compress(self, mode: Mode, limits: window.ContextWindow) -> ChatState | None:
        model, archive = self.role.model, self._state.get("agent_archive", {})
        fixed_tokens = request_tokens(model, self._request(())) + (
            COMPLAINT_TOKENS if self.role.output else 0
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

    async def answer(self, mode: Mode) -> Result:
        task, errand = self._task, self._errand
        if self._meter.spent["steps"]:
            self._account_for_tools()
        # Providers refuse a message of the model's that has nothing in it.
        said = [m for m in self._history if m.content or m.tool_calls or m.role != "assistant"]
        if archive := self._state.get("agent_archive"):
            said[:0] = window.summary_messages(archive)
        reply = await self._asker.reply(mode, self._request(said))
        errand.regenerates = False
        if reply.tool_calls:
            reply = with_distinct_call_ids(reply, task.activation)
        messages = [RemoveMessage(str(self._replaced.id)), reply] if self._replaced else [reply]
        update: ChatState = {"messages": messages, "agent_spent": self._meter.spent}
        orders = []
        for call in reply.tool_calls:
            errand.say(task, call)
            orders.append(Send(TOOLS, self._order(call, reply)))
        # An Outcome is what a Command would be read into.
        return Outcome([*update.items()], orders) if orders else update

    def _request(self, history: Sequence[Message]) -> ModelRequest:
        role = self.role
        messages = role.render.messages(self._state.get("variables", EMPTY_DICT), history)
        if output := role.output:
            # Some chat templates take only one system message, at the start.
            if messages and messages[0].role == "system":
                messages[0] = Message("system", f"{messages[0].text}\n\n{output.instruction.text}")
            else:
                messages.insert(0, output.instruction)
        if self._errand.forbids_tools and role.offer:
            return ModelRequest(messages, role.offer, tool_choice="none")
        return new_request(messages, role.offer)

    def _account_for_tools(self) -> None:
        meter, is_repair = self._meter, False
        for result in reversed(self._history):
            if result.role != "tool":
                break
            is_repair |= is_invalid_call(result)
            if result.usage:  # The tool was an agent.
                meter.charge(self.role.model, result.usage, result.extra.get(COST))
        if not is_repair:
            meter.spent["repairs"] = 0
        elif not meter.may_repair():
            raise BudgetError(
                f"The model's tool calls were malformed {meter.spent['repairs']} times in a row. "
                "Send another message, use a stronger model, or raise the budget's repairs.",
                "repairs",
            )

    def _order(self, call: ToolCall, reply: Message) -> CallOrder:
        speaker, tool = self.role.definition.name, self.role.tools.get(call.name)
        order: CallOrder = {"call": call, "ask": False, "note": "", "refusal": "", "speaker": speaker}
        if reply.status == "incomplete":
            order["refusal"] = "The reply met its token limit, so this call may be cut off. It did not run."
        elif not self._asker.has_offered(call.name):
            order["refusal"] = no_such_tool(call, self._asker.offered)
        elif tool and not tool.safe_to_repeat and has_doubt(self._history, call.name):
            order["note"] = f"An earlier call to {call.name} was cut off, and may have taken effect."
            order["ask"] = True
            if self._task.run.saver is None:  # Without a thread, no answer could come.
                order["refusal"] = f"{order['note']} So this one did not run."
        elif tool and tool.needs_approval:
            with suppress(ToolError):  # Its task will tell the model.
                order["ask"] = tool.asks_approval(tool.parse(call), ToolContext(self._errand.context))
        return order
