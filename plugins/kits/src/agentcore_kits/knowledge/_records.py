"""What a catalog hands out."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

from agentcore import AgentCoreError

from ..rules import Report

HEADING_SEPARATOR = " > "


class KnowledgeError(AgentCoreError):
    """A document, version or selection does not exist, a source is not valid, or a file cannot be used."""


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `text[start:end]` of a document's version."""

    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Section:
    """A heading, and the text up to the next heading of any level."""

    headings: tuple[str, ...]
    """The headings above it, and then its own. The text before the first heading has none."""
    span: Span

    @property
    def heading(self) -> str:
        """The headings on one line, as in "Returns > Refunds"."""
        return HEADING_SEPARATOR.join(self.headings)


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    """One version of a document. It never changes."""

    id: str
    version: int
    digest: str
    """The SHA-256 of its text in UTF-8."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """A part of a document's version, which the catalog can give again whatever becomes of the file."""

    document_id: str
    version: int
    selection: Span
    digest: str
    """The SHA-256 of `text` in UTF-8."""
    heading: str
    """The heading of the section in which it starts. That begins with its page, sheet or slide, if any."""
    text: str
    table_header: str = field(default="", compare=False)
    """If it starts inside a table, the row that names the columns."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Changes:
    """What a refresh found.

    Comments, equations, diagrams, scanned pages and whatever a file hides are left out, and reported in
    `skipped`. Text that only a web page's style sheet hides is read.
    """

    updated: tuple[str, ...]
    """The documents that are new, or have a new version."""
    removed: tuple[str, ...]
    skipped: Report
    """Each file that was not read, or not all of it, and why."""


@dataclass(frozen=True, slots=True)
class Part:
    """A page, sheet or slide, as a loader gives it.

    A loader refuses a whole file by raising `KnowledgeError` with the reason. If it is registered as the text
    "module:function", it runs in another process, within the catalog's `max_seconds` and 2 GB of memory.
    """

    text: str = ""
    """Its Markdown."""
    place: str = ""
    """What a citation calls it, such as "Page 3"."""
    problem: str = ""
    """Why it is left out, or some of it, as a sentence for the user."""


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
