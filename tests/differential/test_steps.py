"""Whatever was done to a random program's thread, its steps are those of its history."""

import warnings
from collections import Counter
from dataclasses import dataclass

import pytest

pytest.importorskip("langgraph", reason="The generator's engines need LangGraph, which needs Python 3.11.")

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
        is_routed = any(router.source == task.node for router in graph.routers)
        if not (is_routed or node is None or node.gotos or node.subgraph):
            assert set(task.targets) == (plain or {END})


@pytest.mark.parametrize(("generator", "seeds"), [(Generator, range(45)), (SessionGenerator, range(8))])
def test_the_steps_of_all_branches_are_the_threads_history(generator, seeds):
    seen = Seen()
    for seed in seeds:
        if ran := run_program(generator(seed)):
            print("Seed", seed)
            graph, engine = ran
            compiled = engine.program.graph
            branches = [
                paged(compiled.checkpointer, each) for each in compiled.checkpointer.read_steps("t").branches
            ]
            made = {step.checkpoint_id for steps in branches for step in steps} - {None}
            assert made == {id_of(each.config) for each in engine.sight.history}
            seen.steered = {step.parent_id for steps in branches for step in steps if step.commands}
            for steps in branches:
                check_steps(steps, graph, compiled, "", seen)
    assert min(seen.routes, seen.subgraphs) > 20
