"""Fits a conversation into its agent's context window, and into the limit that the thread has learned."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from agentcore._agent.conversation import window
from agentcore._agent.conversation.history import user_message_index
from agentcore._agent.conversation.omissions import has_attachments, has_omissions
from agentcore._agent.conversation.request_ids import REQUEST_PREFIX
from agentcore._agent.conversation.shortening import Shortener
from agentcore._agent.conversation.summaries import summarize
from agentcore._agent.graph_state import ChatState
from agentcore._agent.model_step.model_caller import REPAIR_PROMPT_TOKENS, PendingReply
from agentcore._agent.model_step.request_builder import RequestBuilder
from agentcore._agent.spending.accounts import StepAccount
from agentcore._agent.turn.turn_start import keep_turn_start
from agentcore._contract.messages import Message
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest
from agentcore._kernel import Task
from agentcore.graph.message import RemoveMessage

_LIMIT_CHECKPOINTS = 300
"""For how many checkpoints a learned context limit holds. It is an estimate, and a server may be enlarged."""


class Compressor:
    """Works out what a conversation must lose, for one attempt at the model's node. It changes nothing."""

    def __init__(
        self, task: Task, state: ChatState, history: Sequence[Message], requests: RequestBuilder
    ) -> None:
        self._task = task
        self._state = state
        self._history = history
        self._requests = requests
        self._agent = requests.agent
        self._view = requests.view

    async def compress(
        self,
        given: window.ContextWindow,
        account: StepAccount,
        call_model: Callable[[Model, ModelRequest], PendingReply],
    ) -> ChatState | None:
        """The update that brings the conversation within the window, if it needs one.

        Raises:
            ContextTooLongError: Even what must stay does not fit.
        """
        model = self._agent.model
        archive = self._state.get("agent_archive", {})
        limits = window.narrowed(given, self._context_limit() or given.high)
        history = self._history
        if has_omissions(history):
            history = list(map(self._view.abridged, history))
        plan_cut = partial(window.plan_cut, limits, model, history, self._fixed_tokens(), archive)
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
            archive = await summarize(limits, model, archive, said, call_model)
        return self._update_for(cut, archive.get("summary", ""), account)

    def within_context_limit(self) -> Sequence[Message]:
        """The conversation, shortened to the learned limit so the model need not refuse it again."""
        history = self._history
        limit = self._context_limit()
        excess = 0 if limit is None else self._requests.tokens_for(history) - limit
        if excess <= 0:
            return history
        shortener = self._shortener(history)
        room = shortener.size - excess
        return shortener.fit(room * 2 // 3) if room > 0 else history

    def limit_between(
        self, accepted: Sequence[Message], too_long: Sequence[Message]
    ) -> window.ContextLimit | None:
        """An estimate of the model's context, from a request that it took and one that was too long."""
        # What an attachment takes of the context is unknown, so a request with one gives no measure.
        if not too_long or any(map(has_attachments, self._view.messages(too_long))):
            return None
        tokens = max(self._requests.tokens_for(too_long) * 9 // 10, self._requests.tokens_for(accepted))
        return {"model": self._view.key, "tokens": tokens, "checkpoint": self._task.ordinal}

    def _fixed_tokens(self) -> int:
        """What a request takes of the window before it has any of the conversation."""
        tokens = self._requests.tokens_of(self._requests.bare_request())
        return tokens + REPAIR_PROMPT_TOKENS if self._agent.output else tokens

    def _update_for(self, cut: window.Cut, summary: str, account: StepAccount) -> ChatState:
        """The update that drops a cut's messages, and stores what their summary has cost."""
        ids = [str(message.id) for message in cut.dropped]
        return {
            **keep_turn_start(self._state, self._history, cut.position),
            "messages": [RemoveMessage(id) for id in ids],
            "agent_spent": account.spent(),
            "agent_archive": {"summary": summary, "checkpoint": self._task.ordinal, "count": cut.position},
            "agent_archived_requests": [id for id in ids if id.startswith(REQUEST_PREFIX)],
        }

    def _shorten_latest_turn(self, excess: int, kept: Collection[window.KeptResult] = ()) -> list[Message]:
        """The messages to replace so that the turn loses `excess` tokens, or none if it cannot."""
        messages = self._history[user_message_index(self._history) or 0 :]
        shortener = self._shortener(messages, kept)
        room = shortener.size - excess
        fitted = shortener.fit(max(room, 0) * 3 // 4)
        return changed_messages(messages, fitted) if shortener.size <= room else []

    def _context_limit(self) -> int | None:
        """The limit in tokens that the thread has learned for this model, if that still holds."""
        limit = self._state.get("agent_context_limit")
        if not limit or limit["model"] != self._view.key:
            return None
        return limit["tokens"] if self._task.ordinal - limit["checkpoint"] < _LIMIT_CHECKPOINTS else None

    def _shortener(self, history: Sequence[Message], kept: Collection[window.KeptResult] = ()) -> Shortener:
        is_protected = window.protection_rule(self._agent.window, history, kept)
        return Shortener(history, self._view, self._agent.model.count_tokens, is_protected)


def changed_messages(before: Sequence[Message], after: Sequence[Message]) -> list[Message]:
    """The messages of `after` that replace one of `before`."""
    return [new for old, new in zip(before, after, strict=True) if new is not old]
