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

_FONT = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, 'DejaVu Sans', sans-serif"
_LINE = "#7f8a9c"
_PADDING, _ARROW, _LOOP = 16, 7, 26


@dataclass(frozen=True)
class _Style:
    fill: str
    stroke: str
    ink: str
    size: int
    padding: Point
    radius: int


_NODE = _Style("#e8effd", "#5b7fd6", "#17233f", 14, (16, 10), 8)
_PAUSING = _Style("#fdf1d8", "#c98a1b", "#3d2a05", 14, (16, 10), 8)
_TERMINAL = _Style("#566073", "#8b94a5", "#ffffff", 12, (20, 5), 13)
_LABEL = _Style("#f3f4f7", "#c5cad4", "#3a4354", 11, (6, 2), 4)
_TITLE = _Style("#4467bd", "#4467bd", "#ffffff", 12, (9, 3), 6)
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
        return self.at(box.x - box.width / 2, box.y)


def to_svg(outline: Outline, title: str, classes: Classes) -> str:
    figure = _graph(outline, classes)
    width, height = round(figure.width + 2 * _PADDING), round(figure.height + 2 * _PADDING)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-family="{_FONT}" text-anchor="middle">'
        f"<title>{escape(visible(title))}</title>\n{figure.at(_PADDING, _PADDING)}</svg>\n"
    )


def _graph(outline: Outline, classes: Classes) -> _Figure:
    def classed(key: str | tuple[str, str], markup: str) -> str:
        return f'<g class="{escape(visible(classes[key]))}">{markup}</g>' if key in classes else markup

    figures = {name: _node(node, outline.inner.get(name)) for name, node in outline.nodes.items()}
    boxes = {name: figure.box() for name, figure in figures.items()}
    labels = {edge: _card(edge.data, _LABEL) for edge in outline.edges if edge.data}
    loops = [edge for edge in outline.edges if edge.source == edge.target]
    for edge in loops:
        box, label = boxes[edge.source], labels.get(edge, _Figure(0, 0, ""))
        box.margin = _LOOP + label.width
    links = {
        edge: Link(boxes[edge.source], boxes[edge.target], labels[edge].box() if edge.data else None)
        for edge in outline.edges
        if edge.source != edge.target
    }
    width, height = arrange([*boxes.values()], [*links.values()], boxes.get(END))

    parts = [classed(edge[:2], _link(edge, link.route)) for edge, link in links.items()]
    parts += [classed(edge[:2], _self_loop(edge, boxes[edge.source], labels.get(edge))) for edge in loops]
    parts += [labels[edge].filling(link.label) for edge, link in links.items() if link.label]
    parts += [classed(name, figure.filling(boxes[name])) for name, figure in figures.items()]
    return _Figure(width, height, "\n".join(parts))


def _node(node: Node, inner: Outline | None) -> _Figure:
    if node.name in (START, END):
        return _card(node.name.strip("_"), _TERMINAL)
    if inner is None:
        return _card(node.name, _PAUSING if "__interrupt" in (node.metadata or ()) else _NODE, notes_on(node))
    title, content = _card(node.name, _TITLE, notes_on(node)), _graph(inner, {})
    top = title.height + _PADDING
    width, height = max(content.width, title.width) + 2 * _PADDING, top + content.height + _PADDING
    frame = (
        f'<rect width="{width:.1f}" height="{height:.1f}" rx="12" fill="{_NODE.stroke}" fill-opacity="0.09" '
        f'stroke="{_NODE.stroke}" stroke-opacity="0.7"/>'
    )
    return _Figure(width, height, frame + title.at(7, 7) + content.at((width - content.width) / 2, top))


def _card(text: str, style: _Style, notes: list[str] | None = None) -> _Figure:
    lines = [(line, style.size) for line in wrapped(text)] + [(note, _NOTE_SIZE) for note in notes or ()]
    width = max(width_of(line, size) for line, size in lines) + 2 * style.padding[0]
    texts, bottom = [], style.padding[1]
    for line, size in lines:
        texts.append(
            f'<text x="{width / 2:.1f}" y="{bottom + size:.1f}" font-size="{size}" fill="{style.ink}">'
            f"{escape(line)}</text>"
        )
        bottom += size * 1.3
    height = bottom + style.padding[1]
    shape = (
        f'<rect width="{width:.1f}" height="{height:.1f}" rx="{style.radius}" fill="{style.fill}" '
        f'stroke="{style.stroke}"/>'
    )
    return _Figure(width, height, shape + "".join(texts))


def _link(edge: Edge, route: list[Point]) -> str:
    x, tip = route[-1]
    sign = 1 if tip > route[0][1] else -1
    base = tip - sign * _ARROW
    # The line stops at the arrow's base, so that it arrives there straight.
    route = [*(point for point in route if (base - point[1]) * sign > 0), (x, base)]
    return _arrow(edge, "".join(_curves(route)), [(x, tip), (x - 4, base), (x + 4, base)])


def _curves(route: list[Point]) -> Iterator[str]:
    yield f"M{route[0][0]:.1f} {route[0][1]:.1f}"
    for (x0, y0), (x1, y1) in pairwise(route):
        if abs(x1 - x0) >= 0.05:
            middle = (y0 + y1) / 2
            yield f"C{x0:.1f} {middle:.1f} {x1:.1f} {middle:.1f} {x1:.1f} {y1:.1f}"
        elif y1 != y0:
            yield f"V{y1:.1f}"


def _self_loop(edge: Edge, box: Box, label: _Figure | None) -> str:
    x, y = box.x + box.width / 2, box.y + box.height / 2
    path = f"M{x:.1f} {y - 9:.1f}h13a9 9 0 0 1 0 18H{x + _ARROW:.1f}"
    arrow = _arrow(edge, path, [(x, y + 9), (x + _ARROW, y + 5), (x + _ARROW, y + 13)])
    return arrow + (label.at(x + _LOOP, y - label.height / 2) if label else "")


def _arrow(edge: Edge, path: str, head: list[Point]) -> str:
    dashes = ' stroke-dasharray="5 4"' if edge.conditional else ""
    corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in head)
    return (
        f'<path d="{path}" fill="none" stroke="{_LINE}" stroke-width="1.5"{dashes}/>'
        f'<polygon points="{corners}" fill="{_LINE}"/>'
    )
