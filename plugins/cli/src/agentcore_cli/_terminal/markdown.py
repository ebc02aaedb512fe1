"""Markdown that arrives in pieces. Each block is drawn for good once, when the next one has begun."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from agentcore.commands import printable

_DRAFT_LENGTH = 4000
"""The characters of an unfinished block that are drawn: about a screen."""
_MAX_DEPTH = 12
"""A few levels deeper the parser drops text, so such a block is shown as it was written."""
_UNINDENTED = re.compile(r"\n(?=\S)")
_OPENING_LINES = {"fence": 1, "table_open": 2}
"""How many lines at its start make a block a fence or a table."""


def _parser() -> MarkdownIt:
    """Make a parser without the rules whose text rich would hide.

    Those would lose the <T> of List<T>, an image's address, and a note such as "[1]: ...".
    """
    return (
        MarkdownIt(options_update={"html": False})
        .enable(["strikethrough", "table"])
        .disable(["image", "reference"])
    )


_PARSER = _parser()
_BLOCK_PARSER = _parser().disable("inline")


class _Block(NamedTuple):
    """A block at the top level of a text, such as a paragraph or a list."""

    kind: str
    lines: list[str]


@dataclass(frozen=True)
class Code:
    """Code in the terminal's own colours. It has no margin, so that it can be copied, and long lines wrap."""

    source: str
    language: str

    def highlighted(self) -> Text:
        code = Syntax("", self.language, theme="ansi_dark", word_wrap=True).highlight(self.source.rstrip())
        code.rstrip()
        return code

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.highlighted()


class MarkdownStream:
    """Collects a reply's text, and hands it out as blocks to draw."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = self._parsed_length = 0
        self._tail = ""
        self._opening = ""
        """The lines that make the open block a fence or a table."""

    def write(self, piece: str) -> None:
        text = printable(piece)
        self._pieces.append(text)
        self._length += len(text)
        self._tail = (self._tail + text)[-_DRAFT_LENGTH:]

    def take_finished(self) -> list[RenderableType]:
        """Remove and return the blocks that no later text can change."""
        # A long block is parsed again only once it has grown by a share, which keeps the total linear.
        if self._length <= self._parsed_length + self._parsed_length // 16:
            return []
        *lines, unfinished = "".join(self._pieces).split("\n")
        *finished, last = _blocks(lines) or [_Block("", [])]
        self._restart("\n".join([*last.lines, unfinished]))
        opening = last.lines[: _OPENING_LINES.get(last.kind, 0)]
        self._opening = "".join(f"{line}\n" for line in opening)
        return [_rendered("\n".join(block.lines)) for block in finished]

    def take_all(self) -> list[RenderableType]:
        """Remove and return every block, now that the text has ended."""
        blocks = _blocks("".join(self._pieces).split("\n"))
        self._restart("")
        return [_rendered("\n".join(block.lines)) for block in blocks]

    def draft(self) -> RenderableType | None:
        """Render the end of the text that is not taken yet, as it looks so far."""
        text = self._tail
        if self._length > len(text):
            unindented = None if self._opening else _UNINDENTED.search(text)
            start = unindented.end() if unindented else text.find("\n") + 1
            text = self._opening[:_DRAFT_LENGTH] + text[start:]
        return _rendered(text) if text.strip() else None

    def _restart(self, text: str) -> None:
        self._pieces = [text]
        self._tail = text[-_DRAFT_LENGTH:]
        self._opening = ""
        self._length = self._parsed_length = len(text)


def _blocks(lines: list[str]) -> list[_Block]:
    """Split lines into the blocks at their top level."""
    tokens = _BLOCK_PARSER.parse("\n".join(lines))
    starts = [(token.type, token.map[0]) for token in tokens if token.level == 0 and token.map]
    ends = [*(start for _, start in starts[1:]), len(lines)]
    return [_Block(kind, lines[start:end]) for (kind, start), end in zip(starts, ends, strict=False)]


def _rendered(source: str) -> RenderableType:
    """Prepare one block for drawing, with its line breaks kept and no control character in it."""
    markdown = _Markdown("", hyperlinks=False)  # So a link shows where it leads.
    markdown.parsed = _PARSER.parse(source)
    if [token.type for token in markdown.parsed] in (["fence"], ["code_block"]):
        [code] = markdown.parsed
        return Code(code.content, code.info.strip().partition(" ")[0] or "text")
    for token in markdown.parsed:
        if token.level > _MAX_DEPTH:
            return Text(source.strip("\n"))
        for child in token.children or ():
            # The parser has decoded entities and %-escapes, which can spell a control character.
            child.content = printable(child.content)
            if child.type == "softbreak":  # A poem or an address keeps its lines.
                child.type = "hardbreak"
            elif child.markup == "autolink" and child.type != "text":  # It would show twice.
                child.type = "text"
                child.nesting = 0
    return markdown


class _Heading(Heading):
    """A heading as a plain styled line, which is neither centred nor boxed."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _NestedCode(CodeBlock):
    """A code block inside a list or a quote."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Code(self.text.plain, self.lexer_name)


class _Table(TableElement):
    """A table whose cells wrap, where rich's would be cut short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False
            for column in table.columns:
                column.overflow = "fold"
            if len(table.columns) * 6 <= options.max_width:
                yield table
            else:  # There is no room for columns.
                for row in zip(*([column.header, *column.cells] for column in table.columns), strict=True):
                    yield Text(" | ".join(map(str, row)))


class _Markdown(Markdown):
    """rich's Markdown with our headings, code blocks and tables."""

    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "heading_open": _Heading,
        "fence": _NestedCode,
        "code_block": _NestedCode,
        "table_open": _Table,
    }
