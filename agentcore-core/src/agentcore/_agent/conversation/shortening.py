"""Makes a conversation smaller for a model that cannot take it, at the least cost to the turn under way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from agentcore._agent.conversation.history import question_place
from agentcore._agent.conversation.omissions import View
from agentcore._agent.conversation.window import removable_turns
from agentcore._contract.messages import Message

_FEWEST_CHARACTERS = 100
"""Enough for "Paid.", or for an order's id."""


class Fitter:
    """Marks a conversation's messages until it fits. The latest question and protected messages stay whole.

    A call of the turn under way is never left out, or the model would make it again.
    """

    def __init__(
        self,
        history: Sequence[Message],
        view: View,
        count_tokens: Callable[[Message], int],
        is_protected: Callable[[Message], bool],
    ) -> None:
        self._history = list(history)
        self._view = view
        self._count_tokens = count_tokens
        self._is_protected = is_protected
        question = question_place(history)
        self._sizes = {
            at: self._size_of(history[at])
            for at in view.shown_places(history)
            if at != question and not is_protected(history[at])
        }
        """By place, of the messages that may give way."""

    @property
    def size(self) -> int:
        """The tokens of the messages that may give way."""
        return sum(self._sizes.values())

    def fit(self, room: int) -> list[Message]:
        """The conversation, marked so that `size` is at most `room`, or else as small as it can be."""
        history = self._history
        last_reply = max((at for at in self._sizes if history[at].role == "assistant"), default=-1)
        results = [at for at in self._sizes if history[at].role == "tool"]
        unread = [at for at in results if at > last_reply]
        read = [at for at in results if at < last_reply]

        self._shorten(unread, room, floor=self._cap(unread, room // 2))
        self._shorten(read, room, floor=room // 10)
        self._shorten(list(self._sizes), room, floor=room // 2)
        self._leave_out_oldest_turns(room)
        self._shorten(list(self._sizes), room, floor=0)
        return history

    def _shorten(self, places: Sequence[int], room: int, *, floor: int) -> None:
        """Shorten the longest of these messages until all fits, but none to less than `floor` tokens."""
        if (excess := self.size - room) <= 0:
            return
        cap = max(self._cap(places, sum(self._sizes[at] for at in places) - excess), floor)
        for at in places:
            if self._sizes[at] > cap:
                self._shorten_to(at, cap)

    def _cap(self, places: Iterable[int], total: int) -> int:
        """The most tokens that each of these messages may keep, if together they are to take `total`."""
        sizes = sorted(self._sizes[at] for at in places)
        for done, size in enumerate(sizes):
            if size > (share := total // (len(sizes) - done)):
                return share
            total -= size
        return max(sizes, default=0)

    def _shorten_to(self, at: int, tokens: int) -> None:
        message = self._history[at]
        length = len(message.text) + sum(len(str(call.args)) for call in message.tool_calls)
        characters = self._view.omission(message).get("characters", length)
        while True:
            shorter = self._view.leave_out(message, {"characters": characters})
            if (size := self._size_of(shorter)) <= tokens or characters <= _FEWEST_CHARACTERS:
                break
            characters = max(characters * tokens // size, _FEWEST_CHARACTERS)
        if size < self._sizes[at]:  # The note may be longer than what it stands for.
            self._history[at] = shorter
            self._sizes[at] = size

    def _leave_out_oldest_turns(self, room: int) -> None:
        excess = self.size - room
        for _, places in removable_turns(self._history, self._is_protected):
            if excess <= 0:
                return
            for at in filter(self._sizes.__contains__, places):
                excess -= self._sizes.pop(at)
                if self._history[at].role != "tool":  # A result goes with its call.
                    self._history[at] = self._view.leave_out(self._history[at], {"message": True})

    def _size_of(self, message: Message) -> int:
        return self._count_tokens(self._view.abridged(message))
