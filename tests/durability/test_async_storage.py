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
from agentcore.errors import DatabaseLockedError, JournalError, LockLostError, ThreadBusyError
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
    assert {saver.verify(str(number)).records for number in range(100)} == {11}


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


async def test_waits_for_a_locked_file_do_not_add_up(tmp_path, monkeypatch):
    monkeypatch.setattr("agentcore._journal.sqlite.database._BUSY_SECONDS", 0.3)
    monkeypatch.setattr("agentcore._journal.log.queues._MAX_BATCH", 2)
    path, paid, is_locked, waits = tmp_path / "threads.db", [], asyncio.Event(), []
    saver = SqliteSaver(path)
    agent = shop(saver, paid, is_locked.wait)
    chats = [asyncio.ensure_future(agent.achat("Pay.", thread=str(number))) for number in range(12)]
    while len(paid) < 12:
        await asyncio.sleep(0.01)
    commit = saver.commit_together
    saver.commit_together = lambda commits: waits.append(commits) or commit(commits)

    with closing(sqlite3.connect(path, isolation_level=None)) as administrator:
        administrator.execute("BEGIN IMMEDIATE")
        is_locked.set()
        errors = await asyncio.gather(*chats, return_exceptions=True)

    assert {type(error) for error in errors} == {DatabaseLockedError}
    assert "End the other program's transaction" in str(errors[0])
    assert len(waits) <= 2
    assert (len(await agent.aunknown("0")), len(paid)) == (1, 12)


async def test_a_commit_that_fails_does_not_fail_those_queued_behind_it(file_saver, monkeypatch):
    monkeypatch.setattr("agentcore._journal.log.queues._MAX_BATCH", 1)
    commit, is_queued, calls = file_saver.commit_together, threading.Event(), []

    def fail_the_second(commits):
        calls.append(commits)
        is_queued.wait()
        if len(calls) == 2:
            raise JournalError("The disk has failed.")
        return commit(commits)

    file_saver.commit_together = fail_the_second
    agent = shop(file_saver, [])
    chats = [asyncio.ensure_future(agent.achat("Pay.", thread="first"))]
    while not calls:
        await asyncio.sleep(0.01)
    chats += [asyncio.ensure_future(agent.achat("Pay.", thread=str(number))) for number in range(3)]
    while len(file_saver._queues.commits._waiting) < 3:
        await asyncio.sleep(0.01)
    is_queued.set()

    outcomes = await asyncio.gather(*chats, return_exceptions=True)

    assert [str(each) for each in outcomes if isinstance(each, Exception)] == ["The disk has failed."]


async def test_a_locked_table_ends_the_wait_with_the_way_out(postgres_url, monkeypatch):
    monkeypatch.setattr("agentcore_postgres._database._LOCK_WAIT_SECONDS", 0.05)
    agent = shop(PostgresSaver(postgres_url), [])
    with psycopg.connect(postgres_url) as administrator:
        administrator.execute("LOCK agentcore_records IN EXCLUSIVE MODE")
        with pytest.raises(DatabaseLockedError, match="Find it in pg_stat_activity"):
            await agent.achat("Pay.", thread="t")


async def test_leaving_an_agent_closes_it_off_the_loop(tmp_path, monkeypatch):
    closers = []
    monkeypatch.setattr(SqliteSaver, "close", lambda saver: closers.append(threading.current_thread()))
    async with shop(f"sqlite:{tmp_path / 'threads.db'}", []) as agent:
        await agent.achat("Pay.", thread="t")
    [closer] = closers
    assert closer is not threading.current_thread()


@pytest.mark.parametrize("statement", ["pg_try_advisory_lock", "WITH ORDINALITY", "INSERT INTO"])
async def test_a_turn_outlives_three_lost_connections_in_a_row(postgres_url, monkeypatch, statement):
    paid, cuts, execute = [], [], psycopg.RawCursor.execute
    agent = shop(PostgresSaver(postgres_url), paid)

    def cut_and_execute(cursor, query, *arguments, **options):
        if statement in query and len(cuts) < 3:
            cuts.append(cursor.connection.info.backend_pid)
            with psycopg.connect(postgres_url) as administrator:
                administrator.execute("SELECT pg_terminate_backend(%s, 10000)", cuts[-1:])
        return execute(cursor, query, *arguments, **options)

    monkeypatch.setattr(psycopg.RawCursor, "execute", cut_and_execute)
    reply = await agent.achat("Pay.", thread="t")

    assert (reply.text, reply.unknown, paid, len(cuts)) == ("Paid.", (), [17], 3)


async def test_a_write_that_always_loses_its_lock_gives_up(tmp_path):
    class Unlucky(SqliteSaver):
        def append_records(self, thread, records, *, durable):
            raise LockLostError("The connection was lost.")

    saver = Unlucky(tmp_path / "threads.db")
    with pytest.raises(LockLostError):
        await shop(saver, []).achat("Pay.", thread="t")
    assert saver.try_lock("t")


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


@contextmanager
def holding_up(saver, is_held):
    """Holds up the commits that `is_held` picks, and yields a function that waits for the first."""
    commit, may_go_on, is_waiting = saver.commit_together, threading.Event(), threading.Event()

    def commit_later(commits):
        if any(map(is_held, commits)):
            is_waiting.set()
            may_go_on.wait()
        return commit(commits)

    async def reached():
        await asyncio.to_thread(is_waiting.wait)

    saver.commit_together = commit_later
    try:
        yield reached
    finally:
        may_go_on.set()
        del saver.commit_together


def has_record(text):
    return lambda commit: any(text in record.body for record in commit.records)


def finishes(commit):
    return commit.info is not None and commit.info.status == "finished"


async def leave_at(saver, is_held, call):
    """Cancel the call while one of its commits is under way, and then let that through."""
    with holding_up(saver, is_held) as reached:
        running = asyncio.ensure_future(call)
        await reached()
        running.cancel()
        await asyncio.sleep(0.01)
    with pytest.raises(asyncio.CancelledError):
        await running


def till(saver, paid):
    async def pay():
        paid.append(17)
        return "receipt"

    async def node(state, runtime):
        return {"steps": [await runtime.aeffect("pay", pay)]}

    return chain(saver, node)


@pytest.fixture
def file_saver(tmp_path):
    with SqliteSaver(tmp_path / "threads.db") as saver:
        yield saver


@pytest.mark.parametrize("way", ["invoke", "chat"])
async def test_a_caller_that_leaves_at_the_end_twice_in_a_row_pays_once(file_saver, way):
    paid = []
    graph, agent = till(file_saver, paid), shop(file_saver, paid)

    def call():
        return graph.ainvoke({"steps": []}, THREAD) if way == "invoke" else agent.achat("Pay.", thread="t")

    await leave_at(file_saver, finishes, call())
    await leave_at(file_saver, finishes, call())
    await call()

    assert (paid, file_saver.get_thread("t").status) == ([17], "finished")


async def test_a_stream_that_is_left_before_its_last_chunk_pays_once(file_saver):
    paid = []
    graph = till(file_saver, paid)

    async def read():
        return [chunk async for chunk in graph.astream({"steps": []}, THREAD)]

    await leave_at(file_saver, has_record(b"\xa5steps\x91\xa7receipt"), read())
    assert (await graph.ainvoke({"steps": []}, THREAD), paid) == ({"steps": ["receipt"]}, [17])


async def test_closing_a_checkpointer_waits_for_what_a_cancelled_run_has_left(tmp_path):
    paid = []
    with SqliteSaver(tmp_path / "threads.db") as saver, holding_up(saver, finishes) as reached:
        running = asyncio.ensure_future(till(saver, paid).ainvoke({"steps": []}, THREAD))
        await reached()
        running.cancel()
        await asyncio.wait([running])

    with SqliteSaver(tmp_path / "threads.db") as saver:
        assert (await till(saver, paid).ainvoke({"steps": []}, THREAD), paid) == (
            {"steps": ["receipt"]},
            [17],
        )


async def test_a_node_that_gives_up_while_a_result_is_stored_gets_it_on_its_next_try(file_saver):
    paid = []

    async def pay():
        paid.append(17)
        return "receipt"

    async def node(state, runtime):
        with holding_up(file_saver, has_record(b"receipt")) as reached, suppress(asyncio.CancelledError):
            own_task = asyncio.current_task()
            asyncio.ensure_future(reached()).add_done_callback(lambda _: own_task.cancel())
            await runtime.aeffect("pay", pay)
        return {"steps": [await runtime.aeffect("pay", pay)]}

    assert (await chain(file_saver, node).ainvoke({}, THREAD), paid) == ({"steps": ["receipt"]}, [17])


@pytest.mark.parametrize("kind", ["async", "blocking"])
async def test_an_effect_whose_caller_leaves_while_its_intent_is_stored_has_not_happened(file_saver, kind):
    paid = []
    graph = till(file_saver, paid)
    if kind == "blocking":
        graph = chain(
            file_saver, lambda state, runtime: {"steps": [runtime.effect("pay", lambda: paid.append(17))]}
        )

    await leave_at(file_saver, has_record(b"started"), graph.ainvoke({}, THREAD))
    assert paid == []

    assert "__interrupt__" not in await graph.ainvoke(None, THREAD)
    assert paid == [17]


async def test_one_threads_bad_metadata_fails_no_other(file_saver):
    configs = [{"configurable": {"thread_id": str(number)}, "metadata": {"size": 1}} for number in range(10)]
    configs[5]["metadata"]["size"] = 10**5000
    results = await till(file_saver, []).abatch([{}] * 10, configs, return_exceptions=True)
    assert [place for place, result in enumerate(results) if isinstance(result, Exception)] == [5]


async def test_a_lent_connection_to_memory_stays_on_its_own_os_thread():
    with closing(sqlite3.connect(":memory:")) as connection:
        assert await till(SqliteSaver(connection), []).ainvoke({}, THREAD) == {"steps": ["receipt"]}


async def test_a_locked_table_delays_no_other_schema(postgres_url):
    locked, free = (shop(PostgresSaver(postgres_url, schema=name), []) for name in ("locked", "free"))

    with psycopg.connect(postgres_url) as administrator:
        administrator.execute("LOCK locked.agentcore_records IN EXCLUSIVE MODE")
        waiting = asyncio.ensure_future(locked.achat("Pay.", thread="t"))
        assert ((await free.achat("Pay.", thread="t")).text, waiting.done()) == ("Paid.", False)

    assert (await waiting).text == "Paid."
