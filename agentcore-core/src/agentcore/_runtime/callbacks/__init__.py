"""Tells langchain-core's callbacks of graphs, nodes and routers. Only `detection` is always imported."""
