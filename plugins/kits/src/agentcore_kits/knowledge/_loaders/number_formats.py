"""Shows a value as its cell does: 0.15 is another fact than 15%. Dates are written in ISO's order."""

from __future__ import annotations

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal

_DIGITS = re.compile(r"(?P<whole>[#0?,]*[#0?])?(?:\.(?P<fraction>[#0?]*))?(?P<thousands>,*)")
_FORMAT_PIECE = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^-\]]*)[^\]]*\]|\[[^\]]*\]|[_*].'
    r"|(?P<digits>\.?[#0?][#0?,./]*(?:E[+-]0+)?|(?i:General)|@)|(?P<plain>.)"
)
_CONDITION = re.compile(r"\[[<>=]")

Section = list[re.Match[str]]


def formatted(value: float, number_format: str) -> str:
    """Write a number with its format's unit, percent sign and zeros, or as the word that stands for it."""
    sections = _sections(number_format)
    if _CONDITION.search(number_format):
        are_percents = all(any(piece["plain"] == "%" for piece in section) for section in sections)
        return f"{_bare(value * 100)}%" if are_percents else _bare(value)
    usual = _in_section(abs(value), sections[0])
    position = 1 if value < 0 else 2 if value == 0 else 0
    if 0 < position < len(sections):
        # Words such as "Free" count. Brackets or a colour alone would not read as a minus.
        special = _in_section(abs(value), sections[position])
        if not usual or (_letters(special) and _letters(special) != _letters(usual)):
            return special
    return f"-{usual}" if value < 0 and usual else usual


def formatted_text(text: str, number_format: str) -> str:
    """Write a text with what its format puts around it."""
    sections = _sections(number_format)
    if len(sections) > 3 or any(piece[0] == "@" for piece in sections[-1]):
        return _filled(sections[-1], [text] * len(sections[-1]))
    return text


def formatted_date(value: datetime.datetime, number_format: str) -> str:
    """Write a date without the year or the day that its format does not show."""
    codes = {(piece["plain"] or "").lower() for piece in _sections(number_format)[0]}
    if codes & {"y", "d", "h"} == {"y"}:
        return f"{value:%Y-%m}" if "m" in codes else f"{value:%Y}"
    if codes & {"y", "m", "d", "h"} == {"m", "d"}:
        return f"{value.day} {value:%B}"
    return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")


def formatted_duration(value: datetime.timedelta) -> str:
    """Write a duration in hours, minutes and seconds. 36 hours of work are not a day and a half."""
    minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
    return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _sections(number_format: str) -> list[Section]:
    """Split a format into its sections: for positive numbers, negative ones, zero and text."""
    sections: list[Section] = [[]]
    for piece in _FORMAT_PIECE.finditer(number_format or "General"):
        if piece["plain"] == ";":
            sections.append([])
        else:
            sections[-1].append(piece)
    return sections


def _in_section(size: float, section: Section) -> str:
    size *= 100 ** sum(piece["plain"] == "%" for piece in section)
    placeholders = [piece["digits"] for piece in section if piece["digits"]]
    if len(placeholders) == 1 and (pattern := _DIGITS.fullmatch(placeholders[0])):
        if not any(piece["quoted"] or piece["escaped"] or piece["plain"] for piece in section):
            size *= 1000 ** len(pattern["thousands"])  # No "K" or "M" would say that it is scaled.
        return _filled(section, [_digits(size, pattern)])
    if len(placeholders) > 1 and size == int(size) and not "".join(placeholders).strip("#0"):
        return _filled(section, _groups(int(size), placeholders))
    # A fraction or a power of ten is written as a decimal, with the text before and after it.
    places = [place for place, piece in enumerate(section) if piece["digits"]]
    return _filled(section[: places[0] + 1] + section[places[-1] + 1 :] if places else section, [_bare(size)])


def _filled(section: Section, values: list[str]) -> str:
    """Write a section with a value for each placeholder. A piece without a group is a colour or padding."""
    remaining = iter(values)
    texts = (
        next(remaining) if each["digits"] else each[each.lastgroup] for each in section if each.lastgroup
    )
    return "".join(texts).strip()


def _groups(number: int, placeholders: list[str]) -> list[str]:
    """Share out a number's digits from the right, as for a phone number or a postal code."""
    digits = str(number)
    groups = []
    for placeholder in reversed(placeholders[1:]):
        groups.append(digits[-len(placeholder) :].zfill(placeholder.count("0")))
        digits = digits[: -len(placeholder)]
    return [digits.zfill(placeholders[0].count("0")), *reversed(groups)]


def _digits(size: float, pattern: re.Match[str]) -> str:
    """Round a number as a spreadsheet does, with halves going up, and write it as a pattern says."""
    integer = pattern["whole"] or ""
    fraction = pattern["fraction"] or ""
    exact = Decimal(f"{size:.15g}") / 1000 ** len(pattern["thousands"])
    rounded = exact.quantize(Decimal(10) ** -len(fraction), ROUND_HALF_UP, Context(prec=400))
    whole, _, decimals = f"{rounded:{',' if ',' in integer else ''}f}".partition(".")
    decimals = decimals.rstrip("0").ljust(fraction.count("0"), "0")
    return whole.zfill(integer.count("0")) + (f".{decimals}" if decimals else "")


def _bare(value: float) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))
