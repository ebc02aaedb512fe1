"""Paints an outline as SVG.

There is no style sheet and no id, which would leak between the pictures of one page. Text always sits on a
fill of its own, and lines are mid-grey, so one picture suits light and dark pages.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from agentcore.constants import END, START
from agentcore.graph._drawing.layout import Box, Link, Point, arrange
from agentcore.graph._drawing.outline import Edge, Node, Outline, notes_on
from agentcore.graph._drawing.text import visible, width_of, wrapped

Classes = Mapping[str | tuple[str, str], str]
"""CSS classes for nodes, by name, and for edges, by source and target."""

_FONT = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, 'DejaVu Sans', sans-serif"
_LINE = "#7f8a9c"
_PADDING = 16
_ARROW_LENGTH = 7
_LOOP_WIDTH = 26


@dataclass(frozen=True)
class _Style:
    """The look of one kind of card."""

    fill: str
    stroke: str
    ink: str
    font_size: int
    padding_x: int
    padding_y: int
    radius: int


_NODE = _Style("#e8effd", "#5b7fd6", "#17233f", font_size=14, padding_x=16, padding_y=10, radius=8)
_PAUSING = _Style("#fdf1d8", "#c98a1b", "#3d2a05", font_size=14, padding_x=16, padding_y=10, radius=8)
_TERMINAL = _Style("#566073", "#8b94a5", "#ffffff", font_size=12, padding_x=20, padding_y=5, radius=13)
_LABEL = _Style("#f3f4f7", "#c5cad4", "#3a4354", font_size=11, padding_x=6, padding_y=2, radius=4)
_TITLE = _Style("#4467bd", "#4467bd", "#ffffff", font_size=12, padding_x=9, padding_y=3, radius=6)
_NOTE_SIZE = 11


@dataclass(frozen=True)
class _Figure:
    """Markup whose top left corner is the origin."""

    width: float
    height: float
    markup: str

    def box(self) -> Box:
        return Box(self.width, self.height)

    def at(self, left: float, top: float) -> str:
        return f'<g transform="translate({left:.1f} {top:.1f})">{self.markup}</g>'

    def filling(self, box: Box) -> str:
        """The markup, moved to where the layout has put its box."""
        return self.at(box.x - box.width / 2, box.y)


class Picture:
    """An outline that is laid out and painted."""

    def __init__(self, outline: Outline, title: str, classes: Classes) -> None:
        self._figure = _graph(outline, classes)
        self._title = title

    def size(self, padding: float) -> tuple[int, int]:
        """Its width and height, with that much room on each side."""
        return round(self._figure.width + 2 * padding), round(self._figure.height + 2 * padding)

    def document(self, *, padding: float = _PADDING, fonts: str = _FONT) -> str:
        """A whole SVG document."""
        width, height = self.size(padding)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" font-family="{fonts}" text-anchor="middle">'
            f"<title>{escape(visible(self._title))}</title>\n{self._figure.at(padding, padding)}</svg>\n"
        )


def _graph(outline: Outline, classes: Classes) -> _Figure:
    """Lay out one graph, and paint its edges, its labels and then its nodes."""

    def classed(key: str | tuple[str, str], markup: str) -> str:
        return f'<g class="{escape(visible(classes[key]))}">{markup}</g>' if key in classes else markup

    figures = {name: _node(node, outline.inner.get(name)) for name, node in outline.nodes.items()}
    boxes = {name: figure.box() for name, figure in figures.items()}
    labels = {edge: _card(edge.data, _LABEL) for edge in outline.edges if edge.data}
    loops = [edge for edge in outline.edges if edge.source == edge.target]
    for edge in loops:
        label_width = labels[edge].width if edge in labels else 0
        boxes[edge.source].margin = _LOOP_WIDTH + label_width
    links = {
        edge: Link(boxes[edge.source], boxes[edge.target], labels[edge].box() if edge.data else None)
        for edge in outline.edges
        if edge.source != edge.target
    }
    width, height = arrange(list(boxes.values()), list(links.values()), boxes.get(END))

    arrows = {edge: _link(edge, link.route) for edge, link in links.items()}
    arrows |= {edge: _self_loop(edge, boxes[edge.source], labels.get(edge)) for edge in loops}
    parts = [classed((edge.source, edge.target), arrow) for edge, arrow in arrows.items()]
    parts += [labels[edge].filling(link.label) for edge, link in links.items() if link.label]
    parts += [classed(name, figure.filling(boxes[name])) for name, figure in figures.items()]
    return _Figure(width, height, "\n".join(parts))


def _node(node: Node, inner: Outline | None) -> _Figure:
    """A node's card or, if it is opened up, a frame around its subgraph."""
    if node.id in (START, END):
        return _card(node.name.strip("_"), _TERMINAL)
    if inner is None:
        return _card(node.name, _PAUSING if "__interrupt" in (node.metadata or ()) else _NODE, notes_on(node))
    title = _card(node.name, _TITLE, notes_on(node))
    content = _graph(inner, {})
    top = title.height + _PADDING
    width = max(content.width, title.width) + 2 * _PADDING
    height = top + content.height + _PADDING
    frame = (
        f'<rect width="{width:.1f}" height="{height:.1f}" rx="12" fill="{_NODE.stroke}" fill-opacity="0.09" '
        f'stroke="{_NODE.stroke}" stroke-opacity="0.7"/>'
    )
    return _Figure(width, height, frame + title.at(7, 7) + content.at((width - content.width) / 2, top))


def _card(text: str, style: _Style, notes: list[str] | None = None) -> _Figure:
    """Text on a rounded rectangle that fits it."""
    lines = [(line, style.font_size) for line in wrapped(text)] + [(note, _NOTE_SIZE) for note in notes or ()]
    width = max(width_of(line, size) for line, size in lines) + 2 * style.padding_x
    texts = []
    bottom: float = style.padding_y
    for line, size in lines:
        texts.append(
            f'<text x="{width / 2:.1f}" y="{bottom + size:.1f}" font-size="{size}" fill="{style.ink}">'
            f"{escape(line)}</text>"
        )
        bottom += size * 1.3
    height = bottom + style.padding_y
    shape = (
        f'<rect width="{width:.1f}" height="{height:.1f}" rx="{style.radius}" fill="{style.fill}" '
        f'stroke="{style.stroke}"/>'
    )
    return _Figure(width, height, shape + "".join(texts))


def _link(edge: Edge, route: list[Point]) -> str:
    """The arrow along a route."""
    _, start = route[0]
    x, tip = route[-1]
    sign = 1 if tip > start else -1
    base = tip - sign * _ARROW_LENGTH
    # The line stops at the arrow's base, so that it arrives there straight.
    route = [*((across, y) for across, y in route if (base - y) * sign > 0), (x, base)]
    return _arrow(edge, "".join(_curves(route)), [(x, tip), (x - 4, base), (x + 4, base)])


def _curves(route: list[Point]) -> Iterator[str]:
    """The commands of an SVG path that is vertical at each point of the route."""
    x, y = route[0]
    yield f"M{x:.1f} {y:.1f}"
    for (x0, y0), (x1, y1) in pairwise(route):
        if abs(x1 - x0) >= 0.05:
            middle = (y0 + y1) / 2
            yield f"C{x0:.1f} {middle:.1f} {x1:.1f} {middle:.1f} {x1:.1f} {y1:.1f}"
        elif y1 != y0:
            yield f"V{y1:.1f}"


def _self_loop(edge: Edge, box: Box, label: _Figure | None) -> str:
    """The arrow from a node to itself, on its right."""
    x = box.x + box.width / 2
    y = box.y + box.height / 2
    path = f"M{x:.1f} {y - 9:.1f}h13a9 9 0 0 1 0 18H{x + _ARROW_LENGTH:.1f}"
    arrow = _arrow(edge, path, [(x, y + 9), (x + _ARROW_LENGTH, y + 5), (x + _ARROW_LENGTH, y + 13)])
    return arrow + (label.at(x + _LOOP_WIDTH, y - label.height / 2) if label else "")


def _arrow(edge: Edge, path: str, head: list[Point]) -> str:
    dashes = ' stroke-dasharray="5 4"' if edge.conditional else ""
    corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in head)
    return (
        f'<path d="{path}" fill="none" stroke="{_LINE}" stroke-width="1.5"{dashes}/>'
        f'<polygon points="{corners}" fill="{_LINE}"/>'
    )
