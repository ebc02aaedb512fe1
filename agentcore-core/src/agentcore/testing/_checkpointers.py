"""What every checkpointer must do, as tests."""

from __future__ import annotations

import asyncio
import operator
import random
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from hashlib import sha256
from typing import Annotated, Any, ClassVar, TypedDict

import pytest

from agentcore.checkpoint.base import BaseCheckpointSaver, Commit, Head, Record, Scalar, ThreadInfo
from agentcore.errors import ThreadBusyError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, interrupt

Saver = BaseCheckpointSaver

# Each is what another becomes under some database's escaping, collation, truncation or type affinity.
_ODD_NAMES = (
    *("", " ", "a", "A", "a ", "a\0", "a\0b", "a\n", "%", "_", "%s", "$1", "?", "1", "01", "1.0", "NULL"),
    *("'", "''", '"', "\\", "\\x61", "a:b|c", "../a", "\xe9", "e\u0301", "\U0001f600", "\U0001f601"),
    *(random.Random(0).randbytes(4000).hex() + end for end in "ab"),
)
_MANY = 2500
"""More records than a checkpointer would sensibly fetch at once."""
_THREAD = {"configurable": {"thread_id": "t"}}


class CheckpointerSuite:
    """The tests that every checkpointer must pass.

    Subclass it under a name that starts with `Test`, and give it the fixture `open_checkpointer`.
    """

    is_shared: ClassVar[bool] = True
    """Whether several instances can keep the same threads. If not, the tests of that are skipped."""

    @pytest.fixture
    def open_checkpointer(self) -> Callable[[], Saver]:
        """A function that opens one more instance on the same storage, which is empty for each test."""
        raise NotImplementedError(f"{type(self).__name__} must define the fixture open_checkpointer.")

    @pytest.fixture
    def saver(self, open_checkpointer: Callable[[], Saver]) -> Iterator[Saver]:
        """An instance on empty storage, which is closed after the test."""
        with open_checkpointer() as opened:
            yield opened

    @pytest.fixture
    def other(self, saver: Saver, open_checkpointer: Callable[[], Saver]) -> Iterator[Saver]:
        """A second instance on that storage. The test is skipped if instances share nothing."""
        if not self.is_shared:
            pytest.skip("This checkpointer's instances share nothing.")
        with open_checkpointer() as opened:
            yield opened

    # Records

    def test_an_unknown_thread_is_empty(self, saver: Saver) -> None:
        saver.replace_records("t", ())
        assert (saver.last_record("t"), saver.get_thread("t")) == (None, None)
        assert [*saver.read_records("t"), *saver.scan_records("t", ""), *saver.find_threads()] == []

    @pytest.mark.parametrize("durable", [False, True])
    def test_records_come_back_as_they_were_added(self, saver: Saver, durable: bool) -> None:
        bodies = [b"", b"\0", b"1", bytes(range(256)), random.Random(0).randbytes(3 << 20)]
        records = [_record(n, body=body) for n, body in enumerate(bodies, 1)]
        records.append(_record((1 << 32) - 1, "child", 1 << 41)._replace(kind=255))
        assert saver.append_records("t", records[:1], durable=durable) is True
        assert saver.append_records("t", records[1:], durable=durable) is True
        found = list(saver.read_records("t"))
        assert found == records
        assert {tuple(map(type, record)) for record in found} == {tuple(map(type, records[0]))}
        assert saver.last_record("t") == records[-1]

    def test_records_come_back_between_two_sequence_numbers(self, saver: Saver) -> None:
        records = _records(1, _MANY)
        _add(saver, "t", records)
        _add(saver, "other", _records(1, 3))
        assert list(saver.read_between("t", 1, _MANY)) == records[1:-1]
        assert list(saver.read_between("t", _MANY - 1, 1 << 32)) == records[-1:]
        assert [*saver.read_between("t", 2, 3), *saver.read_between("unknown", 0, 9)] == []

    @pytest.mark.parametrize("count", [1, 3, _MANY])
    def test_a_stale_writer_adds_nothing(self, saver: Saver, count: int) -> None:
        records = _records(1, 2)
        _add(saver, "t", records)
        stale = [_record(n, body=b"stale") for n in range(2, 2 + count)]
        assert saver.append_records("t", stale, durable=False) is False
        assert list(saver.read_records("t")) == records
        assert list(saver.scan_records("t", "")) == records[::-1]
        _add(saver, "t", _records(3, 3))

    def test_heads_are_those_of_each_thread(self, saver: Saver) -> None:
        info = ThreadInfo("t", "finished", {"user": "ada"}, 1, 2)
        _add(saver, "t", _records(1, 2))
        saver.put_thread(info)
        expected = [Head(None, None), Head(info, saver.last_record("t"))]
        assert saver.read_heads(["new", "t"]) == expected
        assert saver.lock_heads(["new", "t"]) == expected
        saver.unlock_all(["new", "t"])
        assert all(saver.lock_heads(["new", "t"]))
        saver.unlock_all(["new", "t"])

    def test_a_shared_commit_is_made_whole_or_not_at_all(self, saver: Saver) -> None:
        _add(saver, "stale", _records(1, 1))
        assert all(saver.lock_heads(["t", "stale"]))
        info = ThreadInfo("t", "finished", {"user": "ada"}, 1, 2)
        fresh = Commit("t", _records(1, 2), info, durable=True)
        stale = Commit("stale", _records(1, 1), None, durable=False)
        assert saver.commit_together([fresh, stale]) is False
        assert saver.read_heads(["t"]) == [Head(None, None)]
        if saver.commit_together([fresh]):
            assert list(saver.read_records("t")) == fresh.records
            assert list(saver.find_threads(metadata={"user": "ada"})) == [info]
        saver.unlock_all(["t", "stale"])

    def test_of_racing_appends_one_wins_whole(self, saver: Saver, other: Saver) -> None:
        def append(first: int, writer: int) -> bool:
            records = [_record(n, body=bytes([writer])) for n in range(first, first + 100)]
            return (saver, other)[writer % 2].append_records("t", records, durable=False)

        expected = []
        with ThreadPoolExecutor(4) as pool:
            for first in range(1, 1000, 100):
                accepted = list(pool.map(append, [first] * 4, range(4)))
                assert accepted.count(True) == 1
                expected += [bytes([accepted.index(True)])] * 100
        assert [record.body for record in saver.read_records("t")] == expected

    def test_a_reader_never_sees_part_of_an_append(self, saver: Saver, other: Saver) -> None:
        def write() -> None:
            for first in range(1, 2000, 200):
                _add(saver, "t", _records(first, first + 199))

        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(write)
            while not writing.done():
                last = other.last_record("t")
                assert last is None or last.sequence % 200 == 0
            writing.result()

    def test_a_scan_falls_by_checkpoint_then_sequence_in_one_namespace(self, saver: Saver) -> None:
        # A fork adds to an old checkpoint, and a subgraph's records lie between its parent's.
        places = [("", 1), ("", 2), ("a", 1), ("", 2), ("", 10), ("a|b", 1), ("", 1), ("a", 2)]
        _add(saver, "t", [_record(n, *place) for n, place in enumerate(places, 1)])

        def scan(namespace: str, upto: int | None = None) -> list[int]:
            return [record.sequence for record in saver.scan_records("t", namespace, upto)]

        assert scan("") == scan("", 10) == scan("", 99) == [5, 4, 2, 7, 1]
        pages = saver.scan_together(["new", "t"], "", 3)
        assert [[record.sequence for record in page] for page in pages] == [[], [5, 4, 2]]
        assert scan("", 2) == scan("", 9) == [4, 2, 7, 1]
        assert (scan("", 1), scan("", 0), scan("a"), scan("b")) == ([7, 1], [], [8, 3], [])
        assert saver.last_record("t") == _record(8, "a", 2)

    @pytest.mark.parametrize("each_checkpoint", [1, 7, _MANY])
    def test_long_reads_miss_and_repeat_nothing(self, saver: Saver, each_checkpoint: int) -> None:
        records = [_record(n + 1, "", 1 + n // each_checkpoint) for n in range(_MANY)]
        _add(saver, "t", records)
        assert list(saver.read_records("t")) == records
        assert list(saver.scan_records("t", "")) == records[::-1]
        assert list(saver.scan_records("t", "", 200)) == records[: 200 * each_checkpoint][::-1]

    def test_the_start_of_a_scan_does_not_fetch_the_rest(self, saver: Saver) -> None:
        _add(saver, "t", [_record(n, "", n, bytes(2000)) for n in range(1, _MANY + 1)])
        tracemalloc.start()
        try:
            newest = next(saver.scan_records("t", ""))
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert newest.sequence == _MANY
        assert peak < 2000 * _MANY / 4

    def test_unfinished_reads_hold_nothing_up(self, saver: Saver) -> None:
        records = _records(1, 100)
        _add(saver, "t", records)
        scans = [saver.scan_records("t", "") for _ in range(50)]
        assert [next(scan) for scan in scans] == [records[-1]] * 50
        with ThreadPoolExecutor(1) as pool:
            pool.submit(_add, saver, "t", _records(101, 101)).result()
            assert pool.submit(list, scans[0]).result() == records[-2::-1]

    def test_odd_thread_ids_stay_apart(self, saver: Saver) -> None:
        for n, name in enumerate(_ODD_NAMES):
            _add(saver, name, [_record(1, body=bytes([n]))])
            saver.put_thread(_info(name, n))
        for n, name in enumerate(_ODD_NAMES):
            expected = [_record(1, body=bytes([n]))]
            assert list(saver.read_records(name)) == list(saver.scan_records(name, "")) == expected
            assert (saver.last_record(name), saver.get_thread(name)) == (expected[0], _info(name, n))
            saver.replace_records(name, ())
            assert _ids(saver.find_threads())[::-1] == list(_ODD_NAMES[n + 1 :])

    def test_odd_namespaces_stay_apart(self, saver: Saver) -> None:
        records = [_record(n, name) for n, name in enumerate(_ODD_NAMES, 1)]
        _add(saver, "t", records)
        assert [list(saver.scan_records("t", name)) for name in _ODD_NAMES] == [[each] for each in records]

    def test_replacing_leaves_only_the_new_records(self, saver: Saver) -> None:
        for thread in ("t", "u"):
            _add(saver, thread, [_record(1, "child"), *_records(2, 5)])
            saver.put_thread(_info(thread))
        kept = [_record(n, "", n, b"new") for n in (5, 6)]
        saver.replace_records("t", kept)
        assert list(saver.read_records("t")) == list(saver.scan_records("t", ""))[::-1] == kept
        assert list(saver.scan_records("t", "child")) == []
        assert (saver.last_record("t"), saver.get_thread("t")) == (kept[-1], _info("t"))
        assert len(list(saver.read_records("u"))) == 5
        assert saver.append_records("t", kept[-1:], durable=False) is False
        _add(saver, "t", _records(7, 7))

    def test_replacing_with_nothing_forgets_the_thread(self, saver: Saver) -> None:
        _add(saver, "t", _records(1, 3))
        saver.put_thread(_info("t", user="ann"))
        saver.replace_records("t", ())
        assert (saver.last_record("t"), saver.get_thread("t"), list(saver.find_threads())) == (None, None, [])
        _add(saver, "t", _records(1, 1))
        saver.put_thread(_info("t"))
        assert _ids(saver.find_threads(metadata={"user": "ann"})) == []

    # The index of threads

    def test_an_entry_is_replaced(self, saver: Saver) -> None:
        saver.put_thread(_info("t", 1, "running", user="ann"))
        newer = ThreadInfo("t", "paused", {"user": "bo"}, 1 << 51, 1 << 40)
        saver.put_thread(newer)
        assert [saver.get_thread("t")] == list(saver.find_threads(status="paused")) == [newer]
        assert [*saver.find_threads(status="running"), *saver.find_threads(metadata={"user": "ann"})] == []

    def test_threads_are_found_by_status_and_all_the_metadata(self, saver: Saver) -> None:
        saver.put_thread(_info("a", 2, "paused", user="ann", shop="x"))
        saver.put_thread(_info("b", 3, "finished", user="ann", shop="y"))
        saver.put_thread(_info("c", 1, "paused", user="x", shop="ann"))
        assert _ids(saver.find_threads()) == _ids(saver.find_threads(metadata={})) == ["b", "a", "c"]
        assert _ids(saver.find_threads(status="paused")) == ["a", "c"]
        assert _ids(saver.find_threads(metadata={"user": "ann"})) == ["b", "a"]
        assert _ids(saver.find_threads(metadata={"user": "ann", "shop": "y"})) == ["b"]
        assert _ids(saver.find_threads(status="paused", metadata={"user": "ann"})) == ["a"]
        assert _ids(saver.find_threads(metadata={"user": "ann", "age": 1})) == []

    def test_metadata_keeps_and_matches_its_types(self, saver: Saver) -> None:
        values: list[Scalar] = [1, 1.0, True, "true", 0, False, 0.1, 2**70, 2**70 + 1, float("inf")]
        items = [*(("key", value) for value in [*values, *_ODD_NAMES]), *((name, 1) for name in _ODD_NAMES)]
        for n, item in enumerate(items):
            saver.put_thread(ThreadInfo(str(n), "finished", dict([item]), n, 0))
        for n, item in enumerate(items):
            found = [(info.id, repr(info.metadata)) for info in saver.find_threads(metadata=dict([item]))]
            assert found == [(str(n), repr(dict([item])))]

    def test_a_long_list_of_threads_misses_none_that_changed_together(self, saver: Saver) -> None:
        for n in range(700):
            saver.put_thread(_info(str(n), n % 2, user="ann"))
        for found in (saver.find_threads(), saver.find_threads(status="finished", metadata={"user": "ann"})):
            infos = list(found)
            assert sorted(map(int, _ids(infos))) == list(range(700))
            assert [info.microseconds for info in infos] == [1] * 350 + [0] * 350

    # Locks, and other instances

    def test_locks_are_by_thread_and_can_be_taken_again(self, saver: Saver) -> None:
        for _ in range(2):
            assert all(map(saver.try_lock, _ODD_NAMES))
            with ThreadPoolExecutor(1) as pool:  # A run may end on another OS thread than it began on.
                assert len(list(pool.map(saver.unlock, _ODD_NAMES))) == len(_ODD_NAMES)
            assert not any(map(saver.is_locked, _ODD_NAMES))

    def test_a_thread_has_one_writer_among_instances(self, saver: Saver, other: Saver) -> None:
        def intrude(state: _Log) -> _Log:
            with pytest.raises(ThreadBusyError):
                _graph(other, _note).invoke({"log": ["intruder"]}, _THREAD)
            with pytest.raises(ThreadBusyError):
                other.delete_thread("t")
            return _graph(other, _note).invoke({"log": []}, {"configurable": {"thread_id": "u"}})  # type: ignore[no-any-return]

        assert _graph(saver, intrude).invoke({"log": []}, _THREAD) == {"log": ["note"]}
        assert _graph(other, _note).invoke({"log": []}, _THREAD) == {"log": ["note", "note"]}

    def test_another_instance_finishes_a_paused_run(self, saver: Saver, other: Saver) -> None:
        values = [Decimal("9.50"), date(2030, 1, 2), (1, {2}), b"\0"]
        _graph(saver, _ask).invoke({"log": values}, _THREAD, durability="exit")
        assert _ids(other.find_threads(status="paused")) == ["t"]
        assert _graph(other, _ask).invoke(Command(resume="yes"), _THREAD) == {"log": [*values, "yes"]}
        assert _graph(saver, _ask).get_state(_THREAD).values == {"log": [*values, "yes"]}

    # Graphs

    @pytest.mark.parametrize("durability", ["sync", "async", "exit"])
    def test_a_subgraph_pauses_and_its_effect_runs_once(self, saver: Saver, durability: str) -> None:
        payments = []

        def pay(state: _Log, runtime: Any) -> _Log:
            runtime.effect("pay", lambda: payments.append("paid"))
            return _ask(state)

        graph = _graph(saver, _graph(None, pay))
        assert graph.invoke({"log": []}, _THREAD, durability=durability)["__interrupt__"][0].value == "go on?"
        assert graph.invoke(Command(resume="yes"), _THREAD, durability=durability) == {"log": ["yes"]}
        assert payments == ["paid"]

    def test_history_forks_and_is_erased(self, saver: Saver) -> None:
        graph = _graph(saver, _note)
        graph.invoke({"log": ["a"]}, _THREAD)
        history = list(graph.get_state_history(_THREAD))
        assert [state.values.get("log", []) for state in history] == [["a", "note"], ["a"], []]
        fork = graph.update_state(history[1].config, {"log": ["b"]}, as_node=START)
        assert graph.invoke(None, fork) == {"log": ["a", "b", "note"]}
        assert graph.get_state(history[0].config).values == {"log": ["a", "note"]}
        saver.delete_thread("t")
        assert graph.invoke({"log": []}, _THREAD) == {"log": ["note"]}

    def test_many_runs_are_under_way_at_once(self, saver: Saver) -> None:
        arrived: list[_Log] = []
        everyone = asyncio.Event()

        async def meet(state: _Log) -> _Log:
            arrived.append(state)
            if len(arrived) == 150:
                everyone.set()
            await asyncio.wait_for(everyone.wait(), 60)
            return _note(state)

        async def run_all() -> list[Any]:
            graph = _graph(saver, meet)
            runs = (graph.ainvoke({"log": [n]}, {"configurable": {"thread_id": n}}) for n in range(150))
            return await asyncio.gather(*runs)

        assert asyncio.run(run_all()) == [{"log": [n, "note"]} for n in range(150)]

    def test_threads_of_the_process_share_a_checkpointer(self, saver: Saver) -> None:
        graph = _graph(saver, _note)

        def chat(thread: int) -> Any:
            config = {"configurable": {"thread_id": thread}}
            for turn in range(5):
                graph.invoke({"log": [(thread, turn)]}, config)
            return graph.get_state(config).values["log"][::2]

        with ThreadPoolExecutor(12) as pool:
            assert list(pool.map(chat, range(12))) == [[(n, turn) for turn in range(5)] for n in range(12)]


class _Log(TypedDict):
    """The state of the suite's graphs: a list to which each node adds."""

    log: Annotated[list[Any], operator.add]


def _note(state: _Log) -> _Log:
    return {"log": ["note"]}


def _ask(state: _Log) -> _Log:
    return {"log": [interrupt("go on?")]}


def _graph(saver: Saver | None, node: Any) -> Any:
    """Compile a graph of one node."""
    return StateGraph(_Log).add_node("node", node).add_edge(START, "node").compile(saver)


def _record(sequence: int, namespace: str = "", checkpoint: int = 1, body: bytes = b"body") -> Record:
    """Make up a record. A checkpointer looks at neither body nor digests, so they need not be a journal's."""
    previous, digest = (sha256(b"%d" % n).digest() for n in (sequence - 1, sequence))
    return Record(sequence, namespace, checkpoint, 1, body, previous, digest)


def _records(first: int, last: int) -> list[Record]:
    return [_record(n, "", n) for n in range(first, last + 1)]


def _add(saver: Saver, thread: str, records: list[Record]) -> None:
    assert saver.append_records(thread, records, durable=False)


def _info(thread: str, microseconds: int = 1, status: str = "finished", **metadata: Scalar) -> ThreadInfo:
    return ThreadInfo(thread, status, metadata, microseconds, 0)


def _ids(infos: Iterable[ThreadInfo]) -> list[str]:
    return [info.id for info in infos]
