"""A plugin's own SQLite file."""

import multiprocessing
import os
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from agentcore.sqlite_file import SqliteFile

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork, and POSIX file modes"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def execute(file, statement):
    with file.lock:
        return file.connection.execute(statement).fetchall()


def fork(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    return child


@pytest.fixture
def file(tmp_path):
    with closing(SqliteFile(tmp_path / "ratings.db")) as file:
        execute(file, "PRAGMA journal_mode = WAL")
        execute(file, "CREATE TABLE ratings (stars)")
        yield file


def test_a_new_file_and_its_log_are_private(file, tmp_path):
    assert [each.stat().st_mode & 0o777 for each in tmp_path.glob("ratings.db*")] == [0o600] * 3


def test_what_is_deleted_leaves_the_file(file, tmp_path):
    execute(file, "INSERT INTO ratings VALUES ('a secret')")
    execute(file, "DELETE FROM ratings")
    file.close()
    assert not file.is_open
    assert b"a secret" not in (tmp_path / "ratings.db").read_bytes()


def test_a_file_that_cannot_be_made_raises_sqlites_error_with_the_reason(tmp_path):
    with pytest.raises(sqlite3.OperationalError, match="No such file"):
        execute(SqliteFile(tmp_path / "missing" / "ratings.db"), "SELECT 1")


@pytest.mark.processes
def test_a_child_keeps_its_writes_after_its_parent_has_closed_the_file(file):
    turns = multiprocessing.get_context("fork").Barrier(2, timeout=30)

    def rate_twice():
        execute(file, "INSERT INTO ratings VALUES (1)")
        turns.wait()
        turns.wait()
        execute(file, "INSERT INTO ratings VALUES (2)")

    child = fork(rate_twice)
    turns.wait()
    assert execute(file, "SELECT stars FROM ratings") == [(1,)]
    file.close()
    turns.wait()
    child.join(30)
    assert execute(file, "SELECT stars FROM ratings") == [(1,), (2,)]


@pytest.mark.processes
def test_a_fork_waits_for_a_transaction_that_opens_another_file(file, tmp_path):
    began = threading.Event()

    def rate():
        with file.lock:
            execute(file, "BEGIN")
            began.set()
            time.sleep(0.02)  # For the fork to start waiting.
            with closing(SqliteFile(tmp_path / "other.db")) as other:
                [(stars,)] = execute(other, "SELECT 5")
            execute(file, f"INSERT INTO ratings VALUES ({stars})")
            execute(file, "COMMIT")

    threading.Thread(target=rate, daemon=True).start()
    assert began.wait(30)
    fork(lambda: execute(file, "INSERT INTO ratings SELECT stars + 1 FROM ratings")).join(30)
    assert execute(file, "SELECT stars FROM ratings") == [(5,), (6,)]


@pytest.mark.processes
def test_a_database_in_memory_outlives_a_fork():
    with closing(SqliteFile(":memory:")) as file:
        execute(file, "CREATE TABLE ratings (stars)")
        fork(lambda: None).join(30)
        assert execute(file, "SELECT stars FROM ratings") == []
