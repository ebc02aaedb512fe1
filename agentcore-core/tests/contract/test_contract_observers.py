import asyncio
import contextvars
import logging
import threading
from typing import TypedDict

import pytest

from agentcore import (
    ChatAgent,
    FallbackModel,
    Model,
    QuotaError,
    SettingError,
    ToolCall,
    ToolError,
    current_invocation,
    default_registry,
    flush_observers,
    observe,
    tool,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.graph import START, StateGraph
from agentcore.testing import Delay, MockModel
from agentcore.types import Command, RetryPolicy, interrupt

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    n: int


class Seen(list):
    """An observer that keeps all. Two empty ones are equal, as lists are."""

    __call__ = list.append

    def ends(self, *stages):
        assert flush_observers(30)
        ended = [each for each in self if each.status != "running"]
        assert sorted(each.id for each in ended) == sorted(e.id for e in self if e.status == "running")
        return [each for each in ended if each.stage in stages or not stages]

    def outline(self):
        """Each invocation's names from the outermost inwards, and how it ended."""
        by_id = {each.id: each for each in self.ends()}

        def path(each):
            return f"{path(by_id[each.parent_id])}/{each.name}" if each.parent_id else each.name

        return [f"{path(each)} {each.status}" for each in self.ends()]


@pytest.fixture
def seen():
    return Seen()


@pytest.fixture(params=["sync", "async"])
def invoke(request, seen):
    def invoke(runnable, *arguments):
        with observe(seen):
            if request.param == "sync":
                return runnable.invoke(*arguments)
            return asyncio.run(runnable.ainvoke(*arguments))

    return invoke


def graph_of(node, *, name="g", options=None, **compiled):
    return (
        StateGraph(State)
        .add_node("a", node, **options or {})
        .add_edge(START, "a")
        .compile(name=name, **compiled)
    )


# Models


def test_a_model_call_is_told_at_its_start_and_its_end(invoke, seen):
    reply = invoke(model := MockModel("Hello"), "Hi")
    [end] = seen.ends()
    assert (seen[0].ended_ns, seen[0].output, end.started_ns) == (None, None, seen[0].started_ns)
    assert (end.stage, end.subject, end.input.messages[0].text, end.output) == ("model", model, "Hi", reply)
    assert end.ended_ns >= end.started_ns
    assert "Hello" not in repr(end)


def test_each_model_of_a_fallback_is_told_and_the_list_is_not(invoke, seen):
    invoke(FallbackModel([MockModel(QuotaError, name="first"), MockModel(name="second")]), "Hi")
    assert seen.outline() == ["first failed", "second done"]
    assert isinstance(seen.ends()[0].error, QuotaError)


def test_a_stream_that_is_left_is_cancelled(seen):
    with observe(seen):
        stream = MockModel().stream("Hi")
        next(stream)
        stream.close()
    assert seen.outline() == ["mock cancelled"]


def test_a_model_that_yields_nonsense_has_failed(invoke, seen):
    class Odd(Model):
        def generate(self, request):
            yield 5

    with pytest.raises(TypeError, match="yielded int"):
        invoke(Odd(), "Hi")
    assert seen.outline() == ["Odd failed"]


# Graphs


def test_invocations_nest_and_carry_their_thread(invoke, seen):
    inside = []

    def node(state, runtime):
        inside.append(current_invocation())
        return {"n": runtime.effect("pay", lambda: len(MockModel("Hi").invoke("Hi").text))}

    invoke(graph_of(graph_of(node, name="inner"), checkpointer=InMemorySaver()), {}, THREAD)
    paths = ["g/a/inner/a/pay/mock", "g/a/inner/a/pay", "g/a/inner/a", "g/a/inner", "g/a", "g"]
    assert seen.outline() == [f"{path} done" for path in paths]
    assert [each.stage for each in seen.ends()] == ["model", "effect", "node", "run", "node", "run"]
    assert {each.thread for each in seen} == {"t"}
    assert (inside[0].id, seen.ends("effect")[0].output) == (seen.ends("node")[0].id, 2)


def test_parallel_nodes_keep_their_own_children(invoke, seen):
    builder, barrier = StateGraph(State), threading.Barrier(2)

    def node(name):
        def work(state):
            barrier.wait(30)
            MockModel(name=f"of_{name}").invoke("Hi")

        return work

    for name in "ab":
        builder.add_node(name, node(name)).add_edge(START, name)
    invoke(builder.compile(name="g"), {})
    assert {"g/a/of_a done", "g/b/of_b done"} < set(seen.outline())


def test_a_failure_reaches_the_node_and_the_run(invoke, seen):
    with pytest.raises(ZeroDivisionError) as caught:
        invoke(graph_of(lambda state: 1 / 0), {})
    assert seen.outline() == ["g/a failed", "g failed"]
    assert [each.error for each in seen.ends()] == [caught.value] * 2


def test_each_attempt_of_a_node_is_told_under_one_id(invoke, seen):
    divisors = [0, 1]
    policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=ZeroDivisionError)
    invoke(graph_of(lambda state: {"n": 1 // divisors.pop(0)}, options={"retry_policy": policy}), {})
    assert seen.outline() == ["g/a failed", "g/a done", "g done"]
    first, second = seen.ends("node")
    assert first.id == second.id


def test_a_question_pauses_and_the_resumed_node_keeps_its_id(invoke, seen):
    graph = graph_of(lambda state: {"n": interrupt("How many?")}, checkpointer=InMemorySaver())
    invoke(graph, {}, THREAD)
    assert seen.outline() == ["g/a paused", "g paused"]
    invoke(graph, Command(resume=1), THREAD)
    assert [each.status for each in seen.ends()[2:]] == ["done", "done"]
    assert [len({each.id for each in seen.ends(stage)}) for stage in ("node", "run")] == [1, 2]


def test_a_breakpoint_pauses(invoke, seen):
    invoke(graph_of(lambda state: {}, checkpointer=InMemorySaver(), interrupt_before=["a"]), {}, THREAD)
    assert seen.outline() == ["g paused"]


def test_a_command_to_the_parent_is_no_failure(invoke, seen):
    invoke(graph_of(graph_of(lambda state: Command(graph=Command.PARENT, update={"n": 1}), name="in")), {})
    assert {each.status for each in seen.ends()} == {"done"}


async def test_cancelling_a_run_ends_all_that_is_in_it(seen):
    model = MockModel(Delay(3600))

    async def node(state):
        await model.ainvoke("Hi")

    with observe(seen):
        task = asyncio.ensure_future(graph_of(node).ainvoke({}))
    while not model.requests:
        await asyncio.sleep(0.005)
    task.cancel()
    await asyncio.wait([task])
    assert sorted(seen.outline()) == ["g cancelled", "g/a cancelled", "g/a/mock cancelled"]


def test_a_run_leaves_no_trace_in_its_callers_context(seen):
    graph = graph_of(lambda state: {})
    graph.invoke({}, observers=[seen])
    for _ in graph.stream({}, observers=[seen]):
        assert current_invocation() is None
    graph.invoke({})
    assert (current_invocation(), seen.outline()) == (None, ["g/a done", "g done"] * 2)


def test_an_agents_tool_is_told_with_its_call_and_its_result(seen):
    @tool
    def find(key: str):
        raise ToolError("Not found.")

    call = ToolCall(id="1", name="find", args={"key": "k"})
    ChatAgent(MockModel([call, "Sorry."]), tools=[find], observers=[seen]).chat("Find k")
    assert [each.stage for each in seen.ends("model", "tool")] == ["model", "tool", "model"]
    [end] = seen.ends("tool")
    assert (end.status, end.subject, end.input) == ("failed", find, call)
    assert "Not found." in end.output.text


# Delivery


def test_each_observer_is_told_once_however_often_it_is_given():
    first, second, kept = Seen(), Seen(), []
    with observe(first, first, kept.append), observe(second, first, kept.append):
        MockModel().invoke("Hi")
    assert (first.outline(), second.outline(), len(kept)) == (["mock done"], ["mock done"], 2)


def test_a_stuck_observer_holds_up_nobody_and_keeps_its_order(seen):
    class Stuck:
        def __init__(self):
            self.release, self.names = threading.Event(), []

        def tell(self, invocation):
            if invocation.name == "first":
                self.release.wait(60)
            self.names.append(invocation.name)

    stuck = Stuck()
    for name in ("first", "second"):
        with observe(stuck.tell):  # Each time another object, for the same method.
            MockModel(name=name).invoke("Hi")
    assert not flush_observers(0.1)
    stuck.release.set()
    assert flush_observers(30)
    assert stuck.names == ["first", "first", "second", "second"]


def test_an_observer_that_is_too_far_behind_misses_some_and_is_named(caplog):
    release, kept, model = threading.Event(), [], MockModel("Hi")

    def sluggish(invocation):
        kept.append(release.wait(60))

    with observe(sluggish):
        for _ in range(5010):
            model.invoke("Hi")
    release.set()
    assert flush_observers(60)
    assert len(kept) in (10_000, 10_001)
    assert caplog.messages == ["The observer sluggish is too slow, and misses invocations."]


def test_a_broken_observer_harms_nobody_and_its_text_is_not_logged(seen, caplog):
    def broken(invocation):
        raise SystemExit("secret")

    with observe(broken, seen):
        MockModel().invoke("Hi")
    assert seen.outline() == ["mock done"]
    assert caplog.messages == ["The observer broken raised SystemExit."] * 2


def test_an_async_observer_runs_in_the_senders_context_and_does_not_hear_itself():
    user, heard = contextvars.ContextVar("user"), []

    async def judge(invocation):
        heard.append((user.get(), (await MockModel("Good").ainvoke("Judge it")).text))

    user.set("ada")
    with observe(judge):
        MockModel().invoke("Hi")
    assert flush_observers(30)
    assert heard == [("ada", "Good")] * 2


def test_what_is_no_observer_is_refused():
    with pytest.raises(SettingError, match=r"observers\.build"), observe("log:"):
        pass


def test_the_log_observer_has_ids_but_no_text(caplog):
    caplog.set_level(logging.INFO, "agentcore")
    graph = graph_of(
        lambda state: MockModel(QuotaError("secret")).invoke("secret"), checkpointer=InMemorySaver()
    )
    with observe(default_registry.observers.build("log:")), pytest.raises(QuotaError):
        graph.invoke({}, {"configurable": {"thread_id": "t\n1"}})
    assert flush_observers(30)
    run, node, model, end, *_ = caplog.records
    assert [record.levelname for record in caplog.records] == ["INFO"] * 3 + ["WARNING"] * 3
    assert (run.parent_id, node.parent_id, model.parent_id) == (None, run.invocation_id, node.invocation_id)
    assert (end.stage, end.thread_id, end.exc_info) == ("model", "t\n1", None)
    assert end.message.startswith("'mock' failed with QuotaError after ")
    ids = f"invocation_id={end.invocation_id!r} parent_id={node.invocation_id!r}"
    assert end.message.endswith(f"stage='model' {ids} thread_id='t\\n1'")
    assert "secret" not in caplog.text
