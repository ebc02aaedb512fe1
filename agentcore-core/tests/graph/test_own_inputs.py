"""The state and the config that a node is given are its own, though the runtime reuses those it only read."""

import asyncio
import operator
import threading
import weakref
from typing import Annotated, TypedDict

import pytest

from agentcore.graph import END, START, StateGraph
from agentcore.types import RetryPolicy, Send

STEPS = 4


class State(TypedDict, total=False):
    n: int
    note: object
    late: str
    log: Annotated[list, operator.add]


class Thing:
    pass


def set_as_attributes(values):
    thing = Thing()
    thing.__dict__ = values
    for number in range(100):  # Often enough for the interpreter to specialize the assignment.
        thing.note = number


def move_first_key_to_the_end(values):
    key = next(iter(values))
    values[key] = values.pop(key)


CHANGES = {
    "replace": lambda values: operator.setitem(values, next(iter(values)), "changed"),
    "add": lambda values: operator.setitem(values, "extra", 1),
    "delete": lambda values: operator.delitem(values, next(iter(values))),
    "pop": lambda values: values.pop(next(iter(values))),
    "popitem": dict.popitem,
    "clear": dict.clear,
    "setdefault": lambda values: values.setdefault("extra", 1),
    "update": lambda values: values.update(note="changed"),
    "unite": lambda values: operator.ior(values, {"note": "changed"}),
    "reorder": move_first_key_to_the_end,
    "attributes": set_as_attributes,
    "globals": lambda values: exec("global note; note = 'changed'", values),
}
CONFIG_PARTS = {
    "config": lambda config: config,
    "metadata": operator.itemgetter("metadata"),
    "configurable": operator.itemgetter("configurable"),
}
any_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
any_config_part = pytest.mark.parametrize("part", CONFIG_PARTS.values(), ids=CONFIG_PARTS)


@pytest.fixture(params=["invoke", "ainvoke", "async nodes"])
def run_loop(request):
    """Runs a loop whose node and router each call `look(state, config)`."""

    def run(look):
        def step(state, config):
            n = state["n"]
            look(state, config)
            return {"n": n + 1}

        def route(state, config):
            n = state["n"]
            look(state, config)
            return "step" if n < STEPS else END

        def awaited(function):
            async def call(state, config):
                await asyncio.sleep(0)
                return function(state, config)

            return call if request.param == "async nodes" else function

        builder = StateGraph(State).add_node("step", awaited(step)).add_edge(START, "step")
        graph = builder.add_conditional_edges("step", awaited(route)).compile()
        given = {"n": 0, "note": "kept"}
        return graph.invoke(given) if request.param == "invoke" else asyncio.run(graph.ainvoke(given))

    return run


def state_at(n):
    return {"n": n, "note": "kept", "log": []}


STATES_SEEN = [state_at(n) for step in range(STEPS) for n in (step, step + 1)]


def outline(config):
    """All of a config that is the same in every run, in its order."""
    metadata = {**config["metadata"], "langgraph_checkpoint_ns": None}
    comparable = {"callbacks": type(config["callbacks"]), "configurable": list(config["configurable"])}
    return repr({**config, "metadata": metadata, **comparable})


@any_change
def test_no_later_call_sees_a_change_to_the_state(run_loop, change):
    seen = []

    def look(state, config):
        assert type(state) is dict
        seen.append(list(state.items()))
        if len(seen) % 3 == 0:
            change(state)

    assert run_loop(look) == state_at(STEPS)
    assert seen == [list(state.items()) for state in STATES_SEEN]


@pytest.mark.parametrize("keep", [lambda state: state, dict.items], ids=["itself", "a view"])
def test_a_state_that_is_kept_stays_as_it_was(run_loop, keep):
    kept = []
    run_loop(lambda state, config: kept.append(keep(state)))

    assert [dict(state) for state in kept] == STATES_SEEN


def test_a_state_may_be_changed_and_let_go_in_a_later_call(run_loop):
    kept, seen = [], []

    def look(state, config):
        if kept:
            kept.pop().clear()
        else:
            kept.append(state)
        seen.append(dict(state))

    run_loop(look)

    assert seen == STATES_SEEN


# Under `ainvoke`, the worker thread of a sync node may hold its arguments a moment longer.
@pytest.mark.parametrize("run_loop", ["invoke", "async nodes"], indirect=True)
def test_what_a_node_puts_in_its_state_is_freed_before_the_next_call(run_loop):
    things = weakref.WeakSet()

    def look(state, config):
        assert not things
        state["note"] = Thing()
        things.add(state["note"])

    assert run_loop(look) == state_at(STEPS)


@any_change
@any_config_part
def test_no_later_task_sees_a_change_to_the_config(run_loop, part, change):
    def outlines(change):
        seen = []

        def look(state, config):
            seen.append(outline(config))
            if len(seen) == 4:  # The second task's router, which is that task's last call.
                change(part(config))

        run_loop(look)
        return seen

    assert outlines(change) == outlines(lambda values: None)


@any_config_part
def test_a_config_that_is_kept_stays_as_it_was(run_loop, part):
    kept = []
    run_loop(lambda state, config: kept.append((part(config), repr(part(config)))))

    assert [repr(values) for values, _ in kept] == [text for _, text in kept]


def test_each_task_has_the_metadata_of_its_own_node(driver):
    def run(keep):
        seen = []

        def node(state, config):
            keep(config)
            assert config["configurable"]["checkpoint_ns"].startswith(config["metadata"]["langgraph_node"])
            seen.append(outline(config))

        builder = StateGraph(State).add_node("tagged", node, metadata={"team": "billing"})
        for name in ("first", "second", "sent", "last"):
            builder.add_node(name, node)
        builder.add_edge(START, "first").add_edge("first", "tagged").add_edge("tagged", "second")
        builder.add_conditional_edges("second", lambda state: [Send("sent", {}), Send("sent", {})])
        builder.add_conditional_edges("sent", lambda state: "sent" if len(seen) < 6 else "last")
        driver.invoke(builder.compile(), {"n": 0}, {"max_concurrency": 1, "metadata": {"user": "bob"}})
        return seen

    # A config that is kept cannot serve again, so each of those is a new one.
    assert run(keep=lambda config: None) == run(keep=[].append)


def test_a_router_sees_no_write_of_a_sibling(driver):
    seen = {}
    builder = StateGraph(State)
    for name, update in {"a": {"n": 1}, "b": {"note": "b"}, "c": {"late": "c"}, "d": {}}.items():

        def node(state, name=name, update=update):
            seen[name] = dict(state)
            return {**update, "log": [name]}

        def route(state, name=name):
            seen[f"after {name}"] = dict(state)
            return "last"

        builder.add_node(name, node).add_edge(START, name).add_conditional_edges(name, route)
    builder.add_node("last", lambda state: seen.update(last=list(state.items())))
    driver.invoke(builder.compile(), state_at(0), {"max_concurrency": 1})

    assert seen == {
        **dict.fromkeys("abcd", state_at(0)),
        "after a": {"n": 1, "note": "kept", "log": ["a"]},
        "after b": {"n": 0, "note": "b", "log": ["b"]},
        "after c": {"n": 0, "note": "kept", "late": "c", "log": ["c"]},
        "after d": {"n": 0, "note": "kept", "log": ["d"]},
        "last": [("n", 1), ("note", "b"), ("late", "c"), ("log", list("abcd"))],
    }


def test_a_retry_sees_nothing_of_the_attempt_before(driver):
    seen = []

    def node(state):
        seen.append(dict(state))
        return {"note": "first try"} if len(seen) == 1 else {"n": 1}

    def route(state):
        return END if len(seen) > 1 else "nowhere"

    retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)
    builder = StateGraph(State).add_node(node, retry_policy=retry).add_edge(START, "node")
    graph = builder.add_conditional_edges("node", route, [END]).compile()

    assert driver.invoke(graph, state_at(0)) == state_at(1)
    assert seen == [state_at(0), state_at(0)]


@pytest.mark.parametrize("is_async", [False, True], ids=["threads", "asyncio"])
def test_tasks_that_overlap_have_a_state_and_a_config_each(is_async):
    names = ["a", "b", "c"]
    barrier = threading.Barrier(len(names), timeout=30)

    def sign(state, config):
        name = config["metadata"]["langgraph_node"]
        if name != "a":
            state["note"] = name
            config["metadata"]["signed"] = name

    def report(state, config):
        return {"log": [(state["note"], config["metadata"].get("signed"))]}

    def node(state, config):
        barrier.wait()
        sign(state, config)
        barrier.wait()
        return report(state, config)

    async def async_node(state, config):
        await asyncio.to_thread(barrier.wait)
        sign(state, config)
        await asyncio.to_thread(barrier.wait)
        return report(state, config)

    builder = StateGraph(State).add_node("count", lambda state, config: {"n": state["n"] + 1})
    for name in names:
        builder.add_node(name, async_node if is_async else node)
    builder.add_edge(START, "count").add_edge(names, "count")
    graph = builder.add_conditional_edges("count", lambda state: names if state["n"] < 3 else END).compile()
    result = asyncio.run(graph.ainvoke(state_at(0))) if is_async else graph.invoke(state_at(0))

    assert result["log"] == [("kept", None), ("b", "b"), ("c", "c")] * 2


def test_a_value_that_was_replaced_is_freed_at_once():
    things = weakref.WeakSet()

    def replace(state, config):
        assert len(things) == (1 if state["n"] else 0)
        thing = Thing()
        things.add(thing)
        return {"n": state["n"] + 1, "note": thing}

    builder = StateGraph(State).add_node(replace).add_edge(START, "replace")
    builder.add_conditional_edges("replace", lambda state: "replace" if state["n"] < STEPS else END)

    assert builder.compile().invoke(state_at(0))["n"] == STEPS


def test_the_state_is_not_copied_for_calls_that_only_read_it():
    addresses = set()
    spacers = []

    def step(state):
        addresses.add(id(state))
        return {"n": state["n"] + 1}

    def route(state):
        addresses.add(id(state))
        return "step" if state["n"] < STEPS else END

    def replace(left, right):
        spacers.append([{} for _ in range(100)])  # These would take the address of a dict that was freed.
        return right

    class Counted(TypedDict):
        n: Annotated[int, replace]

    builder = StateGraph(Counted).add_node(step).add_edge(START, "step").add_conditional_edges("step", route)
    builder.compile().invoke({"n": 0})

    assert len(addresses) == 1
