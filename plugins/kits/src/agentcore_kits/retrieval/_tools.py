"""The tools with which a chat agent answers from an index."""

from __future__ import annotations

import logging
import re
from typing import Any

from agentcore import Tool, ToolError, Toolset, tool

from ..knowledge import KnowledgeError, Snapshot, Span
from ._index import Index

_PAGE = 8000


def knowledge_tools(index: Index, *, name: str = "knowledge") -> Toolset:
    """The tools `search_NAME` and `read_NAME`. Opening them refreshes the index."""
    if not isinstance(index, Index):
        raise TypeError("These tools need an index, as in knowledge_tools(Index(Catalog(folder))).")
    # Names in another script would all be mended alike.
    plain = name.lower() if name.isascii() else Tool.mend_name(name.lower(), distinct=True)[-40:]
    suffix = re.sub(r"[^a-z0-9]+", "_", plain).strip("_")[:40] or "knowledge"

    @tool(
        name=f"search_{suffix}",
        description=f"Search the documents of {name!r} by a question or keywords, and get the best passages. "
        "Answer from them and name the documents, or say that they do not have the answer.",
        safe_to_repeat=True,
    )
    def search(query: str) -> list[dict[str, Any]] | str:
        try:
            return [*map(_shown, index.search(query))] or "No passage matches. Try other words."
        except KnowledgeError as error:
            raise ToolError(str(error)) from error

    @tool(
        name=f"read_{suffix}",
        description=f"Read on in a document that search_{suffix} found, from the character `start`.",
        safe_to_repeat=True,
    )
    def read(document_id: str, start: int = 0) -> dict[str, Any]:
        try:
            whole = index.catalog.read(document_id)
            end = min(start + _PAGE, len(whole.text))
            page = index.catalog.read(document_id, Span(start, end), version=whole.version)
        except KnowledgeError as error:
            raise ToolError(str(error)) from error
        return _shown(page) | ({"next_start": end} if end < len(whole.text) else {})

    def refresh() -> None:
        index.refresh()
        if not any(index.catalog):
            logging.getLogger("agentcore").warning(
                "There is nothing to search in %r: it has no Markdown, text or HTML.", name
            )

    return Toolset([search, read], on_open=refresh)


def _shown(passage: Snapshot) -> dict[str, Any]:
    return {
        "document_id": passage.document_id,
        "version": passage.version,
        "heading": passage.heading,
        "start": passage.selection.start,
        "text": passage.text,
    }
