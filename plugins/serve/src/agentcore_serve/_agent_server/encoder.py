"""Turns a run's events into the server-sent events of the stream modes that a client has asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcore import Message, PartialOutput, Reasoning, Reply, ToolCall, ToolProgress, ToolResult, as_message
from agentcore.runs import Chunk, Restart, Run, RunEnd, RunEvent, Step

from .._failures import failure_from
from .._served import Served
from .._threads import Thread
from .._values import is_shown, message_json, plain
from .responses import Json, error_json, frame, to_json
from .snapshots import metadata_json, report_json
from .values import chunk_json, interrupts_json, state_json

START_ID = "0"
"""The id of a stream's first event. Following after it gives all the others."""
_INTERRUPT = "__interrupt__"
_DEFAULT_MODES = ("values", "messages-tuple")
"""For a run that a reviewer, a timer or another protocol has started."""


class RunEncoder:
    """Encodes one run for one follower."""

    def __init__(self, served: Served, thread: Thread, run: Run, modes: Sequence[str] = ()) -> None:
        self._served = served
        self._thread = thread
        self._modes = frozenset(modes or run.details.get("stream_mode", _DEFAULT_MODES))
        self._has_messages = not self._modes.isdisjoint(("messages", "messages-tuple"))
        self._ids = {"run_id": run.id, "thread_id": thread.name}
        self._origin = {**self._ids, "graph_id": served.name, "assistant_id": served.name}
        self._attempt = 0
        self._partials: dict[str, Json] = {}
        """For the mode "messages", each message of this step as far as it has come."""
        self._text_frame: tuple[str | None, str] = (None, "")
        """A message's id, and what follows the text in the frame of each of its pieces."""

    @property
    def can_be_rejoined(self) -> bool:
        """Whether a follower can go on from here. The mode "messages" needs a message from its start."""
        return not self._partials or "messages-tuple" in self._modes

    def opening(self) -> str:
        """The first frame. When it comes again, a client drops the pieces that it has had of this step."""
        self._attempt += 1
        self._partials.clear()
        return frame("metadata", {**self._ids, "attempt": self._attempt})

    def frames(self, event: RunEvent) -> list[str]:
        match data := event.data:
            case str() if "messages" not in self._modes:
                return [self._text(event.message_id, data)] if self._has_messages else []
            case str():
                return list(self._agents_message(Message("assistant", data, id=event.message_id)))
            case Reasoning():
                thought = Message("assistant", id=event.message_id, reasoning=data.text)
                return list(self._agents_message(thought))
            case Step():
                return list(self._step(data))
            case Chunk():
                return list(self._chunk(data))
            case Restart():
                return [self.opening()]
            case RunEnd():
                return list(self._end(data))
        return list(self._progress(data))

    def _text(self, message_id: str | None, text: str) -> str:
        """The frame of a piece of an agent's text. Most frames are these, so only the text is encoded."""
        if self._text_frame[0] != message_id:
            rest = chunk_json(Message("assistant", id=message_id))
            del rest["content"]
            metadata = {**self._origin, "langgraph_node": "model"}
            self._text_frame = (message_id, to_json([rest, metadata]).removeprefix("[{"))
        return f'event: messages\ndata: [{{"content":{to_json(text)},{self._text_frame[1]}\n'

    def _step(self, step: Step) -> Iterator[str]:
        if self._served.agent and self._has_messages:
            for message in map(as_message, step.messages):
                if message.role == "tool":
                    yield from self._agents_message(message)
                elif message.role == "assistant" and (message.tool_calls or message.usage):
                    yield from self._agents_message(replace(message, content="", reasoning=""))
        if self._partials:
            yield frame("messages/complete", list(self._partials.values()))
            self._partials.clear()
        if "updates" in self._modes:
            for node, update in step.updates:
                yield frame("updates", {node: state_json(self._served, update)})
        if "values" in self._modes:
            yield frame("values", state_json(self._served, step.values))

    def _chunk(self, chunk: Chunk) -> Iterator[str]:
        suffix = "".join(f"|{part}" for part in chunk.namespace)
        if chunk.mode == "messages":
            message, metadata = chunk.data
            if self._has_messages and is_shown(message):
                yield from self._message(message, metadata_json(self._thread, metadata), suffix)
        elif chunk.mode in ("values", "updates", "custom"):
            if chunk.mode in self._modes:
                yield frame(chunk.mode + suffix, plain(chunk.data))
        elif chunk.mode in self._modes:
            yield frame(chunk.mode + suffix, report_json(self._thread, chunk.data))

    def _agents_message(self, message: Message) -> Iterator[str]:
        return self._message(message, {"langgraph_node": "tools" if message.role == "tool" else "model"})

    def _message(self, message: Any, metadata: Json, suffix: str = "") -> Iterator[str]:
        metadata = metadata | self._origin
        if "messages-tuple" in self._modes:
            yield frame(f"messages{suffix}", [chunk_json(message), metadata])
        if "messages" not in self._modes:
            return
        piece = message_json(message)
        earlier = self._partials.get(piece["id"])
        if earlier is None:
            yield frame("messages/metadata", {piece["id"]: {"metadata": metadata}})
        if piece["type"] == "ai":
            self._partials[piece["id"]] = whole = _joined(earlier, piece) if earlier else piece
            yield frame("messages/partial", [whole])
        else:
            yield frame("messages/complete", [piece])

    def _progress(self, event: object) -> Iterator[str]:
        """The frames for an agent's events other than its text."""
        if "custom" in self._modes and isinstance(event, (ToolProgress, PartialOutput)):
            kind = "tool_progress" if isinstance(event, ToolProgress) else "partial_output"
            yield frame("custom", {"type": kind, **plain(event)})
        if "tools" in self._modes and (report := _tool_report(event)):
            yield frame("tools", report)

    def _end(self, end: RunEnd) -> Iterator[str]:
        self._partials.clear()
        if end.run.error:
            yield frame("error", error_json(failure_from(end.run.error)))
            return
        reply = end.output if isinstance(end.output, Reply) else None
        questions = interrupts_json(end.interrupts, reply.pending if reply else ())
        waits = bool(questions) or end.run.status == "paused"
        if waits and "updates" in self._modes:
            yield frame("updates", {_INTERRUPT: questions})
        if "values" not in self._modes or not (waits or (reply and end.run.status == "stopped")):
            return
        # No step has told of a pause, or of the partial reply that a stopped agent keeps.
        values = plain({"messages": reply.history} if reply else end.output)
        values = values if isinstance(values, Mapping) else {}
        yield frame("values", {**values, _INTERRUPT: questions} if waits else values)


def _tool_report(event: object) -> Json | None:
    """An event as the mode "tools" streams it, or None if it is not about a tool."""

    def report(kind: str, call_id: str, name: str, **detail: object) -> Json:
        return {"event": kind, "toolCallId": call_id, "name": name, **detail}

    match event:
        case ToolCall():
            return report("on_tool_start", event.id, event.name, input=plain(event.args))
        case ToolProgress():
            return report("on_tool_event", event.call_id, event.name, data=plain(event))
        case ToolResult(is_error=True):
            return report("on_tool_error", event.call_id, event.name, error=event.text)
        case ToolResult():
            return report("on_tool_end", event.call_id, event.name, output=event.text)
    return None


def _joined(earlier: Json, piece: Json) -> Json:
    """A model's message with one more piece."""
    contents = (earlier["content"], piece["content"])
    thoughts = "".join(each["additional_kwargs"].get("reasoning_content", "") for each in (earlier, piece))
    if all(isinstance(content, str) for content in contents):
        content: str | list[Any] = "".join(contents)
    else:
        content = [part for each in contents if each for part in ([each] if isinstance(each, str) else each)]
    return piece | {
        "content": content,
        "additional_kwargs": {"reasoning_content": thoughts} if thoughts else {},
        "tool_calls": earlier["tool_calls"] + piece["tool_calls"],
    }
