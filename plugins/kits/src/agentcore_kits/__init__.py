"""Knowledge, retrieval, answering and other parts for applications. Each kit is imported on its own."""

import os

import agentcore

agentcore.require_contract(2)

_SUFFIXES_BY_LOADER = {
    "delimited": ("csv", "tsv"),
    "pdf": ("pdf",),
    "sheets": ("xlsx", "xlsm"),
    "slides": ("pptx",),
    "web_pages": ("html", "htm", "xhtml"),
    "word": ("docx",),
}


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool spec `knowledge:FOLDER`, and the loaders of documents."""

    def knowledge(
        folder: str,
        *,
        embedder: str | None = None,
        reranker: str | None = None,
        name: str | None = None,
        path: str | None = None,
        follow_links: bool = False,
        max_seconds: float = 120,
    ) -> agentcore.Toolset:
        from .knowledge import Catalog
        from .retrieval import Index, knowledge_tools

        if embedder is None:
            embedder = os.environ.get("AGENTCORE_KNOWLEDGE_EMBEDDER")
        catalog = Catalog(
            folder, path=path, follow_links=follow_links, max_seconds=max_seconds, registry=registry
        )
        index = Index(catalog, embedder=embedder or None, reranker=reranker or None, registry=registry)
        return knowledge_tools(index, name=name or os.path.basename(os.path.abspath(folder)))

    registry.tools.add("knowledge", knowledge)
    for module, suffixes in _SUFFIXES_BY_LOADER.items():
        for suffix in suffixes:
            registry.loaders.add(suffix, f"agentcore_kits.knowledge._loaders.{module}:load")
