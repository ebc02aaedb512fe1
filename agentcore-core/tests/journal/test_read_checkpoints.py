import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict
from xml.etree import ElementTree

import pytest

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import JournalError, OutcomeUnknownError
from agentcore.graph import END, START, StateGraph
from agentcore.types import Command, interrupt

THREAD = {"configurable": {"thread_id": "t"}}


class Log(TypedDict):
    log: Annotated[list, operator.add]


def chain(saver, **nodes):
    builder = StateGraph(Log).add_sequence(nodes.items())
    return builder.add_edge(START, next(iter(nodes))).compile(saver)


def says(word):
    return lambda state: {"log": [word]}


def test_each_checkpoint_has_its_state_and_the_tasks_of_the_step_after_it():
    saver = InMemorySaver()
    graph = chain(saver, a=says("a"), ask=lambda state: {"log": [interrupt("Well?")]})
    graph.invoke({"log": []}, THREAD)
    assert [task.status for task in saver.read_checkpoints("t")[-1].tasks] == ["paused"]
    graph.invoke(Command(resume="yes"), THREAD)

    found = saver.read_checkpoints("t")
    assert [[(t.node, t.status, t.writes) for t in each.tasks] for each in found] == [
        [(START, "done", ())],
        [("a", "done", (("log", ["a"]),))],
        [("ask", "done", (("log", ["yes"]),))],
        [],
    ]
    assert [(each.was_held, each.answers) for each in found[1:3]] == [(False, ()), (True, ("yes",))]
    assert [each.parent_id for each in found] == [None, *(each.id for each in found[:-1])]
    assert found[-1].read_values() == {"log": ["a", "yes"]}


def test_subgraphs_forks_and_failures_are_listed():
    @dataclass
    class Note:
        text: str

    saver = InMemorySaver()
    graph = chain(saver, outer=chain(None, inner=says(Note("n"))), divide=lambda state: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        graph.invoke({"log": []}, THREAD)
    *_, before_outer, _ = graph.get_state_history(THREAD)
    graph.update_state(before_outer.config, {"log": ["edit"]})

    found, origin = saver.read_checkpoints("t"), before_outer.config["configurable"]["checkpoint_id"]
    assert {each.parents[""] for each in found if each.namespace} == {origin}
    assert [each.source for each in found if each.parent_id == origin] == ["loop", "update"]
    [failed] = [task for each in found for task in each.tasks if task.status == "failed"]
    assert failed.node == "divide" and failed.error.startswith("ZeroDivisionError")
    with pytest.raises(JournalError, match="no thread 'other'"):
        saver.read_checkpoints("other")


def test_an_effect_has_its_step_and_its_time_and_the_proof_has_neither(monkeypatch):
    now = [7_000_000_000]
    monkeypatch.setattr("time.time_ns", lambda: now[0])

    def work():
        now[0] += 250_000_000

    def lost():
        raise OutcomeUnknownError("The bank hung up.")

    saver = InMemorySaver()
    graph = chain(
        saver,
        a=lambda state, runtime: runtime.effect("work", work),
        b=lambda state, runtime: runtime.effect("lost", lost),
    )
    for thread in "tu":
        with pytest.raises(OutcomeUnknownError):
            graph.invoke({"log": []}, {"configurable": {"thread_id": thread}})
    saver.reconcile("t", "lost", done=True)

    _, before_a, before_b = saver.read_checkpoints("t")
    assert [(each.checkpoint_id, each.microseconds, each.seconds) for each in saver.read_effects("t")] == [
        (before_a.id, 7_000_000, 0.25),
        (before_b.id, 7_250_000, None),
    ]
    assert saver.verify("t").proof == saver.verify("u").proof


def test_a_drawing_takes_other_edges_and_classes():
    drawing = chain(None, a=says("a")).get_graph().with_edges([(START, "b"), ("b", END, "ok", True)])
    assert list(drawing.nodes) == [START, "b", END]

    svg = ElementTree.fromstring(drawing.draw_svg(classes={"b": 'ran" x="', (START, "b"): "taken"}))
    classed = {each.get("class"): "".join(each.itertext()) for each in svg.iter() if each.get("class")}
    assert classed == {"taken": "", 'ran" x="': "b"}
