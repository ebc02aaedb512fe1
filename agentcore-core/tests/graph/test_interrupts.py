import operator
from typing import Annotated, TypedDict

import pydantic
import pytest

from agentcore.errors import EmptyInputError, ResumeError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


def side_by_side(saver, **actions):
    builder = StateGraph(Log)
    for name, action in actions.items():
        builder.add_node(name, action).add_edge(START, name)
    return builder.compile(saver)


def asks(*questions):
    return lambda state: {"log": [interrupt(question) for question in questions]}


def questions(result):
    return [each.value for each in result["__interrupt__"]]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_pause_keeps_finished_siblings_and_a_resume_skips_them(driver, saver, thread, durability):
    calls = []
    graph = side_by_side(saver, ask=asks("ok?"), work=lambda state: calls.append(1) or {"log": ["work"]})
    paused = driver.invoke(graph, {}, thread, durability=durability)
    assert (paused["log"], questions(paused)) == (["work"], ["ok?"])
    assert graph.get_state(thread).next == ("ask",)
    assert driver.invoke(graph, Command(resume=False), thread, durability=durability) == {
        "log": [False, "work"]
    }
    assert calls == [1]


def test_except_exception_cannot_swallow_a_pause():
    def careless(state):
        try:
            interrupt("ok?")
        except Exception:
            return {"log": ["swallowed"]}

    assert questions(side_by_side(None, a=careless).invoke({})) == ["ok?"]


def test_an_answer_is_used_for_one_question_only(saver, thread):
    graph = side_by_side(saver, a=asks("first", "second"))
    graph.invoke({}, thread)
    graph.invoke(Command(resume=1), thread)
    assert questions(graph.invoke(None, thread)) == ["second"]
    assert graph.get_state(thread).next == ("a",)
    assert graph.invoke(Command(resume=2), thread) == {"log": [1, 2]}


def test_several_questions_are_answered_by_id(driver, saver, thread):
    graph = side_by_side(saver, a=asks("a?"), b=asks("b?"))
    a, b = driver.invoke(graph, {}, thread)["__interrupt__"]
    with pytest.raises(ResumeError, match=a.id):
        driver.invoke(graph, Command(resume="which?"), thread)
    assert driver.invoke(graph, Command(resume={b.id: "B"}), thread)["__interrupt__"] == [a]
    assert driver.invoke(graph, Command(resume={a.id: "A"}), thread) == {"log": ["A", "B"]}


def test_a_second_click_raises_and_leaves_no_trace(saver, thread):
    graph = side_by_side(saver, a=asks("first", "second"))
    [first] = graph.invoke({}, thread)["__interrupt__"]
    paused_at = graph.get_state(thread).config
    graph.invoke(Command(resume={first.id: 1}), thread)
    before = saver.last_record("t")
    with pytest.raises(ResumeError, match="settled"):
        graph.invoke(Command(resume={first.id: 1}, update={"log": ["extra"]}), thread)
    assert saver.last_record("t") == before
    graph.invoke(Command(resume=2), thread)
    for config in (thread, paused_at):
        with pytest.raises(ResumeError):
            graph.invoke(Command(resume=2), config)


def test_an_answer_for_one_thread_does_not_fit_another(saver, thread):
    graph, other = side_by_side(saver, a=asks("ok?")), {"configurable": {"thread_id": "other"}}
    [question] = graph.invoke({}, thread)["__interrupt__"]
    graph.invoke({}, other)
    with pytest.raises(ResumeError):
        graph.invoke(Command(resume={question.id: True}), other)


def test_an_answer_that_the_node_rejects_can_be_replaced(driver, saver, thread):
    graph = side_by_side(saver, a=lambda state: {"log": [int(interrupt("how many?"))]})
    driver.invoke(graph, {}, thread)
    with pytest.raises(ValueError, match="several"):
        driver.invoke(graph, Command(resume="several"), thread)
    assert [each.value for each in graph.get_state(thread).interrupts] == ["how many?"]
    assert driver.invoke(graph, Command(resume="3"), thread) == {"log": [3]}


def test_a_response_schema_validates_the_answer(saver, thread):
    class Size(pydantic.BaseModel):
        width: int

    graph = side_by_side(saver, a=lambda state: {"log": [interrupt("size?", response_schema=Size)]})
    assert graph.invoke({}, thread)["__interrupt__"][0].response_schema["required"] == ["width"]
    with pytest.raises(pydantic.ValidationError):
        graph.invoke(Command(resume={"width": "wide"}), thread)
    assert graph.invoke(Command(resume={"width": "2"}), thread) == {"log": [Size(width=2)]}


def test_an_update_beside_an_answer_applies_first_and_once(saver, thread):
    graph = side_by_side(saver, a=lambda state: {"log": [[*state["log"], interrupt(1), interrupt(2)]]})
    graph.invoke({}, thread)
    graph.invoke(Command(resume="x", update={"log": ["note"]}), thread)
    assert graph.invoke(Command(resume="y"), thread) == {"log": ["note", ["note", "x", "y"]]}


def test_a_new_input_drops_the_question(saver, thread):
    graph = side_by_side(saver, a=asks("ok?"))
    [old] = graph.invoke({}, thread)["__interrupt__"]
    [new] = graph.invoke({"log": ["again"]}, thread)["__interrupt__"]
    assert old.id != new.id
    with pytest.raises(ResumeError):
        graph.invoke(Command(resume={old.id: True}), thread)


def test_there_is_nothing_to_resume_on_an_empty_thread_or_without_a_checkpointer(saver, thread):
    with pytest.raises(EmptyInputError):
        side_by_side(saver, a=asks()).invoke(None, thread)
    for checkpointer in (saver, None):
        with pytest.raises(ResumeError):
            side_by_side(checkpointer, a=asks()).invoke(Command(resume=1), thread)
    assert list(saver.find_threads()) == []


def chain(saver, second, **breakpoints):
    builder = StateGraph(Log).add_sequence([("a", lambda state: {"log": ["a"]}), ("b", second)])
    return builder.add_edge(START, "a").compile(saver, **breakpoints)


@pytest.mark.parametrize("breakpoint", [{"interrupt_before": ["b"]}, {"interrupt_after": ["a"]}])
def test_a_breakpoint_stops_between_steps(driver, saver, thread, breakpoint):
    graph = chain(saver, lambda state: {"log": ["b"]}, **breakpoint)
    assert driver.stream(graph, {}, thread) == [{"a": {"log": ["a"]}}, {"__interrupt__": ()}]
    assert driver.invoke(graph, None, thread) == {"log": ["a", "b"]}


def test_an_answer_at_a_breakpoint_goes_to_the_next_question_or_warns(saver, thread):
    graph = chain(saver, asks("ok?"), interrupt_before=["b"])
    graph.invoke({}, thread)
    assert graph.invoke(Command(resume="yes"), thread) == {"log": ["a", "yes"]}
    graph = chain(saver, asks(), interrupt_before=["b"])
    graph.invoke({}, thread)
    with pytest.warns(UserWarning, match="not used"):
        graph.invoke(Command(resume="yes"), thread)
