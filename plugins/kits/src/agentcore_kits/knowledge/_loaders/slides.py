"""Reads PPTX, with python-pptx."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from pptx import Presentation
from pptx.oxml.ns import qn
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from .._records import Part
from . import marks
from .grids import table_markdown
from .office import package_of


def load(data: bytes) -> Iterator[Part]:
    for number, slide in enumerate(Presentation(package_of(data)).slides, 1):
        place = f"Slide {number}"
        if slide.element.get("show") in ("0", "false"):
            yield Part(place=place, problem="It is hidden.")
        else:
            yield _part(slide, place)


def _part(slide: Any, place: str) -> Part:
    title = slide.shapes.title
    shapes = [shape for shape in _ungrouped(slide.shapes) if shape != title]
    blocks = []
    problem = ""
    if title is not None and (heading := " ".join(_text(title.text_frame).split())):
        blocks.append(f"## {heading}")
    for shape in shapes:
        if shape.has_text_frame:
            blocks.append(_text(shape.text_frame))
        elif isinstance(shape, GraphicFrame):
            if shape.has_table:
                blocks.append(_table(shape.table))
            elif shape.has_chart:
                blocks.append(_chart(shape.chart))
            else:
                problem = "A diagram or an embedded object is left out."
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
        columns = [["", *plot.categories]]
        for series in plot.series:
            columns.append(
                [series.name, *("" if value is None else f"{value:.15g}" for value in series.values)]
            )
        blocks.append(table_markdown(zip_longest(*columns, fillvalue="")))
    return "\n\n".join(blocks)
