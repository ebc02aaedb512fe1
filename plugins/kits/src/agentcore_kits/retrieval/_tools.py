"""The tools with which a chat agent answers from an index."""

from __future__ import annotations

import logging
import re
from typing import Any

from agentcore import Tool, ToolError, Toolset, tool

from ..knowledge import KnowledgeError, Snapshot, Span
from ._index import Index

_PAGE_LENGTH = 8000


def knowledge_tools(index: Index, *, name: str = "knowledge") -> Toolset:
    """Make the tools `search_NAME` and `read_NAME` for an index. Opening them refreshes it.

    A search gives five passages, and a read 8,000 characters of a current document.

    Example:
        agent = ChatAgent("openai:MODEL", tools=[knowledge_tools(Index(Catalog("handbook")))])

    Args:
        index: The index to search.
        name: What the model knows the documents as, in the tools' names and descriptions.
    """
    if not isinstance(index, Index):
        raise TypeError("These tools need an index, as in knowledge_tools(Index(Catalog(folder))).")
    # Names in another script would all be mended alike.
    plain = name.lower() if name.isascii() else Tool.mend_name(name.lower(), distinct=True)[-40:]
    suffix = re.sub(r"[^a-z0-9]+", "_", plain).strip("_")[:40] or "knowledge"

    @tool(
        name=f"search_{suffix}",
        description=f"Search the documents of {name!r} by a question or keywords, and get the best passages. "
        "Answer from them and name the documents, with the page, sheet or slide if the heading has one, "
        "or say that they do not have the answer. Text between ~~ is struck out.",
        safe_to_repeat=True,
    )
    def search(query: str) -> list[dict[str, Any]] | str:
        try:
            return [
                _shown(passage) for passage in index.search(query)
            ] or "No passage matches. Try other words."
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
            end = min(start + _PAGE_LENGTH, len(whole.text))
            page = index.catalog.read(document_id, Span(start, end), version=whole.version)
        except KnowledgeError as error:
            raise ToolError(str(error)) from error
        return _shown(page) | ({"next_start": end} if end < len(whole.text) else {})

    def refresh() -> None:
        index.refresh()
        if not any(index.catalog):
            logging.getLogger("agentcore").warning(
                "There is nothing to search in %r: it has no document that can be read.", name
            )

    return Toolset([search, read], on_open=refresh)


def _shown(passage: Snapshot) -> dict[str, Any]:
    return {
        "document_id": passage.document_id,
        "version": passage.version,
        "heading": passage.heading,
        "start": passage.selection.start,
        **({"table_header": passage.table_header} if passage.table_header else {}),
        "text": passage.text,
    }
