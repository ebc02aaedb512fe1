import operator
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from typing import Annotated, TypedDict

import pytest

from agentcore import ChatAgent, ToolCall
from agentcore.graph import END, START, StateGraph
from agentcore.testing import MockModel
from agentcore.types import Command
from agentcore_console import _listing


class Draft(TypedDict, total=False):
    notes: Annotated[list, operator.add]
    score: int


def on(thread, **more):
    return {"configurable": {"thread_id": thread}, **more}


def editing(saver):
    builder = StateGraph(Draft)
    builder.add_node("write", lambda state: {"notes": ["written"], "score": state["score"] + 1})
    builder.add_node("publish", lambda state: {"notes": ["published"]})
    builder.add_node("discard", lambda state: {"notes": ["discarded"]})
    builder.add_edge(START, "write")
    choose = lambda state: "publish" if state["score"] > 0 else "discard"  # noqa: E731
    return builder.add_conditional_edges("write", choose, ["publish", "discard"]).compile(saver)


def drawn(visitor, thread):
    """Each node's class, and how many edges are taken."""
    page = visitor.get("/thread", params={"id": thread}).text
    nodes = {name: kind for kind, name in re.findall(r'class="node (\w+)">.*?>(\w+)</text>', page)}
    return nodes, page.count('class="edge taken"')


def listed(visitor, **query):
    return re.findall(r'class="name" href=".*?">(.*?)<', visitor.get("/", params=query).text)


def test_threads_are_searched_by_name_metadata_message_and_status(shop, console):
    shop.agent.chat("My Teapot is cracked", thread="kitchen")
    shop.agent.chat("refund 4", thread="money")
    editing(shop.saver).invoke({"score": 0}, on("essay", metadata={"user": "grace"}))
    visitor = console()

    assert listed(visitor) == ["essay", "money", "kitchen"]
    assert listed(visitor, q="KITCH") == listed(visitor, q="cracked teapot") == ["kitchen"]
    assert listed(visitor, q="user=grace") == ["essay"]
    assert listed(visitor, status="paused") == ["money"]
    assert "No thread matches" in visitor.read("/", q="teapot", status="paused")


def test_threads_come_in_pages_and_a_long_search_stops_to_go_on(shop, console, monkeypatch):
    graph, visitor = editing(shop.saver), console()
    for number in range(30):
        graph.invoke({"score": 0}, on(f"t{number:02}"))

    assert "/?start=25" in visitor.get("/").text and "Older" not in visitor.read("/", start=25)
    assert sorted(listed(visitor) + listed(visitor, start=25)) == [f"t{number:02}" for number in range(30)]
    monkeypatch.setattr(_listing, "MOST_SCANNED", 20)
    assert "Older ones may" in visitor.read("/", q="t00")
    assert listed(visitor, q="t00", start=20) == ["t00"]
    assert "start must be a whole number" in visitor.read("/", start="-1")


def test_a_failed_tool_call_is_marked_in_the_list_and_heads_its_run(shop, console):
    shop.agent.chat("look_up 1 and track 1", thread="down")
    shop.agent.chat("look_up abc", thread="invalid")
    shop.agent.reject(shop.agent.chat("refund 2", thread="rejected").pending[0], "No.", by="bo")
    visitor = console()

    assert listed(visitor, status="failed-calls") == ["invalid", "down"]
    assert "track failed. Error: The carrier's service is down. finished 1 failed call" in visitor.read("/")
    assert 'href="/?status=failed-calls">the threads with' in visitor.get("/?status=failed").text
    assert "track failed in step 2 Error: The carrier's service is down." in visitor.read(
        "/thread", id="down"
    )
    assert 'look_up({"order": "abc"})' in visitor.read("/thread", id="invalid")
    rejected = visitor.read("/thread", id="rejected")
    assert "refund not run" in rejected and "Rejected by bo: No." in rejected


def test_an_unexpected_exception_shows_its_type_and_place_and_not_its_text(shop, console):
    def stock() -> str:
        raise KeyError("hush")

    model = MockModel([ToolCall(id="1", name="stock"), "Sorry."])
    ChatAgent(model, tools=[stock], checkpointer=shop.saver).chat("Any tea?", thread="t")
    cause = f"KeyError at test_console_runs.py:{stock.__code__.co_firstlineno + 1}"
    listing, run = console().read("/"), console().read("/thread", id="t")

    assert f"stock failed. It raised {cause}." in listing
    assert f"stock failed in step 2 It raised {cause}." in run and f"stock({{}}) {cause}" in run
    assert "hush" not in listing + run and "KeyError" not in model.requests[-1].messages[-1].text


def test_knowledge_shows_as_its_records_apart_from_the_state(shop, console):
    def learn(state, runtime):
        runtime.intelligence.upsert_task("refund", details={"order": 17})
        runtime.knowledge.upsert_triple("Ada", "bought", "tea")
        return {"score": 1}

    StateGraph(Draft).add_node(learn).add_edge(START, "learn").compile(shop.saver).invoke({}, on("t"))
    page = console().read("/thread", id="t")

    assert re.search(r'\(knowledge\)\.tasks \+ {[^+]*"key": "refund"[^+]*"order": 17', page)
    assert re.search(r'State at the end { "score": 1 } Knowledge at the end .*"relation": "bought"', page)
    assert "__knowledge__" not in page


@pytest.mark.parametrize("query", [{}, {"id": "t"}], ids=["list", "run"])
def test_pages_update_while_workers_take_a_threads_steps(shop, console, query):
    graph, visitor = editing(shop.saver), console()
    graph.invoke({"score": 0}, on("t"))
    entry = shop.saver.get_thread("t")

    def version():
        shop.saver.put_thread(entry._replace(status="dispatched"))
        try:
            return visitor.version_of("/thread" if query else "/", **query)
        finally:
            shop.saver.put_thread(entry)

    before = version()
    assert version() == before
    graph.invoke({"score": 0}, on("t"))
    assert version() != before


def test_the_timeline_has_each_nodes_and_calls_time_and_tokens(shop, console):
    shop.agent.chat("look_up 7", thread="t")
    page, took = console().read("/thread", id="t"), r"[\d.]+ m?s"

    assert "Tokens 400 in, 40 out" in page
    assert re.search(
        rf"1 model {took} 120 tokens .* model look_up\S+ 7}}\) {took} 120 tokens .* 2 tools {took} .* "
        rf"tool look_up {took} .* 3 model {took} 320 tokens",
        page,
    )


def test_a_wait_for_approval_is_not_counted_as_work(shop, console, monkeypatch):
    now = [10**18]
    monkeypatch.setattr("time.time_ns", lambda: now[0])
    [approval] = shop.agent.chat("refund 7", thread="t").pending
    now[0] += 3600 * 10**9
    shop.agent.approve(approval)

    assert "tools 0.0 ms" in console().read("/thread", id="t")


def test_each_step_shows_its_change_of_state(shop, console):
    editing(shop.saver).invoke({"score": 4, "notes": ["asked"]}, on("t"))
    page = console().read("/thread", id="t")

    assert re.search(r'1 write .*score − 4 \+ 5 notes\[1:\] \+ "written" 2 publish', page)  # noqa: RUF001
    assert 'notes[2:] + "published" State at the end' in page


def test_the_path_is_drawn_from_the_journal_or_on_the_whole_graph(shop, console):
    graph = editing(shop.saver)
    graph.invoke({"score": 0}, on("t"))
    path = {"start": "terminal", "write": "done", "publish": "done", "end": "terminal"}

    assert drawn(console(), "t") == (path, 3)
    assert drawn(console(agent=graph), "t") == ({**path, "discard": "idle"}, 3)
    assert drawn(console(agent=shop.agent), "t") == (path, 3)  # Another graph's thread.


def test_a_failed_node_and_a_jump_that_the_graph_does_not_declare_are_drawn(shop, console):
    builder = StateGraph(Draft).add_node("jump", lambda state: Command(goto="divide"))
    graph = builder.add_node("divide", lambda state: 1 / 0).add_edge(START, "jump").compile(shop.saver)
    with pytest.raises(ZeroDivisionError):
        graph.invoke({}, on("t"))
    visitor = console(agent=graph)

    assert drawn(visitor, "t") == (
        {"start": "terminal", "jump": "done", "divide": "failed", "end": "idle"},
        2,
    )
    assert "divide failed in step 2 ZeroDivisionError" in visitor.read("/thread", id="t")


@pytest.mark.parametrize("edits", [True, False])
def test_each_fork_is_a_branch_with_its_own_steps(shop, console, edits):
    graph = editing(shop.saver)
    graph.invoke({"score": 0}, on("t"))
    fork = next(each.config for each in graph.get_state_history(on("t")) if each.next == ("write",))
    graph.invoke(None, graph.update_state(fork, {"score": -5}) if edits else fork)
    visitor = console()

    first, latest = visitor.read("/thread", id="t", branch=1), visitor.read("/thread", id="t")
    assert "Branch 2 goes another way" in first and "Branch 1 goes another way" in latest
    assert first.count('+ "written"') == latest.count('+ "written"') == 1
    assert ("discarded" in first, "discarded" in latest) == (False, edits)
    assert "There is no branch 3" in visitor.read("/thread", id="t", branch=3)


def test_a_subgraphs_steps_are_inside_their_callers(shop, console):
    builder = StateGraph(Draft).add_node("editor", editing(None)).add_edge(START, "editor")
    builder.compile(shop.saver).invoke({"score": 0}, on("t"))

    assert re.search("1 editor .* subgraph write .* subgraph publish", console().read("/thread", id="t"))


def test_a_long_run_comes_in_pages_of_steps(shop, console):
    builder = StateGraph(Draft).add_node("count", lambda state: {"score": state["score"] + 1})
    builder.add_conditional_edges("count", lambda state: END if state["score"] == 50 else "count")
    builder.add_edge(START, "count").compile(shop.saver).invoke({"score": 0}, on("t", recursion_limit=99))
    visitor = console()

    steps = [re.findall(r"(\d+) count ", visitor.read("/thread", id="t", page=page)) for page in (2, 1)]
    assert [len(each) for each in steps] == [10, 40]
    assert [*steps[0], *steps[1]] == [str(number) for number in range(1, 51)]


def test_pruned_threads_and_those_saved_only_at_their_end_open(shop, console):
    graph, visitor = editing(shop.saver), console()
    graph.invoke({"score": 0}, on("fast"), durability="exit")
    shop.agent.chat("look_up 1", thread="pruned")
    shop.saver.prune_thread("pruned")

    assert '"published"' in visitor.read("/thread", id="fast")
    assert "No step is recorded" in visitor.read("/thread", id="pruned")
    assert visitor.get("/thread?id=none").status_code == 404


def test_the_proof_is_verified_and_damage_is_named(shop, console):
    shop.agent.chat("Hello", thread="t")
    visitor, log = console(), shop.saver.verify("t")
    page = visitor.read("/thread", id="t")
    assert f"verified {log.records} records" in page and log.proof in page and log.head in page

    with closing(sqlite3.connect(shop.path)) as database, database:
        database.execute("UPDATE agentcore_records SET body = x'90' WHERE sequence = 2")
    assert "proof broken Record 2 of thread 't' is damaged" in visitor.read("/thread", id="t")
    assert "proof broken" in console().read("/")
    assert "Nothing waits" in visitor.read("/inbox")


WRITER = """
import os, sys
from dataclasses import dataclass
from agentcore import ChatAgent, ToolCall
from agentcore.testing import MockModel
from agentcore.graph import START, StateGraph

@dataclass
class Invoice:
    total: int

builder = StateGraph(dict).add_node("bill", lambda state: {"invoice": Invoice(12)}).add_edge(START, "bill")
builder.add_node("pay", lambda state, runtime: runtime.effect("transfer", lambda: os._exit(1)))
graph = builder.add_edge("bill", "pay").compile(f"sqlite:{sys.argv[1]}")
graph.invoke({}, {"configurable": {"thread_id": "t"}})
"""


@pytest.mark.processes
def test_another_programs_crashed_thread_shows_without_its_classes(shop, console):
    subprocess.run([sys.executable, "-c", WRITER, shop.path], check=False)
    visitor = console()

    page = visitor.read("/thread", id="t")
    assert "t crashed" in page and '"__main__:Invoice": { "total": 12 }' in page
    assert "Unknown outcome transfer" in visitor.read("/inbox")


def test_values_that_json_lacks_or_that_have_no_plain_equality_are_shown(shop, console):
    import numpy

    odd = {"array": numpy.arange(3), "nan": float("nan"), "keys": {(1, 2): {3}}, "text": "a\u202eb"}
    builder = StateGraph(dict).add_node("keep", lambda state: {**state, "new": 1}).add_edge(START, "keep")
    builder.compile(shop.saver).invoke(odd, on("t"))
    page = console().read("/thread", id="t")

    assert 'array + "[0 1 2]"' in page and r'text + "a\u202eb"' in page
    assert re.search(r"1 keep .*UTC \. new \+ 1 State at the end", page)
