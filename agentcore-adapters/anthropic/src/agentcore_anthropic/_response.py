"""Reads the events of one response, and puts its blocks together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from agentcore import Chunk, Reasoning, Source, ToolCall, Usage

from ._kept import Block

_FIELD_OF_DELTA = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


@dataclass(slots=True)
class _PartialBlock:
    """A block as it started, and the pieces of its fields that have come since."""

    start: Block
    pieces: dict[str, list[str]] = field(default_factory=dict)

    def call(self) -> ToolCall:
        """Read a block that calls a tool. Broken arguments are kept as they were written."""
        id = self.start["id"]
        name = self.start["name"]
        if written := "".join(self.pieces.get("partial_json", ())):
            return ToolCall.from_json(written, id=id, name=name)
        return ToolCall(id=id, name=name, args=self.start.get("input") or {})

    def whole(self) -> Block:
        block = dict(self.start)
        for name, pieces in self.pieces.items():
            if name == "partial_json":
                block["input"] = self.call().args
            else:
                block[name] = (block.get(name) or "") + "".join(pieces)
        return block


class Response:
    """One response of the server. Call `feed` with each event, and then read the rest.

    An event of another shape than Anthropic's raises AttributeError, LookupError or TypeError.
    """

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        """None until the response has come to its end."""
        self.stop_details: Mapping[str, Any] = {}
        self.container: str | None = None
        """The id of the sandbox in which the server ran code, if it did."""
        self._blocks: dict[int, _PartialBlock] = {}
        self._counts: dict[str, Any] = {}

    def feed(self, event: Mapping[str, Any]) -> Iterator[Chunk]:
        """Yield the text, the thinking and the sources in an event. Unknown kinds of event are skipped."""
        match event["type"]:
            case "content_block_delta":
                yield from self._add_delta(self._blocks[event["index"]], event["delta"])
            case "content_block_start":
                yield from self._start_block(event["index"], event["content_block"])
            case "message_start":
                yield from self._read_message(event["message"])
            case "message_delta":
                self._read_outcome(event["delta"], event.get("usage"))
            case "message":  # It was not streamed.
                yield from self._read_message(event)

    def blocks(self) -> list[Block]:
        return [block.whole() for block in self._blocks.values()]

    def calls(self) -> list[ToolCall]:
        """The calls of our tools. The server has run its own."""
        return [block.call() for block in self._blocks.values() if block.start["type"] == "tool_use"]

    def usage(self) -> Usage:
        """The tokens spent. Anthropic counts the cache's apart from the input, and we as a part of it."""
        counts = self._counts
        read = counts.get("cache_read_input_tokens", 0)
        written = counts.get("cache_creation_input_tokens", 0)
        return Usage(
            input_tokens=counts.get("input_tokens", 0) + read + written,
            output_tokens=counts.get("output_tokens", 0),
            cached_tokens=read,
            reasoning_tokens=counts.get("output_tokens_details", {}).get("thinking_tokens") or 0,
            cache_write_tokens=written,
        )

    def _read_message(self, message: Mapping[str, Any]) -> Iterator[Chunk]:
        for index, block in enumerate(message.get("content") or ()):
            yield from self._start_block(index, block)
        self._read_outcome(message, message.get("usage"))

    def _read_outcome(self, outcome: Mapping[str, Any], counts: Mapping[str, Any] | None) -> None:
        self.stop_reason = outcome.get("stop_reason") or self.stop_reason
        self.stop_details = outcome.get("stop_details") or self.stop_details
        self.container = (outcome.get("container") or {}).get("id") or self.container
        # Each count is a running total, and one that is null has not changed.
        self._counts.update({name: count for name, count in (counts or {}).items() if count is not None})

    def _start_block(self, index: int, block: Mapping[str, Any]) -> Iterator[Chunk]:
        self._blocks[index] = _PartialBlock(dict(block))
        if block["type"] == "text":
            yield block["text"]
            yield from map(_source, block.get("citations") or ())
        elif block["type"] == "thinking" and block["thinking"]:
            yield Reasoning(block["thinking"])

    def _add_delta(self, block: _PartialBlock, delta: Mapping[str, Any]) -> Iterator[Chunk]:
        if delta["type"] == "citations_delta":
            block.start["citations"] = [*(block.start.get("citations") or ()), delta["citation"]]
            yield _source(delta["citation"])
        elif name := _FIELD_OF_DELTA.get(delta["type"]):
            piece = delta[name]
            block.pieces.setdefault(name, []).append(piece)
            if name == "text":
                yield piece
            elif name == "thinking" and piece:
                yield Reasoning(piece)


def _source(citation: Mapping[str, Any]) -> Source:
    """The page that a citation points at. An attached document has no URL, so it gets one by its name."""
    if url := citation.get("url") or citation.get("source"):
        return Source(url, citation.get("title") or "")
    title = citation.get("document_title") or ""
    name = quote(title, safe="", errors="replace") or citation.get("document_index", 0)
    page = f"#page={citation['start_page_number']}" if "start_page_number" in citation else ""
    return Source(f"attachment:{name}{page}", title)
