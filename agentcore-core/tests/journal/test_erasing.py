"""What is erased leaves a SQLite database's files: its pages, its free pages and its write-ahead log."""

import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from agentcore._journal.sqlite import erasing
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, StateGraph
from agentcore.store.sqlite import SqliteStore

SECRET = "4111-1111"

pytestmark = pytest.mark.processes


@pytest.fixture(autouse=True)
def like_most_builds_of_sqlite(monkeypatch):
    """Debian's zeroes freed space without being asked, which would hide that we did not ask."""
    connect = sqlite3.connect

    def connect_plainly(*arguments, **settings):
        connection = connect(*arguments, **settings)
        connection.execute("PRAGMA secure_delete = OFF")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_plainly)
    monkeypatch.setattr(erasing, "_WAIT_SECONDS", 0.05)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "db"


def is_in_files(path):
    """In another process, as closing a file here would drop SQLite's locks on it."""
    return subprocess.run(["grep", "-rqaF", SECRET, path.parent]).returncode == 0


def say(saver, thread, text):
    graph = StateGraph(dict).add_node("idle", lambda state: None).add_edge(START, "idle").compile(saver)
    graph.invoke({"text": text}, {"configurable": {"thread_id": thread}, "metadata": {"card": text[:9]}})


def start_reading(path):
    reader = sqlite3.connect(path, isolation_level=None)
    reader.execute("BEGIN")
    reader.execute("SELECT count(*) FROM agentcore_records").fetchall()
    return closing(reader)


@pytest.mark.parametrize("is_lent", [False, True], ids=["path", "connection"])
def test_an_erased_thread_leaves_the_files_while_others_have_them_open(path, is_lent):
    with (
        closing(sqlite3.connect(path)) as mine,
        SqliteSaver(mine if is_lent else path) as saver,
        SqliteSaver(path) as other,
    ):
        for turn in range(20):
            say(other, f"thread {SECRET}", f"{SECRET} {turn} " * turn**2)
            say(saver, f"kept {turn}", "hello")
        mine.execute("SELECT * FROM agentcore_threads").fetchall()
        assert is_in_files(path)
        saver.delete_thread(f"thread {SECRET}")
        assert not is_in_files(path)
        assert other.read_thread("kept 7").values == {"text": "hello"}


def test_pruned_history_leaves_the_files(path):
    with SqliteSaver(path) as saver:
        say(saver, "t", f"{SECRET} " * 500)
        say(saver, "t", "redacted")
        assert is_in_files(path)
        saver.prune_thread("t")
        assert not is_in_files(path)


@pytest.mark.parametrize("is_swept", [False, True], ids=["deleted", "swept"])
def test_an_item_leaves_the_files_with_its_earlier_values(path, is_swept):
    with SqliteStore(path) as store:
        store.put(("users",), "ada", {"card": f"{SECRET} " * 2000})
        store.put(("users",), "ada", {"card": SECRET}, ttl=0 if is_swept else None)
        assert is_in_files(path)
        if is_swept:
            assert store.sweep_ttl() == 1
        else:
            store.delete(("users",), "ada")
        assert not is_in_files(path)


def test_an_erased_thread_is_not_in_a_copy_of_a_database_in_memory(path):
    with closing(sqlite3.connect(":memory:")) as mine, closing(sqlite3.connect(path)) as copy:
        saver = SqliteSaver(mine)
        say(saver, "t", f"{SECRET} " * 500)
        saver.delete_thread("t")
        mine.backup(copy)
    assert not is_in_files(path)


def test_a_long_read_holds_up_no_writer_and_the_text_goes_when_it_ends(path):
    with SqliteSaver(path) as saver, SqliteSaver(path) as other:
        say(saver, "t", SECRET)
        with start_reading(path) as reader:
            saver.delete_thread("t")
            say(other, "u", "hello")
            assert saver.get_thread("t") is None
            assert reader.execute("SELECT id FROM agentcore_threads").fetchall() == [("t",)]
        assert any(not is_in_files(path) or time.sleep(0.02) for _ in range(1000))


def test_discarded_threads_leave_the_files_together_a_moment_later(path):
    statements = []
    with SqliteSaver(path) as saver:
        saver._database.connection.set_trace_callback(statements.append)
        with saver._database.lock:  # Keeps the background waiting, however slow this machine is.
            for thread in "abc":
                say(saver, thread, SECRET)
                saver.discard_thread(thread)
        assert list(saver.list_threads()) == []
        assert any(not is_in_files(path) or time.sleep(0.02) for _ in range(1000))
    assert statements.count("PRAGMA wal_checkpoint(TRUNCATE)") == 1


def test_discarded_histories_leave_the_log_to_the_background(path):
    statements = []
    with SqliteSaver(path) as saver:
        saver._database.connection.set_trace_callback(statements.append)
        with saver._database.lock:  # Keeps the background waiting.
            for thread in "ab":
                say(saver, thread, "hello")
                saver.discard_history(thread)
                assert len(saver.read_checkpoints(thread)) == 1
    assert statements.count("PRAGMA wal_checkpoint(TRUNCATE)") == 1


def test_closing_erases_what_a_reader_has_just_let_go(path):
    with SqliteSaver(path):
        with SqliteSaver(path) as saver:
            say(saver, "t", SECRET)
            with start_reading(path):
                saver.delete_thread("t")
        assert not is_in_files(path)


def test_closing_says_what_a_reader_still_keeps_and_the_next_deletion_erases_it(path):
    with SqliteSaver(path) as other:
        saver = SqliteSaver(path)
        say(saver, "t", SECRET)
        with start_reading(path):
            saver.delete_thread("t")
            with pytest.warns(UserWarning, match="still in its files"):
                saver.close()
        other.delete_thread("t")
        assert not is_in_files(path)
