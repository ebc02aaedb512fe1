"""Whatever was done to a random program's thread, its steps are those of its history."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass

import pytest

pytest.importorskip("langgraph", reason="The generator's engines need LangGraph, which needs Python 3.11.")

from starlette.testclient import TestClient

from agentcore import Registry
from agentcore_console import create_app
from agentcore_console._timeline.path import routes_taken

from .engines import Engine
from .generator import Generator
from .programs import END, START
from .test_replay import SessionGenerator


@dataclass
class Seen:
    routes: int = 0
    subgraphs: int = 0
    steered: frozenset = frozenset()


def run_program(generator):
    """A random graph, and its engine after a random script. None if that leaves no thread."""
    graph = generator.graph()
    if not graph.checkpointer:
        return None
    engine = Engine("agentcore", graph)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for operation in generator.script(graph, lambda: engine.sight):
            engine.perform(operation.source(graph))
    return (graph, engine) if engine.sight.history else None


def id_of(config):
    return config and config["configurable"]["checkpoint_id"]


def paged(saver, branch):
    """A branch's steps, which are the same in small pages from either end."""
    page = saver.read_steps("t", branch=branch, limit=3)
    backwards = list(page.steps)
    while page.has_earlier:
        page = saver.read_steps("t", branch=branch, before=page.steps[0].cursor, limit=3)
        backwards[:0] = page.steps
    page = saver.read_steps("t", branch=branch, after="0", limit=4)
    forwards = list(page.steps)
    while page.has_later:
        page = saver.read_steps("t", branch=branch, after=page.steps[-1].cursor, limit=4)
        forwards += page.steps
    assert [step.cursor for step in forwards] == [step.cursor for step in backwards]
    return forwards


def check_steps(steps, graph, compiled, namespace, seen):
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": namespace}}
    history = {id_of(each.config): each for each in compiled.get_state_history(config)}
    for earlier, step in zip([None, *steps], steps, strict=False):
        if earlier:
            assert (step.parent_id, step.number - step.unsaved) == (earlier.checkpoint_id, earlier.number + 1)
        if step.kind != "open":
            snapshot = history[step.checkpoint_id]
            assert (step.kind, step.number) == (snapshot.metadata["source"], snapshot.metadata["step"])
            assert step.parent_id == id_of(snapshot.parent_config)
            assert not Counter(step.next) - Counter(task.name for task in snapshot.tasks)
            # History shows a checkpoint with the updates of the Commands that came after it.
            if step.checkpoint_id not in seen.steered:
                assert {**snapshot.values, **step.read_values()} == snapshot.values
        if step.kind == "loop" and not step.unsaved and step.parent_id:
            check_routes(step, graph, history[step.parent_id], seen)
        assert not step.other_subgraphs
        for task in step.tasks:
            for subgraph in task.subgraphs:
                seen.subgraphs += 1
                inner = graph.find(task.node).subgraph
                assert {each.node for one in subgraph.steps for each in one.tasks} <= {START, *inner.names}
                check_steps(subgraph.steps, inner, compiled, subgraph.namespace, seen)


def check_routes(step, graph, before, seen):
    """A committed step has the history's tasks, and its routes explain exactly what comes next."""
    assert not Counter(task.node for task in step.tasks) - Counter(task.name for task in before.tasks)
    if any(task.targets is None for task in step.tasks):
        return  # It ran under "exit" durability.
    seen.routes += len(step.routes)
    reached = {target for _, target in step.routes}
    assert reached <= {END, *step.next, *step.waiting}
    may_wait = {node.name for node in graph.nodes if node.defer}
    may_wait |= {edge.target for edge in graph.edges if len(edge.sources) > 1}
    assert set(step.next) - may_wait <= reached
    for task in step.tasks:
        plain = {edge.target for edge in graph.edges if task.node in edge.sources}
        assert plain <= set(task.targets)
        node = graph.find(task.node)
        if node is None or node.gotos or node.subgraph or task.is_send or task.is_kept or step.commands:
            continue
        # A router chooses by the total as its own node has left it.
        total = (before.values["total"] + ("total" in node.writes)) % 1009
        routers = [each for each in graph.routers if each.source == task.node and each.routes]
        chosen = {target.node for each in routers for target in each.routes[total % len(each.routes)].targets}
        chosen &= set(graph.names)
        ends = {END} if (routers and not chosen) or not (plain or chosen) else set()
        assert set(task.targets) == plain | chosen | ends


def check_path(steps, history):
    """The path enters each node that has run by the history, and none that an edit has cancelled."""
    if any(step.unsaved or None in (task.targets for task in step.tasks) for step in steps):
        return
    entered = {target for _, target in routes_taken(steps)} - {END}
    committed = {
        task.name
        for step in steps
        if step.kind == "loop" and step.parent_id
        for task in history[step.parent_id].tasks
    }
    if not any(step.commands or step.kind == "fork" or step.is_pruned for step in steps):
        assert committed - {START} <= entered  # A Command's goto has no edge.
    begun = {task.node for step in steps for task in (*step.tasks, *step.edits) if task.status != "pending"}
    due = {task.name for task in history[steps[-1].checkpoint_id or steps[-1].parent_id].tasks}
    assert entered <= committed | begun | due | set(steps[-1].waiting)


def check_page(compiled, branch, steps):
    """The console's page has the branch's last steps, and marks the edges of their path."""
    app = create_app(checkpointer=compiled.checkpointer, token="t", registry=Registry(plugins=False))
    visitor = TestClient(app, base_url="http://127.0.0.1")
    visitor.post("/sign-in", data={"token": "t", "name": "ada"}, follow_redirects=False)
    page = visitor.get("/timeline", params={"id": "t", "branch": branch}).text
    assert re.findall(r'<li id="step-(.*?)"', page) == [step.cursor for step in steps[-50:]]
    assert page.count('class="edge taken"') == len(routes_taken(steps[-50:]))
    ids = re.findall(r' id="(.*?)"', page)
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    ("generator", "seeds"), [(Generator, (*range(25), 151)), (SessionGenerator, range(8))]
)
def test_the_steps_of_all_branches_are_the_threads_history(generator, seeds):
    seen = Seen()
    for seed in seeds:
        if ran := run_program(generator(seed)):
            print("Seed", seed)
            graph, engine = ran
            compiled = engine.program.graph
            saver = compiled.checkpointer
            branches = {each: paged(saver, each) for each in saver.read_steps("t").branches}
            all_steps = [step for steps in branches.values() for step in steps]
            history = {id_of(each.config): each for each in engine.sight.history}
            assert {step.checkpoint_id for step in all_steps} - {None} == history.keys()
            seen.steered = {step.parent_id for step in all_steps if step.commands}
            for branch, steps in branches.items():
                check_steps(steps, graph, compiled, "", seen)
                check_path(steps, history)
                check_page(compiled, branch, steps)
    assert min(seen.routes, seen.subgraphs) > 10
