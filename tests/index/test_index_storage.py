"""Where the index of threads is kept, and that an erased thread leaves it."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from pathlib import Path

import psycopg
import pytest

from agentcore import ContextWindow, Message, ToolCall
from agentcore._index import indexer
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.thread_index import ThreadIndex
from agentcore.types import interrupt
from agentcore_postgres import PostgresSaver

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED_CHAT = Path(__file__).parents[2] / "agentcore-core/tests/agent/fixtures/chat-v1.db"
ERASE = """
import sys
from agentcore.checkpoint.sqlite import SqliteSaver
with SqliteSaver(sys.argv[1]) as saver:
    saver.delete_thread("deleted")
    saver.prune_thread("pruned")
assert not any(name.startswith("agentcore._index") or name.endswith("._index") for name in sys.modules)
"""


def tell_secrets(agent):
    """Leaves one secret in a thread's state, and one only in another's history."""
    agent.chat("My password is XYLOGRAPH", thread="deleted", user="ada")
    agent.chat("Mine is QUAGMIRE", thread="pruned")
    for turn in range(6):
        agent.chat(f"Turn {turn} {'and so on ' * 20}", thread="pruned")
    agent.chat("Nothing to hide", thread="kept")


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir()).lower()


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_an_erased_thread_is_no_longer_found_and_its_name_starts_afresh(saver, shop, index, found):
    agent = shop(saver, window=ContextWindow(400))
    tell_secrets(agent)
    assert found(index, "xylograph") + found(index, "quagmire") == ["deleted", "pruned"]

    saver.delete_thread("deleted")
    saver.prune_thread("pruned")
    agent.chat("My password is secret", thread="deleted")

    assert found(index, "xylograph") + found(index, "quagmire") == []
    assert found(index, '"turn 5"') + found(index, "secret") == ["pruned", "deleted"]


def test_an_index_in_memory_shows_no_erased_thread_that_it_has_yet_to_drop(shop, found, monkeypatch):
    saver = InMemorySaver()
    index = ThreadIndex(saver)
    for thread in "abcdefghij":
        shop(saver).chat("XYLOGRAPH", thread=thread)
    index.catch_up()
    monkeypatch.setattr(indexer, "_NEWEST", 2)  # So that only a sweep would come upon the old ones.
    for thread in "klm":
        shop(saver).chat("Hello", thread=thread)
    for thread in "abcdefghij":
        saver.delete_thread(thread)
    monkeypatch.setattr(indexer.Indexer, "_sweep", lambda self: None)

    assert found(index, "xylograph", limit=1) == []


def test_a_thread_that_is_erased_while_it_is_read_is_not_stored(saver, shop, index, found, monkeypatch):
    shop(saver).chat("My password is XYLOGRAPH", thread="t")
    read_update = indexer.read_update

    def read_and_erase(*arguments):
        update = read_update(*arguments)
        saver.delete_thread("t")
        return update

    monkeypatch.setattr(indexer, "read_update", read_and_erase)
    index.version()
    monkeypatch.undo()

    if tables := saver.open_index():
        assert tables.fetch("SELECT count(*) FROM $schema.agentcore_index_threads") == [(0,)]
    assert found(index, "xylograph") == []


def test_another_process_erases_a_threads_words_from_the_file(tmp_path, shop, found):
    path = tmp_path / "shop.db"
    with SqliteSaver(path) as saver:
        agent = shop(saver, window=ContextWindow(400))
        for number in range(70):  # So that each of the index's tables has other threads too.
            agent.chat(f"Neighbour {number}", thread=str(number))
        tell_secrets(agent)
        assert sql(path, "SELECT name FROM sqlite_master WHERE name LIKE '%index%'") == []
        ThreadIndex(saver).catch_up()
        assert found(ThreadIndex(saver), "xylograph") == ["deleted"]

        subprocess.run([sys.executable, "-c", ERASE, path], check=True, timeout=60)

        # FTS5 stores a word without the letters that it shares with the one before.
        assert b"lograph" not in on_disk(tmp_path) and b"agmire" not in on_disk(tmp_path)
        assert found(ThreadIndex(saver), "hide") == ["kept"]


def test_on_postgres_a_role_with_no_right_to_the_index_erases_from_it(postgres_url, shop, found):
    role = f"app_{abs(hash(postgres_url))}"
    with PostgresSaver(postgres_url) as saver, psycopg.connect(postgres_url, autocommit=True) as admin:
        tell_secrets(shop(saver, window=ContextWindow(400)))
        admin.execute(f"CREATE ROLE {role}; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
        ThreadIndex(saver).catch_up()

        with PostgresSaver(f"{postgres_url}&options=-crole%3D{role}") as app:
            app.delete_thread("deleted")
            app.prune_thread("pruned")
            assert found(ThreadIndex(app), "hide") == ["kept"]  # From an index in memory.

        texts = admin.execute("SELECT text FROM agentcore_index_passages").fetchall()
        assert sorted(texts) == [(b"Noted.",), (b"Nothing to hide",), (b"kept\n\nagent",)]


def test_a_dropped_index_is_built_again(saver, shop, index, found):
    shop(saver).chat("Hello", thread="t")
    assert found(index, "hello") == ["t"]

    saver.drop_index()
    saver.drop_index()

    if tables := saver.open_index():
        assert tables.fetch("SELECT part FROM $schema.agentcore_formats") == [("journal",)]
    assert found(index, "hello") == ["t"]


def test_a_read_only_database_is_searched_in_memory(postgres_url, shop, found):
    with PostgresSaver(postgres_url) as saver:
        shop(saver).chat("Hello", thread="t")
    with PostgresSaver(f"{postgres_url}&options=-cdefault_transaction_read_only%3Don") as replica:
        assert found(ThreadIndex(replica), "hello") == ["t"]


def test_searching_the_last_releases_file_leaves_it_as_it_was(tmp_path, found):
    path = Path(shutil.copy(RELEASED_CHAT, tmp_path))
    with SqliteSaver(path) as saver:
        threads = ThreadIndex(saver).search().threads
        assert [each.thread.info.id for each in threads] == [info.id for info in saver.list_threads()]
        assert all(each.thread.opening and not each.thread.is_damaged for each in threads)
    assert path.read_bytes() == RELEASED_CHAT.read_bytes()


def test_a_later_releases_index_is_not_used_and_goes_whole_at_an_erasure(tmp_path, shop, found):
    path = tmp_path / "shop.db"
    with SqliteSaver(path) as saver:
        tell_secrets(shop(saver))
        ThreadIndex(saver).catch_up()
        sql(path, "UPDATE agentcore_formats SET version = 2 WHERE part = 'index'")

        assert found(ThreadIndex(saver), "xylograph") == ["deleted"]
        saver.delete_thread("deleted")
        assert b"lograph" not in on_disk(tmp_path)


def test_a_search_answers_while_another_program_holds_the_write_lock(tmp_path, shop, found, monkeypatch):
    monkeypatch.setattr("agentcore.checkpoint.sqlite._index._BUSY_SECONDS", 0.01)
    with SqliteSaver(tmp_path / "shop.db") as saver, closing(sqlite3.connect(tmp_path / "shop.db")) as other:
        index = ThreadIndex(saver)
        shop(saver).chat("Hello", thread="old")
        index.catch_up()
        shop(saver).chat("Hello", thread="new")

        other.execute("BEGIN IMMEDIATE")
        assert (found(index, "hello"), index.behind) == (["old"], 1)
        other.rollback()
        assert found(index, "hello") == ["new", "old"]


def test_a_damaged_thread_is_marked_and_holds_up_no_other(tmp_path, shop, found):
    path = tmp_path / "shop.db"
    with SqliteSaver(path) as saver:
        for thread in ("sound", "damaged"):
            shop(saver).chat("Hello", thread=thread)
    sql(path, "UPDATE agentcore_records SET body = x'00' WHERE thread = 'damaged' AND sequence = 1")

    with SqliteSaver(path) as saver:
        threads = [each.thread for each in ThreadIndex(saver).search().threads]
    assert [(each.info.id, each.is_damaged) for each in threads] == [("damaged", True), ("sound", False)]


@pytest.mark.parametrize("args", [{"seats": {(1, 2): "taken"}}, {"number": 10**5000}], ids=["key", "number"])
def test_a_call_that_is_no_json_keeps_no_thread_out_of_the_inbox(shop, found, args):
    saver = InMemorySaver()
    calling = Message("assistant", "Booking.", tool_calls=[ToolCall(id="1", name="book", args=args)])
    builder = StateGraph(MessagesState).add_node("ask", lambda state: interrupt("Book?"))
    graph = builder.add_edge(START, "ask").compile(saver)
    graph.invoke({"messages": [calling]}, {"configurable": {"thread_id": "odd"}})
    shop(saver).chat("/refund 1", thread="refund")

    index = ThreadIndex(saver)
    assert found(index, needing_person=True) == ["refund", "odd"]
    assert found(index, "booking book") == ["odd"]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_an_index_of_format_1_is_used_as_it_is_and_goes_on(kind, request, tmp_path, shop, found):
    if kind == "sqlite":
        saver = SqliteSaver(shutil.copy(FIXTURES / "index-1.db", tmp_path))
    else:
        url = request.getfixturevalue("postgres_url")
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute((FIXTURES / "index-1.sql").read_text())
        saver = PostgresSaver(url)
    with saver:
        index = ThreadIndex(saver)
        assert saver.open_index().prepare() and saver.open_index().find_changed(None) == []
        assert found(index, '返品 "cracked teapot"', user="ada", with_failed_calls=True) == ["kitchen"]
        assert found(index, needing_person=True) == ["money"]

        shop(saver).chat("And the lid", thread="kitchen")
        assert found(index, "teapot lid") == ["kitchen"]
        assert index.spending_by_user(date(2020, 1, 1), date(2200, 1, 1))["ada"].calls == 4
