import copy
import datetime
import enum
import math

import pytest

from agentcore import IntelligenceRouter, IntelligenceRule, IntelligenceSubscription, KnowledgeSubscription
from agentcore.errors import UnstorableValueError
from agentcore.runtime import Runtime


def test_a_write_changes_only_the_fields_that_it_gives(records):
    records.upsert_task("t", title="Pack", owner="ann", priority=-3, confidence=0.72, details={"n": 1})
    records.upsert_task("t", status="blocked", owner="", result="é" * 300)
    assert records.next_task() == {
        "id": 1,
        "key": "t",
        "status": "blocked",
        "title": "Pack",
        "owner": None,
        "payload": {"n": 1},
        "result": "é" * 300,
        "priority": -3,
        "confidence": 0.72,
    }
    assert [records.count(owner=owner) for owner in ("ann", "")] == [0, 1]
    assert records.exists(kind="Task", status="blocked") and not records.exists(kind="task", status="open")


@pytest.mark.parametrize(
    "payload",
    ["", "a" * 31, "a" * 32, "a" * 256, "a" * 70_000, "\ud800", b"", 0, (1, {2}), datetime.date(2026, 1, 2)],
    ids=lambda payload: ascii(payload)[:12],
)
def test_a_payload_comes_back_as_it_was(records, payload):
    records.remember("m", content=payload)
    content = records.recall()["memories"][0]["content"]
    assert content == payload and type(content) is type(payload)


def test_a_payload_is_shared_with_neither_its_writer_nor_its_readers(records):
    records.remember("m", content=(given := [1]))
    given.append(2)
    records.recall()["memories"][0]["content"].append(3)
    assert records.recall()["memories"][0]["content"] == [1]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda r: r.query(onwer="ann"), TypeError, "no filter 'onwer'.*Did you mean 'owner'"),
        (lambda r: r.agenda(scope="s"), TypeError, "no filter 'scope'"),
        (lambda r: r.action_candidates(status="open"), TypeError, "Did you mean 'task_status'"),
        (lambda r: r.action_candidates(task_status="opne"), ValueError, "in_progress, open, .*not 'opne'"),
        (lambda r: r.count(kind="taks"), ValueError, "Did you mean 'task"),
        (lambda r: r.count(status="open"), ValueError, "needs kind='tasks' or"),
        (lambda r: r.count(kind="claims", status="open"), ValueError, "status of claims is one of"),
        (lambda r: r.count(kind="tasks", subject="s"), ValueError, "needs kind='claims'"),
        (lambda r: r.recall(layer="deep"), ValueError, "layer of memories is one of"),
        (lambda r: r.recall(min_importance=2), ValueError, "min_importance is a number from 0 to 1, not 2"),
        (lambda r: r.query(limit=-1), ValueError, "limit is a whole number"),
        (lambda r: r.related(), ValueError, "task_key or a claim_key"),
        (lambda r: r.related(task_key="t", hops=0), ValueError, "hops is a whole number from 1"),
        (lambda r: r.upsert_claim("c", confidence=1.01), ValueError, "confidence is a number from 0 to 1"),
        (lambda r: r.add_evidence("e", confidence=math.nan), ValueError, "not nan"),
        (lambda r: r.remember("m", importance="high"), ValueError, "importance is a number.*not 'high'"),
        (lambda r: r.upsert_task("t", priority=1.5), ValueError, "priority is a whole number"),
        (lambda r: r.upsert_task("t", priority=1 << 63), ValueError, "up to 64 bits"),
        (lambda r: r.record_decision("d", status="open"), ValueError, "status of decisions"),
        (lambda r: r.upsert_task("t", owner={"ann", "bo"}), TypeError, "owner is one text, not a set"),
        (lambda r: r.query(owner=["ann", "bo"]), TypeError, "owner is one text, not a list"),
        (lambda r: r.upsert_task(""), ValueError, "needs a key"),
        (lambda r: r.upsert_task(None), ValueError, "needs a key"),
        (lambda r: r.remember("m", content=object()), UnstorableValueError, "content among the memories"),
        (lambda r: r.route([{"goto": "a", "min_cuont": 2}]), TypeError, "Did you mean 'min_count'"),
        (lambda r: IntelligenceRule("a", min_count=2, max_count=1), ValueError, "max_count"),
        (lambda r: IntelligenceRule("a", status="open"), ValueError, "needs kind"),
        (lambda r: IntelligenceRouter(IntelligenceRule("a")), TypeError, "in a list"),
        (lambda r: IntelligenceSubscription(), ValueError, "needs a kind or a filter"),
        (lambda r: KnowledgeSubscription(entity="a", relation="r"), ValueError, "give two"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(records, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(records)
    assert records.count() == 0


def test_a_text_field_takes_an_enums_text_or_a_number(records):
    Word = enum.Enum("Word", {"ANN": "ann", "BLOCKED": "blocked"}, type=str)
    records.upsert_task(17, owner=Word.ANN, status=Word.BLOCKED)
    assert records.next_task(owner="ann", status=Word.BLOCKED)["key"] == "17"


def test_every_link_of_many_claims_and_of_a_hub_counts(records):
    for claim in range(40):
        records.upsert_claim(claim)
        for link in range(claim):
            records.add_evidence(f"{claim}-{link}", claim_key=claim)
    assert [int(each["key"]) for each in records.supporting_claims()["claims"]] == [*reversed(range(40))]


def test_a_rule_can_ask_for_no_records(records):
    rules = [IntelligenceRule("done", kind="tasks", status="open", min_count=0, max_count=0)]
    assert records.route(copy.deepcopy(rules), default="work") == "done"
    records.upsert_task("t")
    assert records.route(rules, default="work") == "work"


def test_triples_make_their_entities_and_keep_their_ids_and_payloads():
    graph = Runtime().knowledge
    graph.upsert_entity("b", payload={"kind": "shop"})
    graph.upsert_triple("a", "buys", "b", payload=1)
    graph.upsert_triple("ab", "uys", "b")
    graph.upsert_triple("a", "buys", "b")
    with pytest.raises(ValueError, match="needs a subject, a relation and an object"):
        graph.upsert_triple("z", "", "b")
    assert graph.query(subject="a", object="b") == {
        "triples": [{"id": 1, "subject": "a", "relation": "buys", "object": "b", "payload": 1}],
        "counts": {"entities": 3, "triples": 2},
    }
    assert graph.entity("b") == {"id": 1, "label": "b", "payload": {"kind": "shop"}}
    assert graph.entity("z") is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"hops": 1}, "arb asq xra"),
        ({}, "arb asq xra brc yrx"),
        ({"hops": 10**30, "relation": "r"}, "arb xra brc yrx crd"),
        ({"limit": 4}, "arb asq xra brc"),
    ],
)
def test_a_neighborhood_goes_hop_by_hop_outgoing_first(options, expected):
    graph = Runtime().knowledge
    for triple in ("yrx", "xra", "crd", "brc", "arb", "asq"):
        graph.upsert_triple(*triple)
    found = graph.neighborhood("a", **options)["triples"]
    assert " ".join(each["subject"] + each["relation"] + each["object"] for each in found) == expected
