"""Finds a graph of LangGraph's among a checkpointed graph's nodes, so that compiling can refuse it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from agentcore._runtime.executable import Executable
from agentcore._runtime.foreign_graphs import foreign_graph_type, refusal
from agentcore.graph._extensions.sessions import MappedSubgraph
from agentcore.graph._specs import NodeSpec


def refuse_foreign_nodes(nodes: Mapping[str, NodeSpec]) -> None:
    """Raise if a node is such a graph, or wraps one, also in a subgraph that inherits the checkpointer."""
    if graph_type := foreign_graph_type():
        for name, spec in nodes.items():
            if any(isinstance(part, graph_type) for part in _parts(spec.runnable, set())):
                raise refusal(name)


def _parts(action: Any, seen: set[int]) -> Iterator[Any]:
    """Yield an action and all that running it may run, as far as that shows without reading any code."""
    if id(action) in seen:
        return
    seen.add(id(action))
    yield action
    for part in _direct_parts(action):
        yield from _parts(part, seen)


def _direct_parts(action: Any) -> list[Any]:
    from langchain_core.runnables import Runnable

    if isinstance(action, Executable):
        nodes: Mapping[str, NodeSpec] = getattr(action, "nodes", {})
        return [] if action.checkpointer is False else [spec.runnable for spec in nodes.values()]
    if isinstance(action, MappedSubgraph):
        return [action.graph]
    if isinstance(action, Runnable):  # Such as a binding, a sequence or a branch.
        return list(getattr(action, "__dict__", {}).values())
    if isinstance(action, dict):
        return list(action.values())
    return list(action) if isinstance(action, (list, tuple)) else []
