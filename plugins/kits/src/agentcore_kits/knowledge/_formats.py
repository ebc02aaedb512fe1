"""Finds the text and the sections of Markdown, plain text and HTML."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import accumulate, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from ._decoding import decode
from ._records import Section, Span

MARKDOWN = (".md", ".markdown", ".mdx")
HTML = (".html", ".htm", ".xhtml")
SUFFIXES = (*MARKDOWN, *HTML, ".txt", ".rst", ".adoc")

_MAX_HEADING = 200  # Each passage below a heading repeats it.
_FRONT_MATTER = re.compile(r"---[ \t]*\n[\w-]+:.*?\n---[ \t]*\n", re.S)
_TITLE = re.compile(r"""^title:[ \t]*(["']?)(?P<title>[^\s|>].*)\1[ \t]*$""", re.M)
_BLOCK_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")


@dataclass(frozen=True, slots=True)
class Content:
    """A document's text, and its sections."""

    text: str
    sections: tuple[Section, ...]
    """They cover the text, in order."""


class _Heading(NamedTuple):
    """A heading, with its position in the text. The top level is 1."""

    start: int
    level: int
    title: str


def parse_file(data: bytes, suffix: str) -> Content:
    """Parse a file as its suffix says. Raises ValueError with a reason that is fit to show."""
    text = decode(data, is_html=suffix in HTML)
    if suffix in MARKDOWN:
        return parse_markdown(text)
    if suffix in HTML:
        return _PageParser().parse(_normalized(text))
    return _content(_normalized(text), ())


def parse_markdown(text: str) -> Content:
    """Split Markdown into sections at its headings, except those inside a quote or a list."""
    text = _normalized(text)
    front = _FRONT_MATTER.match(text)  # Its closing line would make a heading of it.
    body = text[front.end() :] if front else text
    starts = list(accumulate((len(line) + 1 for line in body.split("\n")), initial=len(text) - len(body)))
    headings = (
        _Heading(starts[token.map[0]], int(token.tag.removeprefix("h")), inline.content)
        for token, inline in pairwise(_BLOCK_PARSER.parse(body))
        if token.type == "heading_open" and token.map and not token.level
    )
    title = _TITLE.search(front[0]) if front else None  # Site generators make the top heading of it.
    return _content(text, [_Heading(0, 1, title["title"]), *headings] if title else headings)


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


_UNSEEN = {"script", "style", "template", "svg", "nav", "noscript"}
_LEVELS = {"title": 1, **{f"h{level}": level for level in range(1, 7)}}
_BLOCKS = re.compile(
    "address|article|aside|blockquote|body|caption|d[dlt]|details|div|fieldset|figcaption|figure|footer|form"
    "|h[1-6r]|header|li|main|[ou]l|option|p|pre|section|summary|table|title|tr"
)
_SPACES = re.compile(r"[ \t\n\f]+")


class _PageParser(HTMLParser):
    """Collects what a reader sees as paragraphs, with a link's address after its text."""

    def __init__(self) -> None:
        super().__init__()
        self._paragraphs: list[tuple[int, str]] = []  # With its level as a heading, or 0.
        self._pieces: list[str] = []
        self._level = 0
        self._is_preformatted = False
        self._address = ""  # Of the link that is open.
        self._unseen = ""  # The tag whose content is being skipped, such as "script".
        self._unseen_depth = 0

    def parse(self, source: str) -> Content:
        # No close(): it takes quadratic time over tags that never end, which a browser drops too.
        try:
            self.feed(source)
        except AssertionError:  # How older Pythons meet a malformed "<![".
            line, _ = self.getpos()
            raise ValueError(f"Its HTML is malformed at line {line}.") from None
        self._end_paragraph()
        starts = accumulate((len(text) + 2 for _, text in self._paragraphs), initial=0)
        placed = zip(starts, self._paragraphs, strict=False)
        headings = [_Heading(start, level, text) for start, (level, text) in placed if level]
        return _content("\n".join(f"{text}\n" for _, text in self._paragraphs), headings)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen_depth:
            if tag == self._unseen:
                self._unseen_depth += 1
        elif tag in _UNSEEN:
            self._unseen = tag
            self._unseen_depth = 1
        elif _BLOCKS.fullmatch(tag):
            around = 0 if self._pieces else self._level  # A heading's text may be in a block of its own.
            self._end_paragraph()
            self._level = _LEVELS.get(tag, around)
            if tag == "pre":
                self._is_preformatted = True
        elif tag == "br":
            self._pieces.append("\n")
        elif tag in ("td", "th") and self._pieces:
            self._pieces.append(" | ")
        elif tag == "a":
            self._address = (dict(attrs).get("href") or "").strip()

    def handle_endtag(self, tag: str) -> None:
        if self._unseen_depth:
            if tag == self._unseen:
                self._unseen_depth -= 1
        elif _BLOCKS.fullmatch(tag):
            self._end_paragraph()
            if tag == "pre":
                self._is_preformatted = False
        elif tag == "a":
            if self._address.startswith(("http://", "https://")) and not self._level:
                self._pieces.append(f" ({self._address})")
            self._address = ""

    def handle_data(self, data: str) -> None:
        if not self._unseen_depth and (self._pieces or not data.isspace()):
            self._pieces.append(data if self._is_preformatted else _SPACES.sub(" ", data))

    def _end_paragraph(self) -> None:
        text = "".join(self._pieces)
        if not self._is_preformatted:
            text = "\n".join(_SPACES.sub(" ", line).strip() for line in text.split("\n"))
        if text.strip():
            self._paragraphs.append((self._level, text.strip("\n")))
        self._pieces = []
        self._level = 0
