"""Cuts a snapshot out of a document's version."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .._table_headers import TableHeaders
from ._formats import Content
from ._records import HEADING_SEPARATOR, KnowledgeError, Section, Snapshot, Span, digest_of

_MAX_LISTED = 30


@dataclass(frozen=True, slots=True)
class LoadedVersion:
    """One version of a document, with its content."""

    id: str
    version: int
    content: Content

    def select(self, selection: Span | str | None) -> Snapshot:
        """Cut out a span, the section under a heading, or with None the whole text."""
        span = self._span_of(selection)
        text = self.content.text[span.start : span.end]
        heading = next((each.heading for each in self.content.sections if span.start < each.span.end), "")
        return Snapshot(
            document_id=self.id,
            version=self.version,
            selection=span,
            digest=digest_of(text),
            heading=heading,
            text=text,
            table_header=TableHeaders(self.content.text).above(span.start) if span.start else "",
        )

    def _span_of(self, selection: Span | str | None) -> Span:
        length = len(self.content.text)
        if selection is None:
            return Span(0, length)
        if isinstance(selection, str):
            return _span_under(self.id, self.content.sections, selection)
        if not isinstance(selection, Span):
            raise TypeError(
                f"A selection is a heading or a Span(start, end), not {type(selection).__name__}."
            )
        if not 0 <= selection.start <= selection.end <= length:
            raise KnowledgeError(
                f"{selection} is outside version {self.version} of {self.id!r}, of {length} characters."
            )
        return selection


def _span_under(id: str, sections: Sequence[Section], heading: str) -> Span:
    """Find the span of the section with this heading and of its subsections."""
    wanted = " ".join(heading.casefold().split())
    paths = [each.heading.casefold() for each in sections]
    found = [at for at, path in enumerate(paths) if path == wanted]
    if not found:
        found = [at for at, path in enumerate(paths) if path.endswith(HEADING_SEPARATOR + wanted)]
    if len({paths[at] for at in found}) != 1:
        offered = [sections[at] for at in found] or [each for each in sections if each.headings]
        listed = ", ".join(repr(each.heading) for each in offered[:_MAX_LISTED]) or "none"
        problem = "several sections" if found else "no section"
        raise KnowledgeError(f"{id!r} has {problem} {heading!r}. Its headings: {listed}.")
    first, *later = sections[found[0] :]
    depth = len(first.headings)
    end = first.span.end
    for section in later:
        # An equal heading counts as a subsection: a page's title is often repeated as its first heading.
        if not depth or section.headings[:depth] != first.headings:
            break
        end = section.span.end
    return Span(first.span.start, end)
