"""The `messages` stream mode: models' tokens, and the new messages that nodes return."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from agentcore._contract.attachments import Attachment
from agentcore._contract.chunks import Chunk, Reasoning, join_chunks
from agentcore._contract.listening import Listener, listener_source
from agentcore._contract.messages import Message, ToolCall
from agentcore._journal.values.keys import PREVIOUS_KEY, ROOT
from agentcore._kernel import Task
from agentcore._runtime.streams.stream import STEPS, Stream, emit
from agentcore._runtime.tasks.ids import message_id
from agentcore._runtime.tasks.scope import check_wanted, scope_of


def watch(task: Task, stream: Stream) -> None:
    """Note the messages that a node is given, and have our own models report their tokens.

    langchain-core's models do that through a callback.
    """
    if task.node.action is None:
        return
    machine = task.run.machine
    takes_state = not (task.send or task.run.graph._is_function)
    given = machine.read(task.node.view, False) if takes_state else machine.input_of(task)
    stream.seen_messages.update(message.id for message in _find_messages(given))

    def listen() -> Listener:
        check_wanted(task)
        reply_id = _next_reply_id(task)
        metadata = task.run.machine.config_of(task)["metadata"]

        def hear(chunk: Chunk) -> None:
            check_wanted(task)  # Raising here closes the model's connection.
            if chunk and isinstance(chunk, (str, Attachment, Reasoning, ToolCall)):
                for stream in task.run.streams:
                    stream.seen_messages.add(reply_id)
                emit(task, "messages", (join_chunks([chunk], id=reply_id), metadata))

        return Listener(reply_id, hear)

    listener_source.set(listen)


def announce_reply(task: Task) -> str | None:
    """Tell a Runner, if one listens, the id of the reply that a model is about to stream, and return it."""
    if not any(STEPS in stream.modes for stream in task.run.streams):
        return None
    reply_id = _next_reply_id(task)
    emit(task, STEPS, reply_id)
    return reply_id


def _next_reply_id(task: Task) -> str:
    count = scope_of(task).count("reply")
    return message_id(task.run.id_suffix, task.activation, task.attempt, "reply", count)


def report_returned(task: Task, stream: Stream, namespace: tuple[str, ...]) -> None:
    """Stream the new messages that a node has returned.

    Only message objects count: a pair or a dict is how a node repeats what it has streamed.
    """
    machine = task.run.machine
    seen = stream.seen_messages
    if next(_find_messages(task.result), None) is None:
        return
    metadata = {"ls_integration": "langgraph", **machine.config_of(task)["metadata"]}
    for message in _written_messages(task):
        if message.id is None or message.id not in seen:
            seen.add(message.id)
            stream.put(namespace, "messages", (message, metadata))


def _written_messages(task: Task) -> Iterator[Any]:
    """The messages that a task has written to a key, alone or in a list.

    One that lies deeper is data, such as the prompt for another agent, and is not for clients.
    """
    for key, written in task.run.machine.writes_of(task):
        if key == PREVIOUS_KEY:
            continue
        is_whole_state = key == ROOT and not isinstance(written, (list, tuple))
        for value in [written, *_parts_of(written)] if is_whole_state else [written]:
            yield from filter(_is_message, value if isinstance(value, (list, tuple)) else [value])


def _find_messages(value: Any, depth: int = 4) -> Iterator[Any]:
    """Our messages and langchain-core's in a value, down to `depth` levels of containers."""
    if _is_message(value):
        yield value
    elif depth:
        for part in _parts_of(value):
            yield from _find_messages(part, depth - 1)


def _is_message(value: object) -> bool:
    langchain = sys.modules.get("langchain_core.messages.base")
    return type(value) is Message or (langchain is not None and isinstance(value, langchain.BaseMessage))


def _parts_of(value: Any) -> Iterable[Any]:
    """The items of a list or a tuple, or the values of a dict, a dataclass or a pydantic model."""
    if isinstance(value, (list, tuple)):
        return value
    if isinstance(value, dict):
        return list(value.values())
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return list(vars(value).values()) if hasattr(value, "__pydantic_fields_set__") else ()
