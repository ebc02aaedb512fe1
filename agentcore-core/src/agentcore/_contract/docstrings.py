"""Reads the notes on parameters and attributes out of docstrings, in Google, NumPy, Sphinx or Epydoc style.

`docstring_parser` finds the notes. It drops text that it has no place for, so the description is not put
together from its parts: it is the docstring as written, less each note that has found its parameter.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator
from contextlib import suppress

from docstring_parser import Docstring, DocstringParam, ParseError, epydoc, google, numpydoc, rest
from docstring_parser.attrdoc import AttributeDocstrings

_TITLES = ("Args", "Arguments", "Params", "Parameters")
_HEADINGS = (
    *_TITLES,
    *(f"{kind} {title}" for kind in ("Keyword", "Other") for title in _TITLES),
    "Attributes",
)
_HEADING = f"(?i:{'|'.join(_HEADINGS)})"
_GOOGLE = google.GoogleParser(
    [google.Section(heading, "param", google.SectionType.MULTIPLE) for heading in _HEADINGS]
)

_GOOGLE_HEADING = re.compile(rf"^{_HEADING}:", re.M)
_ENTRY_BESIDE_HEADING = re.compile(rf"^({_HEADING}:) +(?=\S.*\n( *))", re.M)
_UNDERLINED = re.compile(r"^(\w.*)\n-{3,}$", re.M)
_BLOCK_START = re.compile(r"^(?=[:@])|(?<=\n\n)(?=\S)", re.M)
_EMPTY_SECTION = re.compile(rf"^{_HEADING}(?::\s*^(?=\S|\Z)|\n-{{3,}}\s*^(?=.+\n-{{3,}}$|\Z))", re.M)
_TYPE_FIELD = re.compile(r"^[:@]type (\w+):.*\n(?![ \t])", re.M)


def split_docstring(
    docstring: str, names: Container[str], untyped: Container[str] = ()
) -> tuple[str, dict[str, str]]:
    """Return a dedented docstring without its notes on these names, and those notes by name.

    Args:
        docstring: The text. What it says of anything else stays in it.
        names: The parameters or attributes.
        untyped: Those of them that have no annotation, so that the type in a note is worth keeping.
    """
    text = _with_regular_headings(docstring + "\n")
    notes: dict[str, str] = {}
    for entry in list(_entries(text)):
        subjects = [name.strip() for name in entry.arg_name.split(",")]  # NumPy has "x, y : int".
        words = (entry.description or "").split()
        if not words or not all(name in names for name in subjects):
            continue
        start = rf"^[ \t]*(?:[:@]\w+ +(?:\S+ +)?)?{re.escape(entry.arg_name)}\b.*?\s*"
        text = re.sub(start + r"\s+".join(map(re.escape, words)) + r"[ \t]*\n", "", text, count=1, flags=re.M)
        for name in subjects:
            type_name = entry.type_name or ""
            tells_more = type_name and (name in untyped or re.search("[{'\"]", type_name))  # Such as choices.
            note = " ".join([*words, f"({type_name})"] if tells_more else words)
            notes[name] = joined(notes.get(name), note)
    text = _TYPE_FIELD.sub(lambda line: "" if line[1] in names and line[1] not in untyped else line[0], text)
    text = _EMPTY_SECTION.sub("", text)
    return re.sub(r"\n{3,}", "\n\n", text).strip(), notes


def attribute_docstrings(cls: type) -> dict[str, str]:
    """Return the strings that stand below a class's own attributes, by name. Without its source, none."""
    try:
        found = AttributeDocstrings().get_attr_docs(cls)
    except (SyntaxError, TypeError):
        return {}
    return {name: " ".join(text.split()) for name, (text, _, _) in found.items()}


def joined(*descriptions: str | None, separator: str = " ") -> str:
    """Return several descriptions of one thing as one, in which none is repeated."""
    return separator.join(dict.fromkeys(filter(None, descriptions)))


def _with_regular_headings(text: str) -> str:
    """Write headings as the parsers want them: capitalized, alone on a line, and underlined in full."""
    text = _GOOGLE_HEADING.sub(lambda heading: heading[0].title(), text)
    text = _ENTRY_BESIDE_HEADING.sub(lambda match: f"{match[1]}\n{match[2] or '    '}", text)
    return _UNDERLINED.sub(lambda match: f"{match[1]}\n{'-' * len(match[1])}", text)


def _entries(text: str) -> Iterator[DocstringParam]:
    """Yield the notes of every style. Blocks are parsed apart, so a malformed one spoils no other."""
    yield from _parsed(numpydoc.parse, text)
    for block in _BLOCK_START.split(text):
        for parse in (_GOOGLE.parse, rest.parse, epydoc.parse):
            yield from _parsed(parse, block)


def _parsed(parse: Callable[[str], Docstring], text: str) -> list[DocstringParam]:
    with suppress(ParseError):
        return parse("\n" + text).params  # A parser takes the first line's indentation to mean nothing.
    return []
