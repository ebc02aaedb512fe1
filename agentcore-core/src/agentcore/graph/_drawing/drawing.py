"""What `get_graph()` returns."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agentcore.constants import END, START
from agentcore.graph._drawing.mermaid import to_mermaid
from agentcore.graph._drawing.outline import Edge, Node, Outline, outline_of
from agentcore.graph._drawing.png import can_draw_png, to_png
from agentcore.graph._drawing.svg import Classes, Picture
from agentcore.graph._drawing.text import visible


def draw(graph: Any, xray: bool | int = False) -> Drawing:
    """Read a compiled graph into a drawing. `xray` opens up subgraphs: all of them, or that many levels."""
    depth = math.inf if xray is True else xray or 0
    return Drawing(outline_of(graph, depth), graph.name)


class Drawing:
    """A graph's shape, as data and as pictures. Nothing here uses the network.

    Routers' and Commands' edges are dashed. A router that declares no targets is drawn to END and to the
    nodes that nothing else leads to. In a subgraph, a node's id is "outer:inner".
    """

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

    def trim_first_node(self) -> None:
        """Keep START and END. A langchain-core chain asks each step to drop the nodes for its schemas."""

    trim_last_node = trim_first_node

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
        return Picture(self._outline, self._name, classes or {}).document()

    def _repr_mimebundle_(self, **options: object) -> dict[str, str | bytes]:
        """What a notebook shows. The PNG is for viewers that refuse SVG, as an untrusted notebook does."""
        bundle: dict[str, str | bytes] = {"image/svg+xml": self.draw_svg()}
        if can_draw_png():
            bundle["image/png"] = self.draw_mermaid_png()
        return bundle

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

    def draw_mermaid_png(
        self,
        *,
        output_file_path: str | os.PathLike[str] | None = None,
        background_color: str | None = "white",
        padding: float = 10,
        curve_style: Any = None,
        node_colors: Any = None,
        wrap_label_n_words: int = 9,
        frontmatter_config: Mapping[str, Any] | None = None,
        draw_method: Any = None,
        max_retries: int = 1,
        retry_delay: float = 1.0,
        base_url: str | None = None,
        proxies: Mapping[str, str] | None = None,
    ) -> bytes:
        """The picture of `draw_svg` as a PNG. It needs the extra `png`.

        LangGraph's other arguments style Mermaid or reach its web service. Neither is used here, so they
        change nothing.

        The extra has a font for Latin, Greek, Cyrillic and Devanagari. Other scripts need one on the machine.

        Args:
            output_file_path: A file to save it in, as well.
            background_color: A CSS colour, such as "transparent".
            padding: The room on each side.

        Raises:
            ModuleNotFoundError: The extra is not installed.
            ValueError: The colour or the padding is not valid.
        """
        picture = Picture(self._outline, self._name, {})
        png = to_png(picture, background=background_color or "transparent", padding=padding)
        if output_file_path is not None:
            Path(output_file_path).write_bytes(png)
        return png

    def draw_png(
        self,
        output_file_path: str | os.PathLike[str] | None = None,
        fontname: str | None = None,
        labels: Mapping[str, Mapping[str, str]] | None = None,
    ) -> bytes:
        """The picture of `draw_mermaid_png`, with the arguments of LangGraph's Graphviz drawing.

        Args:
            output_file_path: A file to save it in, as well.
            fontname: The family of an installed font.
            labels: Texts to show in place of nodes' names, under "nodes", and edges' labels, under "edges".
        """
        labels = labels or {}
        outline = self._outline.relabelled(labels.get("nodes", {}), labels.get("edges", {}))
        png = to_png(Picture(outline, self._name, {}), background="white", padding=10, font=fontname)
        if output_file_path is not None:
            Path(output_file_path).write_bytes(png)
        return png

    def __repr__(self) -> str:
        return f"<Drawing of {self._name!r}: {len(self.nodes)} nodes, {len(self.edges)} edges>"


def _node_as_json(node: Node) -> dict[str, Any]:
    data: dict[str, Any] = {"id": node.id}
    if node.data is not None:
        data |= {"type": "runnable", "data": {"name": node.id}}
    if node.metadata:
        data["metadata"] = node.metadata
    return data
