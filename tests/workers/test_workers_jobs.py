"""What the core promises any runtime: callers, workers and controls that meet only in the database."""

import asyncio
import operator
import threading
from dataclasses import replace
from typing import Annotated, TypedDict

import pytest

from agentcore import ChatAgent, Middleware, ToolCall, ToolContext, Toolset, workers
from agentcore._journal.log.storage import relay_of
from agentcore._workers import planning
from agentcore.chat_state import PENDING_LABEL
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import (
    GraphRecursionError,
    InvalidUpdateError,
    ResumeError,
    ThreadBusyError,
    UnstorableValueError,
    WorkerError,
)
from agentcore.func import entrypoint, task
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel
from agentcore.types import Command, Send, interrupt

from ..durability import shop
from . import app
from .threads import ThreadRuntime

THREAD = {"configurable": {"thread_id": "t"}}


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]


class ByHand(workers.GraphRuntime):
    """Leaves the job for the test to work on."""

    def submit(self, job):
        self.job = job

    def is_running(self, graph_name, thread):
        return True

    def cancel(self, graph_name, thread):
        pass

    def plan(self, graph):
        step = asyncio.run(workers.plan(graph, self.job))
        self.job = replace(self.job, checkpoint=step.checkpoint)
        return step

    def perform(self, graph, task):
        asyncio.run(workers.perform(graph, self.job, task))


@pytest.fixture
def saver(tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        yield saver


@pytest.fixture
def runtime(saver):
    yield (runtime := ThreadRuntime(stutters=True))
    runtime.join()


def one_node(node, saver, schema=Log, **options):
    return StateGraph(schema).add_node("node", node).add_edge(START, "node").compile(saver, **options)


def test_the_shop_pays_each_order_once(tmp_path, saver, runtime):
    world = shop.World(tmp_path)
    assert shop.carry_on(world, runtime.serve(shop.build(world, saver))) == shop.FINAL_STATE
    assert world.payments() == sorted(shop.PAYMENTS)
    assert threading.get_ident() not in {event.worker for event in world.events()}
    assert saver.verify("t")


def test_a_thread_that_ran_on_workers_replays_and_goes_on_locally(saver, runtime):
    graph = runtime.serve(
        one_node(lambda state, runtime: {"log": [runtime.effect("roll", lambda: 4)]}, saver)
    )
    details = graph.invoke_with_metadata({}, THREAD)
    local = graph.with_runtime(None)
    assert details["proof"] == local.invoke_with_metadata({}, {"configurable": {"thread_id": "u"}})["proof"]
    assert [event["node_name"] for event in details["trace"]] == ["node"]
    assert local.replay(THREAD).departure is None
    assert local.invoke({}, THREAD) == {"log": [4, 4]}


def test_an_entrypoint_keeps_its_finished_tasks(saver, runtime):
    calls = []

    @task
    def double(number):
        calls.append(number)
        return 2 * number

    @entrypoint(checkpointer=saver)
    def main(number):
        return double(number).result() + interrupt("More?")

    graph = runtime.serve(main)
    assert graph.invoke(2, THREAD)["__interrupt__"][0].value == "More?"
    assert (graph.invoke(Command(resume=1), THREAD), calls) == (5, [2])


def test_a_stream_can_be_resumed_from_inside_its_loop(saver, runtime):
    graph = runtime.serve(one_node(lambda state: {"log": [interrupt("Go?")]}, saver))
    states = [graph.invoke(Command(resume="yes"), THREAD) for chunk in graph.stream({}, THREAD)]
    assert states == [{"log": ["yes"]}]


def test_an_answer_given_at_a_breakpoint_reaches_the_question(saver, runtime):
    graph = runtime.serve(
        one_node(lambda state: {"log": [interrupt("Go?")]}, saver, interrupt_before=["node"])
    )
    assert graph.invoke({"log": []}, THREAD) == {"log": []}
    assert graph.invoke(Command(resume="early"), THREAD) == {"log": ["early"]}


def test_a_step_wider_than_the_limit_comes_in_parts(saver, monkeypatch):
    monkeypatch.setattr(planning, "MAX_TASKS", 2)
    builder = StateGraph(Log).add_node("echo", lambda number: {"log": [number]})
    graph = builder.add_conditional_edges(START, lambda state: [Send("echo", n) for n in range(5)]).compile(
        saver
    )
    (hand := ByHand()).start(graph, {}, THREAD)
    sizes = []
    while (step := hand.plan(graph)).tasks:
        sizes.append(len(step.tasks))
        for each in reversed(step.tasks):
            hand.perform(graph, each)
    assert (sizes, step.status) == ([2, 2, 1], "finished")
    assert graph.get_state(THREAD).values == {"log": [0, 1, 2, 3, 4]}


def test_the_recursion_limit_counts_across_workers(saver, runtime):
    graph = runtime.serve(one_node(lambda state: Command(update={"log": [1]}, goto="node"), saver))
    with pytest.raises(GraphRecursionError):
        graph.invoke({}, {**THREAD, "recursion_limit": 3})
    assert graph.get_state(THREAD).values == {"log": [1, 1, 1]}


def test_a_node_whose_write_the_reducer_refuses_runs_again(saver, runtime):
    writes = iter(["no list", ["a list"]])
    graph = runtime.serve(one_node(lambda state: {"log": next(writes)}, saver))
    with pytest.raises(TypeError, match="concatenate"):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD) == {"log": ["a list"]}


@pytest.mark.parametrize(
    ("node", "error", "message"),
    [
        (lambda state: {"log": [object()]}, UnstorableValueError, "'log'"),
        (lambda state, writer: writer(object()), UnstorableValueError, "'custom' chunk cannot be sent"),
        (lambda state: Command(graph=Command.PARENT), InvalidUpdateError, "no parent"),
        (lambda state: exit(3), WorkerError, "SystemExit"),
    ],
)
def test_what_cannot_work_fails_the_run_with_its_cause(saver, runtime, node, error, message):
    with pytest.raises(error, match=message):
        [*runtime.serve(one_node(node, saver)).stream({}, THREAD, stream_mode="custom")]
    assert saver.get_thread("t").status == "failed"


def test_a_dispatched_thread_is_written_by_nobody_else_until_it_is_reclaimed(saver):
    graph = one_node(lambda state: {"log": ["ran"]}, saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    (only,) = hand.plan(graph).tasks
    assert [info.status for info in saver.list_threads()] == ["dispatched"]
    for write in (
        lambda: graph.invoke(None, THREAD),
        lambda: graph.with_runtime(hand).invoke({}, THREAD),
        lambda: graph.update_state(THREAD, {"log": ["edit"]}),
        lambda: saver.delete_thread("t"),
    ):
        with pytest.raises(ThreadBusyError, match="reclaim_thread"):
            write()
    saver.reclaim_thread("t")
    hand.perform(graph, only)
    assert hand.plan(graph).status == "stopped"
    assert graph.invoke(None, THREAD) == {"log": ["ran"]}


@pytest.mark.parametrize("rival", ["another worker", "a local run"])
def test_a_worker_that_lost_its_task_starts_no_effect(saver, rival):
    payments, entered, woken = [], threading.Event(), threading.Event()

    def pay(state, runtime):
        if not entered.is_set():
            entered.set()
            woken.wait()
        runtime.effect("pay", lambda: payments.append(1))
        return {"log": ["paid"]}

    graph = one_node(pay, saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    (only,) = hand.plan(graph).tasks
    (straggler := threading.Thread(target=hand.perform, args=(graph, only))).start()
    entered.wait()
    if rival == "another worker":
        hand.perform(graph, only)
    else:
        saver.reclaim_thread("t")
        graph.invoke(None, THREAD)
    woken.set()
    straggler.join()
    assert (hand.plan(graph).status, payments) == ("finished", [1])
    assert graph.get_state(THREAD).values == {"log": ["paid"]}


def test_a_context_is_sealed_on_its_way_and_gone_at_the_end(tmp_path, saver):
    heard = []
    graph = one_node(
        lambda state, runtime, config: heard.append((runtime.context, config["configurable"]["api_key"])),
        saver,
    )
    config = {"configurable": {"thread_id": "t", "api_key": "sk-in-the-config"}}
    (hand := ByHand()).start(graph, {}, config, context={"token": "sk-in-the-context"})
    hand.perform(graph, *hand.plan(graph).tasks)
    assert not any(b"sk-in-the" in path.read_bytes() for path in tmp_path.glob("db-wal"))
    assert hand.job.key not in repr(hand.job)
    assert hand.plan(graph).status == "finished"
    assert heard == [({"token": "sk-in-the-context"}, "sk-in-the-config")]
    assert saver.last_record(relay_of("t")) is None


def test_what_cannot_travel_is_refused_before_anything_is_stored(saver, runtime):
    graph = runtime.serve(one_node(lambda state: None, saver))
    with pytest.raises(UnstorableValueError, match="'context' cannot be sent to a worker"):
        graph.invoke({}, THREAD, context=threading.Lock())
    with pytest.raises(ResumeError, match="is empty"):
        graph.invoke(Command(resume="yes"), THREAD)
    assert saver.get_thread("t") is None


@pytest.mark.parametrize("make_saver", [lambda: None, InMemorySaver, lambda: SqliteSaver(":memory:")])
def test_a_runtime_needs_a_shared_checkpointer(make_saver):
    with pytest.raises(ValueError, match="SQLite file on one machine, or PostgreSQL"):
        one_node(lambda state: None, make_saver(), runtime=ByHand())


def test_as_a_subgraph_a_graph_runs_where_its_caller_does(saver):
    inner = one_node(lambda state: {"log": ["inner"]}, saver, runtime=ByHand())
    assert one_node(inner, saver).invoke({}, THREAD) == {"log": ["inner"]}


def clerk(saver, runtime, **options):
    agent = ChatAgent(
        app.Clerk(), tools=[app.refund, app.stumble], checkpointer=saver, runtime=runtime, **options
    )
    runtime.serve(agent.graph)
    return agent


def test_on_workers_an_agent_has_its_store_and_the_threads_user(saver, runtime):
    def whoami(call: ToolContext) -> str:
        return call.store.get(("names",), call.user).value["name"]

    model = MockModel([ToolCall(id="c", name="whoami", args={}), "Done."])
    tools = Toolset([whoami], instructions=lambda turn: f"You speak to {turn.user}.")
    agent = ChatAgent(model, tools=tools, checkpointer=saver, store="memory:", runtime=runtime)
    agent.store.put(("names",), "ada", {"name": "Ada"})
    runtime.serve(agent.graph)
    agent.chat("Who am I?", thread="t", user="ada")
    first, *_, last = model.requests[-1].messages
    assert (first.text, last.text) == ("You speak to ada.", "Ada")


def test_an_agents_caller_learns_of_its_tools_errors(saver, runtime):
    reply = clerk(saver, runtime).chat("stumble")
    assert [repr(error) for error in reply.errors] == ["KeyError('no such order')"]
    assert [*saver.list_threads()] == []


def test_an_agent_regenerates_and_withdraws_as_it_does_locally(saver, runtime, tmp_path):
    agent = clerk(saver, runtime)
    for each, thread in ((agent, "remote"), (agent.variant(), "local")):
        assert each.chat("refund", thread=thread).pending
        each.chat("stumble", thread=thread)
        each.regenerate(thread)
    remote, local = ([(m.role, m.text) for m in agent.history(thread)] for thread in ("remote", "local"))
    assert remote == local
    assert len(remote) == 7


def test_an_agent_sets_a_call_aside_and_asks_its_client_as_it_does_locally(saver, runtime, tmp_path):
    agent = clerk(saver, runtime)
    customer = {"thread": "t", "context": str(tmp_path), "may_approve": False}
    [approval] = agent.chat("refund", **customer).pending
    [question] = agent.chat("paint", client_tools=[{"name": "paint"}], **customer).interrupts
    assert agent.chat(Command(resume={question.id: "red"}), **customer).text == "Done: red"
    assert agent.list_pending() == [approval]

    assert agent.approve(approval, context=str(tmp_path)).text == "Done: refunded"
    assert len(app.Folder(tmp_path).lines("payments")) == 1
    assert saver.get_thread("t").metadata[PENDING_LABEL] is False


def test_an_error_of_middleware_ends_the_turn(saver, runtime):
    class Broken(Middleware):
        def around_tool(self, call, turn, proceed):
            raise LookupError("no policy")

    with pytest.raises(LookupError, match="no policy"):
        clerk(saver, runtime, middleware=[Broken()]).chat("stumble", thread="t")
