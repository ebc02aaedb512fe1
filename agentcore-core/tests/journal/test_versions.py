"""A journal of format 1 is read as it is, and becomes format 2 when it is written."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier

import pytest

from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError
from agentcore.graph import START, StateGraph
from agentcore.store.sqlite import SqliteStore

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def old(tmp_path):
    return Path(shutil.copy(FIXTURES / "journal-v1.db", tmp_path))


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def versions(path):
    return dict(run_sql(path, "SELECT * FROM agentcore_formats"))


def run(saver, thread):
    graph = StateGraph(dict).add_node("idle", lambda state: None).add_edge(START, "idle").compile(saver)
    return graph.invoke({"thread": thread}, {"configurable": {"thread_id": thread}})


def test_a_new_journal_has_format_2_and_a_new_store_format_1(tmp_path):
    with SqliteSaver(tmp_path / "db"), SqliteStore(tmp_path / "db"):
        assert versions(tmp_path / "db") == {"journal": 2, "store": 1}


def test_reading_an_old_file_leaves_it_untouched(old, tmp_path):
    with SqliteSaver(old) as saver:
        assert [info.status for info in saver.list_threads()] == ["paused"]
        assert saver.read_thread("t").interrupts
        assert saver.export_thread("t", tmp_path / "export") == saver.verify("t")
    assert old.read_bytes() == (FIXTURES / "journal-v1.db").read_bytes()


def test_writers_that_open_an_old_file_at_once_raise_its_format(old):
    everyone = Barrier(6, timeout=60)

    def write(thread):
        with SqliteSaver(old) as saver:
            everyone.wait()
            return run(saver, thread)["thread"]

    with ThreadPoolExecutor(6) as pool:
        assert "".join(pool.map(write, "abcdef")) == "abcdef"
    assert run_sql(old, "SELECT * FROM agentcore_formats") == [("journal", 2)]
    with SqliteSaver(old) as saver:
        assert sorted(saver.verify(info.id).thread_id for info in saver.list_threads()) == list("abcdeft")


def test_a_format_that_a_later_release_has_raised_meanwhile_is_not_lowered(old):
    with SqliteSaver(old) as saver:
        run_sql(old, "UPDATE agentcore_formats SET version = 9")
        with pytest.raises(JournalError, match="has format 9"):
            run(saver, "new")
    assert versions(old) == {"journal": 9}


def test_an_old_export_is_imported_and_exported_as_format_2(tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        imported = saver.import_thread(FIXTURES / "thread-v1.jsonl")
        assert saver.export_thread(imported.thread_id, tmp_path / "export") == imported
    header = json.loads((tmp_path / "export").read_text().splitlines()[0])
    assert (header["version"], header["journal"]) == (1, 2)
