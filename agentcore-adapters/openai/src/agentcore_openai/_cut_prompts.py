"""Notices when a server has dropped a part of the prompt without a word, as Ollama does.

The only sign is the usage at the end of the reply, which then counts fewer tokens than were sent.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Protocol

from agentcore import Chunk, ContextTooLongError, ModelRequest, Usage

# Tokenizers first split a text much like this, and never join two of the pieces. So each is a token or more.
_PIECE = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,4}|[^\w\s]?[^\W\d_]+|\d{1,3}|[^\w\s]+")
_TOKENS_AROUND_A_MESSAGE = 2
_USUAL_TOKENS_PER_PIECE = 1.3
_SMALLEST_CONTEXT = 2048
_USUAL_CONTEXT = 4096


class Decoder(Protocol):
    """Turns the events of one reply into chunks."""

    def feed(self, event: Any) -> list[Chunk]: ...

    def finish(self) -> Iterator[Chunk]: ...


class ContextWatch:
    """Learns from one model's replies how large its context is at least."""

    def __init__(self) -> None:
        self.likely_size = _USUAL_CONTEXT

    def note_read(self, tokens: int) -> None:
        """Note that the model has read a prompt this long. A context's size is usually a power of two."""
        while self.likely_size < tokens:
            self.likely_size *= 2


class CutPromptDecoder:
    """Wraps a decoder, and raises if the model has not read the whole prompt.

    The reply to a prompt that may not fit is held back until that is known. An agent can then still ask
    again with less, and no user reads an answer to half a question.
    """

    def __init__(self, decoder: Decoder, request: ModelRequest, watch: ContextWatch, source: str) -> None:
        self._decoder = decoder
        self._watch = watch
        self._source = source
        self._fewest_tokens = _fewest_tokens(request)
        self._may_not_fit = self._fewest_tokens * _USUAL_TOKENS_PER_PIECE > watch.likely_size
        self._held: list[Chunk] = []

    def feed(self, event: Any) -> list[Chunk]:
        chunks = self._decoder.feed(event)
        if not self._may_not_fit:
            return chunks
        self._held += chunks
        return [""]  # The caller's chance to cancel.

    def finish(self) -> Iterator[Chunk]:
        for chunk in self._decoder.finish():
            if isinstance(chunk, Usage):
                yield chunk
                self._check(chunk.input_tokens)
            else:
                self._held.append(chunk)
        yield from self._held

    def _check(self, tokens_read: int) -> None:
        self._watch.note_read(tokens_read)
        if self._fewest_tokens > _SMALLEST_CONTEXT and 0 < tokens_read < self._fewest_tokens:
            raise ContextTooLongError(
                f"{self._source} read only {tokens_read:,} tokens of a prompt of more than "
                f"{self._fewest_tokens:,}, and dropped the rest. Start it with a larger "
                "OLLAMA_CONTEXT_LENGTH, or shorten the conversation."
            )


def _fewest_tokens(request: ModelRequest) -> int:
    """A lower bound of a prompt's tokens. It counts only what every chat template shows."""
    texts = [message.text for message in request.messages if not message.tool_calls]
    if request.messages and request.messages[-1].role == "user":  # Some show the tools only then.
        texts += [f"{tool.name} {tool.description}" for tool in request.tools]
    return sum(len(_PIECE.findall(text)) + _TOKENS_AROUND_A_MESSAGE for text in texts)
