"""What a protocol must provide: a reading of its requests, and a way to write each thing that happens."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from agentcore import Message, ToolCall, ToolProgress

from .._failures import Failure
from .asks import Ask, Json
from .chats import Conversation
from .starting import Plan
from .transcript import Questions, Result, Turn

to_json = json.JSONEncoder(separators=(",", ":")).encode
"""It writes ASCII, so that half of a surrogate pair in a model's text can be sent too."""


class Encoder(ABC):
    """Writes one response's events. Each method adds to what `take` returns next."""

    can_redraw: ClassVar[bool]
    """Whether `catch_up` replaces all that the client has, and so may come again in mid-stream."""

    def __init__(self) -> None:
        self._frames: list[str] = []
        self.needs_redraw = False
        """Whether something has happened that only `catch_up` can show."""

    def take(self) -> bytes:
        """Return the frames that have been written since the last call."""
        frames = "".join(self._frames).encode()
        self._frames.clear()
        return frames

    def _write(self, type: str, **fields: Any) -> None:
        self._frames.append(f"data: {to_json({'type': type, **fields})}\n\n")

    @abstractmethod
    def begin(self, plan: Plan) -> None:
        """Open the stream."""

    @abstractmethod
    def catch_up(self, conversation: Conversation, turn: Turn | None) -> None:
        """Show what the thread has stored. The events that follow belong to `turn`."""

    @abstractmethod
    def reasoning(self, message_id: str, piece: str) -> None:
        """Add to the reasoning of a message that a model is writing."""

    @abstractmethod
    def text(self, message_id: str, piece: str) -> None:
        """Add to the text of a message that a model is writing."""

    @abstractmethod
    def complete(self, message_id: str, message: Message) -> None:
        """End a message whose reasoning and text have been written, and add its files, sources and calls."""

    @abstractmethod
    def retract(self, message_id: str) -> None:
        """End a message that the thread will not have."""

    @abstractmethod
    def call(self, message_id: str, call: ToolCall) -> None:
        """Show a tool call."""

    @abstractmethod
    def progress(self, progress: ToolProgress) -> None:
        """Show how far a running tool has come."""

    @abstractmethod
    def result(self, result: Result) -> None:
        """Show a tool's result."""

    @abstractmethod
    def state(self, values: Any) -> None:
        """Show a graph's state, if the protocol has a place for it."""

    @abstractmethod
    def custom(self, data: Any) -> None:
        """Pass on what a graph's node has written to its stream."""

    @abstractmethod
    def finish(self, questions: Questions, *, is_stopped: bool) -> None:
        """End the stream, with what the client may answer."""

    @abstractmethod
    def fail(self, failure: Failure) -> None:
        """End the stream with an error."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Protocol:
    """A protocol of chat pages."""

    path: str
    headers: Mapping[str, str]
    """Those of its streams."""
    read: Callable[[bytes], tuple[Ask, Encoder]]
    """Reads a request's body, and makes the encoder of its response."""
    rejoin: Callable[[str], Encoder]
    """Makes the encoder for a client that only follows the thread of that name."""
    show: Callable[[Conversation, Turn | None], Json]
    """Gives a stored thread's "messages", and whatever else a page needs. The turn is the running one."""
