"""What there is to draw of a compiled graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentcore.constants import END, START
from agentcore.graph._calls import command_targets, hints_of
from agentcore.graph._specs import GraphSpec, NodeSpec

_MOST_GUESSES = 100
"""The most edges to guess for several routers without a map. More would hide the rest of the picture."""


class Node(NamedTuple):
    """A node of a drawing."""

    id: str
    """Its name, after those of the subgraphs that it is in: "outer:inner"."""
    name: str
    data: Any = None
    """What the node runs."""
    metadata: dict[str, Any] | None = None

    def copy(self, **changes: Any) -> Node:
        """The node with other fields, as a langchain-core chain asks for it to draw itself."""
        return self._replace(**changes)


Node.__stored_name__ = "agentcore:DrawnNode"  # type: ignore[attr-defined]  # The runtime has a Node too.


def notes_on(node: Node) -> list[str]:
    """What a picture says under the name."""
    metadata = node.metadata or {}
    pauses = [f"pauses {when}" for when in str(metadata.get("__interrupt", "")).split(",") if when]
    return ["deferred", *pauses] if metadata.get("defer") else pauses


class Edge(NamedTuple):
    """An edge of a drawing, between the nodes that have these ids."""

    source: str
    target: str
    data: str | None = None
    """Its label."""
    conditional: bool = False

    def copy(self, **changes: Any) -> Edge:
        """The edge with other fields."""
        return self._replace(**changes)


@dataclass(frozen=True)
class Outline:
    """One graph's nodes and edges, and the outlines of the nodes that are opened up."""

    nodes: dict[str, Node]
    edges: list[Edge]
    inner: dict[str, Outline]

    def flattened(self) -> Outline:
        """The outline with each subgraph's nodes in the place of the node that runs it."""
        nodes = {name: node for name, node in self.nodes.items() if name not in self.inner}
        edges: list[Edge] = []
        entries: dict[str, str] = {}
        exits: dict[str, str] = {}
        for name, outline in self.inner.items():
            flat = outline.flattened()
            first = _stand_in(START, [(edge.source, edge.target) for edge in flat.edges])
            last = _stand_in(END, [(edge.target, edge.source) for edge in flat.edges])
            skipped = {START, END} - {first, last}
            entries[name] = f"{name}:{first}"
            exits[name] = f"{name}:{last}"
            for node in ({END: Node(END, END)} | flat.nodes).values():
                if node.id not in skipped:
                    nodes[f"{name}:{node.id}"] = node._replace(id=f"{name}:{node.id}")
            edges += [
                edge._replace(source=f"{name}:{edge.source}", target=f"{name}:{edge.target}")
                for edge in flat.edges
                if skipped.isdisjoint((edge.source, edge.target))
            ]
        outer = [
            edge._replace(
                source=exits.get(edge.source, edge.source), target=entries.get(edge.target, edge.target)
            )
            for edge in self.edges
        ]
        return Outline(nodes, outer + edges, {})

    def relabelled(self, names: Mapping[str, str], labels: Mapping[str, str]) -> Outline:
        """The outline with other texts in place of these nodes' names and edges' labels, at every level."""
        return Outline(
            {id: node._replace(name=names.get(id, node.name)) for id, node in self.nodes.items()},
            [edge._replace(data=labels.get(edge.data or "", edge.data)) for edge in self.edges],
            {id: outline.relabelled(names, labels) for id, outline in self.inner.items()},
        )


def _stand_in(terminal: str, steps: list[tuple[str, str]]) -> str:
    """The node where outer edges attach: the terminal's only neighbour, if nothing else meets it there."""
    neighbours = [far for near, far in steps if near == terminal]
    if len(neighbours) != 1 or neighbours[0] in (START, END):
        return terminal
    [neighbour] = neighbours
    arrivals = sum(far == neighbour for _, far in steps)
    return neighbour if arrivals == 1 else terminal


def outline_of(graph: Any, depth: float, callers: tuple[Any, ...] = ()) -> Outline:
    """Outline a compiled graph, and its subgraphs `depth` levels down, except one that is open above."""
    nodes = {START: Node(START, START)}
    for name, spec in graph.nodes.items():
        nodes[name] = Node(name, name, spec.runnable, _metadata(graph, name, spec) or None)
        if handler := spec.policies.error_handler:
            nodes[_handler_of(name)] = Node(_handler_of(name), _handler_of(name), handler)
    nodes[END] = Node(END, END)
    if graph._spec:
        declared = [edge for edge in _declared_edges(graph) if edge.source in nodes and edge.target in nodes]
        edges = _merged([*declared, *_implied_edges(graph._spec, nodes, declared)])
    else:
        edges = [edge for name in graph.nodes for edge in (Edge(START, name), Edge(name, END))]
    if not any(edge.target == END for edge in edges):
        del nodes[END]
    callers = (*callers, graph)
    subgraphs = graph.get_subgraphs() if depth > 0 else ()
    inner = {name: outline_of(sub, depth - 1, callers) for name, sub in subgraphs if sub not in callers}
    return Outline(nodes, edges, {name: outline for name, outline in inner.items() if name in nodes})


def _handler_of(name: str) -> str:
    """The name of the node that runs a node's error handler."""
    return f"__error_handler__{name}"


def _metadata(graph: Any, name: str, spec: NodeSpec) -> dict[str, Any]:
    """A node's own metadata, with its deferral, its breakpoints and its tools."""
    metadata = dict(spec.metadata or {})
    if spec.defer:
        metadata["defer"] = True
    breakpoints = {"before": graph.interrupt_before_nodes, "after": graph.interrupt_after_nodes}
    if pauses := [when for when, names in breakpoints.items() if _is_among(name, names)]:
        metadata["__interrupt"] = ",".join(pauses)
    tools = getattr(spec.runnable, "tools_by_name", None)
    if isinstance(tools, Mapping) and tools:
        metadata["__tools"] = list(tools)
    return metadata


def _is_among(name: str, breakpoints: Sequence[str] | str) -> bool:
    names = [breakpoints] if isinstance(breakpoints, str) else breakpoints
    return name in names or "*" in names


def _declared_edges(graph: Any) -> Iterator[Edge]:
    """The edges that the builder was given, and those that path maps, Commands and handlers declare."""
    declared: GraphSpec = graph._spec
    yield from (Edge(source, target) for source, target in declared.edges)
    yield from (Edge(source, target) for sources, target in declared.waiting_edges for source in sources)
    for source, routers in declared.branches.items():
        for router in routers.values():
            for answer, target in (router.ends or {}).items():
                yield Edge(source, target, None if answer == target else str(answer), conditional=True)
    for name, spec in graph.nodes.items():
        yield from (Edge(name, target, label, conditional=True) for target, label in spec.ends.items())
        if handler := spec.policies.error_handler:
            yield Edge(name, _handler_of(name), "error", conditional=True)
            _, result = hints_of(handler)
            for target in command_targets(result):
                yield Edge(_handler_of(name), target, conditional=True)


def _implied_edges(spec: GraphSpec, nodes: Mapping[str, Node], declared: list[Edge]) -> list[Edge]:
    """Where routers without a map may go, and the way from each dead end to END."""
    unmapped = [
        source
        for source, routers in spec.branches.items()
        if source in nodes and any(router.ends is None for router in routers.values())
    ]
    reached = {START, *(edge.target for edge in declared)}
    # Such a router may name any node. Those that nothing else leads to are surely meant for one.
    orphans = [name for name in nodes if name not in reached and name != END]
    edges = [Edge(source, END, conditional=True) for source in unmapped if source != START]
    if len(unmapped) == 1 or len(unmapped) * len(orphans) <= _MOST_GUESSES:
        edges += [
            Edge(source, name, conditional=True) for source in unmapped for name in orphans if name != source
        ]
        reached.update(edge.target for edge in edges)
    with_exit = {edge.source for edge in (*declared, *edges) if not edge.target.startswith(_handler_of(""))}
    return edges + [Edge(name, END) for name in reached - with_exit - {START, END}]


def _merged(edges: list[Edge]) -> list[Edge]:
    """One edge for each pair of nodes: a plain one if there is one, else one with all the labels."""
    by_pair: dict[tuple[str, str], list[Edge]] = {}
    for edge in edges:
        by_pair.setdefault((edge.source, edge.target), []).append(edge)
    merged = []
    for (source, target), same in sorted(by_pair.items()):
        if all(edge.conditional for edge in same):
            labels = dict.fromkeys(str(edge.data) for edge in same if edge.data)
            merged.append(Edge(source, target, ", ".join(labels) or None, conditional=True))
        else:
            merged.append(Edge(source, target))
    return merged
