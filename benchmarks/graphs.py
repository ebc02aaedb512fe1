"""Times the same graphs on AgentCore and on LangGraph, and prints a table.

usage: graphs.py [WORKLOAD...]

Each engine runs in a process of its own. A figure is the best of the runs that fit in a second, which is
the one least moved by a busy machine. Every run's answer is checked.
"""

import asyncio
import importlib
import json
import operator
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

ENGINES = ("langgraph", "agentcore")
STEPS = 200
BRANCHES = 32


class Count(TypedDict):
    count: int


class Items(TypedDict):
    items: Annotated[list[int], operator.add]


def add_one(state: Count) -> Count:
    return {"count": state["count"] + 1}


async def add_one_async(state: Count) -> Count:
    return {"count": state["count"] + 1}


class Workloads:
    """Each public method returns microseconds for the unit that its docstring names."""

    def __init__(self, engine: str) -> None:
        self._engine = engine
        self._graph = self._module("graph")

    def loop(self) -> float:
        """A step of a routed loop"""
        return self._time_loop(self._loop(add_one).compile().invoke)

    def loop_with_config(self) -> float:
        """A step whose node reads its config"""

        def node(state: Count, config):  # type: ignore[no-untyped-def]  # LangGraph checks this annotation.
            return {"count": config["metadata"]["langgraph_step"]}

        return self._time_loop(self._loop(node).compile().invoke)

    def async_loop(self) -> float:
        """A step under asyncio"""
        graph, loop = self._loop(add_one_async).compile(), asyncio.new_event_loop()
        return self._time_loop(lambda *call: loop.run_until_complete(graph.ainvoke(*call)))

    def stream(self) -> float:
        """A streamed step"""
        graph = self._loop(add_one).compile()
        return self._time_loop(lambda *call: list(graph.stream(*call))[-1]["step"])

    def subgraph(self) -> float:
        """A step that runs a subgraph"""
        child = self._graph.StateGraph(Count).add_node(add_one).set_entry_point("add_one").compile()
        return self._time_loop(self._loop(child).compile().invoke)

    def memory(self) -> float:
        """A step checkpointed in memory"""
        saver = self._module("checkpoint.memory").InMemorySaver()
        return self._time_loop(self._loop(add_one).compile(saver).invoke)

    def sqlite(self) -> float:
        """A step checkpointed to SQLite"""
        saver_class = self._module("checkpoint.sqlite").SqliteSaver
        with tempfile.TemporaryDirectory() as folder, saver_class.from_conn_string(f"{folder}/db") as saver:
            return self._time_loop(self._loop(add_one).compile(saver).invoke)

    def invoke(self) -> float:
        """A call of a three-node chain"""
        builder = self._graph.StateGraph(Count).add_sequence([(name, add_one) for name in "abc"])
        graph = builder.set_entry_point("a").compile()
        return best(lambda: graph.invoke({"count": 0}), {"count": 3})

    def fan_out(self) -> float:
        """A branch of a 32-way fan-out and join"""
        builder = self._graph.StateGraph(Items).add_node("join", lambda state: None)
        names = [f"branch{index:02}" for index in range(BRANCHES)]
        for index, name in enumerate(names):
            builder.add_node(name, lambda state, index=index: {"items": [index]}).set_entry_point(name)
        graph = builder.add_edge(names, "join").compile()
        return best(lambda: graph.invoke({"items": []}), {"items": [*range(BRANCHES)]}) / BRANCHES

    def _module(self, name: str) -> Any:
        return importlib.import_module(f"{self._engine}.{name}")

    def _loop(self, action: Any) -> Any:
        builder, end = self._graph.StateGraph(Count), self._graph.END
        builder.add_node("step", action).set_entry_point("step")
        return builder.add_conditional_edges("step", lambda state: "step" if state["count"] < STEPS else end)

    def _time_loop(self, run: Callable[..., Any]) -> float:
        def on_new_thread() -> Any:
            return run({"count": 0}, {"configurable": {"thread_id": uuid.uuid4().hex}})

        return best(on_new_thread, {"count": STEPS}) / STEPS


def best(run: Callable[[], object], expected: object) -> float:
    seconds: list[float] = []
    deadline = time.perf_counter() + 1
    while len(seconds) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - start)
        if answer != expected:
            raise AssertionError(f"Expected {expected!r}, and got {answer!r}.")
    return min(seconds) * 1e6


def main(arguments: list[str]) -> None:
    if arguments and arguments[0] in ENGINES:
        workloads = Workloads(arguments[0])
        print(json.dumps({name: getattr(workloads, name)() for name in arguments[1:]}))
        return
    known = [name for name in vars(Workloads) if not name.startswith("_")]
    if unknown := set(arguments) - set(known):
        sys.exit(f"There is no workload {unknown.pop()!r}. Choose from: {', '.join(known)}.")
    names = arguments or known
    theirs, ours = (
        json.loads(subprocess.check_output([sys.executable, __file__, each, *names])) for each in ENGINES
    )
    print("| Unit | LangGraph, µs | AgentCore, µs | Times faster |\n|---|--:|--:|--:|")
    for name in names:
        unit = getattr(Workloads, name).__doc__
        print(f"| {unit} | {theirs[name]:.0f} | {ours[name]:.2f} | {theirs[name] / ours[name]:.0f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
