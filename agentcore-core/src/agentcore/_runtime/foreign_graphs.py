"""Refuses a graph that LangGraph itself has built as a part of a checkpointed one.

Our journal gets none of its steps, so after a pause or a crash it would start again, and its own pauses would
reach nobody. LangGraph is never imported for this: a program that has such a graph has done that already.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from agentcore._runtime.blueprint import Executable

if TYPE_CHECKING:
    from agentcore.graph._specs import NodeSpec


def foreign_graph_type() -> type[Any] | None:
    """The base class of LangGraph's graphs, if the program has imported it."""
    found = getattr(sys.modules.get("langgraph.pregel"), "Pregel", None)
    # The name may lead to our own class, in a program that has aliased the package.
    return found if isinstance(found, type) and not issubclass(found, Executable) else None


def refuse_foreign_nodes(nodes: Mapping[str, NodeSpec]) -> None:
    """Raise if a node is such a graph, or wraps one, also in a subgraph that inherits the checkpointer."""
    if graph_type := foreign_graph_type():
        for name, spec in nodes.items():
            if any(isinstance(part, graph_type) for part in _parts(spec.runnable, set())):
                raise refusal(name)


def refusal(node: str) -> TypeError:
    return TypeError(
        f"Node {node!r} runs a graph that was built with LangGraph, whose steps this checkpointer cannot "
        "save: after a pause or a crash it would repeat its work, and its own pauses would be lost. Build it "
        "with agentcore.graph. Or call it inside an effect, and handle its pauses yourself: "
        f"runtime.effect({node!r}, lambda: graph.invoke(state))."
    )


def _parts(action: Any, seen: set[int]) -> Iterator[Any]:
    """What running it may run, as far as that shows without reading any code."""
    if id(action) in seen:
        return
    seen.add(id(action))
    yield action
    for part in _direct_parts(action):
        yield from _parts(part, seen)


def _direct_parts(action: Any) -> list[Any]:
    from langchain_core.runnables import Runnable

    from agentcore.graph._subgraphs import MappedSubgraph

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
