"""Draws a run's graph, with the path that some of its steps took."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from agentcore.checkpoint.steps import RecordedStep
from agentcore.graph import END, START, StateGraph

_MAX_EDGES = 2000

Route = tuple[str, str]
"""A node, and one that it has led to."""


def routes_taken(steps: Sequence[RecordedStep], later: Sequence[RecordedStep] = ()) -> list[Route]:
    """List the steps' routes, less those that an edit or an input cancels, here or in a `later` step."""
    taken: list[Route] = []
    planned: list[Route] = []
    """Those whose targets have not begun."""
    for index, step in enumerate((*steps, *later)):
        edited = {edit.node for edit in step.edits}
        begun = edited | {task.node for task in step.tasks if task.status != "pending"}
        if step.kind not in ("update", "fork"):
            begun.add(END)
        taken += (route for route in planned if route[1] in begun)
        planned = [route for route in planned if route[1] not in begun]
        if step.kind in ("update", "input"):
            still_due = {END, *step.next, *step.waiting}
            planned = [
                (source, target) for source, target in planned if target in still_due and source not in edited
            ]
        if index < len(steps):
            planned += _followed(step)
    return list(dict.fromkeys((*taken, *planned)))


def _followed(step: RecordedStep) -> list[Route]:
    """A step's routes, less those of a finished task that an edit has carried over to the next step."""
    due = {END, *step.next, *step.waiting}
    return [(source, target) for source, target in step.routes if target in due]


def draw_path(routes: Sequence[Route], statuses: Mapping[str, str], graph: Any | None) -> Markup | None:
    """Draw routes and the nodes' statuses as SVG, or return None if there is nothing or too much to draw.

    They are drawn on the whole of `graph`, or without one by themselves.
    """
    edges: list[Sequence[Any]] = []
    names: dict[str, str] = {}
    if graph is None:
        drawing = StateGraph(dict).add_edge(START, END).compile(name="The path").get_graph()
    else:
        drawing = graph.get_graph()
        edges += drawing.edges
        names = {alias: name for name, spec in graph.nodes.items() for alias in spec.aliases}
    taken = dict.fromkeys((names.get(source, source), names.get(target, target)) for source, target in routes)
    declared = {(source, target) for source, target, *_ in edges}
    # A Command or a router may go where the graph has not said that it would.
    edges += ((*route, None, graph is not None) for route in taken if route not in declared)
    if not edges or len(edges) > _MAX_EDGES:
        return None
    drawing = drawing.with_edges(edges)
    classes: dict[Any, str] = dict.fromkeys(drawing.nodes, "node idle")
    for edge in drawing.edges:
        route = (edge.source, edge.target)
        classes[route] = "edge taken" if route in taken else "edge idle"
    classes |= {names.get(node, node): f"node {status}" for node, status in statuses.items()}
    classes |= {name: "node terminal" for route in taken for name in route if name in (START, END)}
    return Markup(drawing.draw_svg(classes=classes))  # It escapes every name.
