"""Makes a conversation smaller for a model that cannot take it, at the least cost to the turn under way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from agentcore._agent.conversation.history import user_message_index
from agentcore._agent.conversation.omissions import ModelView
from agentcore._agent.conversation.window import removable_turns
from agentcore._contract.messages import Message

_MIN_CHARACTERS = 100
"""Enough for "Paid.", or for an order's id."""


class Shortener:
    """Shortens or leaves out a conversation's messages, in one model's view, until it fits.

    The user's latest message and protected messages stay whole. A call of the turn under way is never left
    out, or the model would make it again.
    """

    def __init__(
        self,
        history: Sequence[Message],
        view: ModelView,
        count_tokens: Callable[[Message], int],
        is_protected: Callable[[Message], bool],
    ) -> None:
        self._history = list(history)
        self._view = view
        self._count_tokens = count_tokens
        self._is_protected = is_protected
        user_index = user_message_index(history)
        self._sizes = {
            index: self._size_of(history[index])
            for index in view.shown_indexes(history)
            if index != user_index and not is_protected(history[index])
        }
        """The tokens of each message that may be shortened or left out, by its index."""

    @property
    def size(self) -> int:
        """The tokens of the messages that may be shortened or left out."""
        return sum(self._sizes.values())

    def fit(self, room: int) -> list[Message]:
        """The conversation, with omissions that bring `size` to at most `room`, or else as low as it goes."""
        history = self._history
        last_reply = max((index for index in self._sizes if history[index].role == "assistant"), default=-1)
        results = [index for index in self._sizes if history[index].role == "tool"]
        unread = [index for index in results if index > last_reply]
        read = [index for index in results if index < last_reply]

        self._shorten(unread, room, floor=self._cap(unread, room // 2))
        self._shorten(read, room, floor=room // 10)
        self._shorten(list(self._sizes), room, floor=room // 2)
        self._leave_out_oldest_turns(room)
        self._shorten(list(self._sizes), room, floor=0)
        return history

    def _shorten(self, indexes: Sequence[int], room: int, *, floor: int) -> None:
        """Shorten the longest of these messages until all fits, but none to less than `floor` tokens."""
        if (excess := self.size - room) <= 0:
            return
        cap = max(self._cap(indexes, sum(self._sizes[index] for index in indexes) - excess), floor)
        for index in indexes:
            if self._sizes[index] > cap:
                self._shorten_to(index, cap)

    def _cap(self, indexes: Iterable[int], total: int) -> int:
        """The most tokens that each of these messages may keep, if together they are to take `total`."""
        sizes = sorted(self._sizes[index] for index in indexes)
        for done, size in enumerate(sizes):
            if size > (share := total // (len(sizes) - done)):
                return share
            total -= size
        return max(sizes, default=0)

    def _shorten_to(self, index: int, tokens: int) -> None:
        """Shorten one message to about that many tokens."""
        message = self._history[index]
        length = len(message.text) + sum(len(str(call.args)) for call in message.tool_calls)
        characters = self._view.omission(message).get("characters", length)
        while True:
            shorter = self._view.leave_out(message, {"characters": characters})
            if (size := self._size_of(shorter)) <= tokens or characters <= _MIN_CHARACTERS:
                break
            characters = max(characters * tokens // size, _MIN_CHARACTERS)
        if size < self._sizes[index]:  # The note may be longer than what it stands for.
            self._history[index] = shorter
            self._sizes[index] = size

    def _leave_out_oldest_turns(self, room: int) -> None:
        excess = self.size - room
        for _, indexes in removable_turns(self._history, self._is_protected):
            if excess <= 0:
                return
            for index in filter(self._sizes.__contains__, indexes):
                excess -= self._sizes.pop(index)
                if self._history[index].role != "tool":  # A result goes with its call.
                    self._history[index] = self._view.leave_out(self._history[index], {"message": True})

    def _size_of(self, message: Message) -> int:
        return self._count_tokens(self._view.abridged(message))
