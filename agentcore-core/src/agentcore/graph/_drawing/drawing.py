"""What `get_graph()` returns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from agentcore.constants import END, START
from agentcore.graph._drawing.mermaid import to_mermaid
from agentcore.graph._drawing.outline import Edge, Node, Outline, outline_of
from agentcore.graph._drawing.svg import Classes, to_svg
from agentcore.graph._drawing.text import visible


def draw(graph: Any, xray: bool | int = False) -> Drawing:
    """Read a compiled graph into a drawing. `xray` opens up subgraphs: all of them, or that many levels."""
    depth = math.inf if xray is True else xray or 0
    return Drawing(outline_of(graph, depth), graph.name)


class Drawing:
    """A graph's shape, as data and as pictures. Nothing here uses the network."""

    def __init__(self, _outline: Outline, _name: str) -> None:
        flat = _outline.flattened()
        self._outline = _outline
        self._name = _name
        self.nodes: dict[str, Node] = flat.nodes
        self.edges: list[Edge] = flat.edges

    def first_node(self) -> Node | None:
        """The node START."""
        return self.nodes.get(START)

    def last_node(self) -> Node | None:
        """The node END, or None if no edge leads there."""
        return self.nodes.get(END)

    def to_json(self, *, with_schemas: bool = False) -> dict[str, list[dict[str, Any]]]:
        """The nodes and edges as plain data. No node is a schema, so `with_schemas` changes nothing."""
        return {
            "nodes": [_node_as_json(node) for node in self.nodes.values()],
            "edges": [
                {key: value for key, value in edge._asdict().items() if value not in (None, False)}
                for edge in self.edges
            ],
        }

    def with_edges(self, edges: Iterable[Sequence[Any]]) -> Drawing:
        """A drawing of these edges in place of its own, and of the nodes that they join.

        Each is a source and a target, and optionally a label and whether it is conditional, as in `edges`.
        """
        drawn = list(dict.fromkeys(Edge(*edge) for edge in edges))
        names = dict.fromkeys([START, *(name for edge in drawn for name in (edge.source, edge.target))])
        nodes = {name: self.nodes.get(name) or Node(name, name) for name in names}
        return Drawing(Outline(nodes, drawn, {}), self._name)

    def draw_svg(self, *, classes: Classes | None = None) -> str:
        """A self-contained SVG document, which reads on light and dark backgrounds.

        `classes` gives CSS classes to the outermost graph's nodes, by name, and edges, by source and target.
        """
        return to_svg(self._outline, self._name, classes or {})

    def _repr_svg_(self) -> str:
        return self.draw_svg()

    def draw_mermaid(
        self,
        *,
        with_styles: bool = True,
        curve_style: Any = "linear",
        node_colors: Any = None,
        wrap_label_n_words: int = 9,
        frontmatter_config: Mapping[str, Any] | None = None,
    ) -> str:
        """The source of a Mermaid flowchart.

        Args:
            with_styles: With False, there are no colours and no front matter.
            curve_style: One of Mermaid's names for a curve, or an enum of them.
            node_colors: Has the styles `default`, `first` and `last` as attributes, as langchain-core's
                NodeStyles does.
            wrap_label_n_words: The most words on a line of an edge's label.
            frontmatter_config: More of Mermaid's settings, such as a title or a theme.
        """
        settings = dict(frontmatter_config or {})
        config = settings.get("config", {})
        flowchart = {**config.get("flowchart", {}), "curve": getattr(curve_style, "value", curve_style)}
        settings["config"] = {**config, "flowchart": flowchart}
        return to_mermaid(
            self.nodes, self.edges, settings if with_styles else None, node_colors, wrap_label_n_words
        )

    def draw_ascii(self) -> str:
        """The edges as text, one a line. Conditional ones are dotted."""
        width = max((len(visible(edge.source)) for edge in self.edges), default=0)
        lines = []
        for edge in self.edges:
            arrow = "..>" if edge.conditional else "-->"
            label = f"  ({visible(edge.data)})" if edge.data else ""
            lines.append(f"{visible(edge.source):{width}} {arrow} {visible(edge.target)}{label}")
        return "\n".join(lines)

    def print_ascii(self) -> None:
        """Print what `draw_ascii` gives."""
        print(self.draw_ascii())

    def draw_mermaid_png(self, *arguments: object, **keywords: object) -> NoReturn:
        """Not offered: it would send the graph to a web service."""
        raise NotImplementedError(
            "AgentCore draws SVG, not PNG, and needs no network for it. In a notebook, use display(graph) or "
            "display(graph.get_graph(xray=True)). For a file, save graph.get_graph().draw_svg() as graph.svg."
        )

    draw_png = draw_mermaid_png

    def __repr__(self) -> str:
        return f"<Drawing of {self._name!r}: {len(self.nodes)} nodes, {len(self.edges)} edges>"


def _node_as_json(node: Node) -> dict[str, Any]:
    data: dict[str, Any] = {"id": node.id}
    if node.data is not None:
        data |= {"type": "runnable", "data": {"name": node.id}}
    if node.metadata:
        data["metadata"] = node.metadata
    return data
