"""What a step costs on Temporal, and what a second worker gains for branches that block.

usage: workers.py

It needs a server, as from `temporal server start-dev`, and starts its own workers. The journal is a SQLite
file, or the checkpointer whose spec is in JOURNAL.
"""

import operator
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, TypedDict

from timing import best

from agentcore.graph import END, START, CompiledStateGraph, StateGraph
from agentcore.types import Send

STEPS = 50
BRANCHES = 32
SECONDS = 0.5
SLOTS = 4
Graph = CompiledStateGraph[Any, Any, Any, Any]


class Count(TypedDict):
    count: Annotated[int, operator.add]


def block(branch: int) -> Count:
    time.sleep(SECONDS)
    return {"count": 1}


def graphs() -> list[Graph]:
    """A loop of quick steps, and a fan-out of branches that block."""
    steps = StateGraph(Count, name="steps").add_node("step", lambda state: {"count": 1})
    steps.add_edge(START, "step")
    steps.add_conditional_edges("step", lambda state: "step" if state["count"] < STEPS else END)
    branches = StateGraph(Count, name="branches").add_node(block)
    branches.add_conditional_edges(START, lambda state: [Send("block", n) for n in range(BRANCHES)])
    return [builder.compile(os.environ["JOURNAL"], runtime="temporal:") for builder in (steps, branches)]


def seconds_of(graph: Graph, count: int) -> float:
    return best(lambda: graph.invoke({"count": 0}, {"thread_id": uuid.uuid4().hex}), {"count": count}) / 1e6


def main() -> None:
    command = [
        str(Path(sys.executable).with_name("agentcore")),
        "worker",
        f"{__file__}:served",
        f"--concurrency={SLOTS}",
    ]
    with ExitStack() as stack:
        os.environ.setdefault("JOURNAL", f"sqlite:{stack.enter_context(tempfile.TemporaryDirectory())}/db")
        os.environ["AGENTCORE_TASK_QUEUE"] = f"benchmark-{uuid.uuid4().hex}"
        steps, branches = graphs()
        print(f"| Workers of {SLOTS} tasks each | A step, ms | {BRANCHES} branches of {SECONDS} s, s |")
        print("|--:|--:|--:|")
        for workers in (1, 2):
            worker = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.callback(worker.terminate)
            assert worker.stderr
            said = worker.stderr.readline()
            if not said.startswith("Working"):
                sys.exit(said)
            step = seconds_of(steps, STEPS) / STEPS
            print(f"| {workers} | {step * 1000:.0f} | {seconds_of(branches, BRANCHES):.2f} |")


if __name__ == "__main__":
    main()
else:
    served = graphs()  # What each worker imports.
