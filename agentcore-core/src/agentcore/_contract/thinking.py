"""Tells a model's inline `<think>` text from its answer.

A server without a reasoning parser leaves both in the reply's text. The thinking holds drafts that the model
went on to reject, so it must never be read as the answer.
"""

from __future__ import annotations

import re
from dataclasses import replace
from enum import Enum, auto

from agentcore._contract.chunks import Chunk, Reasoning
from agentcore._contract.messages import Message

_OPEN = "<think>"
_CLOSE = "</think>"
_QUOTE_OR_TAG = r'(?s:```.*?```)|`[^`\n]*`|"[^"\n]*"|(?P<tag></?think>)'
"""A tag in code or in a string is a part of the answer, so those are matched and passed over."""


class _State(Enum):
    BEFORE_TEXT = auto()
    THINKING = auto()
    AFTER_THINKING = auto()


class ThinkingSplitter:
    """Turns the `<think>` blocks at the start of a streamed text into `Reasoning`.

    A tag may be split over chunks, so text that could be the start of one is held back. A tag that follows
    other text is a part of the answer, which may well be about such tags.
    """

    in_answer = False
    """Whether the answer has begun. From then on, text needs no splitting."""
    _state = _State.BEFORE_TEXT
    _held = ""

    def feed(self, text: str) -> list[Chunk]:
        """Return the chunks that this piece of text completes."""
        chunks: list[Chunk] = []
        text = self._held + text
        while True:
            if self._state is _State.THINKING:
                thought, closed, text = text.partition(_CLOSE)
                if not closed:
                    thought, self._held = _split_at_partial(thought, _CLOSE)
                if thought:
                    chunks.append(Reasoning(thought))
                if not closed:
                    return chunks
                self._state = _State.AFTER_THINKING
            start = text.lstrip()
            if not start.startswith(_OPEN):
                break
            self._state = _State.THINKING
            text = start.removeprefix(_OPEN)

        if self._state is _State.AFTER_THINKING:
            text = start
        if _OPEN.startswith(start):
            self._held = text
            return chunks
        self._held = ""
        self.in_answer = True
        return [*chunks, text]

    def flush(self) -> list[Chunk]:
        """Return what is held back, now that the text has ended."""
        held = self._held
        self._held = ""
        if not held:
            return []
        return [Reasoning(held) if self._state is _State.THINKING else held]


def _split_at_partial(text: str, tag: str) -> tuple[str, str]:
    """Split a text before an ending that could be the start of the tag."""
    index = text.rfind("<", -len(tag))
    if index >= 0 and tag.startswith(text[index:]):
        return text[:index], text[index:]
    return text, ""


def without_unopened_thinking(reply: Message) -> Message:
    """Return the reply with all that precedes a `</think>` which nothing has opened moved to its reasoning.

    Some chat templates end the prompt with the opening tag. Only the whole reply can show that.
    """
    text = reply.content
    if reply.reasoning or not isinstance(text, str) or _CLOSE not in text:
        return reply
    tags = (found for found in re.finditer(_QUOTE_OR_TAG, text) if found["tag"])
    first = next(tags, None)
    if first is None or first["tag"] == _OPEN:
        return reply
    return replace(reply, content=text[first.end() :].lstrip(), reasoning=text[: first.start()].strip())
