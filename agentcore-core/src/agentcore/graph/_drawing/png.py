"""Turns a drawing's SVG into a PNG, with the packages of the extra `png`."""

from __future__ import annotations

import math
import re
from html import escape
from importlib.util import find_spec

from agentcore.graph._drawing.svg import Picture

_ZOOM = 1.5
_MOST_PIXELS = 25_000_000
"""A larger picture is scaled down to this, since each pixel takes four bytes while it is drawn."""
_OWN_FONT = "Noto Sans"
_QUOTING = r"['\"\\]"


def can_draw_png() -> bool:
    """Whether the extra is installed."""
    return all(find_spec(name) for name in ("resvg_py", "fontpkg_noto_sans"))


def to_png(picture: Picture, *, background: str, padding: float, font: str | None = None) -> bytes:
    """The picture as a PNG file. The system's fonts supply the letters that the extra's font lacks."""
    if not can_draw_png():
        raise ModuleNotFoundError(
            "A PNG needs agentcore-core's extra `png`. In a checkout of AgentCore, run: "
            'pip install "./agentcore-core[png]". draw_svg() and display(graph) need no extra.'
        )
    import fontpkg
    import resvg_py

    if padding < 0:
        raise ValueError(f"padding is a number of pixels from 0 up, not {padding}.")
    width, height = picture.size(padding)
    # A quote would spoil the whole list of fonts, and no text would be drawn.
    chosen = f"'{escape(re.sub(_QUOTING, '', font))}', " if font else ""
    document = picture.document(padding=padding, fonts=f"{chosen}'{_OWN_FONT}'")
    zoom = min(_ZOOM, math.sqrt(_MOST_PIXELS / (width * height)))
    font_file = str(fontpkg.path(_OWN_FONT))
    try:
        return resvg_py.svg_to_bytes(document, background=background, zoom=zoom, font_files=[font_file])
    except ValueError as error:
        raise ValueError(f"Cannot draw a PNG on {background!r} ({error}). Give a CSS colour.") from None
