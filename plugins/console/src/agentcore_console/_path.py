"""Draws a run's graph, with the path that it took."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

from markupsafe import Markup

from agentcore.graph import END, START, StateGraph
from agentcore_console._branch import Step

_MAX_EDGES = 2000

_Move = tuple[str, str]
"""A transition, as its source and its target."""


def draw_path(steps: Sequence[Step], graph: Any | None) -> Markup | None:
    """Draw the steps' path as SVG, or return None if there is nothing or too much to draw.

    It is drawn on the whole of `graph`, or without one on the nodes and transitions that the journal shows.
    """
    moves = _moves(steps)
    if graph is None:
        drawing = StateGraph(dict).add_edge(START, END).compile(name="The path").get_graph()
        edges = [(*move, None, not is_sure) for move, is_sure in moves.items()]
        taken = set(moves)
    else:
        drawing = graph.get_graph()
        declared = {(edge.source, edge.target) for edge in drawing.edges}
        finished = {task.node for step in steps for task in step.tasks if task.status == "done"}
        reached = {target for _, target in moves}
        # A join or a deferred node runs some steps after its source, so no move shows a plain edge to it.
        plain = {(edge.source, edge.target) for edge in drawing.edges if not edge.conditional}
        taken = {(source, target) for source, target in plain if source in finished and target in reached}
        taken |= declared & moves.keys()
        # A Command or a router may go where the graph has not said that it would.
        entered = {target for _, target in taken}
        undeclared = [(source, target) for source, target in moves if target not in entered]
        taken.update(undeclared)
        edges = [*drawing.edges, *((*move, None, True) for move in undeclared)]
    if not edges or len(edges) > _MAX_EDGES:
        return None
    drawing = drawing.with_edges(edges)
    classes: dict[Any, str] = dict.fromkeys(drawing.nodes, "node idle")
    for edge in drawing.edges:
        move = (edge.source, edge.target)
        classes[move] = "edge taken" if move in taken else "edge idle"
    classes |= {name: "node terminal" for move in taken for name in move if name in (START, END)}
    for step in steps:
        # A lone node also shows what became of its calls.
        alone = step.status if len(step.nodes) == 1 else None
        classes |= {task.node: f"node {alone or task.status}" for task in step.tasks if task.node != START}
    return Markup(drawing.draw_svg(classes=classes))  # It escapes every name.


def _moves(steps: Sequence[Step]) -> dict[_Move, bool]:
    """Find the moves from each step's nodes to the next step's, and whether each is sure to have happened.

    Between two parallel steps, the journal does not say which node led to which.
    """
    moves: dict[_Move, bool] = {}
    for step in steps:
        if step.after is None or step.kind != "loop" or step.unsaved:
            continue
        targets = dict.fromkeys(task.node for task in step.after.tasks) or [END]
        is_sure = len(step.nodes) == 1 or len(targets) == 1
        for move in product(step.nodes, targets):
            moves[move] = is_sure or moves.get(move, False)
    return moves
