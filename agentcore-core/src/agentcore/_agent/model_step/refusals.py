"""Gets a reply from a model whose provider has refused the conversation, by finding what to leave out.

A provider seldom says which message it objects to, and may not object to a message at all. So nothing is
remembered as the cause until the model has answered without it.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from agentcore._agent.conversation.history import user_message_index
from agentcore._agent.conversation.omissions import ModelView, Omission, has_attachments, has_reasoning
from agentcore._agent.conversation.shortening import Shortener
from agentcore._agent.conversation.unknown_outcomes import has_unknown_outcome
from agentcore._agent.conversation.window import removable_turns
from agentcore._agent.spending.budgets import BudgetError
from agentcore._contract.attachments import Attachment
from agentcore._contract.errors import ContextTooLongError, ModelError, RefusedError, UnsupportedError
from agentcore._contract.messages import Message
from agentcore._contract.models import Model

History = Sequence[Message]
Ask = Callable[[History], Awaitable[Message]]

MAX_EXTRA_CALLS = 20
"""The most calls that a search makes for one reply."""
_SHARES = (1 / 2, 1 / 2, 1 / 2, 1 / 4, 1 / 4, 1 / 8, 0)
"""How much of a conversation is kept after each refusal of its length."""
_GUESSED_MESSAGES = 3
_ATTACHED_BYTES_PER_TOKEN = 40
"""A rough weight, so that a long document is left out before the text around it."""

_NAMES_ATTACHMENT = re.compile(r"\b(image|file|pdf|audio|video|attachment|multimodal)", re.IGNORECASE)
_NAMES_OTHER_CAUSE = re.compile(
    r"\(HTTP (3\d\d|404|405)\b|Check the base URL|(Unsupported|Unknown) (parameter|value)"
    r"|Unrecognized request argument|Invalid schema for|Tool call validation failed|Failed to call a function"
)


def may_be_about_content(error: ModelError) -> bool:
    """Whether the request might pass with less in it."""
    if error.retryable:
        return False
    if isinstance(error, (ContextTooLongError, RefusedError)):
        return True
    if isinstance(error, UnsupportedError):
        return _names_attachment(error) or "content part" in str(error)
    if type(error) is not ModelError:
        return False
    return _names_attachment(error) or not _NAMES_OTHER_CAUSE.search(str(error))


def _names_attachment(error: ModelError) -> bool:
    return bool(_NAMES_ATTACHMENT.search(str(error)))


class Recovery(NamedTuple):
    """A reply that came after a refusal, and what the search for it has learned."""

    reply: Message
    history: History
    """The conversation, with the omissions that the thread is to keep."""
    too_long: History
    """The smallest conversation that was refused for its length, or an empty one."""


class _Suspect(NamedTuple):
    """Something that the provider may object to."""

    indexes: Sequence[int]
    omission: Omission


class RefusalSearch:
    """Searches for a conversation that the provider accepts, after it has refused one.

    `ask` gets the turn's reply to a conversation, and `probe` gets a reply that is thrown away.
    """

    def __init__(
        self, model: Model, view: ModelView, is_protected: Callable[[Message], bool], ask: Ask, probe: Ask
    ) -> None:
        self._model = model
        self._view = view
        self._is_protected = is_protected
        self._ask = ask
        self._probe = probe
        self._calls_left = MAX_EXTRA_CALLS
        self._shares = iter(_SHARES)
        self._too_long: History = ()

    async def answer(self, history: History, refusal: ModelError) -> Recovery:
        """Get a reply with less of the history. Raises the refusal if leaving things out does not help."""
        if isinstance(refusal, ContextTooLongError):
            return await self._answer_shorter(history, refusal)
        return await self._answer_without_cause(history, refusal)

    async def _answer_shorter(self, history: History, refusal: ModelError) -> Recovery:
        """Recover from a refusal of the conversation's length, by shortening it further each time."""
        for share in self._shares:
            shortener = Shortener(history, self._view, self._weight, self._is_protected)
            shorter = shortener.fit(int(shortener.size * share))
            if self._calls_left and self._total_weight(shorter) < self._total_weight(history):
                self._too_long = history
                outcome = await self._try(self._ask, shorter)
                if isinstance(outcome, ModelError):
                    return await self.answer(shorter, outcome)
                return Recovery(outcome, shorter, self._too_long)
        raise refusal

    async def _answer_without_cause(self, history: History, refusal: ModelError) -> Recovery:
        """Recover from a refusal of some content: try the likeliest causes, and then search."""
        suspects = _Suspects(history, self._view, self._is_protected)
        blames_attachment = _names_attachment(refusal) and bool(suspects.attachments)
        guesses = list(suspects.guesses(blames_attachment))
        if guesses and not blames_attachment and not isinstance(refusal, RefusedError):
            guesses.insert(0, [])  # An unexplained error may not come again.

        for guess in [*guesses, None]:  # None stands for the full search, which comes last.
            cause = await self._search(history, suspects) if guess is None else guess
            if cause is None or not self._calls_left:
                break
            without = self._without(history, cause)
            outcome = await self._try(self._ask, without)
            if isinstance(outcome, ContextTooLongError):
                return await self._answer_shorter(without, outcome)
            if isinstance(outcome, Message):
                is_proven = not cause or blames_attachment or await self._is_still_refused(history)
                return Recovery(outcome, without if is_proven else history, self._too_long)
        raise refusal

    async def _search(self, history: History, suspects: _Suspects) -> list[_Suspect] | None:
        """Leave out every suspect, and put back by halves all that the provider accepts."""
        groups = deque(filter(None, suspects.groups()))
        left_out = [suspect for group in groups for suspect in group]
        if not left_out or not self._calls_left or not await self._accepts(self._without(history, left_out)):
            return None
        while groups and self._calls_left > 2:  # The reply takes a call, and so does the proof.
            group = groups.popleft()
            put_back = set(map(id, group))
            rest = [suspect for suspect in left_out if id(suspect) not in put_back]
            if rest and await self._accepts(self._without(history, rest)):
                left_out = rest
            elif len(group) > 1:
                middle = len(group) // 2
                groups.extend([group[:middle], group[middle:]])
        return left_out

    async def _is_still_refused(self, history: History) -> bool:
        """Whether the refusal comes again. If not, what was left out had no part in it."""
        try:
            return self._calls_left > 0 and not await self._accepts(history)
        except (BudgetError, ModelError):  # The reply is here, and is not given up for want of a proof.
            return False

    async def _accepts(self, history: History) -> bool:
        return isinstance(await self._try(self._probe, history), Message)

    async def _try(self, ask: Ask, history: History) -> Message | ModelError:
        """Make one of the search's calls. A refusal of its content is returned, and not raised."""
        self._calls_left -= 1
        try:
            return await ask(history)
        except ModelError as error:
            if not may_be_about_content(error) or (ask is self._ask and has_partial_reply(error)):
                raise
            return error

    def _without(self, history: History, suspects: Iterable[_Suspect]) -> History:
        without = list(history)
        for indexes, omission in suspects:
            for index in indexes:
                without[index] = self._view.leave_out(without[index], omission)
        return without

    def _weight(self, message: Message) -> int:
        """A message's tokens, with an estimate for its attachments."""
        attached = sum(len(part.url) for part in message.parts if isinstance(part, Attachment))
        return self._model.count_tokens(message) + attached // _ATTACHED_BYTES_PER_TOKEN

    def _total_weight(self, history: History) -> int:
        return sum(map(self._weight, self._view.messages(history)))


def has_partial_reply(error: ModelError) -> bool:
    """Whether a part of the reply was delivered, which another try would repeat."""
    return error.partial is not None and bool(error.partial.text or error.partial.reasoning)


class _Suspects:
    """What could be left out of a conversation.

    A user's message that awaits its first reply is never among them: its sender gets the error.
    """

    def __init__(self, history: History, view: ModelView, is_protected: Callable[[Message], bool]) -> None:
        self._history = history
        user_index = user_message_index(history)
        is_unanswered = user_index == len(history) - 1
        shown = {
            index: view.abridged(history[index])
            for index in view.shown_indexes(history)
            if history[index].role != "system"
            and not has_unknown_outcome(history[index])
            and not (is_unanswered and index == user_index)
        }
        self.attachments = [
            _Suspect([index], {"attachments": True}) for index in shown if has_attachments(shown[index])
        ]
        self._texts = [
            _Suspect([index], {"text": True})
            for index in shown
            if index != user_index and "text" not in view.omission(history[index])
        ]
        reasoned = [index for index in shown if has_reasoning(shown[index])]
        self._reasoning = [_Suspect(reasoned, {"reasoning": True})] if reasoned else []
        turns = (
            [index for index in indexes if index in shown and history[index].role != "tool"]
            for _, indexes in removable_turns(history, is_protected)
        )
        self._turns = [_Suspect(indexes, {"message": True}) for indexes in turns if indexes]
        self._last_reply = max((index for index in shown if history[index].role == "assistant"), default=0)

    def guesses(self, blames_attachment: bool) -> Iterator[list[_Suspect]]:
        """The likeliest causes, each on its own. Most often it is what the provider has not seen before."""
        attachments = self.attachments if blames_attachment else self._unseen(self.attachments)
        for suspect in attachments[::-1][:_GUESSED_MESSAGES]:
            yield [suspect]
        if blames_attachment:
            return
        if self._reasoning:
            yield self._reasoning
        # Some chat templates refuse a user's message that follows an unanswered one.
        unanswered = [turn for turn in self._unseen(self._turns) if len(turn.indexes) == 1]
        for suspect in self._unseen(self._texts)[::-1][:_GUESSED_MESSAGES]:
            yield [suspect]
        if unanswered:
            yield unanswered

    def groups(self) -> list[list[_Suspect]]:
        """All the suspects by kind, starting with the kind that would be missed most."""
        return [self._turns, self._texts, self.attachments, self._reasoning]

    def _unseen(self, suspects: list[_Suspect]) -> list[_Suspect]:
        """Those of the suspects that the provider has not accepted in an earlier request."""
        return [suspect for suspect in suspects if suspect.indexes[0] >= self._last_reply]
