"""Finds the mistakes in a graph's shape, before it is compiled."""

from __future__ import annotations

from collections.abc import Iterable

from agentcore._runtime.blueprint import unknown_node
from agentcore._types.suggestions import suggest
from agentcore.constants import END, START
from agentcore.graph._schemas import Layout
from agentcore.graph._specs import DEFAULT_HANDLER, GraphSpec, NodeSpec


def check_graph(graph: GraphSpec, breakpoints: Iterable[str]) -> None:
    """Raise ValueError if the graph names a node or a key that it lacks, or has no edge from START."""

    def require_node(name: str, referrer: str, *, or_else: str | None = None) -> None:
        if name != or_else and name not in graph.nodes:
            raise unknown_node(name, graph.nodes, referrer)

    for source, target in sorted(graph.edges):
        require_node(source, f"The edge to {target!r}", or_else=START)
        require_node(target, f"The edge from {source!r}", or_else=END)
    for source, routers in graph.branches.items():
        for name, router in routers.items():
            require_node(source, f"The conditional edge {name!r}", or_else=START)
            for target in (router.ends or {}).values():
                require_node(target, f"The router {name!r} of {source!r}", or_else=END)
    for name, spec in graph.nodes.items():
        for target in spec.ends:
            require_node(target, f"A Command of {name!r}", or_else=END)
        _check_keys(name, spec, graph.layout)
        if spec.policies.error_handler and (handler := f"__error_handler__{name}") in graph.nodes:
            raise ValueError(f"The error handler of {name!r} needs the name {handler!r}. Rename that node.")
    if graph.defaults.error_handler and DEFAULT_HANDLER in graph.nodes:
        raise ValueError(f"The default error handler needs the name {DEFAULT_HANDLER!r}. Rename that node.")
    for name in breakpoints:
        require_node(name, "interrupt_before or interrupt_after")
    if not graph.branches.get(START) and not any(source == START for source, _ in graph.edges):
        first = next(iter(graph.nodes), "first_node")
        raise ValueError(
            f"The graph has no entrypoint: add an edge from START, as in add_edge(START, {first!r})."
        )


def _check_keys(name: str, spec: NodeSpec, layout: Layout) -> None:
    """Raise ValueError if a node's `read_keys` or `merge` has a key that the state lacks."""
    if layout.is_open:
        return
    read_keys = spec.memo.read_keys if spec.memo else None
    for key in read_keys or spec.merge:
        if key not in layout.keys:
            raise ValueError(f"Node {name!r} names the unknown key {key!r}. {suggest(key, layout.keys)}")
