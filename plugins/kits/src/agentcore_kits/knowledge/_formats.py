"""Finds the text and the sections of Markdown, plain text and what loaders give."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from agentcore.text import decode

from ._records import KnowledgeError, Part, Section, Span

_MAX_HEADING = 200  # Each passage below a heading repeats it.
_FRONT_MATTER = re.compile(r"---[ \t]*\n[\w-]+:.*?\n---[ \t]*\n", re.S)
_TITLE = re.compile(r"""^title:[ \t]*(["']?)(?P<title>[^\s|>].*)\1[ \t]*$""", re.M)
_BLOCK_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")
# In a converted file, a line of dashes is only that. Parsing a sheet's table would take long.
_PART_PARSER = MarkdownIt("commonmark").disable(["inline", "lheading"])
_FOR_A_TERMINAL = re.compile(r"\x1b\[[\d;]*[mK]|[\x00-\x08\x0e-\x1f\x7f-\x9f\ufeff\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Content:
    """A document's text, and its sections."""

    text: str
    sections: tuple[Section, ...]
    """They cover the text, in order."""


class _Heading(NamedTuple):
    """A heading, with its position in the text. The top level is 1, and a page's is 0."""

    start: int
    level: int
    title: str


def text_of(data: bytes) -> str:
    """Return a text file's text. Raises KnowledgeError with a reason that is fit to show."""
    try:
        return _normalized(_FOR_A_TERMINAL.sub("", decode(data)))
    except UnicodeError:
        raise KnowledgeError("It is binary, or its encoding is not recognized. Save it as UTF-8.") from None


def parse_parts(parts: Iterable[Part]) -> Content:
    """Join a loader's parts. Each one's place becomes a heading above all of its own."""
    texts = []
    headings = []
    start = 0
    for part in parts:
        body = _normalized(_FOR_A_TERMINAL.sub("", part.text)).lstrip("\n")
        if not body:
            continue
        place = " ".join(_normalized(_FOR_A_TERMINAL.sub("", part.place)).split())
        top = f"# {place}\n\n" if place else ""
        headings.append(_Heading(start, 0, place))
        headings += _headings_of(body, _PART_PARSER, offset=start + len(top))
        texts.append(top + body)
        start += len(top) + len(body) + 1
    return _content("\n".join(texts), headings)


def parse_markdown(text: str) -> Content:
    """Split Markdown into sections at its headings, except those inside a quote or a list."""
    text = _normalized(text)
    front = _FRONT_MATTER.match(text)  # Its closing line would make a heading of it.
    body = text[front.end() :] if front else text
    headings = _headings_of(body, _BLOCK_PARSER, offset=len(text) - len(body))
    title = _TITLE.search(front[0]) if front else None  # Site generators make the top heading of it.
    return _content(text, [_Heading(0, 1, title["title"]), *headings] if title else headings)


def _headings_of(markdown: str, parser: MarkdownIt, *, offset: int) -> Iterator[_Heading]:
    starts = list(accumulate((len(line) + 1 for line in markdown.split("\n")), initial=offset))
    for token, inline in pairwise(parser.parse(markdown)):
        if token.type == "heading_open" and token.map and not token.level:
            yield _Heading(starts[token.map[0]], int(token.tag.removeprefix("h")), inline.content)


def _normalized(text: str) -> str:
    """Normalise line ends and Unicode, so that a file which is only saved another way keeps its version."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip()
    return unicodedata.normalize("NFC", text) + "\n" if text else ""


def _content(text: str, headings: Iterable[_Heading]) -> Content:
    """Cut a text into sections, one from each heading to the next."""
    sections = []
    above: list[_Heading] = []
    start = 0
    for heading in (*headings, _Heading(len(text), 0, "")):  # The last one only ends the last section.
        if heading.start > start:
            titles = (" ".join(each.title[:_MAX_HEADING].split()) for each in above)
            sections.append(Section(tuple(filter(None, titles)), Span(start, heading.start)))
        above = [each for each in above if each.level < heading.level]
        above.append(heading)
        start = heading.start
    return Content(text, tuple(sections))


def _parse_plain(text: str) -> Content:
    return _content(_normalized(text), ())


TEXT_FORMATS = {
    **dict.fromkeys(("md", "markdown", "mdx"), parse_markdown),
    **dict.fromkeys(("txt", "rst", "adoc"), _parse_plain),
}
"""The parser for each suffix whose files need no loader."""
