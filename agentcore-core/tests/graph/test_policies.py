import asyncio
import operator
import threading
import time
from typing import Annotated, TypedDict

import pytest

from agentcore.cache.memory import InMemoryCache
from agentcore.errors import NodeError, NodeTimeoutError, RunCancelled
from agentcore.graph import START, StateGraph
from agentcore.types import CachePolicy, Command, RetryPolicy, Send, TimeoutPolicy

AT_ONCE = RetryPolicy(initial_interval=0.001, jitter=False)


class Log(TypedDict):
    log: Annotated[list, operator.add]


def one_node(action, cache=None, **policies):
    return StateGraph(Log).add_node("node", action, **policies).add_edge(START, "node").compile(cache=cache)


def failing(error, attempts):
    def node(state, runtime):
        attempts.append(runtime.execution_info.node_attempt)
        raise error

    return node


@pytest.mark.parametrize(
    ("error", "policy", "expected"),
    [
        (ConnectionError(), AT_ONCE, [1, 2, 3]),
        (Exception("unfamiliar"), AT_ONCE, [1, 2, 3]),
        (ValueError(), AT_ONCE, [1]),
        (TimeoutError(), AT_ONCE, [1]),
        (
            KeyError(),
            [AT_ONCE._replace(retry_on=[KeyError], max_attempts=2), AT_ONCE._replace(retry_on=Exception)],
            [1, 2],
        ),
    ],
)
def test_the_first_policy_that_covers_an_error_retries_it(driver, error, policy, expected):
    attempts = []
    with pytest.raises(type(error)):
        driver.invoke(one_node(failing(error, attempts), retry_policy=policy), {})
    assert attempts == expected


def test_a_handler_runs_after_the_retries_and_the_nodes_edges_are_not_followed(driver):
    def handle(state, error: NodeError):
        return Command(update={"log": [f"{error.node}: {error.error}"]}, goto="recover")

    attempts, builder = [], StateGraph(Log).set_node_defaults(retry_policy=AT_ONCE)
    builder.add_node("call", failing(ConnectionError("down"), attempts), error_handler=handle)
    builder.add_node("next", lambda _: {"log": ["next"]}).add_node("recover", lambda _: {"log": ["recover"]})
    assert driver.stream(builder.add_edge(START, "call").add_edge("call", "next").compile(), {}) == [
        {"__error_handler__call": {"log": ["call: down"]}},
        {"recover": {"log": ["recover"]}},
    ]
    assert attempts == [1, 2, 3]


def test_a_cached_node_runs_once_for_each_input(driver):
    calls = []
    graph = one_node(
        lambda state: calls.append(1) or {"log": [[]]}, InMemoryCache(), cache_policy=CachePolicy()
    )
    driver.invoke(graph, {"log": [{"a": 1, "b": 2}]})["log"][-1].append("scribble")
    assert driver.stream(graph, {"log": [{"b": 2, "a": 1}]}) == [
        {"node": {"log": [[]]}, "__metadata__": {"cached": True}}
    ]
    driver.invoke(graph, {"log": ["other"]})
    graph.clear_cache()
    driver.invoke(graph, {"log": ["other"]})
    assert len(calls) == 3


def test_a_cached_result_expires(monkeypatch):
    calls, now = [], time.time()
    graph = one_node(calls.append, InMemoryCache(), cache_policy=CachePolicy(key_func=lambda _: 0, ttl=60))
    for later in (0, 59, 61):
        monkeypatch.setattr(time, "time", lambda later=later: now + later)
        graph.invoke({"log": [later]})
    assert calls == [{"log": [0]}, {"log": [61]}]


def test_graphs_that_share_a_cache_get_only_their_own_results():
    class Says:
        def __init__(self, word):
            self.word = word

        def __call__(self, state):
            return {"log": [self.word]}

    cache = InMemoryCache()
    actions = [
        Says("a"),
        Says("b"),
        Says("c").__call__,
        *(lambda state, word=word: {"log": [word]} for word in "de"),
    ]
    assert [one_node(each, cache, cache_policy=CachePolicy()).invoke({})["log"][0] for each in actions] == [
        *"abcde"
    ]


async def hang(state):
    await asyncio.Event().wait()


async def test_a_timeout_is_for_each_attempt():
    attempts = []

    async def slow_at_first(state):
        attempts.append(1)
        return {"log": ["done"]} if len(attempts) == 3 else await hang(state)

    assert await one_node(slow_at_first, timeout=0.01, retry_policy=AT_ONCE).ainvoke({}) == {"log": ["done"]}


async def test_a_send_brings_its_own_timeout():
    builder = (
        StateGraph(Log).add_node(hang).add_conditional_edges(START, lambda _: Send("hang", 0, timeout=0.01))
    )
    with pytest.raises(NodeTimeoutError, match="'hang' exceeded its run timeout"):
        await builder.compile().ainvoke({})


@pytest.mark.parametrize(
    ("refresh_on", "sign", "kind"),
    [("auto", "chunk", "run"), ("heartbeat", "beat", "run"), ("heartbeat", "chunk", "idle")],
)
async def test_signs_of_life_hold_off_the_idle_timeout(refresh_on, sign, kind):
    async def busy(state, runtime):
        while True:
            runtime.heartbeat() if sign == "beat" else runtime.stream_writer("chunk")
            await asyncio.sleep(0)

    with pytest.raises(NodeTimeoutError) as raised:
        await one_node(
            busy, timeout=TimeoutPolicy(run_timeout=0.4, idle_timeout=0.2, refresh_on=refresh_on)
        ).ainvoke({})
    assert raised.value.kind == kind


async def test_a_node_that_outlives_its_timeout_can_start_no_effect():
    paid, outcomes = [], []

    async def stubborn(state, runtime):
        try:
            await hang(state)
        except asyncio.CancelledError:
            with pytest.raises(RunCancelled):
                runtime.effect("pay", lambda: paid.append(1))
            outcomes.append("refused")

    with pytest.raises(NodeTimeoutError):
        await one_node(stubborn, timeout=0.01).ainvoke({})
    assert (paid, outcomes) == ([], ["refused"])


def test_a_sync_node_can_have_no_timeout():
    with pytest.raises(ValueError, match="Make it async"):
        one_node(lambda state: None, timeout=1)


def test_a_step_timeout_stops_the_run(driver):
    release = threading.Event()
    graph = one_node(lambda state: release.wait(30) and None)
    graph.step_timeout = 0.01
    with pytest.raises((TimeoutError, asyncio.TimeoutError), match="node did not finish"):
        driver.invoke(graph, {})
    release.set()


@pytest.mark.parametrize("name", ["__default_error_handler__", "__error_handler__pay"])
def test_a_node_cannot_take_the_name_of_an_error_handler(name):
    def nothing(state):
        return None

    builder = StateGraph(dict).set_node_defaults(error_handler=nothing)
    builder.add_node("pay", nothing, error_handler=nothing).add_node(name, nothing).add_edge(START, "pay")
    with pytest.raises(ValueError, match=name):
        builder.compile()
