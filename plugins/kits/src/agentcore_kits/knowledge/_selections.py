"""Cuts a snapshot out of a document's version."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from ._formats import Content
from ._records import HEADING_SEPARATOR, KnowledgeError, Section, Snapshot, Span, digest_of

_MAX_LISTED = 30


def select(id: str, version: int, content: Content, selection: Span | str | None) -> Snapshot:
    length = len(content.text)
    span = _under(id, content.sections, selection) if isinstance(selection, str) else selection
    span = Span(0, length) if span is None else span
    if not isinstance(span, Span):
        raise TypeError(f"A selection is a heading or a Span(start, end), not {type(span).__name__}.")
    if not 0 <= span.start <= span.end <= length:
        raise KnowledgeError(f"{span} is outside version {version} of {id!r}, of {length} characters.")
    text = content.text[span.start : span.end]
    heading = next((each.heading for each in content.sections if span.start < each.span.end), "")
    return Snapshot(
        document_id=id, version=version, selection=span, digest=digest_of(text), heading=heading, text=text
    )


def _under(id: str, sections: Sequence[Section], heading: str) -> Span:
    """The section with that heading, and its subsections."""
    wanted = " ".join(heading.casefold().split())
    paths = [each.heading.casefold() for each in sections]
    found = [at for at, path in enumerate(paths) if path == wanted] or [
        at for at, path in enumerate(paths) if path.endswith(HEADING_SEPARATOR + wanted)
    ]
    if len({paths[at] for at in found}) != 1:
        offered = [sections[at] for at in found] or [each for each in sections if each.headings]
        listed = ", ".join(repr(each.heading) for each in offered[:_MAX_LISTED]) or "none"
        problem = "several sections" if found else "no section"
        raise KnowledgeError(f"{id!r} has {problem} {heading!r}. Its headings: {listed}.")
    first = sections[found[0]]
    depth = len(first.headings)
    # A page's title is often repeated as its first heading.
    below = takewhile(
        lambda each: depth and each.headings[:depth] == first.headings, sections[found[0] + 1 :]
    )
    return Span(first.span.start, [first, *below][-1].span.end)
