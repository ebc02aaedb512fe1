"""Draws ratios as bars on a logarithmic scale, in SVG."""

import math
from collections.abc import Mapping
from html import escape

_WIDTH = 760
_LEFT = 300
_TOP = 48
_ROW_HEIGHT = 26
_DECADE_WIDTH = 140


def draw(title: str, ratios: Mapping[str, float]) -> str:
    """An SVG document with a bar for each label."""
    bottom = _TOP + _ROW_HEIGHT * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 32}" role="img" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1f2933">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{_LEFT}" y="28" font-size="16" font-weight="600">{escape(title)}</text>',
    ]
    for decade in range(4):
        x = _LEFT + decade * _DECADE_WIDTH
        parts.append(f'<path d="M{x} {_TOP}V{bottom}" stroke="#d9dee4"/>')
        parts.append(
            f'<text x="{x}" y="{bottom + 18}" text-anchor="middle" fill="#616e7c">{10**decade:,}</text>'
        )
    for row, (label, ratio) in enumerate(ratios.items()):
        y = _TOP + row * _ROW_HEIGHT
        length = round(_DECADE_WIDTH * math.log10(max(ratio, 1)))
        parts.append(f'<text x="{_LEFT - 10}" y="{y + 17}" text-anchor="end">{escape(label)}</text>')
        parts.append(f'<rect x="{_LEFT}" y="{y + 4}" width="{length}" height="18" fill="#2f6fde"/>')
        parts.append(f'<text x="{_LEFT + length + 6}" y="{y + 17}" font-weight="600">{ratio:.0f}</text>')
    return "\n".join([*parts, "</svg>\n"])
