"""A layered layout: boxes in rows from top to bottom, and routes that pass between them.

Boxes take the even rows. An edge has a waypoint in each row that it crosses, so it is kept clear of the
boxes there, and its label is a waypoint with a size, in an odd row.
"""

from __future__ import annotations

import heapq
from bisect import bisect, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

Point = tuple[float, float]

_BOX_GAP = 30.0
_LINE_GAP = 18.0
_ROW_GAP = 20.0
_PORT_GAP = 18.0
_WAYPOINTS_AN_EDGE = 6
_SPARE_WAYPOINTS = 4000


@dataclass(eq=False, slots=True)
class Box:
    """A node, a label or a waypoint. Once it is placed, `x` is its middle and `y` its top."""

    width: float = 0
    height: float = 0
    margin: float = 0
    """Room kept free on its right."""
    x: float = 0
    y: float = 0
    row: int = 0
    above: list[Box] = field(default_factory=list)
    below: list[Box] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Link:
    """An edge between two boxes."""

    source: Box
    target: Box
    label: Box | None = None
    route: list[Point] = field(default_factory=list)
    """From the source to the target. It is vertical at each of these points."""


@dataclass(frozen=True, slots=True)
class _Band:
    """The stretch of the page that a row takes."""

    top: float
    bottom: float


class _BoxBlock(NamedTuple):
    """Boxes of a row that touch, and so move as one."""

    moment: float
    """The sum of their aims, each times its weight."""
    weight: float
    size: int

    @property
    def start(self) -> float:
        return self.moment / self.weight


class _LinkEnd(NamedTuple):
    """Where a link meets a box, and the `x` that it heads for from there."""

    link: Link
    box: Box
    heading: float


def arrange(boxes: Sequence[Box], links: Sequence[Link], last: Box | None) -> Point:
    """Place boxes and route links, and return the size. The first box is on top, and `last` at the bottom."""
    _assign_rows(boxes, links, last)
    chains = _add_waypoints(links)
    rows = _first_order(boxes)
    _untangle(rows)
    _spread(rows)
    bands = _stack(rows)
    width = max(box.x + box.width / 2 + box.margin for row in rows for box in row)
    return _route(chains, bands, width), bands[-1].bottom


def _assign_rows(boxes: Sequence[Box], links: Sequence[Link], last: Box | None) -> None:
    """Set `row`, so that each box is below all that lead to it, leaving out the links that close a loop."""
    targets: dict[Box, list[Box]] = {box: [] for box in boxes}
    for link in links:
        targets[link.source].append(link.target)
    finished: dict[Box, int] = {}
    seen: set[Box] = set()
    for root in boxes:
        stack = [] if root in seen else [(root, iter(targets[root]))]
        seen.add(root)
        while stack:
            current, remaining = stack[-1]
            if box := next((target for target in remaining if target not in seen), None):
                seen.add(box)
                stack.append((box, iter(targets[box])))
            else:
                stack.pop()
                finished[current] = len(finished)
    for box in boxes[1:]:
        box.row = 2
    for box in reversed(finished):
        for target in targets[box]:
            if finished[target] < finished[box]:
                target.row = max(target.row, box.row + 2)
    if last:
        last.row = max(box.row for box in boxes if box is not last) + 2


def _add_waypoints(links: Sequence[Link]) -> dict[Link, list[Box]]:
    """Each link's boxes and waypoints, from the top down.

    Long links could need quadratically many. So the longest get only their first, and go round the side.
    """
    budget = _SPARE_WAYPOINTS + _WAYPOINTS_AN_EDGE * len(links)
    chains: dict[Link, list[Box]] = {link: [] for link in links}
    for link in sorted(links, key=lambda link: abs(link.source.row - link.target.row)):
        upper, lower = sorted((link.source, link.target), key=lambda box: box.row)
        rows = range(upper.row + 1, lower.row)
        budget -= len(rows)
        waypoints = [Box(row=row) for row in (rows if budget >= 0 else rows[:1])]
        if link.label:
            place = 0 if upper is link.source else -1
            link.label.row = waypoints[place].row
            waypoints[place] = link.label
        chains[link] = [upper, *waypoints, lower]
    for chain in chains.values():
        for upper, lower in pairwise(chain):
            if lower.row == upper.row + 1:
                upper.below.append(lower)
                lower.above.append(upper)
    return chains


def _first_order(boxes: Sequence[Box]) -> list[list[Box]]:
    """The boxes of each row in depth-first order, which draws a tree without a crossing."""
    rows: list[list[Box]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    seen = set()
    stack = list(reversed(boxes))
    while stack:
        box = stack.pop()
        if box not in seen:
            seen.add(box)
            box.x = len(rows[box.row])
            rows[box.row].append(box)
            stack += reversed(box.below)
    return rows


def _untangle(rows: list[list[Box]]) -> None:
    """Sort each row by where its neighbours are, down and up, and keep the order with fewest crossings."""
    best = [list(row) for row in rows]
    fewest = _crossings(rows)
    for sweep in range(8):
        if not fewest:
            break
        is_down = sweep % 2 == 0
        swept = rows if is_down else reversed(rows)
        for row in swept:
            if sweep % 4 > 1:
                row.reverse()  # Ties then fall the other way.
            row.sort(key=lambda box: _middle((box.above if is_down else box.below) or [box]))
            for place, box in enumerate(row):
                box.x = place
        if (crossings := _crossings(rows)) < fewest:
            best = [list(row) for row in rows]
            fewest = crossings
    rows[:] = best


def _middle(boxes: list[Box]) -> float:
    return boxes[0].x if len(boxes) == 1 else sum(box.x for box in boxes) / len(boxes)


def _crossings(rows: list[list[Box]]) -> int:
    """How many times links cross, with the rows in this order."""
    total = 0
    for row in rows:
        ends: list[float] = []
        for end in (end for box in row for end in sorted(lower.x for lower in box.below)):
            total += len(ends) - bisect(ends, end)
            insort(ends, end)
    return total


def _spread(rows: list[list[Box]]) -> None:
    """Set `x`, by lining each row up with the one above, then with the one below, and so on."""
    for row in rows:
        _pack(row, [0.0] * len(row))
    for _ in range(3):
        for row in rows:
            _pack(row, [_aim(box, box.above) for box in row])
        for row in reversed(rows):
            _pack(row, [_aim(box, box.below) for box in row])
    for row in rows:
        _pack(row, [_aim(box, box.above) for box in row])
    left = min(box.x - box.width / 2 for row in rows for box in row)
    for row in rows:
        for box in row:
            box.x -= left


def _aim(box: Box, neighbours: list[Box]) -> float:
    """The `x` that lines a box up with its neighbours. Long edges bend to it, and do not pull it aside."""
    if len(neighbours) > 1:
        is_above = neighbours is box.above
        near = [each for each in neighbours if _has_width(each.above if is_above else each.below)]
        neighbours = near or neighbours
    return _middle(neighbours or [box])


def _has_width(boxes: list[Box]) -> bool:
    """Whether any is a node or a label, and not a bare waypoint."""
    return any(box.width for box in boxes)


def _pack(row: list[Box], aims: list[float]) -> None:
    """Move the boxes as near to their aims as their order and gaps allow: an isotonic regression."""
    offsets = [0.0]
    for left, right in pairwise(row):
        gap = _BOX_GAP if left.width and right.width and left.row % 2 == 0 else _LINE_GAP
        offsets.append(offsets[-1] + left.width / 2 + left.margin + gap + right.width / 2)
    blocks: list[_BoxBlock] = []
    for box, aim, offset in zip(row, aims, offsets, strict=False):
        weight = _weight(box)
        block = _BoxBlock((aim - offset) * weight, weight, 1)
        while blocks and blocks[-1].start >= block.start:
            other = blocks.pop()
            block = _BoxBlock(
                block.moment + other.moment, block.weight + other.weight, block.size + other.size
            )
        blocks.append(block)
    starts = (block.start for block in blocks for _ in range(block.size))
    for box, start, offset in zip(row, starts, offsets, strict=False):
        box.x = start + offset


def _weight(box: Box) -> float:
    """How firmly a box keeps to its aim. The waypoints of long edges give way."""
    if box.row % 2 == 0:
        is_firm = bool(box.width)
    else:
        is_firm = all(other.width for other in (*box.above[:1], *box.below[:1]))
    return 1 if is_firm else 1e-4


def _stack(rows: list[list[Box]]) -> list[_Band]:
    """Set `y`. Rows are further apart where edges go far sideways."""
    bands = []
    top = 0.0
    for row in rows:
        height = max((box.height for box in row), default=0)
        for box in row:
            box.y = top + (height - box.height) / 2
        bands.append(_Band(top, top + height))
        reach = max((abs(box.x - lower.x) for box in row for lower in box.below), default=0)
        top += height + _ROW_GAP + min(reach / 8, 60)
    return bands


def _route(chains: dict[Link, list[Box]], bands: list[_Band], width: float) -> float:
    """Set the routes, and return the width with the lanes at the side."""
    lanes = {link: width + _LINE_GAP + 6 * lane for link, lane in _side_lanes(chains)}
    exits = _ports([_LinkEnd(link, chain[0], chain[1].x) for link, chain in chains.items()])
    entries = _ports(
        [_LinkEnd(link, chain[-1], lanes.get(link, chain[-2].x)) for link, chain in chains.items()]
    )
    for link, (upper, *waypoints, lower) in chains.items():
        route = [(exits[link], upper.y + upper.height), (exits[link], bands[upper.row].bottom)]
        for waypoint in waypoints:
            band = bands[waypoint.row]
            if band.bottom > band.top:
                route += [(waypoint.x, band.top), (waypoint.x, band.bottom)]
        if link in lanes:
            route += [(lanes[link], bands[upper.row + 2].top), (lanes[link], bands[lower.row - 1].bottom)]
        route += [(entries[link], bands[lower.row].top), (entries[link], lower.y)]
        link.route = route if upper is link.source else route[::-1]
    return max(lanes.values(), default=width)


def _side_lanes(chains: dict[Link, list[Box]]) -> Iterator[tuple[Link, int]]:
    """A lane for each link that lacks waypoints. Links into one box share one, as do links in other rows."""
    outside = [(link, chain) for link, chain in chains.items() if chain[-1].row > chain[-2].row + 1]
    spans: dict[Box, tuple[int, int]] = {}
    for link, chain in outside:
        top, bottom = spans.get(link.target, (link.target.row, link.target.row))
        spans[link.target] = min(top, chain[0].row), max(bottom, chain[-1].row)
    lanes: dict[Box, int] = {}
    busy: list[tuple[int, int]] = []  # A heap of each lane's last row, and its number.
    for target in sorted(spans, key=spans.__getitem__):
        top, bottom = spans[target]
        lane = len(busy)
        if busy:
            last_row, earliest = busy[0]
            if last_row < top:
                heapq.heappop(busy)
                lane = earliest
        lanes[target] = lane
        heapq.heappush(busy, (bottom, lane))
    return ((link, lanes[link.target]) for link, _ in outside)


def _ports(ends: list[_LinkEnd]) -> dict[Link, float]:
    """Spread the links that meet one side of a box along it, in the order of where they head."""
    sides: dict[Box, list[Link]] = {}
    for end in sorted(ends, key=lambda end: end.heading):
        sides.setdefault(end.box, []).append(end.link)
    ports = {}
    for box, links in sides.items():
        step = min(_PORT_GAP, max(box.width - 24, 0) / max(len(links) - 1, 1))
        for place, link in enumerate(links):
            ports[link] = box.x + step * (place - (len(links) - 1) / 2)
    return ports
