"""Lays out a chart of stacked bars. Places are percentages, so it stretches and its text does not."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_COLOURS = 5
"""How many series have a colour of their own. The rest share one more."""
_GRID_LINES = 4
_LABELS = 4
_MAX_BAR_WIDTH = 8.0


@dataclass(frozen=True, kw_only=True)
class Segment:
    """One series' part of one bar."""

    bar: str
    series: str
    value: float
    colour: int
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True, kw_only=True)
class Chart:
    """What cost.html draws."""

    segments: list[Segment]
    grid: list[tuple[float, float]]
    """Each line's value, and its y."""
    labels: list[tuple[str, float]]
    """Some of the bars' names, each with its x."""
    legend: list[tuple[str, int]]
    """Each series, with its colour."""


def draw_chart(bars: Mapping[str, Mapping[str, float]], series: Sequence[str]) -> Chart | None:
    """Lay out each bar's values by series, the first at the bottom. With no series, there is no chart."""
    if not series:
        return None
    colours = {name: min(place, _COLOURS) for place, name in enumerate(series)}
    highest = max(sum(max(value, 0) for value in values.values()) for values in bars.values())
    step = _round_up(highest / _GRID_LINES)
    lines = math.ceil(highest / step)
    slot = 100 / len(bars)
    width = min(0.75 * slot, _MAX_BAR_WIDTH)
    middles = {name: (place + 0.5) * slot for place, name in enumerate(bars)}
    segments = []
    for bar, values in bars.items():
        y = 100.0
        for name in series:
            if (value := values.get(name, 0)) > 0:
                height = 100 * value / (lines * step)
                y -= height
                x = middles[bar] - width / 2
                segments.append(
                    Segment(
                        bar=bar,
                        series=name,
                        value=value,
                        colour=colours[name],
                        x=x,
                        y=y,
                        width=width,
                        height=height,
                    )
                )
    stride = math.ceil(len(bars) / _LABELS)
    others = [(f"{len(series) - _COLOURS} more", _COLOURS)] if len(series) > _COLOURS else []
    return Chart(
        segments=segments,
        grid=[(line * step, 100 - 100 * line / lines) for line in range(lines + 1)],
        labels=list(middles.items())[(stride - 1) // 2 :: stride],
        legend=[*list(colours.items())[:_COLOURS], *others],
    )


def _round_up(value: float) -> float:
    """Return the least of 1, 2 or 5 times a power of ten that is not below the value."""
    power = 10.0 ** math.floor(math.log10(value))
    return next((factor * power for factor in (1, 2, 5) if factor * power >= value), 10 * power)
