import operator
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from typing import Annotated, TypedDict

import pytest

from agentcore import ChatAgent, ToolCall
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel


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


def listed(visitor, **query):
    return re.findall(r'class="name" href=".*?">(.*?)<', visitor.get("/", params=query).text)


def test_a_failed_tool_call_is_marked_in_the_list_and_heads_its_run(shop, console):
    shop.agent.chat("look_up 1 and track 1", thread="down")
    shop.agent.chat("look_up abc", thread="invalid")
    shop.agent.reject(shop.agent.chat("refund 2", thread="rejected").pending[0], "No.", by="bo")
    visitor = console()

    assert listed(visitor, status="failed-calls") == ["invalid", "down"]
    assert "track failed. Error: The carrier's service is down. finished 1 failed call" in visitor.read("/")
    assert 'href="/?status=failed-calls">the threads with' in visitor.get("/?status=failed").text
    assert "track failed in step 2 Error: The carrier's service is down." in visitor.read(
        "/timeline", id="down"
    )
    assert 'look_up({"order": "abc"})' in visitor.read("/timeline", id="invalid")
    rejected = visitor.read("/timeline", id="rejected")
    assert "refund rejected by bo" in rejected and "Rejected by bo: No." in rejected


def test_an_unexpected_exception_shows_its_type_and_place_and_not_its_text(shop, console):
    def stock() -> str:
        raise KeyError("hush")

    model = MockModel([ToolCall(id="1", name="stock"), "Sorry."])
    ChatAgent(model, tools=[stock], checkpointer=shop.saver).chat("Any tea?", thread="t")
    cause = f"KeyError at test_console_runs.py:{stock.__code__.co_firstlineno + 1}"
    listing, run = console().read("/"), console().read("/timeline", id="t")

    assert f"stock failed. It raised {cause}." in listing
    assert f"stock failed in step 2 It raised {cause}." in run and f"stock({{}}) {cause}" in run
    assert "hush" not in listing + run and "KeyError" not in model.requests[-1].messages[-1].text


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


def test_the_proof_is_verified_on_request_and_damage_is_named(shop, console):
    shop.agent.chat("Hello", thread="t")
    visitor, log = console(), shop.saver.verify("t")
    answer = visitor.submit("/verify", {"thread": "t"})
    assert f"{log.records} records were intact" in answer and log.proof in answer and log.head in answer

    with closing(sqlite3.connect(shop.path)) as database, database:
        database.execute("UPDATE agentcore_records SET body = x'90' WHERE sequence = 2")
    assert "proof broken Record 2 of thread 't' is damaged" in visitor.read("/thread", id="t")
    shop.saver.drop_index()  # It reads each record once.
    assert "proof broken" in visitor.read("/")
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
