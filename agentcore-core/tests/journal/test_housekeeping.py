import json
import stat
from contextlib import suppress
from pathlib import Path

import pytest

from agentcore import ChatAgent, Message, Model, SpecError, ToolCall
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError, ResumeError, ThreadBusyError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Reconciled, Send, interrupt

THREAD = {"configurable": {"thread_id": "t"}, "metadata": {"user": "adä"}}


@pytest.fixture(params=["memory", "sqlite"])
def saver(request, tmp_path):
    with InMemorySaver() if request.param == "memory" else SqliteSaver(tmp_path / "db") as saver:
        yield saver


def shop(saver, transfer=lambda: "R-1"):
    """Pays inside a subgraph, then asks. fixtures/thread-v*.jsonl is its thread at that question."""

    def pay(state, runtime):
        return {"receipt": runtime.effect("transfer", transfer), "mailed": interrupt("mail it?")}

    checkout = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile()
    builder = StateGraph(dict).add_node("greet", lambda state: {"chat": [Message("ai", "hello")]})
    builder.add_node("checkout", checkout).add_edge("greet", "checkout")
    return builder.add_edge(START, "greet").compile(saver)


def paused(saver, order=1):
    shop(saver).invoke({"order": order}, THREAD)
    return saver


def finish(saver):
    return shop(saver, lambda: pytest.fail("Paid twice.")).invoke(Command(resume=True), THREAD)


def stop():
    raise KeyboardInterrupt  # Like a crash, it leaves an intent and no question.


def cut_off(saver, input):
    with pytest.raises(KeyboardInterrupt):
        shop(saver, stop).invoke(input, THREAD)


def test_equal_runs_have_one_proof_and_their_own_heads(saver):
    first, second = paused(saver).verify("t"), paused(InMemorySaver()).verify("t")
    records = list(saver.read_records("t"))
    assert (first.records, first.head) == (len(records), records[-1].digest.hex())
    assert first.proof == second.proof != paused(InMemorySaver(), order=2).verify("t").proof
    assert first.head != second.head


def swapped(records, other):
    return [records[0], records[2]._replace(sequence=2), records[1]._replace(sequence=3), *records[3:]]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda r, _: [*r[:2], r[2]._replace(body=r[2].body + b"!"), *r[3:]], "Record 3 .* is damaged"),
        (lambda r, _: r[:2] + r[3:], "Record 3 .* is missing"),
        (lambda r, _: r[1:], "Record 1 .* is missing"),
        (swapped, "Record 2 .* is out of order: record 3"),
        (lambda r, other: [*r[:2], other[2], *r[3:]], "Record 3 .* from another log"),
        (lambda r, _: r[:4], r"had \d+ records, and now ends at 4"),
    ],
    ids=["changed", "dropped", "first dropped", "reordered", "foreign", "cut off"],
)
def test_verify_names_the_record_that_is_wrong(saver, damage, message):
    other = list(paused(InMemorySaver(), order=2).read_records("t"))
    saver.replace_records("t", damage(list(paused(saver).read_records("t")), other))
    for method in (saver.verify, saver.prune_thread):
        with pytest.raises(JournalError, match=message):
            method("t")


def test_verify_finds_a_record_that_the_index_hides():
    class Forgetful(InMemorySaver):
        def scan_records(self, *place):
            return (record for record in super().scan_records(*place) if record.sequence != 2)

    with pytest.raises(JournalError, match=r"Record 2 .* through the index"):
        paused(Forgetful()).verify("t")


def test_a_head_kept_elsewhere_shows_a_rewrite(saver):
    head = paused(saver).verify("t").head
    finish(saver)
    assert saver.verify("t", head.upper()).head != head
    saver.delete_thread("t")
    with pytest.raises(JournalError, match="cut off, or it was rewritten"):
        paused(saver).verify("t", head)
    with pytest.raises(JournalError, match="64 hexadecimal"):
        saver.verify("t", "")


def test_a_pruned_thread_verifies_moves_and_goes_on(saver, tmp_path):
    before = paused(saver).verify("t")
    assert saver.prune_thread("t") > 0
    assert saver.verify("t", before.head).proof == before.proof
    saver.export_thread("t", tmp_path / "t.jsonl")
    with SqliteSaver(tmp_path / "other") as other:
        other.import_thread(tmp_path / "t.jsonl")
        assert other.read_thread("t").status == "paused"
        assert finish(other)["receipt"] == "R-1"
        assert other.verify("t", before.head).records > 1


@pytest.mark.parametrize("method", ["verify", "read_thread", "prune_thread"])
def test_a_missing_thread_is_an_error(saver, method):
    with pytest.raises(JournalError, match="no thread 'nope'"):
        getattr(saver, method)("nope")
    assert list(saver.list_threads()) == []


@pytest.fixture
def exported(tmp_path):
    paused(InMemorySaver()).export_thread("t", tmp_path / "t.jsonl")
    return tmp_path / "t.jsonl"


@pytest.mark.parametrize("version", [1, 2, None])
def test_an_exported_thread_goes_on_elsewhere(saver, exported, version):
    imported = saver.import_thread(
        Path(__file__).parent / f"fixtures/thread-v{version}.jsonl" if version else exported
    )
    assert imported == saver.verify("t")
    assert [info.id for info in saver.list_threads(status="paused", metadata={"user": "adä"})] == ["t"]
    assert finish(saver) == {"order": 1, "chat": [Message("ai", "hello")], "receipt": "R-1", "mailed": True}


def test_an_export_is_private_and_overwrites_only_on_request(saver, exported):
    exported.chmod(0o644)
    with pytest.raises(JournalError, match="it exists"):
        paused(saver).export_thread("t", exported)
    assert saver.export_thread("t", exported, overwrite=True) == InMemorySaver().import_thread(exported)
    assert stat.S_IMODE(exported.stat().st_mode) == 0o600


def test_an_export_never_overwrites_a_database(saver, tmp_path):
    SqliteSaver(tmp_path / "other").close()
    with pytest.raises(JournalError, match="it is a database"):
        paused(saver).export_thread("t", tmp_path / "other", overwrite=True)


def test_settings_given_as_a_spec_are_not_quoted():
    with pytest.raises(SpecError, match=r"^'dbname=\.\.\.' is not among"):
        shop("dbname=shop password=hunter2")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_an_export_reads_as_an_editor_saves_it(saver, exported, encoding):
    exported.write_bytes(f"\n{exported.read_text()}\n".replace("\n", "\r\n").encode(encoding))
    assert saver.import_thread(exported).thread_id == "t"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: [], "not an exported thread"),
        (lambda lines: ["[" * 100_000], "not an exported thread"),
        (lambda lines: lines[:-1], r"it has \d+ of its \d+ records"),
        (lambda lines: [*lines[:3], lines[3][:40]], "line 4 is cut off"),
        (lambda lines: [lines[0], lines[2], lines[1], *lines[3:]], "Record 1 .* out of order"),
        (lambda lines: [lines[0].replace('"t"', '"u"'), *lines[1:]], "first line was edited"),
        (lambda lines: [json.dumps({**json.loads(lines[0]), "version": 2})], "version is 2.* Upgrade"),
        (lambda lines: [line.replace('"kind": 1', '"kind": "1"') for line in lines], "Record 1 .* damaged"),
    ],
)
def test_a_bad_export_adds_nothing(saver, exported, change, message):
    exported.write_text("\n".join(change(exported.read_text().splitlines())))
    with pytest.raises(JournalError, match=message):
        saver.import_thread(exported)
    assert (list(saver.list_threads()), saver.last_record("t")) == ([], None)


def test_an_import_that_cannot_be_written_leaves_no_trace(exported):
    class Full(InMemorySaver):
        def append_records(self, thread, records, *, durable):
            raise JournalError("The disk is full.")

    with pytest.raises(JournalError, match="full"):
        (saver := Full()).import_thread(exported)
    assert list(saver.list_threads()) == []


def test_an_import_extends_an_earlier_copy_and_never_winds_one_back(saver, exported, tmp_path):
    saver.import_thread(exported)
    (ahead := InMemorySaver()).import_thread(exported)
    finish(ahead)
    later = ahead.export_thread("t", tmp_path / "later")
    for file in (tmp_path / "later", exported):
        saver.import_thread(file)
        assert (saver.verify("t"), saver.read_thread("t").status) == (later, "finished")


def test_an_import_does_not_overwrite_another_history(saver, exported):
    before = paused(saver).verify("t")
    with pytest.raises(JournalError, match="different history"):
        saver.import_thread(exported)
    assert saver.verify("t") == before


def test_a_thread_reads_without_its_graph(saver):
    thread, state = paused(saver).read_thread("t"), shop(saver).get_state(THREAD)
    assert (thread.status, thread.metadata, thread.unknown_effects) == ("paused", {"user": "adä"}, ())
    assert (thread.values, thread.next, thread.interrupts) == (state.values, state.next, state.interrupts)


def test_finished_tasks_are_not_next_and_failed_ones_say_why(saver):
    builder = StateGraph(dict).add_node("divide", lambda by: {"result": 1 / by})
    builder.add_conditional_edges(START, lambda _: [Send("divide", 1), Send("divide", 0)])
    with pytest.raises(ZeroDivisionError):
        builder.compile(saver).invoke({}, {**THREAD, "max_concurrency": 1})
    thread = saver.read_thread("t")
    assert (thread.status, thread.next) == ("failed", ("divide",))
    assert thread.errors == (("divide", "ZeroDivisionError('division by zero')"),)


def test_an_effect_in_progress_is_not_unknown(saver):
    def transfer():
        with pytest.raises(ThreadBusyError):
            saver.reconcile("t", "transfer", done=False)
        thread = saver.read_thread("t")
        return [thread.status, len(thread.unknown_effects)]

    shop(saver, transfer).invoke({}, THREAD)
    assert finish(saver)["receipt"] == ["running", 0]


@pytest.mark.parametrize("has_asked", [False, True])
@pytest.mark.parametrize("done", [True, False])
def test_an_effect_is_reconciled_without_its_graph(saver, has_asked, done):
    cut_off(saver, {})
    if has_asked:
        assert shop(saver).invoke(None, THREAD)["__interrupt__"]
    [effect] = saver.read_thread("t").unknown_effects
    assert (effect.key, effect.node) == ("transfer", "pay")
    assert saver.reconcile("t", effect, done=done, result="found" if done else None) == effect

    assert (saver.read_thread("t").status, shop(saver).get_state(THREAD).interrupts) == ("stopped", ())
    with pytest.raises(ResumeError, match="It has none"):
        saver.reconcile("t", effect, done=False)
    with pytest.raises(ResumeError):
        shop(saver).invoke(Command(resume=Reconciled(done=False)), THREAD)
    shop(saver, lambda: "again").invoke(None, THREAD)
    assert finish(saver)["receipt"] == ("found" if done else "again")


def test_a_verdict_does_not_cover_the_next_attempt(saver):
    cut_off(saver, {})
    shop(saver).invoke(None, THREAD)
    saver.reconcile("t", "transfer", done=False)
    cut_off(saver, None)
    [question] = shop(saver).invoke(None, THREAD)["__interrupt__"]
    assert saver.read_thread("t").unknown_effects == (question.value,)


def test_effects_with_one_key_are_told_apart_by_their_idempotency_keys(saver):
    def pay(order, runtime):
        return {order: runtime.effect("transfer", stop)}

    builder = StateGraph(dict).add_node(pay)
    graph = builder.add_conditional_edges(START, lambda _: [Send("pay", "a"), Send("pay", "b")]).compile(
        saver
    )
    for input in ({}, None):
        with suppress(KeyboardInterrupt):
            graph.invoke(input, {**THREAD, "max_concurrency": 1})
    with pytest.raises(ResumeError, match="several such effects"):
        saver.reconcile("t", "transfer", done=False)
    for receipt, effect in enumerate(saver.read_thread("t").unknown_effects):
        saver.reconcile("t", effect.idempotency_key, done=True, result=receipt)
    assert graph.invoke(None, THREAD) == {"a": 0, "b": 1}


def test_a_tool_call_is_reconciled_with_a_plain_result(saver):
    class Clerk(Model):
        def generate(self, request):
            last = request.messages[-1]
            yield (
                ToolCall(id="1", name="stop", args={}) if last.role == "user" else f"{last.role}: {last.text}"
            )

    agent = ChatAgent(Clerk(), tools=[stop], checkpointer=saver)
    with pytest.raises(KeyboardInterrupt):
        agent.chat("Pay.", thread="t")
    saver.reconcile("t", "stop:1", done=True, result={"id": 7})
    assert agent.chat("Pay.", thread="t").text == 'tool: {"id": 7}'
