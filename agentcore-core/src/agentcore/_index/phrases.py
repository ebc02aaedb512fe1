"""Turns what a person typed into phrases, and a message into passages and snippets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentcore._contract.errors import AgentCoreError
from agentcore._contract.words import locate_words, words_in_order
from agentcore.checkpoint.index import Phrase

_MAX_QUERY = 500
_MAX_PHRASES = 12
_MAX_WORD = 64
"""Only this many letters of a word count. A database's words are limited, and data may have long ones."""
_MIN_PREFIX = 3
_QUOTES = '"“”„«»「」'
_TERM = re.compile(rf"[{_QUOTES}](?P<quoted>[^{_QUOTES}]*)[{_QUOTES}]|[^\s{_QUOTES}]+")
_PASSAGE = 4000
_LAST_SPACE = re.compile(r"\s\S{0,200}$")
_BEFORE = 50
_SNIPPET = 180


class SnippetPart(NamedTuple):
    """A stretch of a snippet's text."""

    text: str
    is_match: bool


def words_of(text: str) -> list[str]:
    return [word[:_MAX_WORD] for word in words_in_order(text)]


def phrases_in(query: str) -> list[Phrase]:
    """Each quoted phrase, and each stretch between spaces, whose last word may be only the start of one."""
    if len(query) > _MAX_QUERY:
        raise AgentCoreError(f"A search may have {_MAX_QUERY} characters. Shorten it.")
    phrases: dict[Phrase, None] = {}
    for term in _TERM.finditer(query):
        if words := tuple(words_of(term[0])):
            is_prefix = term["quoted"] is None and len(words[-1]) >= _MIN_PREFIX and not words[-1].isdecimal()
            phrases[Phrase(words, is_prefix)] = None
    if len(phrases) > _MAX_PHRASES:
        raise AgentCoreError(f"A search may have {_MAX_PHRASES} words or phrases. Put a sentence in quotes.")
    return list(phrases)


def split_text(text: str) -> Iterator[str]:
    """A text in passages. They overlap by the longest search, so that every phrase is whole in one."""
    text = text.encode(errors="replace").decode().replace("\0", " ")
    start = 0
    while len(text) - start > _PASSAGE:
        end = _break_before(text, start + _PASSAGE)
        yield text[start:end]
        start = _break_before(text, end - _MAX_QUERY)
    if text.strip():
        yield text[start:]


def snippet_of(text: str, phrases: Sequence[Phrase]) -> tuple[SnippetPart, ...]:
    """The part of a passage around the first of the phrases, with those marked."""
    text = " ".join(text.split())
    spans = sorted(_locate(text, phrases))
    start = max(spans[0][0] - _BEFORE, 0) if spans else 0
    if start and (space := text.find(" ", start, spans[0][0])) >= 0:
        start = space + 1
    end = max(start + _SNIPPET, spans[0][1] if spans else 0)
    parts = [SnippetPart("…" if start else "", False)]
    for first, last in spans:
        if start <= first < end:
            parts += [SnippetPart(text[start:first], False), SnippetPart(text[first:last], True)]
            start = last
    parts.append(SnippetPart(text[start:end] + ("…" if max(start, end) < len(text) else ""), False))
    return tuple(part for part in parts if part.text)


def _break_before(text: str, place: int) -> int:
    """The last space shortly before a place, or else that place."""
    space = _LAST_SPACE.search(text, place - 200, place)
    return space.start() if space else place


def _locate(text: str, phrases: Sequence[Phrase]) -> Iterator[tuple[int, int]]:
    located = list(locate_words(text))
    words = [word[:_MAX_WORD] for word, _, _ in located]
    for (*leading, last), is_prefix in phrases:
        for end in range(len(leading), len(words)):
            start = end - len(leading)
            is_last = words[end].startswith(last) if is_prefix else words[end] == last
            if is_last and words[start:end] == leading:
                yield located[start][1], located[end][2]
