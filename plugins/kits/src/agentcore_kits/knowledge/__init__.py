"""A catalog of versioned documents, which come from folders or are published by the program."""

from ._catalog import Catalog
from ._records import Changes, Document, KnowledgeError, Part, Section, Snapshot, Span

__all__ = ["Catalog", "Changes", "Document", "KnowledgeError", "Part", "Section", "Snapshot", "Span"]
