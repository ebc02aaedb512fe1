"""Markdown that arrives in pieces. Each block is drawn for good once, when the next one has begun."""

from __future__ import annotations

import re
from typing import ClassVar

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


def _parser() -> MarkdownIt:
    """Without the rules whose text rich would hide: the <T> of List<T>, an image's address, a [1]: note."""
    return (
        MarkdownIt(options_update={"html": False})
        .enable(["strikethrough", "table"])
        .disable(["image", "reference"])
    )


_PARSER, _BLOCK_PARSER = _parser(), _parser().disable("inline")


class MarkdownStream:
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
        """The blocks that no later text can change."""
        # A long block is parsed again only once it has grown by a share, which keeps the total linear.
        if self._length <= self._parsed_length + self._parsed_length // 16:
            return []
        *lines, unfinished = "".join(self._pieces).split("\n")
        *finished, last = _blocks(lines) or [("", [])]
        self._restart("\n".join([*last[1], unfinished]))
        self._opening = "".join(
            f"{line}\n" for line in last[1][: {"fence": 1, "table_open": 2}.get(last[0], 0)]
        )
        return [_rendered("\n".join(block)) for _, block in finished]

    def take_all(self) -> list[RenderableType]:
        blocks = _blocks("".join(self._pieces).split("\n"))
        self._restart("")
        return [_rendered("\n".join(block)) for _, block in blocks]

    def draft(self) -> RenderableType | None:
        """The end of what is not taken yet, as it looks so far."""
        text = self._tail
        if self._length > len(text):
            start = None if self._opening else _UNINDENTED.search(text)
            text = self._opening[:_DRAFT_LENGTH] + text[start.end() if start else text.find("\n") + 1 :]
        return _rendered(text) if text.strip() else None

    def _restart(self, text: str) -> None:
        self._pieces, self._tail, self._opening = [text], text[-_DRAFT_LENGTH:], ""
        self._length = self._parsed_length = len(text)


def _blocks(lines: list[str]) -> list[tuple[str, list[str]]]:
    """The kind and the lines of each block at the top level."""
    tokens = _BLOCK_PARSER.parse("\n".join(lines))
    starts = [(token.type, token.map[0]) for token in tokens if token.level == 0 and token.map]
    ends = [*(start for _, start in starts[1:]), len(lines)]
    return [(kind, lines[start:end]) for (kind, start), end in zip(starts, ends, strict=False)]


def _rendered(source: str) -> RenderableType:
    markdown = _Markdown("", hyperlinks=False)  # So a link shows where it leads.
    markdown.parsed = _PARSER.parse(source)
    for token in markdown.parsed:
        if token.level > _MAX_DEPTH:
            return Text(source.strip("\n"))
        for child in token.children or ():
            # The parser has decoded entities and %-escapes, which can spell a control character.
            child.content = printable(child.content)
            if child.type == "softbreak":  # A poem or an address keeps its lines.
                child.type = "hardbreak"
            elif child.markup == "autolink" and child.type != "text":  # It would show twice.
                child.type, child.nesting = "text", 0
    return markdown


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(CodeBlock):
    """Without a margin, so that it can be copied, and in the terminal's own colours."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax("", self.lexer_name, theme="ansi_dark").highlight(self.text.plain.rstrip())
        code.rstrip()
        yield code


class _Table(TableElement):
    """Its cells wrap, where rich's would be cut short."""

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
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }
