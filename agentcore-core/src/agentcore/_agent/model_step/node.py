"""The node that asks the model. Mending the history and compressing it each take a step before that."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from agentcore._agent.conversation import window
from agentcore._agent.conversation.extras import DECISION, is_invalid_call
from agentcore._agent.conversation.history import (
    answer_lost_calls,
    user_message_id,
    user_message_index,
    with_distinct_call_ids,
)
from agentcore._agent.conversation.omissions import ModelView, has_attachments, has_omissions
from agentcore._agent.conversation.request_ids import REQUEST_PREFIX
from agentcore._agent.conversation.shortening import Shortener
from agentcore._agent.conversation.summaries import summarize
from agentcore._agent.graph_state import SET_ASIDE, ChatState
from agentcore._agent.model_step.call_queue import abandon_calls, continue_calls, start_calls
from agentcore._agent.model_step.instructions import add_instructions, write_instructions
from agentcore._agent.model_step.model_caller import REPAIR_PROMPT_TOKENS, ModelCaller, PendingReply
from agentcore._agent.model_step.next_steps import FinishTurn, NextStep, RewriteHistory, RunTools, StopRun
from agentcore._agent.model_step.refusals import (
    Recovery,
    RefusalSearch,
    has_partial_reply,
    may_be_about_content,
)
from agentcore._agent.model_step.task_inputs import hide_unoffered_tools, task_input_for
from agentcore._agent.model_step.tool_tokens import NoRoomForTools, ToolTokens
from agentcore._agent.modes import Mode
from agentcore._agent.spending.accounts import StepAccount
from agentcore._agent.spending.budgets import BudgetError
from agentcore._agent.spending.totals import unread_results
from agentcore._agent.tool_step.planning import CallPlanner
from agentcore._agent.turn.pending import label_from_task
from agentcore._agent.turn.state import AbandonRequest, Turn, keep_result_on_replay
from agentcore._agent.turn.turn_start import forget_earlier_turn_start, keep_turn_start
from agentcore._contract.errors import ContextTooLongError, ModelError, RefusedError
from agentcore._contract.estimates import request_tokens
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.messages import Message, as_messages
from agentcore._contract.requests import ModelRequest
from agentcore._kernel import Task
from agentcore.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage

_LIMIT_CHECKPOINTS = 300
"""For how many checkpoints a learned context limit holds. It is an estimate, and a server may be enlarged."""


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
        self._view = ModelView(self.agent.model)
        self._written_instructions = ""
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
        self._written_instructions = written["text"]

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
            tool_tokens = self._model_caller.tool_tokens = ToolTokens(
                self.agent.model,
                self._request(()),
                self._state,
                self._learned,
                lambda: self._tokens(self._history) <= limits.high,
            )
        try:
            if update := await self._compress(mode, limits):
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

    async def _compress(self, mode: Mode, given: window.ContextWindow) -> ChatState | None:
        """The update that brings the conversation within the window, if it needs one."""
        model = self.agent.model
        archive = self._state.get("agent_archive", {})
        limits = window.narrowed(given, self._context_limit() or given.high)
        fixed_tokens = self._tokens_of(self._request(()))
        if self.agent.output:
            fixed_tokens += REPAIR_PROMPT_TOKENS
        history = self._history
        if has_omissions(history):
            history = list(map(self._view.abridged, history))
        plan_cut = partial(window.plan_cut, limits, model, history, fixed_tokens, archive)
        kept = window.kept_results(limits, model, history)
        cut = plan_cut(kept, spares_latest_turn=True)
        if cut is None:
            return None
        if cut.size > limits.high:
            # A model that loses this turn's calls may make them again, so that is the last resort.
            if shortened := self._shorten_latest_turn(cut.size - limits.high, kept):
                return {"messages": shortened}
            # Kept results give way only now, oldest first, so that they can never fill a thread for good.
            for released in range(len(kept) + 1):
                cut = plan_cut(kept[released:], spares_latest_turn=False) or cut
                if cut.size <= limits.high:
                    break
            excess = cut.size - limits.high
            if kept and excess > 0 and (shortened := self._shorten_latest_turn(excess)):
                return {"messages": shortened}
        if cut.size > given.high:
            raise window.overflow_error(given, cut)
        if cut.size > limits.high:  # The learned limit is an estimate, so the provider decides.
            return None
        if limits.summarize:
            said = [message for message in cut.dropped if message.content or message.role != "user"]
            archive = await summarize(
                limits, model, archive, said, partial(self._model_caller.side_call, mode)
            )
        ids = [str(message.id) for message in cut.dropped]
        return {
            **keep_turn_start(self._state, self._history, cut.position),
            "messages": [RemoveMessage(id) for id in ids],
            "agent_spent": self._account.spent(),
            "agent_archive": {
                "summary": archive.get("summary", ""),
                "checkpoint": self._task.ordinal,
                "count": cut.position,
            },
            "agent_archived_requests": [id for id in ids if id.startswith(REQUEST_PREFIX)],
        }

    def _shorten_latest_turn(self, excess: int, kept: Collection[window.KeptResult] = ()) -> list[Message]:
        """The messages to replace so that the turn loses `excess` tokens, or none if it cannot."""
        messages = self._history[user_message_index(self._history) or 0 :]
        shortener = self._shortener(messages, kept)
        room = shortener.size - excess
        fitted = shortener.fit(max(room, 0) * 3 // 4)
        return _changed(messages, fitted) if shortener.size <= room else []

    async def answer(self, mode: Mode) -> RunTools | FinishTurn:
        """Get the model's reply. If the provider refuses the conversation, find one that it takes."""
        if self._account.steps or self._follows_decided_call():
            self._account_for_tools()
        update = forget_earlier_turn_start(self._state, self._history)
        history = self._within_context_limit()
        try:
            reply = await self._ask(mode, history)
        except ModelError as refusal:
            if not self._may_recover_from(refusal):
                raise
            reply, history, too_long = await self._recover(mode, history, refusal)
            if limit := self._limit_between(history, too_long):
                update["agent_context_limit"] = limit
        self._turn.progress.mark_replied()
        if reply.tool_calls:
            reply = with_distinct_call_ids(reply, self._task.activation)
        messages = [RemoveMessage(str(self._replaced.id)), reply] if self._replaced else [reply]
        if history is not self._history:
            messages[:0] = _changed(self._history, history)
        update.update(self._learned)
        update["messages"] = messages
        update["agent_spent"] = self._account.spent()
        if not reply.tool_calls:
            return FinishTurn(update)
        planner = CallPlanner(self._task, self._turn, self.agent, history, self._state.get(SET_ASIDE))
        tool_tasks = []
        for call in reply.tool_calls:
            self._turn.emit(self._task, call)
            tool_tasks.append(task_input_for(call, reply, planner, self._model_caller, self._view))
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
        return self._model_caller.reply(mode, self._request_for(history))

    def _probe(self, mode: Mode, history: Sequence[Message]) -> PendingReply:
        return self._model_caller.probe(mode, self._request_for(history))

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
        search = RefusalSearch(self.agent.model, self._view, is_protected, ask, probe)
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
        """The conversation, shortened to the learned limit so the model need not refuse it again."""
        history = self._history
        limit = self._context_limit()
        excess = 0 if limit is None else self._tokens(history) - limit
        if excess <= 0:
            return history
        shortener = self._shortener(history)
        room = shortener.size - excess
        return shortener.fit(room * 2 // 3) if room > 0 else history

    def _shortener(self, history: Sequence[Message], kept: Collection[window.KeptResult] = ()) -> Shortener:
        is_protected = window.protection_rule(self.agent.window, history, kept)
        return Shortener(history, self._view, self.agent.model.count_tokens, is_protected)

    def _tokens(self, history: Sequence[Message]) -> int:
        return self._tokens_of(self._request_for(history))

    def _tokens_of(self, request: ModelRequest) -> int:
        """The tokens of a request, with the tools that middleware leaves in it."""
        if tool_tokens := self._model_caller.tool_tokens:
            return request_tokens(self.agent.model, replace(request, tools=())) + tool_tokens.count
        return request_tokens(self.agent.model, request)

    def _request_for(self, history: Sequence[Message]) -> ModelRequest:
        """The request for a conversation as this model is shown it, after any summary."""
        shown = self._view.messages(history)
        if archive := self._state.get("agent_archive"):
            shown = [*window.summary_messages(archive), *shown]
        return self._request(shown)

    def _request(self, history: Sequence[Message]) -> ModelRequest:
        """The request with the prompt, these messages and the tools."""
        agent = self.agent
        messages = agent.prompt.messages(self._state.get("variables", EMPTY_DICT), history)
        if agent.output or agent.tools.instructions:
            add_instructions(messages, agent, self._written_instructions)
        tools = agent.request_tools
        if client_tools := self._turn.client_tools:
            # An agent that a handoff has led to may have chosen its tools only now.
            tools += tuple(tool for tool in client_tools if tool.name not in agent.tools)
        if self._turn.forbids_tools and tools:
            return ModelRequest(messages, tools, tool_choice="none")
        return ModelRequest(messages, tools)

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


def _changed(before: Sequence[Message], after: Sequence[Message]) -> list[Message]:
    """The messages of `after` that replace one of `before`."""
    return [new for old, new in zip(before, after, strict=True) if new is not old]
