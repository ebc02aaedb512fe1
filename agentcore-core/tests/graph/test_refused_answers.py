"""Of several answers that are given at once, one that is refused does not cut the others off."""

import asyncio
import operator
import time
from typing import Annotated, TypedDict

import pytest

from agentcore.errors import ResumeError
from agentcore.func import entrypoint, task
from agentcore.graph import START, StateGraph
from agentcore.types import Command, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


def by_schema():
    interrupt("File?", response_schema=bool)


def by_hand():
    if interrupt("File?") is not True:
        raise ResumeError("That answer is not yours to give.")


def side_by_side(saver, **nodes):
    builder = StateGraph(Log)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(saver)


def as_nodes(saver, mail, file):
    return side_by_side(saver, mail=mail, file=file)


def in_one_subgraph(saver, mail, file):
    return side_by_side(saver, both=as_nodes(None, mail, file))


def in_two_subgraphs(saver, mail, file):
    return as_nodes(saver, side_by_side(None, mail=mail), side_by_side(None, file=file))


def answer_twice(driver, graph, thread):
    """The second time puts the refused answer right."""
    driver.invoke(graph, {"log": []}, thread)
    asked = graph.get_state(thread).interrupts
    with pytest.raises((ValueError, ResumeError)):
        driver.invoke(graph, Command(resume={q.id: q.value == "Mail?" or "perhaps" for q in asked}), thread)
    [question] = graph.get_state(thread).interrupts
    assert question.value == "File?"
    driver.invoke(graph, Command(resume={question.id: True}), thread)
    assert not graph.get_state(thread).next


@pytest.mark.parametrize("refuse", [by_schema, by_hand])
@pytest.mark.parametrize("build", [as_nodes, in_one_subgraph, in_two_subgraphs])
def test_the_other_answered_node_finishes(driver, saver, thread, build, refuse):
    mails = []

    def mail(state):
        mails.append(interrupt("Mail?"))
        time.sleep(0.02)

    answer_twice(driver, build(saver, mail, lambda state: refuse()), thread)
    assert mails == [True]


async def test_the_other_answered_task_of_an_entrypoint_finishes(saver, thread):
    mails = []

    @task
    async def mail():
        mails.append(interrupt("Mail?"))
        await asyncio.sleep(0.02)

    @task
    async def file():
        by_schema()

    @entrypoint(saver)
    async def workflow(_):
        await asyncio.gather(mail(), file())

    asked = (await workflow.ainvoke(0, thread))["__interrupt__"]
    ids = {question.value: question.id for question in asked}
    with pytest.raises(ValueError, match="boolean"):
        await workflow.ainvoke(Command(resume={ids["Mail?"]: True, ids["File?"]: "perhaps"}), thread)
    await workflow.ainvoke(Command(resume={ids["File?"]: True}), thread)
    assert (mails, workflow.get_state(thread).next) == ([True], ())


async def test_without_answers_a_failure_still_cancels_its_async_siblings(saver, thread):
    async def hang(state):
        await asyncio.Event().wait()

    with pytest.raises(ZeroDivisionError):
        await side_by_side(saver, hang=hang, fail=lambda state: 1 / 0).ainvoke({"log": []}, thread)


def test_a_refused_answer_is_not_used_when_someone_else_continues(driver, saver, thread):
    def file(state, runtime):
        answer = interrupt("File?")
        if runtime.context != "ada":
            raise ResumeError("That answer is not yours to give.")
        return {"log": [answer]}

    graph = side_by_side(saver, file=file)
    graph.invoke({"log": []}, thread)
    with pytest.raises(ResumeError):
        driver.invoke(graph, Command(resume="Bob's"), thread, context="bob")

    assert driver.invoke(graph, None, thread, context="ada")["log"] == []
    assert driver.invoke(graph, Command(resume="Ada's"), thread, context="ada")["log"] == ["Ada's"]


@pytest.mark.parametrize(
    ("asks", "acts_on_it", "status"),
    [(False, False, "failed"), (True, False, "paused"), (True, True, "failed")],
)
def test_an_effect_stays_paused_only_while_its_own_question_is_open(saver, thread, asks, acts_on_it, status):
    def work(runtime):
        if asks:
            interrupt("File?")
        if acts_on_it:
            runtime.effect("stamp", lambda: None, safe_to_repeat=True)
        raise ResumeError("Refused.")

    graph = side_by_side(saver, file=lambda state, runtime: runtime.effect("file", lambda: work(runtime)))
    if asks:
        graph.invoke({"log": []}, thread)
    with pytest.raises(ResumeError, match="Refused"):
        graph.invoke(Command(resume=True) if asks else {"log": []}, thread)

    effects = saver.read_effects(thread["configurable"]["thread_id"])
    assert {effect.status for effect in effects if effect.key == "file"} == {status}
    assert bool(graph.get_state(thread).interrupts) is (status == "paused")


def test_an_answer_that_misfits_its_schema_does_not_fail_the_next_answer_to_another(saver, thread):
    builder = StateGraph(dict)
    for name in "ab":
        builder.add_node(name, lambda state, name=name: {name: interrupt(name, response_schema=int)})
        builder.add_edge(START, name)
    graph = builder.compile(saver)
    first, second = graph.invoke({}, thread)["__interrupt__"]
    with pytest.raises(ValueError, match="valid integer"):
        graph.invoke(Command(resume={first.id: "many"}), thread)
    assert graph.invoke(Command(resume={second.id: 2}), thread)["__interrupt__"] == [first]
    assert graph.invoke(Command(resume=1), thread) == {"a": 1, "b": 2}
