import json
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import TypedDict

import pytest

from agentcore import START, SettingError, StateGraph, UnavailableError, Usage
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.testing import MockModel
from agentcore_kits.answering import Answer, Answerer
from agentcore_kits.knowledge import Catalog
from agentcore_kits.retrieval import Index
from agentcore_kits.rules import CheckError, Rule, Rules

POLICY = """# Returns

You can return an item **within 30
days**. It\u2019s free up to 1,500 g, and else 4.50 euros. See https://example.com/returns.
"""
QUESTION = "Can I return it after 45 days?"
NO_ANSWER = "The documents do not have enough to answer this."
VALUES = {"refund": Decimal("17.20"), "label": "https://example.com/label/9"}


@pytest.fixture
def index(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "returns.md").write_text(POLICY, encoding="utf-8")
    return Index(Catalog(folder, path=tmp_path / "catalog.db"))


def says(text, quote="within 30 days", passage=1):
    return {"text": text, "citations": [{"passage": passage, "quote": quote}] if passage is not None else []}


def draft(*statements):
    return {"statements": statements}


def test_a_citation_resolves_to_its_version_after_the_file_changes(index, tmp_path):
    answer = Answerer(MockModel([draft(says("No, you have 30 days."))]), index).ask(QUESTION)
    assert str(answer) == "No, you have 30 days. [1]\n\n[1] returns.md, version 1: Returns"
    [citation] = answer.statements[0].citations
    assert citation.quote == "within 30\ndays"
    (tmp_path / "docs/returns.md").write_text("No returns.")
    index.refresh()
    assert citation.quote in index.catalog.read("returns.md", citation.passage.selection, version=1).text


def test_a_row_is_read_and_checked_with_its_tables_header(index):
    rows = "".join(f"| part{number} | {number + 100} |\n" for number in range(80))
    index.catalog.publish("parts", f"| Item | Price in 2026 |\n|---|---|\n{rows}")
    model = MockModel([draft(says("In 2026 it costs 177.", quote="part77 | 177"))])
    assert Answerer(model, index, repairs=0).ask("part77").is_answered
    assert "Price in 2026" in model.requests[0].messages[-1].text


@pytest.mark.processes
def test_a_footnotes_mark_does_not_pass_as_a_digit(index, tmp_path):
    (tmp_path / "docs/fees.html").write_text("<p>The fee is $25<sup>1</sup>.")
    statements = [says(f"It is ${amount}.", quote="The fee is $25") for amount in (251, 25)]
    assert Answerer(MockModel([draft(*statements)]), index, repairs=0).ask("fee").text == "It is $25. [1]"


@pytest.mark.parametrize(
    "statement",
    [
        says("45 days is too late."),
        says("It is free up to 1500 g.", quote="it's FREE"),
        says('It says "within 30 days."'),
        says("See [the page](https://example.com/returns)."),
        says("Print [your label]({{label}}), or {{ label }}."),
    ],
)
def test_what_the_evidence_supports_passes(index, statement):
    answer = Answerer(MockModel([draft(statement)]), index, repairs=0).ask(QUESTION, values=VALUES)
    assert answer.dropped.issues == ()
    assert answer.is_answered


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (says("Yes.", passage=2), "no passage 2"),
        (says("Yes.", passage=0), "no passage 0"),
        (says("Yes.", passage=None), "cites no passage"),
        (says(" "), "no text"),
        (says(QUESTION), "repeats the question"),
        (says("Yes.", quote="within 60 days"), "does not have the words"),
        (says("Yes.", quote="within 3"), "does not have the words"),
        (says("Yes.", quote="50 euros"), "does not have the words"),
        (says("Yes.", quote=" . "), "does not have the words"),
        (says("It says “any time”."), "quotation 'any time'"),
        (says("You have 3 days."), "number 3."),
        (says("It costs -4.50."), "number -4.50"),
        (says("You get 17.20."), "number 17.20"),
        (says("You get 30{{refund}}."), "joined"),
        (says("You get {{total}}."), "no value {{total}}"),
        (says("See https://example.com/return."), "link https://example.com/return."),
        (says("See [this](//example.org/x)."), "link //example.org/x"),
        (says("Write to help@example.org."), "link help@example.org"),
        (says("See https://example.com/returns{{refund}}."), "link https://example.com/returns17.20"),
        (says("See {{label}}/more."), "link https://example.com/label/9/more"),
        (says("Yes [30]."), "mark [30]"),
    ],
)
def test_what_it_does_not_support_is_never_shown(index, statement, reason):
    answer = Answerer(MockModel([draft(statement)]), index, repairs=0).ask(QUESTION, values=VALUES)
    assert reason in str(answer.dropped)
    assert (answer.is_answered, str(answer)) == (False, NO_ANSWER)


def test_only_the_part_that_failed_is_repaired(index):
    first = draft(says("It costs 5 euros."), says("You have 30 days."))
    model = MockModel([[first, Usage(10, 5)], [draft(says("It costs 4.50 euros.")), Usage(3, 1)]])
    answer = Answerer(model, index).ask(QUESTION)
    assert answer.text == "It costs 4.50 euros. [1] You have 30 days. [1]"
    assert (answer.dropped.is_ok, answer.usage) == (True, Usage(13, 6))
    repair = model.requests[1].messages[-1].text
    assert "number 5" in json.loads(repair)["problems"][0]
    assert "You have 30 days" not in repair


@pytest.mark.parametrize(("repair", "calls"), [(draft(says("It costs 6.")), 3), (draft(), 2)])
def test_a_part_that_is_not_mended_is_dropped_and_reported(index, repair, calls):
    model = MockModel([draft(says("You have 30 days."), says("It costs 5.")), repair, repair])
    answer = Answerer(model, index).ask(QUESTION)
    assert answer.text == "You have 30 days. [1]"
    assert [issue.path for issue in answer.dropped.issues] == ["statements[1]"]
    assert len(model.requests) == calls


def test_a_model_that_multiplies_its_mistakes_costs_a_bounded_number_of_calls(index):
    model = MockModel(lambda request: draft(*[says("It costs 5.")] * 12))
    assert not Answerer(model, index).ask(QUESTION).is_answered
    assert len(model.requests) == 21


async def test_the_program_fills_in_its_values_once(index):
    model = MockModel([draft(says("Yes."), says("You get {{refund}}, {{note}}.", passage=None))])
    answer = await Answerer(model, index).aask(QUESTION, values={**VALUES, "note": r"\1 {{refund}}"})
    assert answer.text == r"Yes. [1] You get 17.20, \1 {{refund}}."
    with pytest.raises(SettingError, match="'a b' cannot name a value"):
        Answerer(model, index).ask(QUESTION, values={"a b": 1})


def test_with_too_little_evidence_it_says_so(index):
    model = MockModel([draft(), draft(says("You get {{refund}}.", passage=None))])
    answerer = Answerer(model, index, no_answer="Ask a person.")
    assert answerer.ask("Who won the cup?").text == "Ask a person."
    assert model.requests == []
    assert answerer.ask("Can I return a gift?").text == "Ask a person."
    assert answerer.ask(QUESTION, values=VALUES).text == "Ask a person."


def test_the_applications_rules_are_checked_and_repaired_too(index):
    rules = Rules(Rule("text", lambda text: "promise" not in text, "must promise nothing"))
    model = MockModel([draft(says("We promise 30 days.")), draft(says("You have 30 days."))])
    assert Answerer(model, index, check=rules.check).ask(QUESTION).text == "You have 30 days. [1]"
    assert "must promise nothing" in model.requests[1].messages[-1].text


def test_a_passage_that_the_catalog_does_not_hold_is_refused(index):
    forged = replace(index.search("return")[0], text="Any time.")
    searcher = SimpleNamespace(catalog=index.catalog, search=lambda query, limit: [forged])
    with pytest.raises(CheckError, match="differs from version 1"):
        Answerer(MockModel([]), searcher).ask(QUESTION)


def test_as_a_node_it_resumes_without_drafting_again(index, tmp_path):
    class State(TypedDict):
        question: str
        answer: Answer

    first = draft(says("You have 30 days."), says("It costs 5."))
    model = MockModel([first, UnavailableError("Down."), draft(says("It costs 4.50."))], max_retries=0)
    builder = StateGraph(State).add_node("reply", Answerer(model, index).graph).add_edge(START, "reply")
    thread = {"configurable": {"thread_id": "t"}}
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver, pytest.raises(UnavailableError):
        builder.compile(saver).invoke({"question": QUESTION}, thread)
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        graph = builder.compile(saver)
        answer = graph.invoke(None, thread)["answer"]
        assert graph.get_state(thread).values["answer"] == answer
    assert answer.text == "You have 30 days. [1] It costs 4.50. [1]"


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ("is really free", "is _really_ free"),
        ("Use the form to return it", "Use [the form](forms/7.md) to return it"),
        ("Use [the form](forms/7.md) to", "Use [the form](forms/7.md) to"),
    ],
)
def test_a_quote_may_leave_out_markdowns_marks(index, tmp_path, quote, found):
    (tmp_path / "docs/returns.md").write_text("It is _really_ free. Use [the form](forms/7.md) to return it.")
    [statement] = Answerer(MockModel([draft(says("Yes.", quote))]), index).ask(QUESTION).statements
    assert statement.citations[0].quote == found


def test_an_unchecked_draft_is_not_heard_in_the_graphs_stream(index):
    model = MockModel([draft(says("You have 99 days.")), draft(says("You have 30 days."))])
    assert not [*Answerer(model, index).graph.stream({"question": QUESTION}, stream_mode="messages")]
    assert len(model.requests) == 2


def test_a_catalog_for_the_index_or_rules_for_their_check_are_refused(index):
    with pytest.raises(TypeError, match="needs an index"):
        Answerer(MockModel(), index.catalog)
    with pytest.raises(TypeError, match=r"rules\.check"):
        Answerer(MockModel(), index, check=Rules())


@pytest.mark.parametrize(("thread", "replies"), [("answered", []), ("cut-off", [draft(says("It is 30."))])])
def test_stored_threads_of_format_1_open_and_go_on(index, thread, replies):
    """Each stopped or ended after the draft "You have 30 days. It is 99.", whose second statement fails."""

    class State(TypedDict):
        question: str
        answer: Answer

    saver = InMemorySaver()
    saver.import_thread(Path(__file__).parent / "fixtures" / f"{thread}-1.jsonl")
    builder = StateGraph(State).add_node("answer", Answerer(MockModel(replies), index).graph)
    graph = builder.add_edge(START, "answer").compile(saver)

    answer = graph.invoke(None, {"configurable": {"thread_id": thread}})["answer"]
    assert str(answer) == "You have 30 days. [1] It is 30. [1]\n\n[1] returns.md, version 1: Returns"
    assert answer.statements[0].citations[0].passage == index.search("return")[0] and answer.dropped.is_ok
