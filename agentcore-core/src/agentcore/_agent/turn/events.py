"""The events of an agent's stream."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Final, TypeAlias

from agentcore._agent.conversation.history import last_turn
from agentcore._agent.model_step.output import PartialOutput
from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.approvals import Approval
from agentcore._agent.tool_step.client_tools import ClientCall
from agentcore._agent.turn.replies import NO_VALUE, Reply
from agentcore._agent.turn.state import AgentEvent
from agentcore._contract.attachments import Attachment
from agentcore._contract.chunks import Reasoning
from agentcore._contract.frozen import thaw
from agentcore._contract.injection import ToolProgress
from agentcore._contract.messages import Message, Source, ToolCall, Usage
from agentcore._runtime.streams.reporter import INTERRUPT
from agentcore.graph._typing import OutputT
from agentcore.types import Interrupt, StreamMode


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolResult:
    """A stream's event with what the model will be told about one of its calls."""

    call_id: str
    name: str
    text: str
    is_error: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class InnerEvent:
    """A stream's event that holds one of an inner agent's, while that works on a call."""

    call_id: str
    agent: str
    """The inner agent's name."""
    event: Any
    """Any event but an `Approval` and the `Reply`. It is an `InnerEvent` itself if it is from further in."""


def innermost(event: object) -> object:
    """The event itself, without the InnerEvents around it."""
    while isinstance(event, InnerEvent):
        event = event.event
    return event


def result_event(message: Message) -> ToolResult:
    """The event for a tool message."""
    return ToolResult(
        call_id=message.tool_call_id or "",
        name=message.name or "",
        text=message.text,
        is_error=message.status == "error",
    )


StreamEvent: TypeAlias = (
    str
    | Reasoning
    | Attachment
    | Source
    | PartialOutput
    | Usage
    | ToolCall
    | ToolProgress
    | InnerEvent
    | ToolResult
    | Approval
    | Reply[OutputT]
)
"""What an agent's stream yields. Text is a piece of the answer, and the `Reply` comes last."""
Sink: TypeAlias = Callable[[StreamEvent], object]

_EVENT_TYPES: dict[type, str] = {
    Reasoning: "reasoning",
    Attachment: "attachment",
    Source: "source",
    PartialOutput: "partial_output",
    Usage: "usage",
    ToolProgress: "tool_progress",
    ToolResult: "tool_result",
}


def event_to_dict(event: StreamEvent) -> dict[str, Any]:
    """A stream's event as data for JSON, with its kind under "type"."""
    if isinstance(event, str):
        return {"type": "text", "text": event}
    if isinstance(event, (ToolCall, Approval)):
        data = {"id": event.id, "name": event.name, "args": thaw(event.args)}
        if isinstance(event, ToolCall):
            return {"type": "tool_call", **data}
        terms = {"note": event.note, "thread": event.thread, "expires_at": event.expires_at}
        preview = {"preview": event.preview} if event.preview else {}
        outer = {"outer_call": event_to_dict(event.outer_call)} if event.outer_call else {}
        return {"type": "approval", **data, **terms, "is_set_aside": event.is_set_aside, **preview, **outer}
    if isinstance(event, InnerEvent):
        inner = event_to_dict(event.event)
        return {"type": "inner", "call_id": event.call_id, "agent": event.agent, "event": inner}
    if not isinstance(event, Reply):
        return {"type": _EVENT_TYPES[type(event)], **asdict(event)}
    from pydantic_core import to_jsonable_python

    return {
        "type": "reply",
        "text": event.text,
        "incomplete": event.message.status == "incomplete",
        "value": None if event._value is NO_VALUE else to_jsonable_python(event._value, fallback=str),
        "usage": asdict(event.usage),
        "cost": event.cost,
        "agent": event.agent,
        "thread": event.thread,
        "pending": [event_to_dict(approval) for approval in event.pending],
        "interrupts": [{"id": each.id, "value": _question_data(each.value)} for each in event.interrupts],
        "unknown": [event_to_dict(call) for call in event.unknown],
    }


def _question_data(question: object) -> object:
    if isinstance(question, ClientCall):
        return {**event_to_dict(question.call), "type": "client_call"}
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(question, fallback=str)


class StreamReader:
    """Turns the graph's chunks into events, and does no I/O. At the end, `state` is what `invoke` returns."""

    MODES: Final[tuple[StreamMode, ...]] = ("custom", "updates", "values")

    def __init__(self) -> None:
        self._values: Mapping[str, Any] = {}
        self._questions: list[Interrupt] = []

    def read(self, mode: str, chunk: Any) -> StreamEvent | None:
        """The event in a chunk of the graph's stream, if it has one."""
        if mode == "values":
            self._values = chunk
        elif mode == "updates":
            self._questions += chunk.get(INTERRUPT, ())
        elif isinstance(chunk, AgentEvent):
            return chunk.event  # type: ignore[no-any-return]
        elif isinstance(chunk, ToolProgress):
            return chunk
        return None

    @property
    def state(self) -> Mapping[str, Any]:
        # Parallel tasks pause in any order. Put their questions in that of the calls, as `invoke` does.
        calls = [call for message in last_turn(self._values["messages"]) for call in message.tool_calls]
        indexes = {call.id: index for index, call in enumerate(calls)}

        def index_of(question: Interrupt) -> int:
            asked = question.value
            return indexes.get(asked.call.id, -1) if isinstance(asked, (Approval, ClientCall)) else -1

        return {**self._values, INTERRUPT: sorted(self._questions, key=index_of)}


def last_events(reply: Reply[Any], *, is_repeated: bool) -> Iterator[StreamEvent]:
    """The events that end a stream. A repeated reply was not streamed, so its text comes first."""
    if is_repeated and reply.text:
        yield reply.text
    yield from reply.pending
    yield reply


async def deliver(mode: Mode, sinks: Sequence[Sink], event: StreamEvent) -> StreamEvent:
    """Give an event to each sink in turn, and return it."""
    for sink in sinks:
        # A plain function is called here and not on an OS thread: it may be the loop's, as `put_nowait` is.
        if inspect.isawaitable(result := sink(event)):
            await mode.wait(result)
    return event
