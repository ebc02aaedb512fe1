"""Splits a docstring into a description and its notes on parameters, in Google, NumPy or Sphinx style."""

from __future__ import annotations

import re
import textwrap

_HEADING = r"(?:Args|Arguments|Parameters|Keyword Args)"
_GOOGLE_SECTION = re.compile(rf"^{_HEADING}:[ \t]*\n((?:[ \t]+.*\n|\n)+)", re.M | re.I)
_GOOGLE_ENTRY = re.compile(r"^(\w+)(?: *\(.*?\))? *:(.*\n(?:[ \t]+.*\n|\n)*)", re.M)
_NUMPY_SECTION = re.compile(rf"^{_HEADING}\n-{{3,}}\n((?:(?!.+\n-{{3,}}\n).*\n)+)", re.M | re.I)
_NUMPY_ENTRY = re.compile(r"^(\w+).*\n((?:[ \t]+.*\n|\n)*)", re.M)
_SPHINX_ENTRY = re.compile(r"^:param (?:[^:\n]* )?(\w+):(.*\n(?:[ \t]+.*\n)*)", re.M)
_SPHINX_TYPE = re.compile(r"^:r?type\b.*\n", re.M)


def split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Return a dedented docstring without its parameter notes, and those notes by name."""
    text = docstring + "\n"
    entries = _SPHINX_ENTRY.findall(text)
    text = _SPHINX_TYPE.sub("", _SPHINX_ENTRY.sub("", text))
    for section, entry in ((_GOOGLE_SECTION, _GOOGLE_ENTRY), (_NUMPY_SECTION, _NUMPY_ENTRY)):
        for body in section.findall(text):
            entries += entry.findall(textwrap.dedent(body))
        text = section.sub("", text)
    return text.strip(), {name: " ".join(note.split()) for name, note in entries}
