"""What a chat agent gives back, read from its graph's state and stream."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Final, TypeAlias

from agentcore._agent.approvals import Approval
from agentcore._agent.history import last_turn
from agentcore._agent.loop import MODEL, TOOLS
from agentcore._contract.messages import Message, ToolCall, Usage
from agentcore._runtime.reporter import INTERRUPT
from agentcore.types import Interrupt, StreamMode


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """A turn as far as it has come. After an approval, it covers the part before the pause too."""

    messages: tuple[Message, ...]
    """The model's messages and the tools' results since the user's message."""
    thread: str | None = None
    pending: tuple[Approval, ...] = ()
    """The calls that wait for approval."""
    interrupts: tuple[Interrupt, ...] = ()
    """Any other question that the turn waits on, such as a tool's own `interrupt()`."""
    unknown: tuple[ToolCall, ...] = ()
    """The thread's calls that were cut off, and are not reconciled."""

    @property
    def message(self) -> Message:
        """The model's latest message."""
        said = (message for message in reversed(self.messages) if message.role == "assistant")
        return next(said, None) or Message("assistant")

    @property
    def text(self) -> str:
        """The text of the model's latest message."""
        return self.message.text

    @property
    def usage(self) -> Usage:
        """The tokens of the turn's model calls, added up."""
        return sum((message.usage for message in self.messages if message.usage), Usage())

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolResult:
    """In a stream: what the model will be told about one of its calls."""

    call_id: str
    name: str
    text: str
    is_error: bool = False


StreamEvent: TypeAlias = str | ToolCall | ToolResult | Reply


def approvals_among(questions: Iterable[Interrupt], thread: str | None) -> tuple[Approval, ...]:
    return tuple(replace(q.value, id=q.id, thread=thread) for q in questions if isinstance(q.value, Approval))


def reply_from(state: Mapping[str, Any], thread: str | None) -> Reply:
    """Reads what the graph's `invoke` returns."""
    questions = state.get(INTERRUPT, ())
    return Reply(
        messages=tuple(last_turn(state["messages"])[1:]),
        thread=thread,
        pending=approvals_among(questions, thread),
        interrupts=tuple(q for q in questions if not isinstance(q.value, Approval)),
        unknown=tuple(state.get("unknown", ())),
    )


class StreamReader:
    """Turns the graph's chunks into events, and does no I/O. At the end, `state` is what `invoke` returns."""

    MODES: Final[tuple[StreamMode, ...]] = ("messages", "updates", "values")

    def __init__(self) -> None:
        self._values: Mapping[str, Any] = {}
        self._questions: list[Interrupt] = []

    def read(self, mode: str, chunk: Any) -> Iterator[StreamEvent]:
        if mode == "values":
            self._values = chunk
        elif mode == "messages":
            message, source = chunk
            # A model that a tool calls is heard here too, and is no part of the answer.
            if source["langgraph_node"] == MODEL and message.role == "assistant" and message.text:
                yield message.text
        elif INTERRUPT in chunk:
            self._questions += chunk[INTERRUPT]
        elif MODEL in chunk:
            yield from chunk[MODEL]["messages"][-1].tool_calls if chunk[MODEL] else ()
        elif "__metadata__" not in chunk:  # That marks a task that finished in an earlier run.
            [result] = chunk[TOOLS]["messages"]
            is_error = result.status == "error"
            yield ToolResult(
                call_id=result.tool_call_id, name=result.name, text=result.text, is_error=is_error
            )

    @property
    def state(self) -> Mapping[str, Any]:
        # Parallel tasks pause in any order. Put their questions in that of the calls, as `invoke` does.
        calls = reply_from(self._values, None).message.tool_calls
        places = {call.id: place for place, call in enumerate(calls)}

        def place_of(question: Interrupt) -> int:
            return places.get(question.value.call.id, -1) if isinstance(question.value, Approval) else -1

        return {**self._values, INTERRUPT: sorted(self._questions, key=place_of)}
