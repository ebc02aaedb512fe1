"""The pieces in which a model delivers its reply, and how they add up to a message."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from agentcore._contract.attachments import Attachment
from agentcore._contract.messages import Message, Source, ToolCall, Usage


@dataclass(frozen=True, slots=True)
class Reasoning:
    """A piece of the model's thinking, which is no part of its answer."""

    text: str


@dataclass(frozen=True, slots=True)
class ProviderData:
    """Plain data that the provider must get back later. It lands in `Message.provider_data`."""

    data: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Incomplete:
    """A chunk that says that the text stopped at the token limit. The message's status is "incomplete"."""


@dataclass(frozen=True, slots=True)
class AnsweredBy:
    """A chunk that names the model behind a deployment or a router. Only the call's record gets it."""

    model: str


Chunk: TypeAlias = (
    str | Attachment | ToolCall | Usage | Reasoning | Source | ProviderData | Incomplete | AnsweredBy
)
"""A piece of a reply, as a model yields it. A later release may add kinds."""


def join_chunks(chunks: Iterable[Chunk], *, id: str | None = None, name: str | None = None) -> Message:
    """Return the assistant message that a reply's chunks add up to.

    Args:
        chunks: What a model's `stream` has yielded.
        id: The message's id.
        name: The name of the message's author.

    Raises:
        TypeError: One of the chunks is not a `Chunk`.
    """
    content: list[str | Attachment] = []
    reasoning: list[str] = []
    calls: list[ToolCall] = []
    sources: list[Source] = []
    provider_data: dict[str, Any] = {}
    usage: Usage | None = None
    status = "success"
    for chunk in chunks:
        if isinstance(chunk, (str, Attachment)):
            content.append(chunk)
        elif isinstance(chunk, ToolCall):
            calls.append(chunk)
        elif isinstance(chunk, Usage):
            usage = chunk if usage is None else usage + chunk
        elif isinstance(chunk, Reasoning):
            reasoning.append(chunk.text)
        elif isinstance(chunk, Source):
            sources.append(chunk)
        elif isinstance(chunk, ProviderData):
            provider_data.update(chunk.data)
        elif isinstance(chunk, Incomplete):
            status = "incomplete"
        elif not isinstance(chunk, AnsweredBy):
            raise TypeError(
                f"A model yielded {type(chunk).__name__}. It may yield "
                "text, Attachment, ToolCall, Usage, Reasoning, Source, ProviderData or Incomplete."
            )
    return Message(
        "assistant",
        _joined_content(content),
        id=id,
        name=name,
        tool_calls=calls,
        status=status,
        reasoning="".join(reasoning),
        usage=usage,
        sources=dict.fromkeys(sources),
        provider_data=provider_data,
    )


def _joined_content(pieces: list[str | Attachment]) -> str | list[dict[str, Any]]:
    """Return a reply's text or, if it has attachments, its parts in the order in which they came."""
    parts: list[dict[str, Any]] = []
    text: list[str] = []
    for piece in pieces:
        if isinstance(piece, str):
            text.append(piece)
        else:
            parts += [*_text_parts(text), piece.to_dict()]
            text = []
    return parts + _text_parts(text) if parts else "".join(text)


def _text_parts(pieces: list[str]) -> list[dict[str, Any]]:
    """Return the content part that these pieces of text make, or none if they are empty."""
    text = "".join(pieces)
    return [{"type": "text", "text": text}] if text else []
