"""Reads HTML, with Beautiful Soup and markdownify."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import webencodings
from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from bs4.element import NavigableString
from markdownify import MarkdownConverter
from soupsieve import SelectorSyntaxError

from .._formats import text_of
from .._records import Part
from . import marks
from .grids import table_markdown
from .office import HAS_HIDDEN_TEXT

_UNSEEN = ("script", "style", "template", "svg", "nav", "noscript")
_BLOCKS: tuple[str, ...] = (
    "address",
    "aside",
    "details",
    "fieldset",
    "footer",
    "form",
    "header",
    "main",
    "option",
    "summary",
)
_BLOCKS += ("center", "figure", "legend")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_EMPHASIS = {"b", "em", "font", "i", "mark", "strong", "u"}
_MARKS = {"del", "sub", "sup"}
_HIDING_STYLE = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
_TAG_FOR_STYLE = {
    re.compile(r"text-decoration[\w-]*\s*:[^;]*line-through", re.I): "del",
    re.compile(r"vertical-align\s*:\s*super", re.I): "sup",
}
_HEAD = 4096
_COMMENT = re.compile(rb"<!--.*?-->", re.S)
_LONGEST_CELL = 2000  # A table with a longer one lays out a page.
_MAX_COLUMNS_SPANNED = 1000


def load(data: bytes) -> list[Part]:
    label = EncodingDetector.find_declared_encoding(_COMMENT.sub(b"", data[:_HEAD]), is_html=True)
    declared = webencodings.lookup(label or "")
    # An editor that saves a page as UTF-8 leaves its declaration as it was.
    is_utf8 = data.decode(errors="ignore").encode() == data and b"\x1b" not in data
    if declared and not declared.name.startswith("utf") and not is_utf8:
        data = webencodings.decode(data, declared)[0].encode()
    return [html_markdown(text_of(data))]


def html_markdown(html: str) -> Part:
    """Convert what a reader sees of a page."""
    page = BeautifulSoup(html, "lxml")
    for element, tag in list(_styled(page)):
        mark = page.new_tag(tag)
        mark.extend(list(element.contents))
        element.append(mark)
    for icon in page.find_all("svg"):  # In a table of plans, a tick may be all that a cell has.
        if label := icon.get("aria-label") or (icon.title and icon.title.get_text()):
            icon.insert_before(f" {label} ")
    for element in page.find_all(_UNSEEN):
        element.extract()
    hidden_text = "".join(map(_take_out, page.find_all(_is_hidden)))
    for below in page.select("mfrac > :nth-child(2)"):
        below.insert_before("/")
    for power in page.select("msup > :nth-child(2)"):
        power.name = "sup"
    for element in page.find_all(_BLOCKS):
        element.name = "div"
    for element in page.find_all(["s", "strike"]):
        element.name = "del"
    for element in page.find_all("title"):
        element.name = "h1"
    for heading in page.find_all(_HEADINGS):
        if not heading.get_text().strip() and not heading.img:  # It would only end the section above.
            heading.name = "div"
    for table in page.find_all("table"):
        _unfold_if_layout(table)
    _keep_numbers_as_shown(page)
    text = re.sub(r"\n{3,}", "\n\n", _Converter().convert_soup(page))
    return Part(text, problem=HAS_HIDDEN_TEXT if hidden_text.strip() else "")


def _is_hidden(element: Tag) -> bool:
    """Whether an element hides itself. A tab's panel is a click away, and a script shows a whole page."""
    if element.name in ("html", "body") or element.get("role") == "tabpanel":
        return False
    has_style = _HIDING_STYLE.search(str(element.get("style", ""))) is not None
    return has_style or element.get("hidden") not in (None, "until-found")


def _take_out(element: Tag) -> str:
    """Remove what an element holds, and return its text. A cell keeps its place, and so its column."""
    text = element.get_text()
    element.clear()
    if element.name not in ("td", "th", "tr"):
        element.extract()
    return text


def _keep_numbers_as_shown(page: BeautifulSoup) -> None:
    """Part the digits of two elements, which CSS may set apart. Emphasis alone does not part a number."""
    texts = [text for text in page.descendants if type(text) is NavigableString and text]
    for left, right in pairwise(texts):
        if not (left[-1].isdigit() and right[0].isdigit()):
            continue
        lefts, rights = ({id(each): each for each in text.parents} for text in (left, right))
        between = [each for key, each in (lefts | rights).items() if (key in lefts) != (key in rights)]
        names = {each.name for each in between}
        if names <= _EMPHASIS:
            for element in between:
                element.name = "font"  # It gets no asterisks.
        elif not names & _MARKS:
            right.insert_before(" ")


def _styled(page: BeautifulSoup) -> Iterator[tuple[Tag, str]]:
    """Yield each element that the page's own CSS strikes out or raises, and the tag that says the same."""
    sheets = re.sub(r"(?s)/\*.*?\*/", "", "".join(sheet.get_text() for sheet in page.find_all("style")))
    rules = [rule.rpartition("{") for rule in sheets.split("}")]
    for style, tag in _TAG_FOR_STYLE.items():
        elements = list(page.find_all(style=style))
        for selector, _, declarations in rules:
            if style.search(declarations):
                with suppress(SelectorSyntaxError, NotImplementedError):
                    elements += page.select(selector.rpartition("{")[2])  # It may follow an @media.
        for element in elements:
            cells = element.find_all(["td", "th"]) if element.name == "tr" else [element]
            yield from ((each, tag) for each in cells)


def _rows(table: Tag) -> list[Tag]:
    return [row for row in table.find_all("tr") if row.find_parent("table") is table]


def _cells(row: Tag) -> list[Tag]:
    return [cell for cell in row.find_all(["td", "th"]) if cell.find_parent("tr") is row]


def _unfold_if_layout(table: Tag) -> None:
    """Turn a table that only places things into plain blocks, so that their headings and tables count."""
    rows = _rows(table)
    cells = [cell for row in rows for cell in _cells(row)]
    is_layout = (
        table.get("role") == "presentation"
        or len(cells) <= 1
        or any(len(" ".join(cell.get_text().split())) > _LONGEST_CELL for cell in cells)
    )
    if is_layout:
        for element in (table, *rows, *cells):
            element.name = "div"


def _span(cell: Tag, name: str, most: int) -> int:
    given = str(cell.get(name, "")).strip()
    return min(int(given[:9]) or most, most) if given.isdecimal() else 1


class _Converter(MarkdownConverter):
    """markdownify, with marks for raised and lowered text, and with merged cells kept in their columns."""

    def __init__(self) -> None:
        super().__init__(
            heading_style="atx",
            bullets="-",
            escape_asterisks=False,
            escape_underscores=False,
            wrap_width=None,
            wrap=True,
        )
        self._cell_texts: dict[int, str] = {}

    def escape(self, text: str, parent_tags: set[str]) -> str:
        return text if "table" in parent_tags else marks.without_headings(text)

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return text if "sup" in parent_tags else marks.raised(text)

    def convert_sub(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return marks.lowered(text, after=el.previous_element.get_text() if el.previous_element else "")

    def convert_del(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return text if "del" in parent_tags else marks.struck(text)

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        address = str(el.get("href", "")).strip()
        is_absolute = address.lower().startswith(("http://", "https://", "mailto:"))
        if is_absolute and text.strip() and not parent_tags & {*_HEADINGS, "pre"}:
            return text.replace(text.strip(), f"[{text.strip()}]({address})", 1)
        return text

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f" {el['alt']} " if el.get("alt") else ""

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        self._cell_texts[id(el)] = text
        return "" if "table" in parent_tags and "tr" in parent_tags else f"{text} "

    convert_th = convert_td

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return text

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Write a table below its `text`, which is its caption."""
        rows = _rows(el)
        grid: list[defaultdict[int, str]] = [defaultdict(str) for _ in rows]
        for top, row in enumerate(rows):
            left = 0
            for cell in _cells(row):
                while left in grid[top]:
                    left += 1
                right = left + _span(cell, "colspan", _MAX_COLUMNS_SPANNED)
                for covered in grid[top : top + _span(cell, "rowspan", len(rows))]:
                    covered.update(dict.fromkeys(range(left, right), self._cell_texts.get(id(cell), "")))
        cells = [[row[column] for column in range(max(row, default=-1) + 1)] for row in grid]
        return f"\n\n{text.strip()}\n\n{table_markdown(cells)}\n\n"
