import datetime
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import pytest

from agentcore._journal.log.history import CheckpointReader
from agentcore._journal.values.codec import decode, encode
from agentcore._journal.values.kinds import StoredObject
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, interrupt

THREAD = {"configurable": {"thread_id": "t"}}


def writer(saver):
    """Each call writes the tasks that its input gives."""

    def write(state, runtime):
        for key, fields in state["tasks"].items():
            runtime.intelligence.upsert_task(key, **fields)
        return {"tasks": None}

    return StateGraph(dict).add_node(write).add_edge(START, "write").compile(saver)


def titles(graph, tasks, config=THREAD, **options):
    details = graph.invoke_with_metadata(tasks if tasks is None else {"tasks": tasks}, config, **options)
    return {each["key"]: each["title"] for each in details["intelligence"]["tasks"]}


def stored_bytes(saver):
    return sum(len(record.body) for record in saver.read_records("t"))


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_commit_stores_only_what_changed_and_reads_back_in_another_saver(tmp_path, durability):
    with SqliteSaver(tmp_path / "db") as saver:
        expected = titles(writer(saver), {f"t{n}": {"title": f"Task {n}"} for n in range(2000)})
    for n in range(3):
        with SqliteSaver(tmp_path / "db") as saver:
            before, expected[f"t{n}"] = stored_bytes(saver), "New"
            assert titles(writer(saver), {f"t{n}": {"title": "New"}}, durability=durability) == expected
            assert stored_bytes(saver) - before < 1000


def test_rewriting_a_record_does_not_grow_the_state(tmp_path):
    for n in range(60):
        with SqliteSaver(tmp_path / "db") as saver:
            assert titles(writer(saver), {"t": {"title": str(n) * 500}}) == {"t": str(n) * 500}
    with SqliteSaver(tmp_path / "db") as saver:
        assert CheckpointReader(saver, "t", "").newest().image().size < 8000


def test_a_fork_has_the_records_of_its_own_past(saver):
    graph = writer(saver)
    titles(graph, {"a": {"title": "First"}})
    first = graph.get_state(THREAD).config
    titles(graph, {"a": {"title": "Second"}, "b": {}})
    second = graph.get_state(THREAD).config
    assert titles(graph, {"c": {}}, first) == {"a": "First", "c": None}
    assert titles(graph, {"d": {}}, second) == {"a": "Second", "b": None, "d": None}
    assert graph.replay(THREAD).departure is None


def test_records_outlive_pruning_and_a_move(saver, tmp_path):
    for key in "ab":
        titles(writer(saver), {key: {"title": key}})
    assert saver.prune_thread("t") > 0
    saver.export_thread("t", tmp_path / "t.jsonl")
    with SqliteSaver(tmp_path / "archive") as archive:
        archive.import_thread(tmp_path / "t.jsonl")
        assert titles(writer(archive), {"c": {}}) == {"a": "a", "b": "b", "c": None}


def test_a_replay_and_the_proof_notice_other_records(saver):
    def graph(title):
        builder = StateGraph(dict).add_node(
            "n", lambda _, runtime: runtime.intelligence.upsert_task("t", title=title)
        )
        return builder.add_edge(START, "n").compile(saver)

    proofs = [
        graph(title).invoke_with_metadata({}, {"configurable": {"thread_id": thread}})["proof"][
            "trace_digest"
        ]
        for thread, title in (("t", "A"), ("u", "A"), ("v", "B"))
    ]
    assert proofs[0] == proofs[1] != proofs[2]
    assert graph("B").replay(THREAD).departure.reason == "It wrote other values for '__knowledge__'."


def desk(saver):
    """fixtures/knowledge-v1.db is this graph's thread "t" at its pause."""

    def first(state, runtime):
        records = runtime.intelligence
        records.upsert_task(
            "t", title="Tëst", owner="ann", priority=-2, confidence=0.1, details=[1], result=2
        )
        records.upsert_claim("c", subject="s", relation="r", object="o", statement={"a": 1}, confidence=0.2)
        records.add_evidence("e", kind="mail", source="inbox", task_key="t", claim_key="c", content="hi")
        records.record_decision("d", task_key="t", claim_key="c", status="selected", summary=(1,))
        runtime.knowledge.upsert_entity("o", payload=datetime.date(2026, 1, 2))

    def second(state, runtime):
        runtime.intelligence.upsert_task("t", status="blocked")
        runtime.knowledge.upsert_triple("s", "r", "o", payload=3)

    def last(state, runtime):
        runtime.effect(
            "keep", lambda: runtime.intelligence.remember("m", layer="episodic", scope="s", importance=1)
        )
        interrupt("go on?")
        return {"triples": runtime.knowledge.query(), "entity": runtime.knowledge.entity("o")}

    return StateGraph(dict).add_sequence([first, second, last]).add_edge(START, "first").compile(saver)


def test_format_1_opens_whole_and_goes_on(tmp_path):
    with SqliteSaver(shutil.copy(Path(__file__).parent / "fixtures" / "knowledge-v1.db", tmp_path)) as saver:
        stored = desk(saver).invoke_with_metadata(Command(resume=True), THREAD)
        assert desk(saver).replay(THREAD).departure is None
    graph = desk("memory:")
    graph.invoke({}, THREAD)
    fresh = graph.invoke_with_metadata(Command(resume=True), THREAD)
    assert (stored["intelligence"], stored["state"]) == (fresh["intelligence"], fresh["state"])
    assert set(stored["intelligence"]["counts"].values()) == {1}


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"\x02", "upgrade AgentCore"), (b"\x01\x00\x01\x05ab", "cut short"), (b"\x01\x09\x00", "kind")],
)
def test_a_newer_or_damaged_encoding_is_refused(data, message):
    with pytest.raises(JournalError, match=message):
        decode(encode(StoredObject("Knowledge", data)))


def alarm(folder, dies_in=None):
    def reach(place):
        if place == dies_in:
            os.kill(os.getpid(), signal.SIGKILL)

    def report(state, runtime):
        runtime.intelligence.upsert_claim("fire", status="confirmed")
        reach("the writer")

    def ring(state, runtime):
        reach("the subscriber, before its effect")
        runtime.effect("ring", lambda: (folder / f"rung by {os.getpid()}").touch(exist_ok=False))
        reach("the subscriber, after its effect")
        return {"rings": state["rings"] + 1}

    builder = StateGraph(dict).add_node(report).add_edge(START, "report")
    builder.add_node("sibling", lambda state: reach("the writer's sibling")).add_edge(START, "sibling")
    builder.add_node(ring, intelligence_subscriptions=[{"kind": "claims", "status": "confirmed"}])
    builder.add_node("later", lambda state: reach("the step after")).add_edge("ring", "later")
    return builder.compile(f"sqlite:{folder / 'db'}", worker_count=1)


@pytest.mark.processes
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "place",
    [
        "the writer",
        "the writer's sibling",
        "the subscriber, before its effect",
        "the subscriber, after its effect",
        "the step after",
    ],
)
def test_a_subscription_fires_exactly_once_across_a_kill(tmp_path, place):
    process = multiprocessing.get_context("fork").Process(
        target=lambda: alarm(tmp_path, place).invoke({"rings": 0}, THREAD)
    )
    process.start()
    process.join(60)
    assert process.exitcode == -signal.SIGKILL

    graph = alarm(tmp_path)
    assert graph.invoke(None, THREAD) == graph.invoke(None, THREAD) == {"rings": 1}
    assert len([*tmp_path.glob("rung by *")]) == 1
    assert sum("ring" in each.next for each in graph.get_state_history(THREAD)) == 1
