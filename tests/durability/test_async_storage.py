"""An async run waits for its storage without blocking the event loop, and keeps every promise."""

import asyncio
import operator
import sqlite3
import threading
from contextlib import closing, contextmanager, suppress
from typing import Annotated, TypedDict

import psycopg
import pytest

from agentcore import ChatAgent, ToolCall, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError, ThreadBusyError
from agentcore.func import entrypoint, task
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel
from agentcore.types import Command, interrupt
from agentcore_postgres import PostgresSaver

THREAD = {"configurable": {"thread_id": "t"}}
METHODS = (
    *("append_records", "replace_records", "last_record", "read_records", "put_thread", "get_thread"),
    *("try_lock", "unlock", "read_heads", "lock_heads", "commit_together", "unlock_all"),
)


class OwnSaver(InMemorySaver):
    """A checkpointer as the first release's contract had it, which may wait in any method."""

    put_thread_flushes = False

    def append_records(self, thread, records, *, durable):
        return super().append_records(thread, records, durable=durable)


class Steps(TypedDict):
    steps: Annotated[list, operator.add]


@pytest.fixture(params=["sqlite", "postgres", "own"])
def saver(request, tmp_path):
    openers = {
        "sqlite": lambda: SqliteSaver(tmp_path / "threads.db"),
        "postgres": lambda: PostgresSaver(request.getfixturevalue("postgres_url")),
        "own": OwnSaver,
    }
    with openers[request.param]() as saver:
        yield saver


@contextmanager
def kept_off_the_loop(saver):
    on_the_loop = []

    def note(name):
        if asyncio._get_running_loop():
            on_the_loop.append(name)

    def watched(name, method):
        return lambda *arguments, **keywords: note(name) or method(*arguments, **keywords)

    def scan_lazily(*arguments, scan=saver.scan_records):
        note("scan_records")
        for record in scan(*arguments):
            yield record
            note("scan_records")

    for name in METHODS:
        setattr(saver, name, watched(name, getattr(saver, name)))
    saver.scan_records = scan_lazily
    yield
    assert on_the_loop == []


def shop(saver, paid, while_paying=None, **options):
    async def pay(order: int) -> str:
        """Pay an order."""
        paid.append(order)
        if while_paying:
            await while_paying()
        return "Paid."

    def pays_once(request):
        if request.messages[-1].role == "user":
            return ToolCall(id=f"call{len(request.messages)}", name="pay", args={"order": 17})
        return request.messages[-1].text

    return ChatAgent(MockModel(pays_once), tools=[tool(pay, **options)], checkpointer=saver)


def chain(saver, *nodes):
    builder = StateGraph(Steps).add_sequence([(f"node{place}", node) for place, node in enumerate(nodes)])
    return builder.add_edge(START, "node0").compile(saver)


async def test_no_async_method_of_an_agent_calls_the_checkpointer_on_the_loop(saver):
    paid = []
    agent = shop(saver, paid, approve=True, once_per=lambda order: order)
    with kept_off_the_loop(saver):
        await agent.achat("Pay.", thread="t", request_id="first")
        [approval] = await agent.apending("t")
        reply = await agent.aapprove(approval.id, thread="t")
        assert (await agent.achat("Pay.", thread="t", request_id="first")).text == reply.text
        assert [event async for event in agent.astream("Pay again.", thread="t")][-1].pending == ()
        await agent.aregenerate("t")
        assert (len(await agent.ahistory("t")), await agent.aunknown("t")) == (8, ())
        [standalone] = (await agent.achat("Pay.")).pending
        await agent.areject(standalone)
    assert paid == [17]


async def test_no_async_method_of_a_graph_calls_the_checkpointer_on_the_loop(saver):
    async def ask(state, runtime):
        runtime.now()
        return {"steps": [interrupt("Go on?")]}

    graph = chain(saver, chain(None, ask), lambda state: {"steps": ["blocking"]})
    with kept_off_the_loop(saver):
        await graph.ainvoke({"steps": []}, THREAD)
        assert (await graph.aget_state(THREAD, subgraphs=True)).tasks[0].state.next == ("node0",)
        assert [chunk async for chunk in graph.astream(Command(resume="yes"), THREAD)]
        assert (await graph.areplay(THREAD)).departure is None
        await graph.aupdate_state(THREAD, {"steps": ["edited"]})
        history = [snapshot async for snapshot in graph.aget_state_history(THREAD)]
        assert history[0].values == {"steps": ["yes", "blocking", "edited"]}
        assert (await saver.aget_tuple(THREAD)).config == history[0].config
        assert [found async for found in saver.alist(THREAD)]
        await saver.adelete_thread("t")
        assert await saver.aget(THREAD) is None


async def test_an_async_workflow_keeps_its_tasks_off_the_loop(saver):
    @task(safe_to_repeat=False)
    async def double(number):
        return 2 * number

    @entrypoint(checkpointer=saver)
    async def workflow(numbers):
        return await asyncio.gather(*map(double, numbers))

    with kept_off_the_loop(saver):
        assert await workflow.ainvoke([1, 2, 3], THREAD) == [2, 4, 6]


async def test_a_step_an_intent_and_a_result_are_stored_before_what_follows_them(saver):
    def effects():
        return [effect.status for effect in saver.read_effects("t")]

    async def first(state):
        return {"steps": ["first"]}

    async def pay():
        return effects()

    async def second(state, runtime):
        stored = saver.read_thread("t").values["steps"]
        return {"steps": [stored, await runtime.aeffect("pay", pay), effects()]}

    def blocking(state, runtime):
        return {"steps": [runtime.effect("pay", effects), effects()]}

    state = await chain(saver, first, second, blocking).ainvoke({"steps": []}, THREAD)

    assert state["steps"][1:] == [["first"], ["running"], ["done"], ["done", "running"], ["done", "done"]]
    assert saver.read_thread("t").status == "finished"


async def test_a_chunk_tells_only_of_what_is_stored(saver):
    graph = chain(saver, lambda state: {"steps": [1]}, lambda state: {"steps": [2]})
    async for values in graph.astream({"steps": [0]}, THREAD, stream_mode="values"):
        assert saver.read_thread("t").values == values


async def test_many_chats_share_their_commits(tmp_path):
    saver, sizes, paid = SqliteSaver(tmp_path / "threads.db"), [], []
    commit, all_are_paying = saver.commit_together, threading.Event()

    def commit_slowly(commits):
        if len(paid) == 100:  # The first result waits here until the others have queued up.
            all_are_paying.wait()
        sizes.append(len(commits))
        return commit(commits)

    async def wait_for_the_others():
        while len(paid) < 100:
            await asyncio.sleep(0.001)
        asyncio.get_running_loop().call_later(0.05, all_are_paying.set)

    saver.commit_together = commit_slowly
    agent = shop(saver, paid, wait_for_the_others)
    replies = await asyncio.gather(*(agent.achat("Pay.", thread=str(number)) for number in range(100)))

    assert {reply.text for reply in replies} == {"Paid."}
    assert max(sizes) >= 50
    assert {saver.verify(str(number)).records for number in range(100)} == {9}


async def test_a_stale_writer_fails_alone(saver):
    everyone = asyncio.Event()
    arrived = []

    async def node(state, config):
        thread = config["configurable"]["thread_id"]
        if thread == "stale":
            last = saver.last_record(thread)
            assert saver.append_records(thread, [last._replace(sequence=last.sequence + 1)], durable=False)
        arrived.append(thread)
        if len(arrived) == 3:
            everyone.set()
        await everyone.wait()
        return {"steps": [thread]}

    configs = [{"configurable": {"thread_id": thread}} for thread in ("a", "stale", "b")]
    first, stale, last = await chain(saver, node).abatch([{}] * 3, configs, return_exceptions=True)

    assert (first, type(stale), last) == ({"steps": ["a"]}, ThreadBusyError, {"steps": ["b"]})


async def test_an_intent_that_cannot_be_stored_starts_no_effect_and_frees_the_thread(tmp_path):
    saver, paid = SqliteSaver(tmp_path / "threads.db"), []
    commit = saver.commit_together

    def refuse_intents(commits):
        if any(b"started" in record.body for each in commits for record in each.records):
            raise JournalError("The disk is full.")
        return commit(commits)

    agent = shop(saver, paid)
    saver.commit_together = refuse_intents
    with pytest.raises(JournalError, match="The disk is full"):
        await agent.achat("Pay.", thread="t")
    assert (paid, saver.read_thread("t").status) == ([], "failed")

    del saver.commit_together
    assert ((await agent.achat("Pay.", thread="t")).text, paid) == ("Paid.", [17])


async def test_a_caller_that_leaves_at_any_moment_and_asks_again_pays_once(saver):
    for turns_of_the_loop in range(1000):
        paid, thread = [], f"t{turns_of_the_loop}"
        agent = shop(saver, paid)
        chat = asyncio.ensure_future(agent.achat("Pay.", thread=thread))
        for _ in range(turns_of_the_loop):
            await asyncio.sleep(0.0002)
        chat.cancel()
        with suppress(asyncio.CancelledError):
            await chat
            break

        reply = await agent.achat("Pay.", thread=thread)

        assert (reply.text, reply.unknown, paid) == ("Paid.", (), [17])
    assert turns_of_the_loop > 2


async def test_a_caller_that_leaves_during_the_last_commit_gets_the_same_reply_next_time(tmp_path):
    saver, paid = SqliteSaver(tmp_path / "threads.db"), []
    commit, loop = saver.commit_together, asyncio.get_running_loop()

    def cancel_at_the_end(commits):
        if commits[0].info and commits[0].info.status == "finished" and not chat.done():
            asyncio.run_coroutine_threadsafe(cancel(), loop).result()
        return commit(commits)

    async def cancel():
        chat.cancel()

    saver.commit_together = cancel_at_the_end
    agent = shop(saver, paid)
    chat = asyncio.ensure_future(agent.achat("Pay.", thread="t"))
    with pytest.raises(asyncio.CancelledError):
        await chat

    assert ((await agent.achat("Pay.", thread="t")).text, paid) == ("Paid.", [17])
    assert len(agent.history("t")) == 4


async def test_a_locked_file_delays_no_reader_and_a_timeout_ends_the_wait(tmp_path):
    path, paid = tmp_path / "threads.db", []
    agent = shop(SqliteSaver(path), paid)
    await agent.achat("Pay.", thread="earlier")

    with closing(sqlite3.connect(path, isolation_level=None)) as administrator:
        administrator.execute("BEGIN IMMEDIATE")
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(agent.achat("Pay.", thread="t"), 0.05)
        assert len(await agent.ahistory("earlier")) == 4

    assert ((await agent.achat("Pay.", thread="t")).text, paid) == ("Paid.", [17, 17])


async def test_a_locked_row_delays_only_its_own_thread(postgres_url):
    agent = shop(PostgresSaver(postgres_url), [])
    await agent.achat("Pay.", thread="locked")

    with psycopg.connect(postgres_url) as administrator:
        administrator.execute("SELECT FROM agentcore_threads FOR UPDATE")
        waiting = asyncio.ensure_future(agent.achat("Pay.", thread="locked"))
        others = await asyncio.gather(*(agent.achat("Pay.", thread=str(number)) for number in range(5)))
        assert ({reply.text for reply in others}, waiting.done()) == ({"Paid."}, False)

    assert (await waiting).text == "Paid."


async def test_a_lost_connection_leaves_no_running_payment_unknown(postgres_url):
    paid = []
    is_cut = asyncio.Event()
    agent = shop(PostgresSaver(postgres_url), paid, is_cut.wait)
    chats = asyncio.gather(*(agent.achat("Pay.", thread=str(number)) for number in range(40)))
    while len(paid) < 40:
        await asyncio.sleep(0.01)

    with psycopg.connect(postgres_url) as administrator:
        administrator.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = 'agentcore'"
        )
    is_cut.set()

    assert ({reply.text for reply in await chats}, len(paid)) == ({"Paid."}, 40)


@pytest.mark.parametrize("kind", [SqliteSaver, PostgresSaver])
async def test_a_subclass_sees_every_record_that_it_asks_to(kind, tmp_path, request):
    class Audited(kind):
        def append_records(self, thread, records, *, durable):
            seen.extend(records)
            return super().append_records(thread, records, durable=durable)

    seen = []
    saver = Audited(
        tmp_path / "threads.db" if kind is SqliteSaver else request.getfixturevalue("postgres_url")
    )
    graph = chain(saver, lambda state: {"steps": [1]})
    graph.invoke({}, THREAD)
    await graph.ainvoke({}, THREAD)

    assert seen == list(saver.read_records("t"))
