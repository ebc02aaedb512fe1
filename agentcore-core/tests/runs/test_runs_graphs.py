"""Graphs in the background."""

import asyncio
import operator
import threading
from contextlib import suppress
from typing import Annotated, TypedDict

import pytest

from agentcore import (
    END,
    START,
    Command,
    OutcomeUnknownError,
    ResumeError,
    SettingError,
    StateGraph,
    ThreadBusyError,
)
from agentcore.func import entrypoint
from agentcore.runs import Chunk, Runner, Step
from agentcore.types import Reconciled, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


def chain(saver, *nodes, name="chain", **options):
    builder = StateGraph(Log).add_sequence(nodes).add_edge(START, nodes[0].__name__)
    return builder.add_edge(nodes[-1].__name__, END).compile(saver, name=name, **options)


def first(state, writer):
    writer("working")
    return {"log": ["first"]}


def last(state):
    return {"log": [f"last after {state['log'][-1]}"]}


async def test_steps_are_the_same_live_and_from_the_journal(saver, open_runner):
    graph = chain(saver, first, last)
    runner = await open_runner(graph)
    run = await runner.astart({"log": ["in"]}, thread="t")
    live = [event async for event in runner.afollow(run)]
    stored = [event async for event in (await open_runner(graph, serve=False)).afollow(run)]
    assert live[1].data == Chunk("custom", "working")
    assert [live[0], *live[2:]] == stored
    steps = [event.data for event in stored if isinstance(event.data, Step)]
    assert [step.updates for step in steps] == [
        [],
        [("first", {"log": ["first"]})],
        [("last", {"log": ["last after first"]})],
    ]
    state = graph.get_state({"configurable": {"thread_id": "t"}})
    assert steps[-1].checkpoint_id == state.config["configurable"]["checkpoint_id"]
    assert stored[-1].data.output == state.values


async def test_a_pause_reads_alike_in_any_process_and_a_command_resumes_it(saver, open_runner):
    def ask(state):
        return {"log": [interrupt("Which?")]}

    graph = chain(saver, first, ask)
    runner = await open_runner(graph)
    elsewhere = await open_runner(graph, serve=False)
    run = await runner.astart({"log": []}, thread="t")
    paused = await runner.aresult(run)
    assert paused["__interrupt__"][0].value == "Which?"
    assert await elsewhere.aresult(run) == paused
    resumed = await elsewhere.astart(Command(resume="this"), thread="t")
    assert await elsewhere.aresult(resumed) == {"log": ["first", "this"]}
    assert await elsewhere.aresult(run) == paused


async def test_steering_updates_the_state_before_the_next_step(saver, open_runner, gate):
    async def slow(state):
        await gate.wait()
        return {"log": ["slow"]}

    runner = await open_runner(chain(saver, slow, last))
    run = await runner.astart({"log": []}, thread="t")
    await gate.reached.wait()
    await runner.astart({"log": ["news"]}, thread="t", if_busy="steer")
    gate.opened.set()
    assert await runner.aresult(run) == {"log": ["slow", "news", "last after news"]}


async def test_a_stop_lets_an_effect_finish_and_starts_no_other(saver, open_runner, gate, paid):
    async def pay(state, runtime):
        async def send(name):
            await gate.wait()
            paid.append(name)

        await runtime.aeffect("one", lambda: send("one"))
        await runtime.aeffect("two", lambda: send("two"))

    runner = await open_runner(chain(saver, pay))
    run = await runner.astart({"log": []}, thread="t")
    await gate.reached.wait()
    await runner.astop(run)
    gate.opened.set()
    await runner.aresult(run)
    assert paid == ["one"]
    assert saver.read_thread("t").unknown_effects == ()
    await runner.aresult(await runner.astart({"log": []}, thread="t"))
    assert paid == ["one", "two"]


async def test_an_entrypoint_runs_too(saver, open_runner):
    @entrypoint(checkpointer=saver)
    def double(number):
        return 2 * number

    runner = await open_runner(double, name="double")
    run = await runner.astart(21)
    assert await runner.aresult(run) == 42
    assert await (await open_runner(double, name="double", serve=False)).aresult(run) == 42


async def test_what_may_be_a_key_is_not_stored_and_its_run_fails_without_it(saver, open_runner):
    def read(state, config):
        return {"log": [len(config["configurable"]["api_key"])]}

    graph = chain(saver, read)
    runner = await open_runner(graph)
    config = {"configurable": {"api_key": "sk-secret"}}
    assert await runner.aresult(await runner.astart({"log": []}, config=config)) == {"log": [9]}
    lost = await runner.astart({"log": []}, config=config, delay=0.3)
    names = [info.id for info in saver.find_threads()]
    assert not any(b"sk-secret" in record.body for name in names for record in saver.read_records(name))
    kept = await runner.astart({"log": []}, config=config, keep_config=True, delay=0.3)
    await runner.aclose()
    successor = await open_runner(graph)
    with pytest.raises(ResumeError, match="keep_config"):
        await successor.aresult(lost)
    assert await successor.aresult(kept) == {"log": [9]}


async def test_a_run_with_a_context_is_left_to_the_process_that_has_it(saver, open_runner, gate):
    async def read(state, runtime):
        await gate.wait()
        return {"log": [runtime.context]}

    graph = chain(saver, read)
    one, other = [await open_runner(graph, context_for=lambda user: f"for {user}") for _ in range(2)]
    await one.astart({"log": []}, thread="t", user="bob")
    second = await other.astart({"log": []}, thread="t", context="own")
    gate.opened.set()
    assert await one.aresult(second) == {"log": ["for bob", "own"]}


@pytest.mark.parametrize(
    ("options", "problem"), [({"name": None}, "name of its own"), ({"saver": None}, "checkpointer")]
)
def test_a_graph_needs_a_checkpointer_and_a_name(saver, options, problem):
    graph = chain(options.get("saver", saver), first, name=options.get("name", "chain"))
    with pytest.raises(SettingError, match=problem):
        Runner(graph)


async def test_another_process_gets_a_running_nodes_chunks(saver, open_runner, gate):
    async def work(state, writer):
        writer({"done": 1})
        writer(lambda: "A function cannot be stored.")
        await gate.wait()

    graph = chain(saver, work)
    run = await (await open_runner(graph)).astart({"log": []})
    chunks = []
    async for event in (await open_runner(graph, serve=False)).afollow(run):
        if isinstance(event.data, Chunk):
            chunks.append(event.data)
            gate.opened.set()
    assert chunks == [Chunk("custom", {"done": 1})]


async def test_steering_writes_only_what_the_input_schema_takes(saver, open_runner, gate):
    class Account(Log):
        is_admin: bool

    async def slow(state):
        await gate.wait()

    builder = StateGraph(Account, input_schema=Log).add_sequence([slow, last]).add_edge(START, "slow")
    runner = await open_runner(builder.compile(saver, name="account"))
    run = await runner.astart({"log": []}, thread="t")
    await gate.reached.wait()
    await runner.astart({"log": ["news"], "is_admin": True}, thread="t", if_busy="steer")
    gate.opened.set()
    assert await runner.aresult(run) == {"log": ["news", "last after news"]}


@pytest.mark.parametrize("blocks", [False, True])
async def test_after_a_stop_only_effects_inside_a_running_one_start(saver, open_runner, gate, paid, blocks):
    has_stopped = threading.Event()

    async def running(state, runtime):
        async def pay():
            await gate.wait()
            await runtime.aeffect("inner", lambda: asyncio.sleep(0, paid.append("inner")))

        await runtime.aeffect("outer", pay)

    async def beside(state, runtime):
        await asyncio.to_thread(has_stopped.wait)
        await runtime.aeffect("beside", lambda: asyncio.sleep(0, paid.append("beside")))

    def blocking_beside(state, runtime):
        has_stopped.wait()
        runtime.effect("beside", lambda: paid.append("beside"))

    builder = StateGraph(Log).add_node(running).add_node("beside", blocking_beside if blocks else beside)
    builder.add_edge(START, "running").add_edge(START, "beside")
    runner = await open_runner(builder.compile(saver, name="branches"))
    run = await runner.astart({"log": []}, thread="t")
    await gate.reached.wait()
    await runner.astop(run)
    has_stopped.set()
    await asyncio.sleep(0.1)
    gate.opened.set()
    await runner.aresult(run)
    assert paid == ["inner"]
    assert saver.read_thread("t").unknown_effects == ()


async def test_an_entrypoint_can_be_stopped(saver, open_runner, gate):
    @entrypoint(checkpointer=saver)
    async def endless(number):
        await gate.wait()

    runner = await open_runner(endless, name="endless")
    run = await runner.astart(1, thread="t")
    await gate.reached.wait()
    await runner.aresult(await runner.astop(run))
    assert (await runner.aget("t", run.id)).status == "stopped"


async def test_a_new_input_waits_until_an_unknown_effect_is_settled(saver, open_runner, paid):
    def pay(state, runtime):
        def send():
            paid.append(state["log"][-1])
            if len(paid) == 1:
                raise OutcomeUnknownError("The bank gave no answer.")

        runtime.effect("pay", send)

    runner = await open_runner(chain(saver, pay))
    with suppress(OutcomeUnknownError):
        await runner.aresult(await runner.astart({"log": ["a"]}, thread="t"))
    second = await runner.astart({"log": ["b"]}, thread="t")
    while (await runner.aget("t", second.id)).due_at == second.due_at:
        await asyncio.sleep(0.01)
    assert paid == ["a"]
    await runner.aresult(await runner.astart(None, thread="t"))
    await runner.astart(Command(resume=Reconciled(done=True)), thread="t")
    await runner.aresult(second)
    assert paid == ["a", "b"]


async def test_a_node_that_finds_another_thread_busy_fails_its_run(saver, open_runner):
    def start_elsewhere(state):
        raise ThreadBusyError("The other thread is busy.")

    runner = await open_runner(chain(saver, start_elsewhere))
    with pytest.raises(ThreadBusyError):
        await runner.aresult(await runner.astart({"log": []}))
