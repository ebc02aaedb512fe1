"""Writes a drawing as a Mermaid flowchart."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from agentcore.constants import END, START
from agentcore.graph._drawing.outline import Edge, Node, notes_on
from agentcore.graph._drawing.text import visible

_STYLES = {
    "default": "fill:#e8effd,stroke:#5b7fd6,color:#17233f",
    "first": "fill:#566073,stroke:#8b94a5,color:#ffffff",
    "last": "fill:#566073,stroke:#8b94a5,color:#ffffff",
}
_PLAIN_ID = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_KEYWORD = re.compile(
    r"end|(sub)?graph|flowchart|(link)?style|class(def)?|click|call|href|default|interpolate|direction"
    r"|acc(title|descr)|constructor|root|[ovx]",
    re.IGNORECASE,
)
# What a label must escape: punctuation, an underscore that Markdown would read, and the space of
# "direction TB", which Mermaid finds anywhere.
_SYNTAX = re.compile(r"[^\w ,]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) ")


def to_mermaid(
    nodes: Mapping[str, Node],
    edges: Iterable[Edge],
    settings: Mapping[str, Any] | None,
    colors: Any,
    words_a_line: int,
) -> str:
    """Write the flowchart. Without `settings` it has no styles, and declares only the nodes that need it."""
    edges = list(edges)
    ids = _Ids(nodes)
    connected = {name for edge in edges for name in (edge.source, edge.target)}
    declared = [
        node for node in nodes.values() if settings or ids[node.id] != node.id or node.id not in connected
    ]
    lines = list(_declarations(declared, ids, is_styled=bool(settings)))
    for edge in edges:
        lines.append(f"{ids[edge.source]} {_arrow(edge, words_a_line)} {ids[edge.target]};")
    header = ["graph TD;"]
    if settings:
        header = ["---", *(f"{key}: {json.dumps(value)}" for key, value in settings.items()), "---", *header]
        lines += [f"classDef {name} {getattr(colors, name, style)}" for name, style in _STYLES.items()]
    return "\n".join([*header, *(f"\t{line}" for line in lines), ""])


def _arrow(edge: Edge, words_a_line: int) -> str:
    """An edge's arrow, with its label if it has one."""
    arrow = "-.->" if edge.conditional else "-->"
    words = visible(edge.data or "").split()
    step = max(words_a_line, 1)
    label = "<br/>".join(_escaped(" ".join(words[at : at + step])) for at in range(0, len(words), step))
    return f'{arrow}|"{label}"|' if label else arrow


class _Ids(dict[str, str]):
    """Mermaid's id for each name: the name itself if Mermaid would read it as an id, or else a number."""

    def __init__(self, taken: Mapping[str, Node]) -> None:
        numbered = (f"n{number}" for number in count(1))
        self._spare = (id for id in numbered if id not in taken)

    def __missing__(self, name: str) -> str:
        is_plain = name in (START, END) or (_PLAIN_ID.fullmatch(name) and not _KEYWORD.fullmatch(name))
        return self.setdefault(name, name if is_plain else next(self._spare))


def _declarations(nodes: list[Node], ids: _Ids, *, is_styled: bool, depth: int = 0) -> Iterator[str]:
    """The lines that declare the nodes, with those of each subgraph in a block of their own."""
    subgraphs: dict[str, list[Node]] = {}
    for node in nodes:
        path = node.id.split(":")
        if len(path) > depth + 1:
            subgraphs.setdefault(":".join(path[: depth + 1]), []).append(node)
            continue
        label = _escaped(node.name) + "".join(
            f"<br/><small>{_escaped(note)}</small>" for note in notes_on(node)
        )
        if kind := {START: "first", END: "last"}.get(node.name):
            yield f'{ids[node.id]}(["{label}"])' + (f":::{kind}" if is_styled else "")
        else:
            yield f'{ids[node.id]}("{label}")'
    for name, members in subgraphs.items():
        _, _, own_name = name.rpartition(":")
        yield f'subgraph {ids[name]} ["{_escaped(own_name)}"]'
        yield from (f"\t{line}" for line in _declarations(members, ids, is_styled=is_styled, depth=depth + 1))
        yield "end"


def _escaped(text: str) -> str:
    return _SYNTAX.sub(lambda match: f"#{ord(match[0])};", visible(text)) or " "
