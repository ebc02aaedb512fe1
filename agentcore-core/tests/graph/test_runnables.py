"""A graph is one of langchain-core's runnables: it has `astream_events`, and takes part in chains."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass
from typing import TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler, adispatch_custom_event
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.runnables import Runnable, RunnableLambda, RunnableParallel
from typing_extensions import NotRequired

from agentcore.errors import ResumeError
from agentcore.graph import END, START, StateGraph
from agentcore.types import Command, UnknownEffect, interrupt

pytestmark = pytest.mark.filterwarnings("ignore:This API is in beta")


class Order(TypedDict):
    number: int
    note: NotRequired[str]


def one_node(action, schema=Order, saver=None):
    return StateGraph(schema).add_node("node", action).add_edge(START, "node").compile(saver, name="shop")


async def double(state):
    return {"number": state["number"] * 2}


async def test_events_come_in_order_with_tokens_and_custom_events():
    async def answer(state, runtime):
        await adispatch_custom_event("progress", runtime.context)
        reply = await GenericFakeChatModel(messages=iter(["Shipped"]), name="model").ainvoke("Where?")
        return {"note": reply.content}

    stream = one_node(answer).astream_events({"number": 17}, context="half", stream_mode="values")
    events = [event async for event in stream]
    assert [(event["event"], event["name"], len(event["parent_ids"])) for event in events] == [
        ("on_chain_start", "shop", 0),
        ("on_chain_stream", "shop", 0),
        ("on_chain_start", "node", 1),
        ("on_custom_event", "progress", 1),
        ("on_chat_model_start", "model", 2),
        ("on_chat_model_stream", "model", 2),
        ("on_chat_model_end", "model", 2),
        ("on_chain_stream", "node", 1),
        ("on_chain_end", "node", 1),
        ("on_chain_stream", "shop", 0),
        ("on_chain_end", "shop", 0),
    ]
    assert events[3]["data"] == "half"
    assert events[5]["metadata"]["langgraph_node"] == "node"
    assert events[-1]["data"] == {"output": {"number": 17, "note": "Shipped"}}


async def test_events_are_filtered_and_the_graph_keeps_its_own_step_limit():
    builder = StateGraph(Order).add_node("count", lambda state: {"number": state["number"] + 1})
    builder.add_conditional_edges("count", lambda state: "count" if state["number"] < 30 else END)
    events = builder.add_edge(START, "count").compile().astream_events({"number": 0}, include_names=["count"])
    ends = [event["data"]["output"] async for event in events if event["event"] == "on_chain_end"]
    assert ends == [{"number": number} for number in range(1, 31)]


async def test_leaving_the_events_cancels_the_node_and_frees_the_thread():
    hangs = [True]

    async def wait(state):
        if hangs:
            await adispatch_custom_event("waiting", {"hangs": hangs.pop()})
            await asyncio.Event().wait()

    graph = one_node(wait, saver="memory:")
    config = {"configurable": {"thread_id": "1"}}
    events = graph.astream_events({"number": 1}, config, include_names=["waiting"], include_types=[])
    await anext(events)
    await events.aclose()
    assert await graph.ainvoke(None, config) == {"number": 1}


def test_version_3_is_refused_with_what_to_use():
    with pytest.raises(NotImplementedError, match="stream_mode"):
        one_node(double).astream_events({"number": 1}, version="v3")


async def test_a_chain_awaits_a_graph_on_either_side():
    graph = one_node(double)
    assert isinstance(graph, Runnable)
    chain = RunnableLambda(lambda number: {"number": number}) | graph | graph.pick("number")
    assert await chain.ainvoke(1) == 4
    assert await ({"number": len} | graph | str).abatch(["a", "bc"]) == ["{'number': 2}", "{'number': 4}"]
    assert [chunk async for chunk in (dict | graph).astream({"number": 1})] == [{"node": {"number": 2}}]
    assert "node" in (dict | graph | str).get_graph().draw_mermaid()


def shop_that_fails(paid, failures, saver=None):
    """Pays in one step, and raises the next of the failures in another."""

    def pay(state, runtime):
        runtime.effect("pay", lambda: paid.append(state["number"]))

    def ship(state):
        if failures:
            raise failures.pop()

    return StateGraph(Order).add_sequence([pay, ship]).add_edge(START, "pay").compile(saver)


def retried(graph):
    return graph.with_retry(wait_exponential_jitter=False)


def test_a_retried_graph_goes_on_and_pays_once(driver, thread, paid):
    graph = retried(shop_that_fails(paid, [ConnectionError()], "memory:"))
    assert driver.invoke(graph, {"number": 17}, thread) == {"number": 17}
    assert paid == [17]


@pytest.mark.parametrize(("saver", "durability"), [(None, None), ("memory:", "async"), ("memory:", "exit")])
def test_a_retried_subgraph_goes_on_and_pays_once(driver, thread, paid, saver, durability):
    graph = one_node(retried(shop_that_fails(paid, [ConnectionError(), ConnectionError()])), saver=saver)
    assert driver.invoke(graph, {"number": 17}, thread, durability=durability) == {"number": 17}
    assert paid == [17]


def test_retries_do_not_change_which_call_a_later_subgraph_is(thread, paid):
    shop = shop_that_fails(paid, [ConnectionError()])

    def buy_two(state):
        retried(shop).invoke({"number": 1})
        shop.invoke({"number": 2})
        interrupt("Is that all?")

    graph = one_node(buy_two, saver="memory:")
    graph.invoke({"number": 0}, thread)
    graph.invoke(Command(resume="yes"), thread)
    assert paid == [1, 2]


def test_a_retried_fork_forks_once(driver, thread, paid):
    failures = []
    graph = shop_that_fails(paid, failures, "memory:")
    graph.invoke({"number": 17}, thread)
    [unpaid] = [state for state in graph.get_state_history(thread) if state.next == ("pay",)]
    failures.append(ConnectionError())
    driver.invoke(retried(graph), None, unpaid.config)
    assert paid == [17, 17]


def test_a_graph_without_a_thread_is_retried_only_until_it_has_paid(driver, paid):
    failures = [ConnectionError()]
    unpaid = one_node(lambda state: 1 / 0 if failures and failures.pop() else None)
    assert driver.invoke(retried(unpaid), {"number": 17}) == {"number": 17}

    with pytest.raises(ConnectionError):
        driver.invoke(retried(shop_that_fails(paid, [ConnectionError()])), {"number": 17})
    assert paid == [17]


def test_each_input_of_a_retried_batch_has_its_own_tries(paid):
    shop = retried(shop_that_fails(paid, [ConnectionError()]))
    one_node(lambda state: shop.batch([{"number": 1}, {"number": 2}])[0]).invoke({"number": 0})
    assert sorted(paid) == [1, 2]


@pytest.mark.parametrize("is_subgraph", [False, True])
@pytest.mark.parametrize("wrap", [retried, lambda graph: graph.with_fallbacks([graph])])
def test_a_lost_answer_pauses_instead_of_a_retry_or_a_fallback(driver, thread, paid, wrap, is_subgraph):
    def transfer():
        paid.append(17)
        raise TimeoutError

    graph = wrap(one_node(lambda state, runtime: runtime.effect("pay", transfer)))
    graph = one_node(graph, saver="memory:") if is_subgraph else graph
    [question] = driver.invoke(graph, {"number": 17}, thread)["__interrupt__"]
    assert isinstance(question.value, UnknownEffect)
    assert paid == [17]


CHAINS = pytest.mark.parametrize(
    "chain",
    [
        lambda graph: dict | graph,
        lambda graph: RunnableLambda(lambda order, config: graph.invoke(order, config)),
        lambda graph: RunnableParallel(order=graph, copy=dict) | (lambda both: both["order"]),
        lambda graph: retried(dict | graph) | dict,
    ],
    ids=["pipe", "lambda", "parallel", "nested"],
)


def fails_once():
    failures = [ConnectionError()]

    def check(order):
        if failures:
            raise failures.pop()
        return order

    return check


@CHAINS
@pytest.mark.parametrize("where", ["alone", "on a thread", "in a node"])
@pytest.mark.parametrize("fails_in_graph", [True, False])
def test_a_retried_chain_gives_up_once_its_graph_has_paid(
    driver, thread, paid, caplog, chain, where, fails_in_graph
):
    saver = "memory:" if where == "on a thread" else None
    shop = shop_that_fails(paid, [ConnectionError()] * fails_in_graph, saver)
    runnable = retried(chain(shop) | (dict if fails_in_graph else fails_once()))
    if where == "in a node":
        runnable = one_node(runnable, saver="memory:")
    with pytest.raises(ConnectionError):
        driver.invoke(runnable, {"number": 17}, thread)
    assert paid == [17]
    assert "Call with_retry on the graph itself" in caplog.text


@CHAINS
@pytest.mark.parametrize("saver", [None, "memory:"])
def test_a_retried_chain_is_tried_again_until_its_graph_has_paid(driver, thread, paid, chain, saver):
    steps = [("check", fails_once()), ("buy", shop_that_fails(paid, []))]
    shop = StateGraph(Order).add_sequence(steps).add_edge(START, "check").compile(saver)
    assert driver.invoke(retried(fails_once() | chain(shop)), {"number": 17}, thread) == {"number": 17}
    assert paid == [17]


def test_a_retried_chain_pays_once_for_each_input_of_a_batch(paid):
    chain = retried(dict | shop_that_fails(paid, [ConnectionError(), ConnectionError()]))
    chain.batch([{"number": 1}], return_exceptions=True)
    asyncio.run(chain.abatch([{"number": 2}, {"number": 3}], return_exceptions=True))
    assert sorted(paid) == [1, 2, 3]


def test_a_retried_chain_gives_up_on_a_run_that_paid_before_it(driver, thread, paid):
    shop = shop_that_fails(paid, [ConnectionError()], "memory:")
    with pytest.raises(ConnectionError):
        shop.invoke({"number": 17}, thread)
    with pytest.raises(ConnectionError):
        driver.invoke(retried(shop | fails_once()), {"number": 17}, thread)
    assert paid == [17]


def test_a_retried_chain_in_a_node_pays_only_in_the_subgraph_that_a_resume_continues(driver, thread, paid):
    steps = [("check", fails_once()), ("buy", shop_that_fails(paid, []))]
    shop = StateGraph(Order).add_sequence(steps).add_edge(START, "check").compile()
    graph = one_node(retried(fails_once() | shop), saver="memory:")
    with pytest.raises(ResumeError, match="'pay' has not run"):
        driver.invoke(graph, {"number": 17}, thread)
    assert driver.invoke(graph, None, thread) == {"number": 17}
    assert paid == [17]


def test_a_retried_chain_in_a_node_tries_a_graph_without_effects_again(driver):
    assert driver.invoke(one_node(retried(dict | one_node(fails_once()))), {"number": 17}) == {"number": 17}


@pytest.mark.parametrize("first", ["agentcore", "langchain_core.runnables.retry"])
def test_a_retried_chain_is_guarded_whichever_package_is_imported_first(first):
    program = f"""
import {first}
from agentcore import START, StateGraph
from langchain_core.runnables import RunnableLambda

def pay(state, runtime):
    runtime.effect("pay", lambda: print("paid"))
    raise ConnectionError

graph = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile()
RunnableLambda(lambda order: graph.invoke(order)).with_retry().invoke({{}})
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert ended.stdout == "paid\n"


def test_a_langchain_core_whose_tries_cannot_be_ended_retries_as_before_and_lets_no_graph_act():
    program = """
import sys
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.retry import RunnableRetry
from tenacity import Retrying, stop_after_attempt

del RunnableRetry._kwargs_retrying
RunnableRetry._sync_retrying = lambda self, **options: Retrying(stop=stop_after_attempt(2), **options)
from agentcore import START, StateGraph

answers = iter([0, 1])
print(RunnableLambda(lambda _: 1 / next(answers)).with_retry().invoke(None))

def pay(state, runtime):
    runtime.effect("pay", lambda: print("paid"))

graph = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile()
graph.with_retry().invoke({})
(dict | graph).with_retry().invoke({})
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert ended.stdout == "1.0\npaid\n"
    assert "'pay' has not run" in ended.stderr and "Call with_retry on the graph itself" in ended.stderr


def test_langchain_cores_retries_are_imported_beside_another_import_hook():
    program = """
import sys
import agentcore

class Tracer:  # It asks the other finders, as tracing libraries do.
    def find_spec(self, name, *where):
        specs = (each.find_spec(name, *where) for each in sys.meta_path if each is not self)
        return next(filter(None, specs), None)

sys.meta_path.insert(1, Tracer())
from langchain_core.runnables.retry import RunnableRetry
print(RunnableRetry._kwargs_retrying.fget.__module__)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert ended.stdout == "agentcore._runtime.chain_retries\n"


def test_a_finished_run_is_not_retried_for_its_callbacks_error(thread, paid):
    class FailsAtTheEnd(BaseCallbackHandler):
        raise_error = True

        def on_chain_end(self, outputs, **details):
            if outputs == {"number": 17} and graph.get_state(thread).metadata["step"] == 2:
                raise ConnectionError

    graph = shop_that_fails(paid, [], "memory:")
    with pytest.raises(ConnectionError):
        retried(graph).invoke({"number": 17}, {**thread, "callbacks": [FailsAtTheEnd()]})
    assert paid == [17]


@pytest.mark.parametrize(("wrap", "tries"), [(lambda graph: graph, 1), (retried, 3)])
def test_a_subgraph_stays_failed_once_its_fallback_has_paid_and_paused(driver, thread, paid, wrap, tries):
    outages = [ConnectionError()] * tries

    def by_card(state, runtime):
        if outages:
            raise outages.pop()
        runtime.effect("card", lambda: paid.append("card"))

    def by_invoice(state, runtime):
        runtime.effect("invoice", lambda: paid.append("invoice"))
        return {"note": interrupt("Send it?")}

    graph = one_node(wrap(one_node(by_card)).with_fallbacks([one_node(by_invoice)]), saver="memory:")
    driver.invoke(graph, {"number": 17}, thread)
    assert driver.invoke(graph, Command(resume="yes"), thread) == {"number": 17, "note": "yes"}
    assert paid == ["invoice"]


def test_a_fallback_takes_over(driver):
    graph = one_node(lambda state: 1 / 0).with_fallbacks([one_node(lambda state: {"note": "spare"})])
    assert driver.invoke(graph, {"number": 1}) == {"number": 1, "note": "spare"}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="There, langchain-core loses an async tool's config.")
def test_a_tool_takes_the_inputs_keys_and_the_callers_thread(driver):
    graph = one_node(lambda state: None, saver="memory:")
    tool = graph.as_tool(name="file_order", description="File an order.")
    assert tool.tool_call_schema.model_json_schema()["required"] == ["number"]
    config = {"configurable": {"thread_id": "1"}}
    assert driver.invoke(tool, {"number": "17"}, config) == {"number": 17}
    assert graph.get_state(config).values == {"number": 17}


def test_schemas_are_pydantic_models():
    @dataclass
    class Parcel:
        weight: int
        unit: str = "kg"

    assert one_node(double, Parcel).get_input_schema().model_json_schema()["required"] == ["weight"]
    assert one_node(double).get_output_schema().model_fields.keys() == {"number", "note"}
    assert one_node(double, list[int]).input_schema.model_validate(["1"]).root == [1]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_library_finds_the_config_schema_and_the_subgraphs():
    inner = one_node(double)
    outer = one_node(inner)
    assert outer.get_config_jsonschema()["properties"] == {}
    assert outer.nodes["node"].bound is inner


def test_a_graph_has_every_public_member_of_a_runnable():
    graph = one_node(double)
    assert [name for name in dir(Runnable) if not (name.startswith("_") or hasattr(graph, name))] == []
