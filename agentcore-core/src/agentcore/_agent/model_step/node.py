"""The node in which the model speaks. Mending the history and making it fit each take a step before that."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from agentcore._agent.conversation import window
from agentcore._agent.conversation.extras import COST, is_invalid_call
from agentcore._agent.conversation.history import (
    answer_lost_calls,
    question_id,
    question_place,
    with_distinct_call_ids,
)
from agentcore._agent.conversation.omissions import View, has_attachments, has_omissions
from agentcore._agent.conversation.request_ids import REQUEST_PREFIX
from agentcore._agent.conversation.shortening import Fitter
from agentcore._agent.conversation.summaries import summarize
from agentcore._agent.conversation.tool_messages import no_such_tool
from agentcore._agent.conversation.unknown_outcomes import tools_in_doubt
from agentcore._agent.graph_state import CallOrder, ChatState
from agentcore._agent.model_step.model_caller import COMPLAINT_TOKENS, Asker, Pending
from agentcore._agent.model_step.next_steps import FinishTurn, NextStep, RewriteHistory, RunTools, StopRun
from agentcore._agent.model_step.refusals import Answer, RefusalSearch, has_spoken, may_be_about_content
from agentcore._agent.modes import Mode
from agentcore._agent.turn.budgets import BudgetError, Meter, request_tokens
from agentcore._agent.turn.state import AbandonRequest, Turn, keep_result_on_replay
from agentcore._contract.errors import ModelError, RefusedError, ToolError
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import Message, ToolCall, as_messages
from agentcore._contract.requests import ModelRequest
from agentcore._kernel import Task
from agentcore.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage

_LIMIT_CHECKPOINTS = 300
"""For how many checkpoints a learned context limit holds. It is an estimate, and a server may be enlarged."""


async def take_step(mode: Mode, task: Task, turn: Turn, state: ChatState) -> NextStep:
    """Have the model reply to the conversation, unless that must first be mended or compressed."""
    if isinstance(turn.request, AbandonRequest):
        keep_result_on_replay(task)
        return StopRun()
    progress = turn.progress
    history = as_messages(state["messages"])
    progress.is_at_first_step = not history or history[-1].role == "user"
    if progress.failure:
        raise progress.failure
    step = _Step(task, turn, state, history)
    if not progress.is_history_mended:
        # An input that went straight to the graph is unchecked, and may have left calls without results.
        is_changed = not progress.is_input_checked and await step.check_input(mode)
        progress.is_history_mended = True
        if answer_lost_calls(history) or is_changed:
            return RewriteHistory(step.rewritten())
    if (limits := step.role.window) and (update := await step.compress(mode, limits)):
        return RewriteHistory(update)
    return await step.answer(mode)


class _Step:
    """One attempt at the model's node. It works on `history` in place."""

    def __init__(self, task: Task, turn: Turn, state: ChatState, history: list[Message]) -> None:
        self._task = task
        self._turn = turn
        self._state = state
        self._history = history
        self.role = turn.role_after(history)
        self._replaced: Message | None = None
        if turn.replaces_answer:  # The old answer goes only with the new one, so a failure loses nothing.
            keep_result_on_replay(task)
            self._replaced = history.pop()
        question = question_id(history)
        self._meter = Meter(turn.team.first.budget, state.get("agent_spent"), question, turn.deadline)
        self._asker = Asker(task, turn, self.role, self._meter)
        self._view = View(self.role.model)

    async def check_input(self, mode: Mode) -> bool:
        """Put the user's latest messages through the middleware. Returns whether that has changed any."""
        history = self._history
        is_changed = False
        at = len(history) - 1
        while at >= 0 and history[at].role == "user":
            checked = await self.role.hooks.check_input(mode, history[at], self._turn.info)
            is_changed |= checked != history[at]
            history[at] = checked
            at -= 1
        self._turn.progress.is_input_checked = True
        return is_changed

    def rewritten(self) -> ChatState:
        """The update that stores the history as it now stands."""
        kept = [self._replaced] if self._replaced else []
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *self._history, *kept]}

    async def compress(self, mode: Mode, given: window.ContextWindow) -> ChatState | None:
        """The update that brings the conversation within the window, if it needs one."""
        model = self.role.model
        archive = self._state.get("agent_archive", {})
        limits = window.narrowed(given, self._context_limit() or given.high)
        fixed_tokens = request_tokens(model, self._request(()))
        if self.role.output:
            fixed_tokens += COMPLAINT_TOKENS
        history = self._history
        if has_omissions(history):
            history = list(map(self._view.abridged, history))
        plan_cut = partial(window.plan_cut, limits, model, history, fixed_tokens, archive)
        if not (cut := plan_cut(spares_latest_turn=True)):
            return None
        if cut.size > limits.high:
            # A model that loses this turn's calls may make them again, so that is the last resort.
            if shortened := self._shorten_latest_turn(cut.size - limits.high):
                return {"messages": shortened}
            cut = plan_cut(spares_latest_turn=False) or cut
        if cut.size > given.high:
            raise window.overflow_error(given, cut)
        if cut.size > limits.high:  # The learned limit is an estimate, so the provider decides.
            return None
        if limits.summarize:
            said = [message for message in cut.dropped if message.content or message.role != "user"]
            archive = await summarize(limits, model, archive, said, partial(self._asker.aside, mode))
        ids = [str(message.id) for message in cut.dropped]
        return {
            "messages": [RemoveMessage(id) for id in ids],
            "agent_spent": self._meter.spent,
            "agent_archive": {
                "summary": archive.get("summary", ""),
                "checkpoint": self._task.ordinal,
                "count": cut.position,
            },
            "agent_archived_requests": [id for id in ids if id.startswith(REQUEST_PREFIX)],
        }

    def _shorten_latest_turn(self, excess: int) -> list[Message]:
        """The messages to replace so that the turn loses `excess` tokens, or none if it cannot."""
        messages = self._history[question_place(self._history) or 0 :]
        fitter = self._fitter(messages)
        room = fitter.size - excess
        fitted = fitter.fit(max(room, 0) * 3 // 4)
        return _changed(messages, fitted) if fitter.size <= room else []

    async def answer(self, mode: Mode) -> RunTools | FinishTurn:
        """Get the model's reply. If the provider refuses the conversation, find one that it takes."""
        if self._meter.spent["steps"]:
            self._account_for_tools()
        update: ChatState = {}
        history = self._within_context_limit()
        try:
            reply = await self._ask(mode, history)
        except ModelError as refusal:
            if not self._may_recover_from(refusal):
                raise
            reply, history, too_long = await self._recover(mode, history, refusal)
            if limit := self._limit_between(history, too_long):
                update["agent_context_limit"] = limit
        self._turn.progress.has_new_reply = True
        if reply.tool_calls:
            reply = with_distinct_call_ids(reply, self._task.activation)
        messages = [RemoveMessage(str(self._replaced.id)), reply] if self._replaced else [reply]
        if history is not self._history:
            messages[:0] = _changed(self._history, history)
        update["messages"] = messages
        update["agent_spent"] = self._meter.spent
        orders = []
        for call in reply.tool_calls:
            self._turn.emit(self._task, call)
            orders.append(self._order(call, reply, history))
        return RunTools(update, orders) if orders else FinishTurn(update)

    def _ask(self, mode: Mode, history: Sequence[Message]) -> Pending:
        return self._asker.reply(mode, self._request_for(history))

    def _probe(self, mode: Mode, history: Sequence[Message]) -> Pending:
        return self._asker.probe(mode, self._request_for(history))

    def _may_recover_from(self, refusal: ModelError) -> bool:
        if not may_be_about_content(refusal) or has_spoken(refusal):
            return False
        # A model that has read a request and declined, where only the question is new, has declined that.
        has_declined = isinstance(refusal, RefusedError) and refusal.partial is not None
        return not (
            has_declined and [message.role for message in self._history[-2:]] == ["assistant", "user"]
        )

    async def _recover(self, mode: Mode, history: Sequence[Message], refusal: ModelError) -> Answer:
        is_protected = window.protection(self.role.window, history)
        ask = partial(self._ask, mode)
        probe = partial(self._probe, mode)
        search = RefusalSearch(self.role.model, self._view, is_protected, ask, probe)
        return await search.answer(history, refusal)

    def _limit_between(
        self, accepted: Sequence[Message], too_long: Sequence[Message]
    ) -> window.ContextLimit | None:
        """An estimate of the model's context, from a request that it took and one that was too long."""
        # What an attachment takes of the context is unknown, so a request with one gives no measure.
        if not too_long or any(map(has_attachments, self._view.messages(too_long))):
            return None
        tokens = max(self._tokens(too_long) * 9 // 10, self._tokens(accepted))
        return {"model": self._view.key, "tokens": tokens, "checkpoint": self._task.ordinal}

    def _context_limit(self) -> int | None:
        """The limit in tokens that the thread has learned for this model, if that still holds."""
        limit = self._state.get("agent_context_limit")
        if not limit or limit["model"] != self._view.key:
            return None
        return limit["tokens"] if self._task.ordinal - limit["checkpoint"] < _LIMIT_CHECKPOINTS else None

    def _within_context_limit(self) -> Sequence[Message]:
        """The conversation, marked so that the model does not have to refuse it again."""
        history = self._history
        limit = self._context_limit()
        if limit is None or (excess := self._tokens(history) - limit) <= 0:
            return history
        fitter = self._fitter(history)
        room = fitter.size - excess
        return fitter.fit(room * 2 // 3) if room > 0 else history

    def _fitter(self, history: Sequence[Message]) -> Fitter:
        is_protected = window.protection(self.role.window, history)
        return Fitter(history, self._view, self.role.model.count_tokens, is_protected)

    def _tokens(self, history: Sequence[Message]) -> int:
        return request_tokens(self.role.model, self._request_for(history))

    def _request_for(self, history: Sequence[Message]) -> ModelRequest:
        shown = self._view.messages(history)
        if archive := self._state.get("agent_archive"):
            shown = [*window.summary_messages(archive), *shown]
        return self._request(shown)

    def _request(self, history: Sequence[Message]) -> ModelRequest:
        role = self.role
        messages = role.render.messages(self._state.get("variables", EMPTY_DICT), history)
        if output := role.output:
            # Some chat templates take only one system message, at the start.
            if messages and messages[0].role == "system":
                messages[0] = Message("system", f"{messages[0].text}\n\n{output.instruction.text}")
            else:
                messages.insert(0, output.instruction)
        if self._turn.forbids_tools and role.offer:
            return ModelRequest(messages, role.offer, tool_choice="none")
        return ModelRequest(messages, role.offer)

    def _account_for_tools(self) -> None:
        """Charge what the last step's tools spent, and count a repair if any of its calls was malformed."""
        meter = self._meter
        is_repair = False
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

    def _order(self, call: ToolCall, reply: Message, history: Sequence[Message]) -> CallOrder:
        """What a call's task is to do: run it, ask a person first, or refuse it."""
        speaker = self.role.definition.name
        tool = self.role.tools.get(call.name)
        order: CallOrder = {"call": call, "ask": False, "note": "", "refusal": "", "speaker": speaker}
        if reply.status == "incomplete":
            order["refusal"] = "The reply met its token limit, so this call may be cut off. It did not run."
        elif not self._asker.has_offered(call.name):
            order["refusal"] = no_such_tool(call, (each.name for each in self._asker.offered))
        elif tool and not tool.safe_to_repeat and self._view.is_finished_unseen(history, call):
            order["refusal"] = "This very call has already run, so it did not run again. Go on without it."
        elif (
            tool
            and not tool.safe_to_repeat
            and call.name in tools_in_doubt(self._history) | self._turn.outer_unknown_tools
        ):
            order["note"] = f"An earlier call to {call.name} was cut off, and may have taken effect."
            order["ask"] = True
            if self._task.run.journal.saver is None:  # Without a thread, no answer could come.
                order["refusal"] = f"{order['note']} So this one did not run."
        elif tool and tool.needs_approval:
            with suppress(ToolError):  # Its task will tell the model.
                order["ask"] = tool.asks_approval(tool.parse(call), ToolContext(self._turn.context))
        return order


def _changed(before: Sequence[Message], after: Sequence[Message]) -> list[Message]:
    """The messages of `after` that replace one of `before`."""
    return [new for old, new in zip(before, after, strict=True) if new is not old]
