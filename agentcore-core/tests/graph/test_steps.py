import contextvars
import operator
import traceback
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal, TypedDict

import pytest
from langchain_core.runnables import RunnableLambda

from agentcore.config import get_config
from agentcore.errors import GraphRecursionError, UnknownNodeError
from agentcore.graph import END, START, StateGraph
from agentcore.managed import IsLastStep, RemainingSteps
from agentcore.runtime import Runtime, get_runtime
from agentcore.types import Command, Send


class Log(TypedDict):
    log: Annotated[list, operator.add]


def logging(*names, defer=()):
    builder = StateGraph(Log)
    for name in names:
        builder.add_node(name, lambda state, name=name: {"log": [name]}, defer=name in defer)
    return builder


def connect(builder, *paths):
    for path in paths:
        for source, target in pairwise(path):
            builder.add_edge(source, target)
    return builder


def test_writes_commit_by_node_name_and_then_in_the_order_of_sends(driver):
    builder = logging("a2", "a10", "B").add_node("echo", lambda word: {"log": [word]})
    builder.add_conditional_edges(START, lambda _: [Send("echo", "z"), "a2", Send("echo", "y"), "a10", "B"])
    assert driver.invoke(builder.compile(), {})["log"] == ["B", "a10", "a2", "z", "y"]


def test_branches_of_unequal_length_each_run_their_target():
    builder = connect(logging(*"abcz"), [START, "a", "z"], [START, "b", "c", "z"])
    assert builder.compile().invoke({})["log"] == [*"abczz"]


def test_a_list_edge_waits_for_all_of_its_sources(driver):
    builder = connect(logging(*"abcz"), [START, "a"], [START, "b", "c"]).add_edge(["a", "c"], "z")
    assert driver.invoke(builder.compile(), {})["log"] == [*"abcz"]


def test_a_list_edge_waits_across_runs_of_a_thread(saver, thread):
    builder = logging(*"abz").add_edge(["a", "b"], "z").add_conditional_edges(START, lambda s: s["log"][-1])
    graph = builder.compile(saver)
    assert graph.invoke({"log": ["a"]}, thread)["log"] == [*"aa"]
    assert graph.invoke({"log": ["b"]}, thread)["log"] == [*"aabbz"]


def test_a_deferred_node_runs_once_after_everything_else():
    builder = connect(logging(*"abcz", defer="z"), [START, "a", "z"], [START, "b", "c", "z"])
    assert builder.compile().invoke({})["log"] == [*"abcz"]


def test_a_router_sees_its_own_nodes_writes_and_no_siblings():
    seen = []
    builder = connect(logging("a", "b"), [START, "a"], [START, "b"])
    graph = builder.add_conditional_edges("b", lambda state: seen.append(state["log"]) or END).compile()
    assert (graph.invoke({})["log"], seen) == (["a", "b"], [["b"]])


def test_a_goto_adds_to_the_static_edges():
    builder = logging("b", "c").add_node("a", lambda state: Command(update={"log": ["a"]}, goto="c"))
    assert connect(builder, [START, "a", "b"]).compile().invoke({})["log"] == [*"abc"]


@pytest.mark.parametrize("result", ["b", ({"log": []}, "b")])
def test_a_returned_name_is_a_goto(result):
    builder = logging("b").add_node("a", lambda state: result).add_edge(START, "a")
    assert builder.compile().invoke({})["log"] == ["b"]


@pytest.mark.parametrize("result", [Command(goto="wirte"), Send("wirte", 1)])
def test_a_goto_to_an_unknown_node_raises(result):
    builder = logging("write").add_node("a", lambda state: result).add_edge(START, "a")
    with pytest.raises(UnknownNodeError, match="Did you mean 'write'"):
        builder.compile().invoke({})


@pytest.mark.parametrize(
    ("answer", "path_map", "error"),
    [(None, None, ValueError), ("b", None, UnknownNodeError), (END, {"yes": "a"}, KeyError)],
)
def test_a_routers_bad_answer_names_the_router(answer, path_map, error):
    def decide(state):
        return answer

    with pytest.raises(error, match="decide"):
        logging("a").add_conditional_edges(START, decide, path_map).compile().invoke({})


def test_a_run_of_n_steps_needs_a_limit_of_one_more(driver):
    graph = connect(logging(*"abc"), [START, *"abc"]).compile()
    assert driver.invoke(graph, {}, {"recursion_limit": 4})["log"] == [*"abc"]
    with pytest.raises(GraphRecursionError, match="recursion_limit"):
        driver.invoke(graph, {}, {"recursion_limit": 3})


def test_managed_keys_count_down_and_stay_out_of_the_output():
    class Counting(Log):
        left: RemainingSteps
        last: IsLastStep

    builder = StateGraph(Counting).add_node("a", lambda state: {"log": [state["left"]]}).add_edge(START, "a")
    graph = builder.add_conditional_edges("a", lambda state: END if state["last"] else "a").compile()
    assert graph.invoke({}, {"recursion_limit": 4}) == {"log": [3, 2, 1]}


def test_a_nodes_exception_reaches_the_caller_with_its_traceback(driver):
    error = LookupError("lost")

    def lose(state):
        raise error

    with pytest.raises(LookupError) as raised:
        driver.invoke(StateGraph(Log).add_node(lose).add_edge(START, "lose").compile(), {})
    assert raised.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "lose"


def test_parameters_are_filled_by_name_and_then_by_position(driver):
    @dataclass
    class Context:
        user: str

    def by_name(state, *, runtime: Runtime[Context], config, untouched="default"):
        assert config is get_config() and get_runtime().context is runtime.context
        return {"log": [runtime.context.user, config["metadata"]["langgraph_node"], untouched]}

    def by_position(state, settings, run):
        return {"log": [settings["shop"], settings["configurable"]["shop"], run.execution_info.node_attempt]}

    graph = StateGraph(Log, Context).add_sequence([by_name, by_position]).add_edge(START, "by_name").compile()
    result = driver.invoke(graph, {}, {"shop": "Acme"}, context={"user": "ann"})
    assert result["log"] == ["ann", "by_name", "default", "Acme", "Acme", 1]


def test_each_task_has_a_copy_of_the_callers_context_variables(driver):
    variable = contextvars.ContextVar("variable")

    def change(state):
        seen = variable.get()
        variable.set("node's")
        return {"log": [seen]}

    variable.set("caller's")
    graph = StateGraph(Log).add_sequence([("a", change), ("b", change)]).add_edge(START, "a").compile()
    assert driver.invoke(graph, {})["log"] == ["caller's"] * 2
    assert variable.get() == "caller's"


def test_an_async_node_under_invoke_says_what_to_call():
    async def node(state):
        pass

    with pytest.raises(TypeError, match="ainvoke"):
        StateGraph(Log).add_node(node).add_edge(START, "node").compile().invoke({})


async def test_a_batch_keeps_the_order_of_its_inputs():
    graph = StateGraph(int).add_node("a", lambda n: 6 // n).add_edge(START, "a").compile()
    assert graph.batch([1, 2, 3]) == await graph.abatch([1, 2, 3]) == [6, 3, 2]
    for results in (
        graph.batch([0, 6], return_exceptions=True),
        await graph.abatch([0, 6], return_exceptions=True),
    ):
        assert isinstance(results[0], ZeroDivisionError) and results[1] == 1


def route(state) -> Literal["wirte"]:
    return "wirte"


def jump(state) -> Command[Literal["wirte"]]:
    return Command(goto="wirte")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda builder: builder.add_edge("write", "wirte").compile(),
        lambda builder: builder.add_edge("wirte", END).compile(),
        lambda builder: builder.add_edge(["wirte"], "write"),
        lambda builder: builder.add_conditional_edges("write", len, {0: "wirte"}).compile(),
        lambda builder: builder.add_conditional_edges("write", route).compile(),
        lambda builder: builder.add_node(jump).compile(),
        lambda builder: builder.compile(interrupt_before=["wirte"]),
        lambda builder: builder.compile().invoke({}, interrupt_after=["wirte"]),
    ],
)
def test_a_misspelt_node_gets_the_nearest_name(mistake):
    with pytest.raises(ValueError, match=r"'wirte'. Did you mean 'write'\?"):
        mistake(logging("read", "write").add_edge(START, "read"))


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda builder: builder.compile(), "add_edge"),
        (lambda builder: builder.add_node("a", len), "already"),
        (lambda builder: builder.add_node(END, len), "reserved"),
        (lambda builder: builder.add_node("a:b", len), "':'"),
        (lambda builder: builder.add_edge(END, "a"), "leave END"),
        (lambda builder: builder.add_edge("a", START), "lead to START"),
        (
            lambda builder: builder.add_node("b", lambda s, c, r, x: None).add_edge(START, "b").compile(),
            "'x'",
        ),
        (lambda builder: StateGraph(Annotated[list, lambda one: one]), "two arguments"),
    ],
)
def test_a_mistake_in_the_shape_is_a_value_error(mistake, advice):
    with pytest.raises(ValueError, match=advice):
        mistake(logging("a"))


def test_a_graph_stands_in_a_langchain_chain():
    graph = logging("a").add_edge(START, "a").compile()
    assert (RunnableLambda(lambda word: {"log": [word]}) | graph | len).invoke("x") == 1
    assert ((lambda word: {"log": [word]}) | graph).invoke("x") == (graph | dict).invoke({"log": ["x"]})
