"""What a chat agent gives back: its reply, and the events of its stream."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Final, Generic, TypeAlias

from agentcore._agent.approvals import Approval
from agentcore._agent.errands import Errand, Said
from agentcore._agent.history import last_turn, latest_results
from agentcore._agent.marks import doubts
from agentcore._agent.output import OutputError, PartialOutput
from agentcore._contract.chunks import Reasoning
from agentcore._contract.frozen import thaw
from agentcore._contract.injection import ToolProgress
from agentcore._contract.messages import Message, Source, ToolCall, Usage, as_message
from agentcore._runtime.reporter import INTERRUPT
from agentcore.graph._typing import OutputT
from agentcore.types import Interrupt, StreamMode

_NO_VALUE: Any = object()


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply(Generic[OutputT]):
    """A turn as far as it has come. After an approval, it covers the part before the pause too."""

    messages: tuple[Message, ...]
    """The model's messages and the tools' results since the user's message."""
    history: tuple[Message, ...] = field(default=(), repr=False)
    """The conversation as the model now knows it. A call without a thread takes it as `history=`."""
    usage: Usage = field(default_factory=Usage)
    """Of all the turn's model calls: also those that repair, summarize, or are an inner agent's."""
    cost: float | None = None
    """Of that usage, if the budget has prices."""
    agent: str = ""
    """The name of the agent that has the conversation."""
    thread: str | None = None
    pending: tuple[Approval, ...] = ()
    """The calls that wait for approval."""
    interrupts: tuple[Interrupt, ...] = ()
    """Any other question that the turn waits on, such as a tool's own `interrupt()`."""
    unknown: tuple[ToolCall, ...] = ()
    """The thread's calls that were cut off, and are not reconciled."""
    errors: tuple[Exception, ...] = field(default=(), compare=False, repr=False)
    """What tools raised unexpectedly during this call. Neither the model nor the journal has these."""
    _value: Any = field(default=_NO_VALUE, repr=False)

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
    def value(self) -> OutputT:
        """The answer as the agent's `output` type, or else its text. Raises while the turn waits."""
        if self._value is _NO_VALUE:
            raise OutputError("The turn has no answer yet: see reply.pending and reply.interrupts.")
        return self._value  # type: ignore[no-any-return]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolResult:
    """In a stream: what the model will be told about one of its calls."""

    call_id: str
    name: str
    text: str
    is_error: bool = False

    @classmethod
    def of(cls, message: Message) -> ToolResult:
        """The event for a tool message."""
        id, name, is_error = message.tool_call_id or "", message.name or "", message.status == "error"
        return cls(call_id=id, name=name, text=message.text, is_error=is_error)


StreamEvent: TypeAlias = (
    str
    | Reasoning
    | Source
    | PartialOutput
    | Usage
    | ToolCall
    | ToolProgress
    | ToolResult
    | Approval
    | Reply[Any]
)

_EVENT_TYPES: dict[type, str] = {
    Reasoning: "reasoning",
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
        return {"type": "approval", **data, "note": event.note, "thread": event.thread}
    if not isinstance(event, Reply):
        return {"type": _EVENT_TYPES[type(event)], **asdict(event)}
    from pydantic_core import to_jsonable_python

    return {
        "type": "reply",
        "text": event.text,
        "value": None if event._value is _NO_VALUE else to_jsonable_python(event._value, fallback=str),
        "usage": asdict(event.usage),
        "cost": event.cost,
        "agent": event.agent,
        "thread": event.thread,
        "pending": [*map(event_to_dict, event.pending)],
        "interrupts": [
            {"id": q.id, "value": to_jsonable_python(q.value, fallback=str)} for q in event.interrupts
        ],
        "unknown": [*map(event_to_dict, event.unknown)],
    }


def approvals_among(questions: Iterable[Interrupt], thread: str | None) -> tuple[Approval, ...]:
    return tuple(replace(q.value, id=q.id, thread=thread) for q in questions if isinstance(q.value, Approval))


def reply_from(state: Mapping[str, Any], errand: Errand, thread: str | None) -> Reply[Any]:
    """Reads what the graph's `invoke` returns."""
    questions, spent = state.get(INTERRUPT, ()), state.get("agent_spent", {})
    history = tuple(map(as_message, state["messages"]))
    role, messages = errand.role_after(history), last_turn(history)[1:]
    value = _NO_VALUE if questions or not messages else messages[-1].text
    if role.output and value is not _NO_VALUE:
        try:
            value = (
                errand.parsed[1] if errand.parsed and errand.parsed[0] == value else role.output.read(value)
            )
        except ValueError as problem:  # Middleware has changed it.
            raise OutputError(f"The answer does not fit the output. {problem}", value) from problem
    # The account has all but the results that no model has read yet.
    usage, unaccounted = (spent["usage"], latest_results(messages)) if spent else (Usage(), messages)
    return Reply(
        messages=tuple(messages),
        history=history,
        usage=sum((message.usage for message in unaccounted if message.usage), usage),
        cost=spent.get("cost"),
        agent=role.definition.name,
        thread=thread,
        pending=approvals_among(questions, thread),
        interrupts=tuple(q for q in questions if not isinstance(q.value, Approval)),
        unknown=tuple(call for call, _ in doubts(history)),
        errors=tuple(errand.errors),
        _value=value,
    )


class StreamReader:
    """Turns the graph's chunks into events, and does no I/O. At the end, `state` is what `invoke` returns."""

    MODES: Final[tuple[StreamMode, ...]] = ("custom", "updates", "values")

    def __init__(self) -> None:
        self._values: Mapping[str, Any] = {}
        self._questions: list[Interrupt] = []

    def read(self, mode: str, chunk: Any) -> Iterator[StreamEvent]:
        if mode == "values":
            self._values = chunk
        elif mode == "updates":
            self._questions += chunk.get(INTERRUPT, ())
        elif isinstance(chunk, (Said, ToolProgress)):
            yield chunk.event if isinstance(chunk, Said) else chunk

    @property
    def state(self) -> Mapping[str, Any]:
        # Parallel tasks pause in any order. Put their questions in that of the calls, as `invoke` does.
        calls = [call for message in last_turn(self._values["messages"]) for call in message.tool_calls]
        places = {call.id: place for place, call in enumerate(calls)}

        def place_of(question: Interrupt) -> int:
            return places.get(question.value.call.id, -1) if isinstance(question.value, Approval) else -1

        return {**self._values, INTERRUPT: sorted(self._questions, key=place_of)}
