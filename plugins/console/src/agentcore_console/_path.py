"""Draws a run's graph, with the path that it took."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

from markupsafe import Markup

from agentcore.graph import END, START, StateGraph
from agentcore_console._run import Step

_MOST_EDGES = 2000


def draw_path(steps: Sequence[Step], graph: Any | None) -> Markup | None:
    """The whole of `graph`, or without it the nodes and transitions that the journal shows."""
    moves = _moves(steps)
    if graph is None:
        drawing = StateGraph(dict).add_edge(START, END).compile(name="The path").get_graph()
        edges = [(*pair, None, not is_sure) for pair, is_sure in moves.items()]
        taken = set(moves)
    else:
        drawing = graph.get_graph()
        declared = {edge[:2] for edge in drawing.edges}
        finished = {task.node for step in steps for task in step.tasks if task.status == "done"}
        reached = {target for _, target in moves}
        # A join or a deferred node runs some steps after its source, so no move shows a plain edge to it.
        plain = {edge[:2] for edge in drawing.edges if not edge.conditional}
        taken = {(source, target) for source, target in plain if source in finished and target in reached}
        taken |= declared & moves.keys()
        # A Command or a router may go where the graph has not said that it would.
        entered = {target for _, target in taken}
        others = [pair for pair in moves if pair[1] not in entered]
        taken.update(others)
        edges = [*drawing.edges, *((*pair, None, True) for pair in others)]
    if not edges or len(edges) > _MOST_EDGES:
        return None
    drawing = drawing.with_edges(edges)
    classes: dict[Any, str] = dict.fromkeys(drawing.nodes, "node idle")
    classes |= {edge[:2]: "edge taken" if edge[:2] in taken else "edge idle" for edge in drawing.edges}
    classes |= {name: "node terminal" for pair in taken for name in pair if name in (START, END)}
    for step in steps:
        # A lone node also shows what became of its calls.
        alone = step.status if len(step.nodes) == 1 else None
        classes |= {task.node: f"node {alone or task.status}" for task in step.tasks if task.node != START}
    return Markup(drawing.draw_svg(classes=classes))  # It escapes every name.


def _moves(steps: Sequence[Step]) -> dict[tuple[str, str], bool]:
    """From each step's nodes to the next's. Between two parallel steps it is not sure which led to which."""
    moves: dict[tuple[str, str], bool] = {}
    for step in steps:
        if step.after is None or step.kind != "loop" or step.unsaved:
            continue
        targets = dict.fromkeys(task.node for task in step.after.tasks) or [END]
        is_sure = len(step.nodes) == 1 or len(targets) == 1
        for pair in product(step.nodes, targets):
            moves[pair] = is_sure or moves.get(pair, False)
    return moves
