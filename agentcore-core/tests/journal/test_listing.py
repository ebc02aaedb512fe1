"""A listing hides no thread and shows no wrong one."""

import sqlite3
from contextlib import closing

import pytest

from agentcore.checkpoint.base import ThreadInfo
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError, ThreadBusyError
from agentcore.graph import START, StateGraph


@pytest.fixture
def path(tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        for time, user in enumerate(["ada", "bob", "eve"]):
            saver.put_thread(ThreadInfo(f"{user}'s", "paused", {"user": user}, time, 0))
    return tmp_path / "db"


@pytest.mark.parametrize("tree", ["threads", "statuses", "changes", "labels", "labelled"])
def test_a_full_listing_notices_an_index_that_has_lost_a_thread(path, tree):
    with closing(sqlite3.connect(path)) as connection:
        [[page]] = connection.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", [f"agentcore_{tree}"]
        )
        [[page_size]] = connection.execute("PRAGMA page_size")
    content = bytearray(path.read_bytes())
    content[(page - 1) * page_size + 4] -= 1  # The page's count of cells.
    path.write_bytes(content)
    with SqliteSaver(path) as saver, pytest.raises(JournalError, match="Restore"):
        list(saver.list_threads())


@pytest.mark.parametrize("metadata", [None, {"user": "eve"}])
def test_a_changed_label_does_not_list_a_thread_as_another_users(path, metadata):
    path.write_bytes(path.read_bytes().replace(b'user"ada"', b'user"eve"'))
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("REINDEX")
    with SqliteSaver(path) as saver, pytest.raises(JournalError, match="index of its threads is damaged"):
        list(saver.list_threads(metadata=metadata))


@pytest.mark.parametrize("wanted", [{}, {"status": "running"}, {"metadata": {"user": "ada"}}])
def test_a_thread_that_changes_during_a_long_listing_is_listed_once(tmp_path, wanted):
    with SqliteSaver(tmp_path / "db") as saver:
        infos = [ThreadInfo(str(time), "running", {"user": "ada"}, time, 0) for time in range(600)]
        for info in infos:
            saver.put_thread(info)
        listed = []
        for info in saver.find_threads(**wanted):
            listed.append(int(info.id))
            saver.put_thread(infos[len(listed) - 1]._replace(microseconds=1000 + len(listed)))
    assert sorted(listed) == list(range(600))


def test_labelling_a_thread_takes_its_lock_and_revives_none(saver, thread):
    def label_it(state):
        with pytest.raises(ThreadBusyError):
            saver.label_thread("t", {"plan": "free"})

    StateGraph(dict).add_node(label_it).add_edge(START, "label_it").compile(saver).invoke({}, thread)
    saver.label_thread("t", {"plan": "pro"})
    assert [info.status for info in saver.list_threads(metadata={"plan": "pro"})] == ["finished"]

    saver.delete_thread("t")
    saver.label_thread("t", {"plan": "pro"})
    assert saver.get_thread("t") is None


def test_a_thread_is_listed_before_its_first_run_and_keeps_the_first_of_each_label(saver, thread):
    saver.ensure_thread("t", {"desk": "one"})
    assert saver.ensure_thread("t", {"desk": "two", "plan": "pro"}).metadata == {"desk": "one", "plan": "pro"}
    assert [info.id for info in saver.list_threads(metadata={"plan": "pro"})] == ["t"]

    graph = StateGraph(dict).add_node("only", lambda state: {"n": 1}).add_edge(START, "only").compile(saver)
    assert graph.invoke({}, thread) == {"n": 1}
    assert saver.ensure_thread("t", {"desk": "three"}).metadata == {"desk": "one", "plan": "pro"}
    saver.verify("t")

    saver.ensure_thread("unused", {})
    saver.delete_thread("unused")
    assert saver.get_thread("unused") is None


def test_a_new_entry_keeps_changes_and_drops_labels(path):
    with SqliteSaver(path) as saver:
        saver.put_thread(ThreadInfo("t", "paused", {"kept": 1, "changed": 1, "dropped": 1}, 5, 0))
        saver.put_thread(ThreadInfo("t", "paused", {"kept": 1, "changed": True, "added": 1}, 6, 0))
        labels = [("kept", 1), ("changed", 1), ("changed", True), ("dropped", 1), ("added", 1)]
        counts = [len(list(saver.list_threads(metadata=dict([label])))) for label in labels]
        assert counts == [1, 0, 1, 0, 1]
        assert len(list(saver.list_threads())) == 4  # This compares all labels with their entries.


async def test_a_thread_is_labelled_from_asyncio_unless_it_is_locked(saver):
    saver.put_thread(ThreadInfo("t", "paused", {"user": "ada"}, 0, 0))
    async with saver.alock("t"):
        with pytest.raises(ThreadBusyError):
            await saver.alabel_thread("t", {"plan": "free"})
    await saver.alabel_thread("t", {"plan": "pro"})
    await saver.alabel_thread("missing", {"plan": "pro"})

    [found] = saver.list_threads(metadata={"plan": "pro"})
    assert (found.id, found.status, found.metadata) == ("t", "paused", {"user": "ada", "plan": "pro"})
