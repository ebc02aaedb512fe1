"""The node that asks the model. Mending the history and compressing it each take a step before that."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from agentcore._agent.conversation import window
from agentcore._agent.conversation.extras import DECISION, is_invalid_call
from agentcore._agent.conversation.history import (
    answer_lost_calls,
    user_message_id,
    with_distinct_call_ids,
)
from agentcore._agent.graph_state import SET_ASIDE, ChatState
from agentcore._agent.model_step.call_queue import abandon_calls, continue_calls, start_calls
from agentcore._agent.model_step.compression import Compressor, changed_messages
from agentcore._agent.model_step.instructions import write_instructions
from agentcore._agent.model_step.model_caller import ModelCaller, PendingReply
from agentcore._agent.model_step.next_steps import FinishTurn, NextStep, RewriteHistory, RunTools, StopRun
from agentcore._agent.model_step.refusals import (
    Recovery,
    RefusalSearch,
    has_partial_reply,
    may_be_about_content,
)
from agentcore._agent.model_step.request_builder import RequestBuilder
from agentcore._agent.model_step.task_inputs import hide_unoffered_tools, task_input_for
from agentcore._agent.model_step.tool_tokens import NoRoomForTools, ToolTokens
from agentcore._agent.modes import Mode
from agentcore._agent.spending.accounts import StepAccount
from agentcore._agent.spending.budgets import BudgetError
from agentcore._agent.spending.totals import unread_results
from agentcore._agent.tool_step.planning import CallPlanner
from agentcore._agent.turn.pending import label_from_task
from agentcore._agent.turn.state import AbandonRequest, Turn, keep_result_on_replay
from agentcore._agent.turn.turn_start import forget_earlier_turn_start
from agentcore._contract.errors import ContextTooLongError, ModelError, RefusedError
from agentcore._contract.messages import Message, as_messages
from agentcore._kernel import Task
from agentcore.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage


async def take_step(mode: Mode, task: Task, turn: Turn, state: ChatState) -> NextStep:
    """Have the model reply to the conversation, unless that must first be mended or compressed."""
    queue = state.get("agent_queued_calls")
    label_from_task(task, has_calls=bool(state.get(SET_ASIDE)))
    if isinstance(turn.request, AbandonRequest):
        keep_result_on_replay(task)
        return StopRun(abandon_calls(queue) if queue else None)
    progress = turn.progress
    history = as_messages(state["messages"])
    progress.begin_model_step(history)
    if progress.failure:
        raise progress.failure
    if queue:
        await turn.resolve(mode, queue[0][0]["speaker"])
        return continue_calls(task, turn, history, queue)
    await turn.resolve_after(mode, history)
    step = _ModelStepAttempt(task, turn, state, history)
    if not progress.is_history_mended:
        # An input that went straight to the graph is unchecked, and may have left calls without results.
        is_changed = not progress.is_input_checked and await step.check_input(mode)
        progress.mark_history_mended()
        if answer_lost_calls(history) or is_changed:
            return RewriteHistory(step.rewritten())
    if step.agent.instruction_functions:
        await step.settle_instructions(mode)
    if step.agent.window:
        return await step.answer_within(mode, step.agent.window)
    return await step.answer(mode)


class _ModelStepAttempt:
    """One attempt at the model's node. It works on `history` in place."""

    def __init__(self, task: Task, turn: Turn, state: ChatState, history: list[Message]) -> None:
        self._task = task
        self._turn = turn
        self._state = state
        self._history = history
        self.agent = turn.agent_after(history)
        self._replaced: Message | None = None
        if turn.replaces_answer:  # The old answer goes only with the new one, so a failure loses nothing.
            keep_result_on_replay(task)
            self._replaced = history.pop()
        message_id = user_message_id(history)
        self._account = StepAccount(
            task, turn, self.agent.definition.name, state.get("agent_spent"), message_id
        )
        self._model_caller = ModelCaller(task, turn, self.agent, self._account, history)
        self._requests = RequestBuilder(turn, self.agent, state)
        self._compressor = Compressor(task, state, history, self._requests)
        self._learned: ChatState = {}
        """What the attempt has found out for the turn's later steps."""

    async def settle_instructions(self, mode: Mode) -> None:
        """Get the text of the toolsets' functions, which are called only in an agent's first step."""
        definition = self.agent.definition
        message_id = user_message_id(self._history)
        written = self._state.get("agent_instructions")
        if not written or written["message"] != message_id or written["agent"] != definition.name:
            text = await write_instructions(mode, self._task, self.agent, self._turn.info_for(definition))
            written = {"message": message_id, "agent": definition.name, "text": text}
            self._learned["agent_instructions"] = written
        self._requests.written_instructions = written["text"]

    async def check_input(self, mode: Mode) -> bool:
        """Put the user's latest messages through the middleware. Returns whether that has changed any."""
        history = self._history
        is_changed = False
        index = len(history) - 1
        while index >= 0 and history[index].role == "user":
            checked = await self.agent.hooks.check_input(mode, history[index], self._turn.info)
            is_changed |= checked != history[index]
            history[index] = checked
            index -= 1
        self._turn.progress.mark_input_checked()
        return is_changed

    def rewritten(self) -> ChatState:
        """The update that stores the history as it now stands."""
        kept = [self._replaced] if self._replaced else []
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *self._history, *kept]}

    async def answer_within(self, mode: Mode, limits: window.ContextWindow) -> NextStep:
        """Get the model's reply, unless the conversation must first be compressed."""
        hooks = self.agent.hooks
        tool_tokens = None
        if self.agent.request_tools and (hooks.around_step or hooks.around_model):
            tool_tokens = ToolTokens(
                self.agent.model,
                self._requests.bare_request(),
                self._state,
                self._learned,
                lambda: self._requests.tokens_for(self._history) <= limits.high,
            )
            self._requests.tool_tokens = tool_tokens
            self._model_caller.tool_tokens = tool_tokens
        call_model = partial(self._model_caller.side_call, mode)
        try:
            if update := await self._compressor.compress(limits, self._account, call_model):
                return RewriteHistory({**self._learned, **update})
        except ContextTooLongError as overflow:
            if not (tool_tokens and tool_tokens.hope_for_fewer(overflow)):
                raise
        try:
            return await self.answer(mode)
        except NoRoomForTools as signal:
            if signal.overflow:
                raise signal.overflow from None
            return RewriteHistory(self._learned)

    async def answer(self, mode: Mode) -> RunTools | FinishTurn:
        """Get the model's reply. If the provider refuses the conversation, find one that it takes."""
        if self._account.steps or self._follows_decided_call():
            self._account_for_tools()
        update = forget_earlier_turn_start(self._state, self._history)
        history = self._compressor.within_context_limit()
        try:
            reply = await self._ask(mode, history)
        except ModelError as refusal:
            if not self._may_recover_from(refusal):
                raise
            reply, history, too_long = await self._recover(mode, history, refusal)
            if limit := self._compressor.limit_between(history, too_long):
                update["agent_context_limit"] = limit
        self._turn.progress.mark_replied()
        if reply.tool_calls:
            reply = with_distinct_call_ids(reply, self._task.activation)
        messages = [RemoveMessage(str(self._replaced.id)), reply] if self._replaced else [reply]
        if history is not self._history:
            messages[:0] = changed_messages(self._history, history)
        update.update(self._learned)
        update["messages"] = messages
        update["agent_spent"] = self._account.spent()
        if not reply.tool_calls:
            return FinishTurn(update)
        planner = CallPlanner(self._task, self._turn, self.agent, history, self._state.get(SET_ASIDE))
        tool_tasks = []
        for call in reply.tool_calls:
            self._turn.emit(self._task, call)
            tool_tasks.append(task_input_for(call, reply, planner, self._model_caller, self._requests.view))
        if self.agent.deferred_tools:
            hide_unoffered_tools(tool_tasks, self.agent.deferred_tools, self._model_caller)
        if len(tool_tasks) > 1 and (self.agent.sequential_tools or self.agent.handoff_targets):
            return start_calls(self.agent, update, tool_tasks)
        return RunTools(update, tool_tasks)

    def _follows_decided_call(self) -> bool:
        """Whether the turn has begun with a call that was set aside, and has only its result so far."""
        history = self._history
        return len(history) > 2 and history[-1].role == "tool" and DECISION in history[-3].extra

    def _ask(self, mode: Mode, history: Sequence[Message]) -> PendingReply:
        return self._model_caller.reply(mode, self._requests.request_for(history))

    def _probe(self, mode: Mode, history: Sequence[Message]) -> PendingReply:
        return self._model_caller.probe(mode, self._requests.request_for(history))

    def _may_recover_from(self, refusal: ModelError) -> bool:
        """Whether it is worth looking for a smaller conversation that the provider accepts."""
        if not may_be_about_content(refusal) or has_partial_reply(refusal):
            return False
        # If a model has read a request and declined, and only the user's message is new, that is the cause.
        has_declined = isinstance(refusal, RefusedError) and refusal.partial is not None
        latest_roles = [message.role for message in self._history[-2:]]
        return not (has_declined and latest_roles == ["assistant", "user"])

    async def _recover(self, mode: Mode, history: Sequence[Message], refusal: ModelError) -> Recovery:
        is_protected = window.protection_rule(self.agent.window, history)
        ask = partial(self._ask, mode)
        probe = partial(self._probe, mode)
        search = RefusalSearch(self.agent.model, self._requests.view, is_protected, ask, probe)
        return await search.answer(history, refusal)

    def _account_for_tools(self) -> None:
        """Charge what the last step's tools spent, and count a repair if any of its calls was malformed."""
        account = self._account
        is_repair = False
        for result in unread_results(self._history):
            is_repair |= is_invalid_call(result)
            if result.usage:  # The tool has called a model.
                account.charge_message(self.agent.model, result)
        if not is_repair:
            account.reset_repairs()
        elif not account.count_repair():
            raise BudgetError(
                f"The model's tool calls were malformed {account.repairs} times in a row. "
                "Send another message, use a stronger model, or raise the budget's repairs.",
                "repairs",
            )
