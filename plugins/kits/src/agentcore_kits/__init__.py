"""Knowledge, retrieval, answering and other parts for applications. Each kit is imported on its own."""

import os

import agentcore

agentcore.require_contract(2)


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool spec `knowledge:FOLDER`."""

    def knowledge(
        folder: str,
        *,
        embedder: str | None = None,
        name: str | None = None,
        path: str | None = None,
        follow_links: bool = False,
    ) -> agentcore.Toolset:
        from .knowledge import Catalog
        from .retrieval import Index, knowledge_tools

        if embedder is None:
            embedder = os.environ.get("AGENTCORE_KNOWLEDGE_EMBEDDER")
        catalog = Catalog(folder, path=path, follow_links=follow_links)
        index = Index(catalog, embedder=embedder or None, registry=registry)
        return knowledge_tools(index, name=name or os.path.basename(os.path.abspath(folder)))

    registry.tools.add("knowledge", knowledge)
