"""A file that cannot grow: each write raises, no effect starts unrecorded, and the thread goes on later."""

import re
import resource
from contextlib import contextmanager

import pytest

from agentcore._journal.log import entries
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError
from agentcore.graph import START, StateGraph
from agentcore.types import RetryPolicy

from .forking import MARKS, in_child
from .shop import FINAL_STATE, PAYMENTS, THREAD, World, build, carry_on

pytestmark = MARKS

CLEAR_ERROR = r"Cannot (write to|open) .*db: .*disk may be full.*Make room"
WRITES = 45
"""Enough to go through the first round. Under "exit", the whole run may have fewer."""
KINDS = ("index", entries.CHECKPOINT, entries.TASK, entries.ANSWER, entries.EFFECT)


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def make_room():
    limit_files(resource.getrlimit(resource.RLIMIT_FSIZE)[1])


@contextmanager
def no_room():
    limit_files(0)
    try:
        yield
    finally:
        make_room()


class FillingSaver(SqliteSaver):
    """Has the system refuse its nth write, of `kind` if given, partway: for good, or only that once."""

    def __init__(self, path, writes, kind, *, is_brief):
        super().__init__(path)
        self._log_file, self._left, self._is_brief = path.with_name("db-wal"), writes, is_brief
        self._kind = kind
        self.refused = None

    def append_records(self, thread, records, *, durable):
        with self._counting(records[0].kind):
            return super().append_records(thread, records, durable=durable)

    def put_thread(self, info):
        with self._counting("index"):
            super().put_thread(info)

    @contextmanager
    def _counting(self, kind):
        with self._database.lock:
            self._left -= self._kind in (None, kind)
            if self._left == 0 and self.refused is None:
                self.refused = kind
                [[page]] = self._database.connection.execute("PRAGMA page_size")
                limit_files(self._log_file.stat().st_size + page + page // 4)
            try:
                yield
            finally:
                if self._is_brief:
                    make_room()


def fill_at_each_write(folder, options, is_brief):
    """Returns the kinds of write that were refused."""
    kinds = set()
    # Parallel tasks write in any order, so counting alone may miss a rare kind.
    for writes, kind in [*((1, kind) for kind in KINDS), *((n, None) for n in range(2, WRITES + 1))]:
        world = World(folder / f"{writes} {kind}")
        with FillingSaver(world.database, writes, kind, is_brief=is_brief) as saver:
            graph = build(world, saver, is_async=options["is_async"])
            try:
                carry_on(world, graph, **options)
            except JournalError as error:
                assert re.search(CLEAR_ERROR, str(error))
            else:
                assert saver.refused is None, writes
                break
            finally:
                make_room()
            intents = [
                r for r in saver.read_records("t") if r.kind == entries.EFFECT and b"started" in r.body
            ]
            assert len(world.payments()) == len(intents)
            kinds.add(saver.refused)
            assert carry_on(world, graph, **options) == FINAL_STATE, writes
            assert world.payments() == sorted(PAYMENTS), writes
    return kinds


@pytest.mark.parametrize(
    ("durability", "is_async", "is_brief"),
    [
        ("sync", False, False),
        ("async", True, False),
        ("exit", False, False),
        ("async", False, True),
        ("exit", True, True),
    ],
)
def test_each_refused_write_raises_and_the_thread_goes_on_once_there_is_room(
    tmp_path, durability, is_async, is_brief
):
    kinds = in_child(fill_at_each_write, tmp_path, {"durability": durability, "is_async": is_async}, is_brief)
    assert kinds >= {*KINDS}


def test_opening_editing_and_deleting_raise_and_change_nothing(tmp_path):
    def child():
        world = World(tmp_path)
        with no_room(), pytest.raises(JournalError, match=CLEAR_ERROR):
            SqliteSaver(world.database)
        graph = build(world, saver := SqliteSaver(world.database))
        graph.invoke({"round": 0}, THREAD)
        before = graph.get_state(THREAD)
        for write in (
            lambda: graph.update_state(THREAD, {"round": 9}, "plan"),
            lambda: saver.delete_thread("t"),
        ):
            with no_room():
                with pytest.raises(JournalError, match=CLEAR_ERROR):
                    write()
                assert graph.get_state(THREAD) == before
        return carry_on(world, graph)

    assert in_child(child) == FINAL_STATE


def test_no_effect_starts_in_a_step_that_an_unstorable_value_kept_off_the_disk(tmp_path):
    payments = []
    builder = StateGraph(dict).add_node("spoil", lambda state: {"odd": object()})
    builder.add_node(
        "pay",
        lambda state, runtime: runtime.effect("pay", lambda: payments.append(1)),
        retry_policy=RetryPolicy(0, retry_on=Exception, jitter=False),
    )
    with SqliteSaver(tmp_path / "db") as saver, pytest.raises(JournalError, match="'odd'"):
        builder.add_edge(START, "spoil").add_edge("spoil", "pay").compile(saver).invoke(
            {}, THREAD, durability="exit"
        )
    assert payments == []
