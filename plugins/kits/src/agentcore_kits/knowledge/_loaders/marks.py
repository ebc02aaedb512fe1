"""Writes the formatting that changes a fact, such as a struck-out price or a footnote's number."""

from __future__ import annotations

import re


def without_headings(text: str) -> str:
    """Keep a line such as "# of seats" from reading as a heading."""
    return re.sub(r"(?m)^( *)(?=#+ )", r"\1\\", text)


def struck(text: str) -> str:
    return _between("~~", text)


def raised(text: str) -> str:
    """Mark a superscript, so that a footnote on $25 does not make it $251."""
    return _between("^", text)


def lowered(text: str, *, after: str) -> str:
    """Mark a subscript if it would join a number. CO2 stays as people search for it."""
    return _between("~", text) if after[-1:].isdigit() and text[:1].isdigit() else text


def _between(mark: str, text: str) -> str:
    """Put each line between two marks, with its spaces outside them."""
    lines = text.split("\n")
    return "\n".join(
        line.replace(line.strip(), f"{mark}{line.strip()}{mark}", 1) if line.strip() else line
        for line in lines
    )
