import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import date, datetime, timezone
from pathlib import Path

import pytest

from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError
from agentcore.store.base import PutOp
from agentcore.store.sqlite import SqliteStore
from agentcore.store.sqlite.aio import AsyncSqliteStore

NOTES = ("users", "ada")
START = 1_700_000_000


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def at_minute(monkeypatch):
    def set_clock(minute):
        monkeypatch.setattr(time, "time", lambda: START + minute * 60)

    set_clock(0)
    return set_clock


def keys(store, **options):
    return [item.key for item in store.search((), **options)]


def test_a_version_1_file_opens_whole(path, at_minute):
    shutil.copy(Path(__file__).parent / "fixtures" / "store-v1.db", path)
    with SqliteStore(path, index={"embed": lambda texts: [[3, 4]]}) as store:
        at_minute(5)
        tea = store.get(NOTES, "tea")
        assert tea.value == {"text": "Thé", "since": date(2020, 1, 2), "cups": (1, 2)}
        assert tea.created_at == datetime(2023, 11, 14, 22, 13, 20, tzinfo=timezone.utc)
        assert tea.updated_at == datetime(2023, 11, 14, 22, 14, 20, tzinfo=timezone.utc)
        assert store.list_namespaces() == [("sessions",), NOTES]
        found = store.search((), query="tea", refresh_ttl=False)
        assert [(item.key, item.score) for item in found] == [("tea", 0.6), ("token", None)]
        at_minute(12)
        assert keys(store) == ["tea"]


def test_a_later_format_is_refused(path):
    SqliteStore(path).close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE agentcore_formats SET version = 2")

    with pytest.raises(JournalError, match="Upgrade"):
        SqliteStore(path)


def test_langgraphs_file_is_refused_rather_than_shown_empty(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE store_migrations (v INTEGER PRIMARY KEY)")
        with pytest.raises(JournalError, match="LangGraph"):
            SqliteStore(connection)


def test_processes_write_to_one_file_at_once(path):
    code = """
import sys
from agentcore.store.sqlite import SqliteStore
with SqliteStore(sys.argv[1]) as store:
    for n in range(50):
        store.put((sys.argv[2],), str(n), {"n": n})
"""
    writers = [subprocess.Popen([sys.executable, "-c", code, path, name]) for name in "abc"]

    assert [writer.wait() for writer in writers] == [0, 0, 0]
    with SqliteStore(path) as store:
        assert len(keys(store, limit=1000)) == 150


def test_a_store_shares_a_file_with_a_checkpointer(path):
    with SqliteSaver(path), SqliteStore(path) as store:
        store.put(NOTES, "k", {})
    with SqliteSaver(path), SqliteStore(path) as store:
        assert keys(store) == ["k"]


@pytest.mark.parametrize("in_memory", [True, False])
async def test_a_callers_connection_serves_sync_and_async_calls_and_stays_open(path, in_memory):
    with closing(sqlite3.connect(":memory:" if in_memory else path, check_same_thread=False)) as connection:
        connection.row_factory = sqlite3.Row
        with SqliteStore(connection) as store:
            store.setup()
            store.put(NOTES, "k", {"n": 1})
            assert (await store.aget(NOTES, "k")).value == {"n": 1}
        assert keys(SqliteStore(connection)) == ["k"]


async def test_the_async_store_takes_an_aiosqlite_connection(path):
    aiosqlite = pytest.importorskip("aiosqlite")
    async with aiosqlite.connect(path) as connection, AsyncSqliteStore(connection) as store:
        await store.setup()
        await store.aput(NOTES, "kept", {})
        await store.aput(NOTES, "expired", {}, ttl=0)
    async with AsyncSqliteStore.from_conn_string(path) as store:
        await store.start_ttl_sweeper()
        assert await store.sweep_ttl() == 1
        assert await store.stop_ttl_sweeper()
        assert keys(store) == ["kept"]


def test_a_search_lists_the_latest_put_first(path):
    with SqliteStore(path) as store:
        for key in "abca":
            store.put(NOTES, key, {})
        assert keys(store) == [item.key for item in store.search(NOTES)] == ["a", "c", "b"]


def test_a_batch_that_fails_midway_stores_nothing(path):
    with SqliteStore(path) as store:
        with pytest.raises(UnicodeEncodeError):
            store.batch([PutOp(NOTES, "good", {}), PutOp(NOTES, "\ud800", {})])
        assert keys(store) == []


def test_a_change_of_embedder_is_explained(path):
    with SqliteStore(path, index={"embed": lambda texts: [[1, 0]]}) as store:
        store.put(NOTES, "k", {})
    with (
        SqliteStore(path, index={"embed": lambda texts: [[1, 0, 0]]}) as store,
        pytest.raises(ValueError, match="3 dimensions, and an item's has 2"),
    ):
        store.search(NOTES, query="anything")


def test_an_item_is_gone_once_its_ttl_has_passed(path, at_minute):
    with SqliteStore(path, ttl={"default_ttl": 10, "refresh_on_read": False}) as store:
        store.put(("short",), "default", {})
        store.put(NOTES, "longer", {}, ttl=20)
        store.put(NOTES, "forever", {}, ttl=None)
        at_minute(9)
        assert store.get(("short",), "default")
        at_minute(11)
        assert store.get(("short",), "default") is None
        assert (keys(store), store.list_namespaces()) == (["forever", "longer"], [NOTES])
        assert [store.sweep_ttl(), store.sweep_ttl()] == [1, 0]


def test_a_read_renews_only_the_items_that_it_returns(path, at_minute):
    with SqliteStore(path, ttl={"default_ttl": 10}) as store:
        for key in ("got", "found", "peeked", "unread"):
            store.put(NOTES, key, {"name": key})
        at_minute(9)
        store.get(NOTES, "got")
        store.search(NOTES, filter={"name": "found"})
        store.get(NOTES, "peeked", refresh_ttl=False)
        at_minute(18)
        assert keys(store) == ["found", "got"]


def test_the_sweeper_deletes_expired_rows(path):
    with SqliteStore(path) as store, closing(sqlite3.connect(path)) as connection:
        store.put(NOTES, "k", {}, ttl=0)
        store.start_ttl_sweeper(0.0001)
        while connection.execute("SELECT 1 FROM agentcore_items").fetchall():
            time.sleep(0.005)
        assert store.stop_ttl_sweeper()
        assert store.sweep_ttl() == 0
