"""Reads PPTX, with python-pptx."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import zip_longest
from typing import Any

from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.datetime import from_excel
from pptx import Presentation
from pptx.oxml.ns import qn
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from .._records import Part
from . import marks
from .grids import table_markdown
from .number_formats import formatted, formatted_date
from .office import HAS_HIDDEN_TEXT, HAS_OBJECT, package_of


def load(data: bytes) -> Iterator[Part]:
    for number, slide in enumerate(Presentation(package_of(data)).slides, 1):
        place = f"Slide {number}"
        if slide.element.get("show") in ("0", "false"):
            yield Part(place=place, problem="It is hidden.")
        else:
            yield _part(slide, place)
            if any(_is_hidden(text) for text in slide.element.iter(qn("a:t"))):
                yield Part(place=place, problem=HAS_HIDDEN_TEXT)


def _is_hidden(element: Any) -> bool:
    """Whether an element is part of a shape, or of a group, that is hidden."""
    settings = (owner.find(f"*/{qn('p:cNvPr')}") for owner in (element, *element.iterancestors()))
    return any(each is not None and each.get("hidden") in ("1", "true") for each in settings)


def _part(slide: Any, place: str) -> Part:
    title = slide.shapes.title
    shapes = [shape for shape in _ungrouped(slide.shapes) if shape != title and not _is_hidden(shape.element)]
    blocks = []
    # The library lists no shape that comes in two versions, as one with an equation does.
    problem = HAS_OBJECT if slide.element.xpath(".//p:spTree//*[local-name()='Choice']/p:sp") else ""
    is_titled = title is not None and not _is_hidden(title.element)
    if is_titled and (heading := " ".join(_text(title.text_frame).split())):
        blocks.append(f"## {heading}")
    for shape in shapes:
        if shape.has_text_frame:
            blocks.append(marks.without_headings(_text(shape.text_frame)))
        elif isinstance(shape, GraphicFrame):
            if shape.has_table:
                blocks.append(_table(shape.table))
            elif shape.has_chart:
                blocks.append(_chart(shape.chart))
            else:
                problem = HAS_OBJECT
    if not any(blocks) and any(isinstance(shape, Picture) for shape in shapes):
        problem = "It has only pictures."
    notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
    if notes is not None and notes.text.strip():
        blocks.append(f"Notes: {_text(notes)}")
    return Part("\n\n".join(filter(None, blocks)), place=place, problem=problem)


def _ungrouped(shapes: Iterable[Any]) -> Iterator[Any]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _ungrouped(shape.shapes)
        else:
            yield shape


def _text(frame: Any) -> str:
    """Write a text frame. Its XML is read, as the library shows neither strikes nor raised text."""
    lines = []
    for paragraph in frame.paragraphs:
        line = ""
        for run in paragraph._p.content_children:
            style = run.find(qn("a:rPr"))
            settings = {} if style is None else style.attrib
            text = run.text.replace("\v", "\n")
            baseline = float(settings.get("baseline", "0").rstrip("%"))
            if baseline > 0:
                text = marks.raised(text)
            elif baseline < 0:
                text = marks.lowered(text, after=line)
            line += text if settings.get("strike", "noStrike") == "noStrike" else marks.struck(text)
        lines.append(line)
    return "\n".join(lines).strip()


def _table(table: Any) -> str:
    cells = [list(row.cells) for row in table.rows]
    grid = [[_text(cell.text_frame) for cell in row] for row in cells]
    for top, row in enumerate(cells):
        for left, cell in enumerate(row):
            if cell.is_merge_origin:
                for covered in grid[top : top + cell.span_height]:
                    covered[left : left + cell.span_width] = [grid[top][left]] * cell.span_width
    return table_markdown(grid)


def _chart(chart: Any) -> str:
    """Write a chart's title, and the numbers that it draws."""
    has_title = chart.has_title and chart.chart_title.has_text_frame
    blocks = [_text(chart.chart_title.text_frame)] if has_title else []
    for plot in chart.plots:
        columns: list[list[str]] = []
        labels = None
        for series in plot.series:
            own_labels = _points(series._element, "c:cat | c:xVal")
            if own_labels != labels:
                labels = own_labels
                columns.append(["", *labels])
            columns.append([series.name, *_points(series._element, "c:val | c:yVal")])
        blocks.append(table_markdown(zip_longest(*columns, fillvalue="")))
    return "\n\n".join(blocks)


def _points(series: Any, path: str) -> list[str]:
    """Write a series' labels or values as the chart shows them, so that a date is not its serial number."""
    texts: dict[int, str] = {}
    for source in series.xpath(path):
        number_format = source.findtext(f".//{qn('c:formatCode')}") or "General"
        for point in source.iter(qn("c:pt")):
            text = point.findtext(qn("c:v")) or ""
            if point.getparent().tag in (qn("c:numCache"), qn("c:numLit")):
                text = _number(text, point.get("formatCode", number_format))
            place = int(point.get("idx"))
            texts[place] = f"{text} {texts.get(place, '')}"  # A group's label comes after its members'.
    return [texts.get(place, "") for place in range(max(texts, default=-1) + 1)]


def _number(text: str, number_format: str) -> str:
    with suppress(ValueError, OverflowError):  # Such as "#N/A".
        if not is_date_format(number_format):
            return formatted(float(text), number_format)
        moment = from_excel(float(text))
        return formatted_date(moment, number_format) if isinstance(moment, datetime) else str(moment)
    return text
