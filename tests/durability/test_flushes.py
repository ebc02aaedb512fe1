"""What a caller was told is on the disk. On SQLite, strace shows each write and each flush."""

import re
import subprocess
import sys
from collections import Counter

import pytest

from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.graph import END, START, StateGraph
from agentcore.types import Command, interrupt

THREAD = {"configurable": {"thread_id": "t"}}

PROGRAM = """
import os
from contextlib import suppress

from agentcore import ChatAgent
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import OutcomeUnknownError
from agentcore.graph import END, START, StateGraph
from agentcore.store.sqlite import SqliteStore
from agentcore.types import Command, interrupt

def told(what):
    os.write(1, f"told {what}".encode())

def graph_of(node):
    builder = StateGraph(dict).add_node("node", node).add_edge(START, "node")
    builder.add_conditional_edges("node", lambda state: "node" if state.get("n") else END)
    return builder.compile(saver)

def on(thread):
    return {"configurable": {"thread_id": thread}}

def hang_up():
    raise OutcomeUnknownError("The bank hung up.")

saver, store = SqliteSaver("db"), SqliteStore("db", ttl={"default_ttl": 60})
counter = graph_of(lambda state: {"n": state["n"] - 1})
counter.invoke({"n": 1}, on("first"))
store.put(("users",), "first", {})
told("first")
for durability in ("async", "exit", "sync"):
    counter.invoke({"n": 5}, on(durability), durability=durability)
    told(durability)
counter.update_state(on("async"), {"note": "gift"}, "node")
told("edit")
ChatAgent("mock:", checkpointer=saver).chat("Hello", thread="chat")
told("reply")
asker = graph_of(lambda state: {"answer": interrupt("Go on?")})
[question] = asker.invoke({}, on("ask"))["__interrupt__"]
told("pause")
asker.invoke(Command(resume={question.id: "no"}), on("ask"))
told("decision")
with suppress(OutcomeUnknownError):
    graph_of(lambda state, runtime: runtime.effect("pay", hang_up)).invoke({}, on("pay"))
told("failure")
saver.reconcile("pay", "pay", done=True)
told("verdict")
saver.export_thread("async", "export")
told("export")
saver.prune_thread("async")
told("prune")
saver.delete_thread("async")
told("erase")
saver.import_thread("export")
told("import")
store.put(("users",), "ada", {"likes": "tea"})
told("put")
store.get(("users",), "ada")
told("get")
store.delete(("users",), "ada")
told("delete")
"""


@pytest.fixture(scope="module")
def calls(strace_program, tmp_path_factory):
    """By what the program told: the files with unflushed writes at that moment, and the flushes it took."""
    folder = tmp_path_factory.mktemp("flushes").resolve()
    watch = "trace=write,pwrite64,fsync,fdatasync,/^rename"
    command = [strace_program, "-f", "-y", "-e", watch, "-o", "trace", sys.executable, "-B", "-c", PROGRAM]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    found, unflushed, flushes = {}, set(), Counter()
    for line in (folder / "trace").read_text().splitlines():
        if told := re.search(r'write\(1<.*"told (\w+)"', line):
            found[told[1]] = (set(unflushed), flushes.total())
            flushes.clear()
        elif re.search(r" rename\w*\(", line):
            unflushed.add("")  # The folder.
        elif call := re.search(rf" (\w+)\(\d+<{re.escape(str(folder))}(.*?)>", line):
            name, file = call.groups()
            if "sync" in name:
                unflushed.discard(file)
                flushes[file] += 1
            elif not file.endswith("-shm"):  # SQLite makes that anew after a power cut.
                unflushed.add(file)
    return found


@pytest.mark.processes
def test_no_caller_hears_of_a_write_that_is_not_flushed(calls):
    assert len(calls) == PROGRAM.count('told("') + 3
    assert {told: unflushed for told, (unflushed, _) in calls.items() if unflushed} == {"get": {"/db-wal"}}


@pytest.mark.processes
def test_a_run_is_flushed_once_and_not_at_each_step(calls):
    flushes = {told: count for told, (_, count) in calls.items()}
    assert [flushes[told] for told in ("async", "exit", "edit", "reply", "put", "get")] == [1, 1, 1, 1, 1, 0]
    assert flushes["sync"] > 5


class Volatile(InMemorySaver):
    """Knows only of `durable`, as a checkpointer of somebody else's may."""

    put_thread_flushes = BaseCheckpointSaver.put_thread_flushes

    def __init__(self):
        super().__init__()
        self.flushed = []

    def append_records(self, thread, records, *, durable):
        if durable:
            self.flushed.append(records[-1].sequence)
        return super().append_records(thread, records, durable=durable)

    def cut_power(self):
        self.replace_records("t", list(self.read_records("t"))[: max(self.flushed, default=0)])


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_any_checkpointer_is_flushed_once_through_a_durable_record(durability):
    builder = StateGraph(dict).add_node("count", lambda state: {"n": state["n"] - 1}).add_edge(START, "count")
    builder.add_conditional_edges("count", lambda state: "count" if state["n"] else END)
    graph = builder.compile(saver := Volatile())
    graph.invoke({"n": 5}, THREAD, durability=durability)
    assert len(saver.flushed) == 1
    saver.cut_power()
    assert graph.get_state(THREAD).values == {"n": 0}

    graph.update_state(THREAD, {"note": "gift"}, "count")
    saver.cut_power()
    assert graph.get_state(THREAD).values == {"n": 0, "note": "gift"}
    assert saver.verify("t").records == saver.flushed[-1]


def test_any_checkpointer_keeps_a_pause_and_a_decision():
    builder = StateGraph(dict).add_node("ask", lambda state: {"answer": interrupt("Go on?")})
    graph = builder.add_edge(START, "ask").compile(saver := Volatile())
    [question] = graph.invoke({}, THREAD)["__interrupt__"]
    saver.cut_power()
    graph.invoke(Command(resume={question.id: "no"}), THREAD)
    saver.cut_power()
    assert graph.get_state(THREAD).values == {"answer": "no"}
    assert graph.replay(THREAD).departure is None


def test_a_run_whose_last_record_was_durable_adds_no_other():
    builder = StateGraph(dict).add_node("greet", lambda state: {"said": "hi"}).add_edge(START, "greet")
    plain, volatile = InMemorySaver(), Volatile()
    for saver in (plain, volatile):
        builder.compile(saver).invoke({}, THREAD, durability="sync")
    assert volatile.verify("t").records == plain.verify("t").records
