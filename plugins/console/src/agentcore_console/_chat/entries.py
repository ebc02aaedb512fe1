"""The parts of a transcript, as its templates show them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from agentcore import Message, ToolCall
from agentcore.chat_state import (
    has_unknown_outcome,
    is_notice,
    read_notice,
)
from agentcore_console._chat.step_facts import PlacedModelCall
from agentcore_console._timeline.calls import ShownCall


class MessagePlace(NamedTuple):
    """Where the journal has a message."""

    cursor: str
    """Of the root's step."""
    number: int | None
    """Its index among the messages that the step has added. An inner agent's has none."""


@dataclass(kw_only=True)
class ToolEntry:
    """A tool call, with what became of it."""

    id: str
    call: ToolCall
    result: Message | None = None
    place: MessagePlace | None = None
    """That of the result."""
    record: ShownCall | None = None
    """What its step says of it. A pruned step says nothing."""
    label: str = ""
    """What to show in place of its status."""
    step: str | None = None
    anchors: list[str] = field(default_factory=list)
    """Both as in an `Entry`."""
    conversation: list[Entry] = field(default_factory=list)
    """That of the agent which the tool is."""
    inner_calls: list[ShownCall] = field(default_factory=list)
    """Those that the tool has made, as a script does."""

    @property
    def status(self) -> str:
        """The timeline's word for it. A result alone cannot tell a failure from a rejection."""
        if self.record:
            return self.record.status
        if self.result is None:
            return "no result"
        if has_unknown_outcome(self.result):
            return "unknown"
        return "error" if self.result.status == "error" else "done"

    @property
    def text(self) -> str:
        """Its result's text. Only the record has that while its step is open, or once it is reconciled."""
        if self.record and (self.result is None or self.status == "reconciled"):
            return self.record.result
        return self.result.text if self.result else ""


@dataclass(kw_only=True)
class Entry:
    """A message with its calls, or else a remark on something that has added no message."""

    id: str
    place: MessagePlace | None
    microseconds: int | None = None
    message: Message | None = None
    remark: str = ""
    """Of a message, how it has changed since. Otherwise, what has happened."""
    detail: str = ""
    """The text behind a remark, such as a summary."""
    step: str | None = None
    """The cursor of the step of which it is the first part."""
    anchors: list[str] = field(default_factory=list)
    """The cursors of steps beside it that show nothing, so that links to those lead here."""
    model_calls: list[PlacedModelCall] = field(default_factory=list)
    tool_calls: list[ToolEntry] = field(default_factory=list)

    @property
    def role(self) -> str:
        if self.message is None:
            return "event"
        return "notice" if is_notice(self.message) else self.message.role

    @property
    def text(self) -> str:
        """The message's text. That of a notice is without the frame that the model reads."""
        if self.message is None:
            return ""
        return read_notice(self.message).text if self.role == "notice" else self.message.text

    @property
    def begins_turn(self) -> bool:
        return self.role in ("user", "notice")
