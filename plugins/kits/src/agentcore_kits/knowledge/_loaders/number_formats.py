"""Shows a number as its cell does: 0.15 is another fact than 15%."""

from __future__ import annotations

import re
from decimal import ROUND_HALF_UP, Context, Decimal

_DIGITS = re.compile(r"(?P<whole>[#0,]*[#0])(?:\.(?P<fraction>[#0]*))?")
_FORMAT_PIECE = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^-\]]*)[^\]]*\]|\[[^\]]*\]|[_*].'
    r"|(?P<digits>[#0?][#0?,./]*(?:E[+-]0+)?|General)|(?P<plain>.)"
)


def formatted(value: float, number_format: str) -> str:
    """Write a number with its format's unit, percent sign and zeros. Under any other format it is bare."""
    bare = f"{value:.15g}" if isinstance(value, float) else str(value)
    positive, _, _ = number_format.partition(";")
    pieces = list(_FORMAT_PIECE.finditer(positive))
    placeholders = [piece["digits"] for piece in pieces if piece["digits"]]
    if len(placeholders) != 1 or re.search(r"\[[<>=]", positive):
        return bare
    size = abs(value) * 100 ** sum(piece["plain"] == "%" for piece in pieces)
    if placeholders == ["General"]:
        shown = f"{size:.15g}"
    elif pattern := _DIGITS.fullmatch(placeholders[0]):
        shown = _digits(size, pattern)
    else:
        return bare
    # A piece without a group is a colour or padding.
    texts = (shown if piece["digits"] else piece[piece.lastgroup] for piece in pieces if piece.lastgroup)
    return ("-" if value < 0 else "") + "".join(texts).strip()


def _digits(size: float, pattern: re.Match[str]) -> str:
    """Round a number as a spreadsheet does, with halves going up, and write it as a pattern says."""
    fraction = pattern["fraction"] or ""
    exact = Decimal(f"{size:.15g}")
    rounded = exact.quantize(Decimal(10) ** -len(fraction), ROUND_HALF_UP, Context(prec=400))
    whole, _, decimals = f"{rounded:{',' if ',' in pattern['whole'] else ''}f}".partition(".")
    decimals = decimals.rstrip("0").ljust(fraction.count("0"), "0")
    return whole.zfill(pattern["whole"].count("0")) + (f".{decimals}" if decimals else "")
