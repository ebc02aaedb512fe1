import operator
import re
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, TypedDict

import pytest

from agentcore import ChatAgent, ContextWindow, ToolCall, tool
from agentcore.graph import END, START, StateGraph
from agentcore.testing import MockModel
from agentcore.thread_index import ThreadIndex
from agentcore.types import Command, Send, interrupt

FORMAT_1 = Path(__file__).parents[3] / "agentcore-core/tests/journal/fixtures/journal-v1.db"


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


def calls_in(visitor, thread):
    """The line of each tool call, without its time."""
    page = visitor.get("/timeline", params={"id": thread}).text
    lines = re.findall(r'<span class="stage">tool</span>(.*?)<svg', page, re.S)
    return [" ".join(re.sub("<.*?>", " ", line).split()) for line in lines]


def drawn(visitor, thread):
    """Each node's class, and how many edges are taken."""
    page = visitor.get("/timeline", params={"id": thread}).text
    nodes = {name: kind for kind, name in re.findall(r'class="node (\w+)">.*?>(\w+)</text>', page)}
    return nodes, page.count('class="edge taken"')


def test_knowledge_shows_as_its_records_apart_from_the_state(shop, console):
    def learn(state, runtime):
        runtime.intelligence.upsert_task("refund", details={"order": 17})
        runtime.knowledge.upsert_triple("Ada", "bought", "tea")
        return {"score": 1}

    StateGraph(Draft).add_node(learn).add_edge(START, "learn").compile(shop.saver).invoke({}, on("t"))
    page = console().read("/timeline", id="t")
    state = console().read("/state", id="t")

    assert re.search(r'\(knowledge\)\.tasks \+ {[^+]*"key": "refund"[^+]*"order": 17', page)
    assert re.search(r'after step 1 { "score": 1 } Knowledge .*"relation": "bought"', state)
    assert "__knowledge__" not in page + state


def test_the_timeline_has_each_nodes_and_calls_time_and_tokens(shop, console):
    shop.agent.chat("look_up 7", thread="t")
    page = console().read("/timeline", id="t")
    took = r"[\d.]+ m?s"

    assert "Tokens 400 in, 40 out" in page
    assert re.search(
        rf"1 model → tools {took} 120 tokens .* model look_up\S+ 7}}\) {took} 120 tokens .* "
        rf"2 tools → model {took} .* tool look_up {took} .* 3 model → end {took} 320 tokens",
        page,
    )


def test_each_step_shows_its_change_and_links_to_its_state(shop, console):
    editing(shop.saver).invoke({"score": 4, "notes": ["asked"]}, on("t"))
    visitor = console()
    page = visitor.read("/timeline", id="t")

    assert re.search(r'1 write .*notes \+ "written" score − 4 \+ 5 2 publish', page)  # noqa: RUF001
    state = visitor.read("/state", id="t", at=3)
    assert "after step 1" in state and '"notes": [ "asked", "written" ]' in state and '"score": 5' in state
    assert "names no step" in visitor.read("/timeline", id="t", before="x")
    assert "no such step" in visitor.read("/state", id="t", at=99)
    assert "no steps here" in visitor.read("/timeline", id="t", after=99)


def test_a_parallel_step_says_who_wrote_what_and_who_answered(shop, console):
    builder = StateGraph(Draft).add_node("ask", lambda state: {"score": interrupt("How good?")})
    builder.add_node("note", lambda word: {"notes": [word]}).add_edge(START, "ask")
    builder.add_conditional_edges(START, lambda state: [Send("note", "one"), Send("note", "two")])
    graph = builder.compile(shop.saver)
    graph.invoke({}, on("t"))
    graph.invoke(Command(resume=9, by="bo"), on("t"))

    assert (
        'note #1 → end notes + "one" note #2 → end notes + "two" '
        'ask → end It asked "How good?" . Answered 9 by bo. score + 9 The state\'s change'
    ) in console().read("/timeline", id="t")


def test_each_call_that_did_not_simply_run_says_what_became_of_it(shop, console):
    agent = shop.agent
    agent.reject(agent.chat("refund 1", thread="t").pending[0], "No.", by="bo")
    agent.approve(agent.chat("refund 2", thread="t").pending[0], args={"order": 3}, by="cy")
    agent.chat("refund 4", thread="t")
    [lost] = agent.chat("Never mind, wire 5", thread="t").unknown
    assert calls_in(console(), "t")[-1] == "wire unknown"
    agent.reconcile(lost, "Wired.", thread="t", by="di")
    with suppress(KeyboardInterrupt):
        agent.approve(agent.chat("refund 13", thread="t").pending[0])
    shop.saver.reconcile(
        "t", shop.saver.read_thread("t").unknown_effects[0], done=True, result="Paid.", by="ed"
    )
    agent.graph.invoke(None, on("t"))
    agent.chat("refund 6", thread="t")
    visitor = console()

    assert calls_in(visitor, "t") == [
        "refund rejected by bo",
        "refund approved by cy",
        "refund withdrawn",
        "wire reconciled by di",
        "wire reconciled by di",  # The edit that did it.
        "refund reconciled by ed",
        "refund waiting",
    ]
    page = visitor.read("/timeline", id="t")
    assert 'refund({"order": 3}) Approved by cy, with edited arguments' in page
    assert "failed in step" not in page and "lost its answer" not in page


def test_an_inner_agents_approval_and_failure_show_once_under_its_call(shop, console):
    @tool(approve=True)
    def refund(order: int) -> str:
        return "Refunded."

    script = [
        ToolCall(id="1", name="refund", args={"order": "x"}),
        ToolCall(id="1", name="refund", args={"order": 7}),
    ]
    clerk = ChatAgent(MockModel(script), tools=[refund], name="clerk", description="Refunds.").as_tool()
    [argument] = clerk.parameters["properties"]
    model = MockModel([ToolCall(id="1", name="clerk", args={argument: "Refund 7."})])
    ChatAgent(model, tools=[clerk], checkpointer=shop.saver).chat("Hi", thread="t")
    page = console().read("/timeline", id="t")

    assert calls_in(console(), "t") == ["clerk paused", "refund failed", "refund waiting"]
    assert "inside clerk" in page and page.count("refund failed in step 2") == 1


def test_an_agents_bookkeeping_does_not_drown_its_messages(shop, console):
    agent = ChatAgent(MockModel(lambda request: "Yes."), checkpointer=shop.saver, window=ContextWindow(60))
    for turn in range(12):
        agent.chat(f"Question {turn}", thread="t")
    visitor = console()
    page = visitor.get("/timeline", params={"id": "t"}).text

    assert set(re.findall(r'<code class="key">(.*?)<', page)) == {"messages"}
    assert "It also kept agent_spent up to date" in page and "agent_archive" in page
    assert "keeps for itself" in visitor.read("/state", id="t")


@pytest.mark.parametrize("edits", [True, False])
def test_each_fork_is_a_branch_with_its_own_steps(shop, console, edits):
    graph = editing(shop.saver)
    graph.invoke({"score": 0}, on("t"))
    fork = next(each.config for each in graph.get_state_history(on("t")) if each.next == ("write",))
    graph.invoke(None, graph.update_state(fork, {"score": -5}) if edits else fork)
    visitor = console()

    first = visitor.read("/timeline", id="t", branch=shop.saver.read_steps("t").branches[0])
    latest = visitor.read("/timeline", id="t")
    assert "Branch 2 goes another way" in first and "Branch 1 goes another way" in latest
    assert first.count('+ "written"') == latest.count('+ "written"') == 1
    assert ("discarded" in first, "discarded" in latest) == (False, edits)


def test_an_edit_on_the_next_page_cancels_the_last_edge_of_this_one(shop, console):
    graph = editing(shop.saver)
    graph.invoke({"score": 0}, on("t"), interrupt_before=["publish"])
    graph.update_state(on("t"), {"score": -5})
    [edit] = [step for step in shop.saver.read_steps("t").steps if step.kind == "update"]

    assert console().get("/timeline", params={"id": "t", "before": edit.cursor}).text.count("edge taken") == 1


def test_a_link_to_an_open_step_finds_it_once_it_has_committed(shop, console):
    [approval] = shop.agent.chat("refund 7", thread="t").pending
    cursor = shop.saver.read_steps("t").steps[-1].cursor
    shop.agent.approve(approval)

    assert f'id="step-{cursor}"' in console().get("/timeline", params={"id": "t", "at": cursor}).text


def test_threads_that_lack_steps_or_edges_say_so(shop, console):
    editing(shop.saver).invoke({"score": 0}, on("fast"), durability="exit")
    shop.agent.chat("look_up 1", thread="pruned")
    shop.saver.prune_thread("pruned")
    visitor = console()

    fast = visitor.read("/timeline", id="fast")
    assert "0 to 2 unsaved steps" in fast and '"published"' in fast and "Some edges are not recorded" in fast
    assert "were pruned or never imported" in visitor.read("/timeline", id="pruned")
    assert visitor.get("/timeline?id=none").status_code == visitor.get("/state?id=none").status_code == 404


def test_a_thread_of_format_1_shows_what_it_has_recorded(shop, console, tmp_path):
    with type(shop.saver)(shutil.copy(FORMAT_1, tmp_path)) as old:
        old.export_thread("t", tmp_path / "t.jsonl")
    shop.saver.import_thread(tmp_path / "t.jsonl")
    page = console().read("/timeline", id="t")

    assert "1 greet → checkout, pack" in page and "inside checkout" in page and "paid 5" in page
    assert "pack Where it led is not recorded." in page and "Some edges are not recorded" in page


def test_a_page_of_a_long_chat_without_a_window_does_not_rebuild_its_state(shop, console, monkeypatch):
    class Counting(type(shop.saver)):
        count = 0

        def scan_records(self, *place):
            for record in super().scan_records(*place):
                self.count += 1
                yield record

    agent = ChatAgent(MockModel(lambda request: "Yes. " * 100), checkpointer=shop.saver)
    for turn in range(100):
        agent.chat(f"Question {turn}", thread="t")
    ThreadIndex(shop.saver).catch_up()

    with Counting(shop.path) as cold:
        monkeypatch.setattr(shop, "saver", cold)
        visitor = console()
        cold.count = 0
        assert "Question 99" in visitor.read("/timeline", id="t")
        assert cold.count < 150
        shop.agent.chat("wire 5", thread="t")  # The index has not seen this.
        assert "Unknown outcome" in visitor.read("/timeline", id="t")
        visitor.close_console()


def test_a_page_checks_only_its_own_records_and_the_button_checks_all(shop, console):
    builder = StateGraph(Draft).add_node("count", lambda state: {"score": state["score"] + 1})
    builder.add_conditional_edges("count", lambda state: END if state["score"] == 300 else "count")
    builder.add_edge(START, "count").compile(shop.saver).invoke({"score": 0}, on("t", recursion_limit=999))
    with closing(sqlite3.connect(shop.path)) as database, database:
        database.execute("UPDATE agentcore_records SET body = x'90' WHERE sequence = 9")
    visitor = console()

    assert "Steps on this page 251 to 300" in visitor.read("/timeline", id="t")
    assert "Record 9 of thread 't' is damaged" in visitor.submit("/verify", {"thread": "t"})
    assert "proof broken Record 9" in visitor.read("/timeline", id="t", after=0)


def test_a_wait_for_approval_is_not_counted_as_work(shop, console, monkeypatch):
    now = [10**18]
    monkeypatch.setattr("time.time_ns", lambda: now[0])
    [approval] = shop.agent.chat("refund 7", thread="t").pending
    now[0] += 3600 * 10**9
    shop.agent.approve(approval)

    assert "tools → model 0.0 ms" in console().read("/timeline", id="t")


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
    assert "divide failed in step 2 ZeroDivisionError" in visitor.read("/timeline", id="t")


def test_values_that_json_lacks_or_that_have_no_plain_equality_are_shown(shop, console):
    import numpy

    odd = {"array": numpy.arange(3), "nan": float("nan"), "keys": {(1, 2): {3}}, "text": "a\u202eb"}
    builder = StateGraph(dict).add_node("keep", lambda state: {**state, "new": 1}).add_edge(START, "keep")
    builder.compile(shop.saver).invoke(odd, on("t"))
    page = console().read("/timeline", id="t")

    assert 'array + "[0 1 2]"' in page and r'text + "a\u202eb"' in page
    assert re.search(r"1 keep .*after it new \+ 1 Path", page)
