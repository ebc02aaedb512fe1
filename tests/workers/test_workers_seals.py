"""What a caller and its workers pass each other can't be changed or moved in the database unnoticed."""

import asyncio
import operator
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated, TypedDict

import pytest

from agentcore import workers
from agentcore._journal.log.storage import relay_of
from agentcore._journal.values.codec import encode
from agentcore._workers.relay import (
    CHUNKS,
    DEPENDENCIES,
    ORDER,
    STOPPED_TASKS,
    BrokenSealError,
    JobOptions,
    Relay,
)
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import WorkerError
from agentcore.graph import START, StateGraph

from .threads import ThreadRuntime

THREAD = {"configurable": {"thread_id": "t"}}
KEY = "ab" * 32


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]


@pytest.fixture
def saver(tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        yield saver


def one_node(node, saver):
    return StateGraph(Log).add_node("node", node).add_edge(START, "node").compile(saver)


def rewrite(saver, change):
    saver.replace_records(relay_of("t"), change([*saver.read_records(relay_of("t"))]))


def flipped(record, place=-1):
    body = bytearray(record.body)
    body[place] ^= 1
    return record._replace(body=bytes(body))


def flip_the_last(records):
    return [*records[:-1], flipped(records[-1])]


def open_relay(saver, thread="t"):
    relay = Relay(saver, thread, KEY)
    relay.open(JobOptions({}, {"is_staff": False}, "sync", ((), ()), None, 0, 1, 0, []))
    relay.put(CHUNKS, encode("first"), encode("second"))
    relay.put(DEPENDENCIES, encode("baggage"))
    relay.put(CHUNKS, encode("third"))
    return relay


def test_each_topic_is_read_in_order_and_once(saver):
    relay = open_relay(saver)
    assert relay.take(CHUNKS) == ["first", "second", "third"]

    Relay(saver, "t", KEY).put(CHUNKS, encode("fourth"))
    assert (relay.take(CHUNKS), relay.take(DEPENDENCIES)) == (["fourth"], ["baggage"])


def test_a_change_to_any_byte_is_noticed(saver):
    open_relay(saver)
    order = next(saver.read_records(relay_of("t")))
    cut = [order._replace(body=order.body[:size]) for size in (0, 5, 20, -1)]

    for changed in (*(flipped(order, place) for place in range(len(order.body))), *cut):
        saver.replace_records(relay_of("t"), [changed])
        with pytest.raises(BrokenSealError):
            Relay(saver, "t", KEY).take(ORDER)


MOVES = {
    "swapped": lambda r: [r[0], r[1]._replace(body=r[2].body), r[2]._replace(body=r[1].body), *r[3:]],
    "replayed": lambda r: [*r, r[4]._replace(sequence=6)],
    "from another topic": lambda r: [*r[:3], r[3]._replace(namespace=r[1].namespace)],
    "the first left out": lambda r: [r[0], *r[2:]],
    "a later one left out": lambda r: [*r[:2], *r[3:]],
}


@pytest.mark.parametrize("move", MOVES)
def test_a_record_opens_only_in_its_place(saver, move):
    relay = open_relay(saver)
    rewrite(saver, MOVES[move])

    with pytest.raises(BrokenSealError):
        relay.take(CHUNKS)


def test_a_record_opens_only_in_its_thread(saver):
    open_relay(saver, "other")
    saver.replace_records(relay_of("t"), [*saver.read_records(relay_of("other"))])

    with pytest.raises(BrokenSealError):
        Relay(saver, "t", KEY).take(ORDER)


def test_a_changed_context_fails_the_job_before_a_node_sees_it(saver):
    class Careless(ThreadRuntime):
        def submit(self, job):
            rewrite(saver, flip_the_last)
            super().submit(job)

    graph = one_node(lambda state, runtime: {"log": [runtime.context]}, saver)
    with pytest.raises(WorkerError, match=r"not authentic.*continue the thread with None"):
        (careless := Careless()).serve(graph).invoke({}, THREAD, context={"is_staff": False})
    careless.join()

    assert saver.get_thread("t").status == "failed"
    assert graph.invoke(None, THREAD, context={"is_staff": False}) == {"log": [{"is_staff": False}]}


@pytest.mark.parametrize("is_done", [False, True])
def test_a_changed_record_of_a_task_fails_the_job_and_repeats_no_task(saver, is_done):
    class Careless(ThreadRuntime):
        async def _perform(self, job, task):
            if is_done:
                await super()._perform(job, task)
            Relay(saver, job.thread, job.key).put(STOPPED_TASKS, encode([task, None]))
            rewrite(saver, flip_the_last)
            await super()._perform(job, task)

    ran = []
    graph = one_node(lambda state: ran.append("node"), saver)
    with pytest.raises(WorkerError, match="not authentic"):
        (careless := Careless()).serve(graph).invoke({}, THREAD)
    careless.join()

    graph.invoke(None, THREAD)
    assert ran == ["node"]


def test_a_changed_chunk_ends_the_stream(saver):
    class Careless(ThreadRuntime):
        def submit(self, job):
            Relay(saver, job.thread, job.key).put(CHUNKS, encode([(), "custom", "hello", {}]))
            rewrite(saver, flip_the_last)

    graph = one_node(lambda state: {"log": ["ran"]}, saver)
    with pytest.raises(WorkerError, match="not authentic"):
        next(Careless().serve(graph).stream({}, THREAD, stream_mode="custom"))

    assert graph.invoke(None, THREAD) == {"log": ["ran"]}


def test_a_job_that_the_first_release_dispatched_fails_and_its_thread_goes_on(tmp_path):
    """In the fixture, a worker has finished `pay`, and nobody has planned the next step."""
    ran = []

    def pay(state, runtime):
        runtime.effect("pay", lambda: ran.append("pay"))
        return {"log": ["paid"]}

    def ship(state):
        ran.append("ship")
        return {"log": ["shipped"]}

    job = workers.Job("shop", "t", 2, "d1c9da1c07fc6ca393e1f117266d736054b1ed4e5e179ba9a80b52b28b42bd06")
    with SqliteSaver(shutil.copy(Path(__file__).parent / "fixtures/dispatched-v1.db", tmp_path)) as saver:
        graph = StateGraph(Log).add_sequence([pay, ship]).add_edge(START, "pay").compile(saver, name="shop")
        assert asyncio.run(workers.plan(graph, job)).status == saver.get_thread("t").status == "failed"
        assert ran == [] and saver.last_record(relay_of("t")) is None

        runtime = ThreadRuntime()
        assert runtime.serve(graph).invoke(None, THREAD) == {"log": ["paid", "shipped"]}
        runtime.join()
        assert ran == ["ship"] and saver.verify("t")


def test_workers_without_cryptography_name_the_extra(saver, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives.ciphers.aead", None)

    with pytest.raises(WorkerError, match=r"agentcore-core with its extra \[workers\]"):
        ThreadRuntime().serve(one_node(lambda state: None, saver)).invoke({}, THREAD)
    assert saver.get_thread("t") is None


@pytest.mark.processes
def test_a_program_without_workers_does_not_import_cryptography(tmp_path):
    program = """
import sys, agentcore, agentcore.workers
agentcore.ChatAgent("mock:", checkpointer="sqlite:chats.db").chat("Hi", thread="t")
assert "cryptography" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
