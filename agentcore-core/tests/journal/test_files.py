import asyncio
import datetime
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import aiosqlite
import pytest

from agentcore import Message
from agentcore._journal.log.records import GENESIS
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.checkpoint.sqlite.aio import AsyncSqliteSaver
from agentcore.errors import JournalError, ThreadBusyError
from agentcore.graph import START, StateGraph
from agentcore.store.sqlite import SqliteStore
from agentcore.types import Command, Send, interrupt

THREAD = {"configurable": {"thread_id": "t"}}


def shop(saver, payments=None):
    """Pauses with a bit of everything in its journal. fixtures/journal-v*.db is its thread at that pause."""

    def pay(state, runtime):
        amount = interrupt("how much?")
        receipt = runtime.effect("pay", lambda: payments.append(amount) or f"paid {amount}")
        return {"receipt": receipt, "mailed": interrupt("mail it?")}

    checkout = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile()
    builder = StateGraph(dict).add_node(
        "greet", lambda state: {"chat": [*state["chat"], Message("ai", "hello " * 30)]}
    )
    builder.add_node("checkout", checkout).add_node("pack", lambda item: {"packed": item})
    builder.add_node("ship", lambda state: {"shipped": True}).add_edge(["greet", "checkout"], "ship")
    builder.add_conditional_edges("greet", lambda _: [Send("checkout", {}), Send("pack", ("tea", 2))])
    return builder.add_edge(START, "greet").compile(saver)


def pause_shop(path):
    with SqliteSaver(path) as saver:
        graph = shop(saver, [])
        graph.invoke({"chat": [Message("user", "hi " * 50)], "day": datetime.date(2026, 1, 2)}, THREAD)
        graph.invoke(Command(resume=5, update={"note": "gift"}), THREAD)
    return path


@pytest.mark.parametrize("version", [1, 2, None])
def test_a_paused_thread_opens_whole_and_goes_on(tmp_path, version):
    fixture, payments = Path(__file__).parent / "fixtures" / f"journal-v{version}.db", []
    with SqliteSaver(shutil.copy(fixture, tmp_path) if version else pause_shop(tmp_path / "db")) as saver:
        graph = shop(saver, payments)
        assert [each.next for each in graph.get_state_history(THREAD)] == [
            ("checkout", "pack"),
            ("greet",),
            (START,),
        ]
        assert [each.value for each in graph.get_state(THREAD).interrupts] == ["mail it?"]
        assert graph.invoke(Command(resume=True), THREAD) == {
            "chat": [Message("user", "hi " * 50), Message("ai", "hello " * 30)],
            "day": datetime.date(2026, 1, 2),
            "note": "gift",
            "receipt": "paid 5",
            "mailed": True,
            "packed": ("tea", 2),
            "shipped": True,
        }
    assert payments == []


def test_each_record_is_chained_to_the_one_before(tmp_path):
    with SqliteSaver(pause_shop(tmp_path / "db")) as saver:
        records = list(saver.read_records("t"))
    assert [record.previous for record in records] == [GENESIS, *(record.digest for record in records[:-1])]
    assert len({record.namespace for record in records}) == 2


def test_a_changed_record_is_an_error_and_never_another_value(tmp_path):
    path = pause_shop(tmp_path / "db")
    path.write_bytes(path.read_bytes().replace(b"hello hello", b"hellO hello"))
    with (
        SqliteSaver(path) as saver,
        pytest.raises(JournalError, match=r"Record \d+ of thread 't' is damaged"),
    ):
        shop(saver).get_state(THREAD)


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        (lambda path: path.write_text("name,price\n" * 20), "not a database"),
        (lambda path: run_sql(path, "CREATE TABLE orders (id)"), "another program's"),
        (
            lambda path: run_sql(path, "CREATE TABLE checkpoints (id); CREATE TABLE writes (id)"),
            "LangGraph's",
        ),
        (lambda path: run_sql(pause_shop(path), "UPDATE agentcore_formats SET version = 99"), "format 99"),
    ],
)
def test_a_file_that_is_not_ours_to_write_is_refused_untouched(tmp_path, prepare, cause):
    prepare(path := tmp_path / "db")
    before = path.read_bytes()
    with pytest.raises(JournalError, match=cause):
        SqliteSaver(path)
    assert path.read_bytes() == before


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(JournalError, match=r"nowhere.*No such file"):
        SqliteSaver(tmp_path / "nowhere" / "db")


def test_files_are_private_to_their_owner(tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        shop(saver).invoke({"chat": []}, THREAD)
        assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}


async def test_langgraphs_constructors_work(tmp_path):
    run_sql(tmp_path / "app", "CREATE TABLE orders (id)")
    async with (
        aiosqlite.connect(tmp_path / "app") as lent,
        AsyncSqliteSaver.from_conn_string(":memory:") as own,
    ):
        with (
            closing(sqlite3.connect(tmp_path / "other")) as on_disk,
            closing(sqlite3.connect(":memory:", check_same_thread=False)) as in_memory,
        ):
            for saver in (AsyncSqliteSaver(lent), own, SqliteSaver(on_disk), SqliteSaver(in_memory)):
                await shop(saver).ainvoke({"chat": []}, THREAD)
                assert (await saver.aget_tuple(THREAD)).metadata["step"] == 1
                await saver.adelete_thread("t")
                assert [each async for each in saver.alist(None)] == []
                saver.close()


async def test_two_savers_on_one_file_are_one_writer(tmp_path):
    async def wait(state):
        await asyncio.sleep(0)

    builder = StateGraph(dict).add_node(wait).add_edge(START, "wait")
    with SqliteSaver(tmp_path / "db") as first, SqliteSaver(tmp_path / "." / "db") as second:
        runs = (builder.compile(saver).ainvoke({"n": 1}, THREAD) for saver in (first, second))
        accepted, refused = await asyncio.gather(*runs, return_exceptions=True)
    assert accepted == {"n": 1} and isinstance(refused, ThreadBusyError)


@pytest.mark.parametrize("kind", [SqliteSaver, SqliteStore])
@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ann:hunter2@db.invalid/shop",
        Path("postgresql://ann:hunter2@db.invalid/shop"),
        "ann:hunter2@db.invalid",
        "host=db.invalid PASSWORD = hunter2",
    ],
)
def test_a_servers_address_is_refused_without_being_quoted(kind, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(JournalError, match="looks like a server's address") as refusal:
        kind(address)
    assert "hunter2" not in str(refusal.value) and refusal.value.__context__ is None
    assert not [*tmp_path.iterdir()]


def test_a_file_keeps_its_page_size_and_a_new_one_gets_small_pages(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old")) as connection:
        connection.executescript("PRAGMA page_size = 8192; CREATE TABLE orders (id)")
        SqliteSaver(connection).close()
    for name, size in (("old", 8192), ("new", 1024)):
        pause_shop(tmp_path / name)
        with SqliteSaver(tmp_path / name) as saver:
            connection = saver._database.connection
            assert connection.execute("PRAGMA page_size").fetchall() == [(size,)]
            assert connection.execute("PRAGMA wal_autocheckpoint").fetchall() == [((1 << 20) // size,)]


def test_a_turn_scans_only_for_a_state_that_its_process_does_not_have(tmp_path):
    statements = []
    builder = StateGraph(dict).add_node("add", lambda state: {"n": state.get("n", 0) + 1})
    builder.add_edge(START, "add")
    with SqliteSaver(tmp_path / "db") as saver, SqliteSaver(tmp_path / "db") as stranger:
        builder.compile(saver).invoke({"kept": True}, THREAD)
        for each in (saver, stranger):
            each._database.connection.set_trace_callback(statements.append)
        assert builder.compile(saver).invoke({}, THREAD) == {"kept": True, "n": 2}
        assert not any("ORDER BY checkpoint" in statement for statement in statements)
        assert builder.compile(stranger).invoke({}, THREAD) == {"kept": True, "n": 3}
        assert any("ORDER BY checkpoint" in statement for statement in statements)
        assert builder.compile(saver).invoke({}, THREAD) == {"kept": True, "n": 4}


def test_a_record_past_the_limit_of_a_thread_is_refused_and_reaches_no_other(tmp_path):
    with SqliteSaver(pause_shop(tmp_path / "db")) as saver:
        last = saver.last_record("t")
        assert saver.append_records("next", [last], durable=False)
        with pytest.raises(JournalError, match=r"a thread can take 2\*\*32 records"):
            saver.append_records("t", [last._replace(sequence=1 << 32)], durable=False)
        assert saver.last_record("t") == last and list(saver.read_records("next")) == [last]
