"""Writes out the numbers of Word's lists and headings. Mammoth would start each list at 1, in digits."""

from __future__ import annotations

import re
from collections import defaultdict

from .word_styles import Element, Styles, W, add_text, child, setting

_ROMAN_VALUES = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
_ROMAN_LETTERS = ("M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I")
_LARGEST_IN_LETTERS = 3999


class _List:
    """A numbered list: how each level is written, and the number that it has reached."""

    def __init__(self, definition: Element, shared: Element, counts: dict[int, int]) -> None:
        levels = (*shared.iter(f"{W}lvl"), *definition.iter(f"{W}lvl"))
        self._levels = {int(level.get(f"{W}ilvl", 0)): level for level in levels}
        self._counts = counts
        self._restarts = {
            int(override.get(f"{W}ilvl", 0)): int(start)
            for override in definition.iter(f"{W}lvlOverride")
            if (start := setting(override, "startOverride"))
        }

    def next_label(self, depth: int) -> str | None:
        """Count an item, and return its label, such as "3.2" or "b)". A bullet has None."""
        if depth not in self._levels:
            return None
        following = self._counts[depth] + 1 if depth in self._counts else self._start(depth)
        self._counts[depth] = self._restarts.pop(depth, following)
        for deeper in [each for each in self._counts if each > depth]:
            del self._counts[deeper]
        level = self._levels[depth]
        if setting(level, "numFmt") == "bullet":
            return None
        in_digits = setting(level, "isLgl") in ("true", "1")
        pattern = setting(level, "lvlText") or ""
        return re.sub(r"%(\d)", lambda found: self._number(int(found[1]) - 1, in_digits=in_digits), pattern)

    def _start(self, depth: int) -> int:
        return int(setting(self._levels[depth], "start") or 0)

    def _number(self, depth: int, *, in_digits: bool) -> str:
        if depth not in self._levels:
            return ""
        number = self._counts.setdefault(depth, self._start(depth))
        return str(number) if in_digits else _written(number, setting(self._levels[depth], "numFmt") or "")


def write_numbers(root: Element, numbering: Element, styles: Styles) -> None:
    """Turn each numbered paragraph into a plain one that starts with its number."""
    lists = _lists(numbering)
    for paragraph in list(root.iter(f"{W}p")):
        owners = (paragraph, *styles.of_paragraph(paragraph))
        list_id = next(filter(None, (setting(owner, "pPr/numPr/numId") for owner in owners)), None)
        depth = next(filter(None, (setting(owner, "pPr/numPr/ilvl") for owner in owners)), "0")
        is_deleted = setting(paragraph, "pPr/rPr/del") or setting(paragraph, "pPr/rPr/moveFrom")
        if list_id not in lists or is_deleted or setting(paragraph, "pPr/rPr/vanish") in ("true", "1"):
            continue
        if label := lists[list_id].next_label(int(depth)):
            add_text(paragraph, f"{label} ")
            for name in ("numId", "ilvl"):
                child(child(child(paragraph, "pPr"), "numPr"), name).set(f"{W}val", "0")


def _lists(numbering: Element) -> dict[str, _List]:
    """Find a file's lists, by id. Those with one abstract definition count on from each other."""
    shared = {each.get(f"{W}abstractNumId"): each for each in numbering.iter(f"{W}abstractNum")}
    counts: defaultdict[str | None, dict[int, int]] = defaultdict(dict)
    return {
        definition.get(f"{W}numId"): _List(definition, shared[key], counts[key])
        for definition in numbering.iter(f"{W}num")
        if (key := setting(definition, "abstractNumId")) in shared
    }


def _written(number: int, style: str) -> str:
    """Write a number in one of Word's styles, such as "lowerRoman". Any other gives digits."""
    if style == "none":
        return ""
    if not style.endswith(("Letter", "Roman")) or not 0 < number <= _LARGEST_IN_LETTERS:
        return str(number)
    text = ""
    if style.endswith("Letter"):
        rounds, place = divmod(number - 1, 26)
        text = chr(ord("A") + place) * (rounds + 1)
    else:
        for value, letters in zip(_ROMAN_VALUES, _ROMAN_LETTERS, strict=True):
            times, number = divmod(number, value)
            text += letters * times
    return text.lower() if style.startswith("lower") else text
