"""Makes one follower's events, and leaves out what that follower has had already.

A step reads the same whether it comes live or from the journal. Only a model's pieces differ: the journal has
just the whole message. So an event's id says how much of that message has been told, and the rest follows.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

from agentcore._agent.turn.events import result_event
from agentcore._agent.turn.replies import Reply
from agentcore._contract.attachments import Attachment
from agentcore._contract.chunks import Reasoning
from agentcore._contract.messages import Message, as_message
from agentcore._runs.events.feed import NumberedStep, Piece
from agentcore._runs.events.types import Restart, RunEnd, RunEvent

END_ID = "end"
_ID = re.compile(r"\d{1,12}((-\d{1,12}){5})?", re.ASCII)


@dataclass(slots=True)
class Position:
    """How much of a run a follower has had. An event's id spells it out."""

    ordinal: int = 0
    """Of the checkpoint of its latest Step. The other fields count from there."""
    reasoning: int = 0
    text: int = 0
    """The characters of each that it has of the next message."""
    checksum: int = 0
    """Of those characters and of the message's id."""
    unstored: int = 0
    """The events that the journal does not have, such as a tool's progress."""
    stored: int = 0
    """The events that come from the next step's messages, or from the run's end."""

    @classmethod
    def after(cls, event_id: str) -> Position:
        if not _ID.fullmatch(event_id):
            raise ValueError(
                f"{event_id[:40]!r} is not the id of an event. Give one that follow has yielded."
            )
        return cls(*map(int, event_id.split("-")))

    def __str__(self) -> str:
        return f"{self.ordinal}-{self.reasoning}-{self.text}-{self.checksum}-{self.unstored}-{self.stored}"


class EventBuilder:
    """Turns a run's items into events for one follower."""

    def __init__(self, position: Position, *, is_agent: bool) -> None:
        self.position = position
        self._is_agent = is_agent
        self._message_id: str | None = None
        """The message whose pieces it has passed on from the first."""
        self._reasoning_sum = 0
        self._text_sum = 0
        self._unstored_seen = 0
        self._skips_pieces = False

    def enter_feed(self, *, has_missed_items: bool) -> None:
        """The coming items are those after its latest Step, or only the later ones of those."""
        self._message_id = None
        self._unstored_seen = self.position.unstored if has_missed_items else 0
        self._skips_pieces = has_missed_items

    def tell(self, items: Sequence[Any]) -> Iterator[RunEvent]:
        """The events for some items. Pieces that follow one another are joined, as for a late reader."""
        if len(items) == 1 and type(items[0]) is Piece:  # Nearly always, for a follower that keeps up.
            message_id, chunk = items[0]
            if message_id == self._message_id and isinstance(chunk, str):
                return self._go_on("", chunk)
        return self._tell_items(items)

    def _tell_items(self, items: Iterable[Any]) -> Iterator[RunEvent]:
        pieces: list[Piece] = []
        for item in items:
            if type(item) is Piece:
                if pieces and pieces[0].message_id != item.message_id:
                    pieces.clear()
                pieces.append(item)
                continue
            yield from self._tell_pieces(pieces)
            pieces.clear()
            if type(item) is NumberedStep:
                yield from self._tell_step(item)
            else:
                self._unstored_seen += 1
                if self._unstored_seen > self.position.unstored:
                    self.position.unstored += 1
                    yield RunEvent(str(self.position), item)
        yield from self._tell_pieces(pieces)

    def tell_end(self, end: RunEnd) -> Iterator[RunEvent]:
        if isinstance(end.output, Reply):
            yield from self._tell_stored((approval, None) for approval in end.output.pending)
        yield RunEvent(END_ID, end)

    def _tell_pieces(self, pieces: list[Piece]) -> Iterator[RunEvent]:
        if not pieces or self._skips_pieces:
            return
        message_id = pieces[0].message_id
        text = "".join([chunk for _, chunk in pieces if isinstance(chunk, str)])
        reasoning = "".join([chunk.text for _, chunk in pieces if not isinstance(chunk, str)])
        if message_id == self._message_id:
            yield from self._go_on(reasoning, text)
        else:
            yield from self._catch_up(message_id, reasoning, text)

    def _catch_up(self, message_id: str, reasoning: str, text: str) -> Iterator[RunEvent]:
        """Tell the part of a message's beginning that the follower lacks. If it has another, start over."""
        at = self.position
        self._message_id = message_id
        self._reasoning_sum = _checksum(reasoning[: at.reasoning], 0)
        self._text_sum = _checksum(text[: at.text], _checksum(message_id, 0))
        if (at.reasoning or at.text) and at.checksum != self._reasoning_sum ^ self._text_sum:
            at.reasoning = at.text = at.checksum = 0
            self._reasoning_sum = 0
            self._text_sum = _checksum(message_id, 0)
            yield RunEvent(str(at), Restart())
        yield from self._go_on(reasoning[at.reasoning :], text[at.text :])

    def _go_on(self, reasoning: str, text: str) -> Iterator[RunEvent]:
        at = self.position
        if reasoning:
            self._reasoning_sum = _checksum(reasoning, self._reasoning_sum)
            at.reasoning += len(reasoning)
            at.checksum = self._reasoning_sum ^ self._text_sum
            yield RunEvent(str(at), Reasoning(reasoning), self._message_id)
        if text:
            self._text_sum = _checksum(text, self._text_sum)
            at.text += len(text)
            at.checksum = self._reasoning_sum ^ self._text_sum
            yield RunEvent(str(at), text, self._message_id)

    def _tell_step(self, numbered: NumberedStep) -> Iterator[RunEvent]:
        if self._is_agent:
            messages = list(map(as_message, numbered.step.messages))
            reply = next((each for each in reversed(messages) if each.role == "assistant"), None)
            if reply is None:
                yield from self._catch_up("", "", "")
            elif reply.id != self._message_id:
                yield from self._catch_up(str(reply.id), reply.reasoning, reply.text)
            yield from self._tell_stored((event, each.id) for each in messages for event in _events_of(each))
        self.position = Position(numbered.ordinal)
        self.enter_feed(has_missed_items=False)
        yield RunEvent(str(numbered.ordinal), numbered.step)

    def _tell_stored(self, events: Iterable[tuple[object, str | None]]) -> Iterator[RunEvent]:
        at = self.position
        for data, message_id in list(events)[at.stored :]:
            at.stored += 1
            yield RunEvent(str(at), data, message_id)


def _events_of(message: Message) -> list[object]:
    """The events of an agent's stream that a stored message tells of, other than its text and reasoning."""
    if message.role == "tool":
        return [result_event(message)]
    if message.role != "assistant":
        return []
    attachments = [part for part in message.parts if isinstance(part, Attachment)]
    usage = [message.usage] if message.usage else []
    return [*usage, *attachments, *message.sources, *message.tool_calls]


def _checksum(text: str, start: int) -> int:
    return crc32(text.encode(errors="surrogatepass"), start)
