"""A Temporal client works wherever a server's process model puts it: after a fork, and after main."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.processes

APP = """
import asyncio, os, threading, traceback
from agentcore.graph import START, StateGraph

def build():
    builder = StateGraph(dict).add_node("double", lambda state: {"n": 2 * state["n"]})
    return builder.add_edge(START, "double").compile("sqlite:runs.db", runtime="temporal:")

def call(graph, name):
    state = graph.invoke({"n": 1}, {"configurable": {"thread_id": name}})
    state = asyncio.run(graph.ainvoke(state, {"configurable": {"thread_id": name}}))
    print(name, state["n"], flush=True)
"""

FORKS = """
def in_child(work):
    if pid := os.fork():
        _, status = os.waitpid(pid, 0)
        assert status == 0, status
        return
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)

graph = build()
call(graph, "parent")
in_child(lambda: None)
# The SDK's threads have ended. A child that inherits their place in its tables hangs now and then.
if os.path.isdir("/proc/self/task"):
    names = [open(f"/proc/self/task/{each}/comm").read() for each in os.listdir("/proc/self/task")]
    assert not any("tokio" in name or "temporal" in name for name in names), names
call(graph, "between")
in_child(lambda: (call(graph, "child"), in_child(lambda: call(graph, "grandchild"))))
in_child(lambda: call(build(), "new"))
call(graph, "again")
"""

LATE = """
def late():
    threading.main_thread().join()
    call(graph or build(), "late")

graph = {graph}
threading.Thread(target=late).start()
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, temporal_address):
    """Runs a program beside a worker, and returns the lines that it prints."""
    folder = tmp_path_factory.mktemp("lifetimes")
    (folder / "served.py").write_text(APP + "graph = build()")
    settings = {"TEMPORAL_ADDRESS": temporal_address, "AGENTCORE_TASK_QUEUE": "lifetimes"}
    options = {"cwd": folder, "env": {**os.environ, **settings}, "text": True}

    def run(program):
        return subprocess.check_output(
            [sys.executable, "-c", APP + program], timeout=100, **options
        ).splitlines()

    command = [Path(sys.executable).with_name("agentcore"), "worker", "served:graph"]
    with subprocess.Popen(command, **options) as worker:
        yield run
        worker.kill()


def test_a_forked_child_connects_anew_and_its_parent_goes_on(run):
    assert run(FORKS) == [
        f"{name} 4" for name in ("parent", "between", "child", "grandchild", "new", "again")
    ]


@pytest.mark.parametrize("graph", ["build()", "None"], ids=["built before", "built after"])
def test_a_call_after_the_main_os_thread_has_returned(run, graph):
    assert run(LATE.format(graph=graph)) == ["late 4"]
