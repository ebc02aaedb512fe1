"""The same graphs for each engine. Only the package in the imports differs."""

import asyncio
import importlib
import operator
import os
import random
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypedDict

from timing import best

STEPS = 200
BRANCHES = 32
SENDS = 500
TURNS = 200


class Count(TypedDict):
    count: int


class Items(TypedDict):
    items: Annotated[list[int], operator.add]


class Tally(TypedDict):
    count: Annotated[int, operator.add]
    highest: Annotated[int, lambda old, new: max(old, new)]
    seen: Annotated[dict[str, int], operator.or_]


def add_one(state: Any) -> Any:
    return {"count": state["count"] + 1}


class Graphs:
    """The graph workloads. Each public method returns microseconds for the unit that its docstring names."""

    def __init__(self, engine: str) -> None:
        self._is_native_peer = engine == "agentcore-graph"
        self._package = "agentcore" if self._is_native_peer else engine
        self._graph = self._module("graph")

    def loop(self) -> float:
        """A step of a routed loop"""
        return self._time_loop(self._loop(add_one).compile().invoke)

    def wide(self) -> float:
        """A step beside 200 other keys"""
        others = {f"key{index}": "x" * 1000 for index in range(200)}
        schema = TypedDict("schema", {"count": int, **dict.fromkeys(others, str)})  # type: ignore[misc]
        return self._time_loop(self._loop(add_one, schema).compile().invoke, **others)

    def invoke(self) -> float:
        """A call of a three-node chain"""
        builder = self._graph.StateGraph(Count).add_sequence([(name, add_one) for name in "abc"])
        graph = builder.add_edge(self._graph.START, "a").add_edge("c", self._graph.END).compile()
        return best(lambda: graph.invoke({"count": 0})["count"], 3)

    def fanout(self) -> float:
        """A branch of a 32-way fan-out and join"""
        builder = self._graph.StateGraph(Items)
        names = [f"branch{index:02}" for index in range(BRANCHES)]
        for index, name in enumerate(names):
            builder.add_node(name, _appender(index)).add_edge("split", name)
        if self._is_native_peer:
            builder.add_fanout("split").add_join("join")
            for name in names:
                builder.add_edge(name, "join")
        else:
            builder.add_node("split", lambda state: None).add_node("join", lambda state: None)
            builder.add_edge(names, "join")
        graph = builder.add_edge(self._graph.START, "split").add_edge("join", self._graph.END).compile()
        return best(lambda: sorted(graph.invoke({"items": []})["items"]), list(range(BRANCHES))) / BRANCHES

    def subgraph(self) -> float:
        """A step that runs a subgraph"""
        return self._time_loop(self._loop(self._child().compile()).compile().invoke)

    def session(self) -> float:
        """A call of a persistent session that lasts a run"""
        invoke = self._sessions().invoke
        return self._time_loop(lambda input, config: invoke(input), user="ann")

    def saved_session(self) -> float:
        """The same in a thread, where it outlasts the run"""
        return self._time_loop(self._sessions().invoke, user="ann")

    def aloop(self) -> float:
        """A step under asyncio"""

        async def node(state: Count) -> Count:
            return {"count": state["count"] + 1}

        graph = self._loop(node).compile()
        loop = asyncio.new_event_loop()
        return self._time_loop(lambda input, config: loop.run_until_complete(graph.ainvoke(input, config)))

    def stream(self) -> float:
        """A streamed step"""
        graph = self._loop(add_one).compile()
        return self._time_loop(lambda input, config: list(graph.stream(input, config))[-1]["step"])

    def send(self) -> float:
        """A task of a 500-way async map"""

        async def work(item: int) -> Items:
            return {"items": [item]}

        send = self._module("types").Send
        builder = self._graph.StateGraph(Items).add_node(work)
        builder.add_conditional_edges(
            self._graph.START, lambda state: [send("work", n) for n in range(SENDS)]
        )
        graph = builder.compile()
        loop = asyncio.new_event_loop()
        expected = {"items": list(range(SENDS))}
        return best(lambda: loop.run_until_complete(graph.ainvoke({"items": []})), expected) / SENDS

    def config(self) -> float:
        """A step whose node reads its config"""
        graph = self._loop(lambda state, config: {"count": config["metadata"]["langgraph_step"]}).compile()
        return self._time_loop(graph.invoke)

    def runtime(self) -> float:
        """A step whose node reads its runtime"""
        graph = self._loop(lambda state, runtime: {"count": state["count"] + runtime.context}).compile()
        return self._time_loop(lambda input, config: graph.invoke(input, config, context=1))

    def reducers(self) -> float:
        """A step through three reducers"""

        def node(state: Tally) -> Tally:
            return {"count": 1, "highest": state["count"], "seen": {"last": state["count"]}}

        return self._time_loop(self._loop(node, Tally).compile().invoke, highest=0)

    def command(self) -> float:
        """A step routed by a Command"""
        command = self._module("types").Command
        end = self._graph.END

        def step(state: Count) -> Any:
            return command(update=add_one(state), goto="step" if state["count"] + 1 < STEPS else end)

        graph = self._graph.StateGraph(Count).add_node(step).set_entry_point("step").compile()
        return self._time_loop(graph.invoke)

    def pydantic(self) -> float:
        """A step over a pydantic state"""
        from pydantic import create_model

        builder = self._graph.StateGraph(create_model("State", count=(int, ...), note=(str, "")))
        builder.add_node("step", lambda state: {"count": state.count + 1}).set_entry_point("step")
        builder.add_conditional_edges(
            "step", lambda state: "step" if state.count < STEPS else self._graph.END
        )
        return self._time_loop(builder.compile().invoke)

    def retry(self) -> float:
        """A step under a retry policy"""
        policy = self._module("types").RetryPolicy()
        return self._time_loop(self._loop(add_one, retry_policy=policy).compile().invoke)

    def memory(self) -> float:
        """A step checkpointed in memory"""
        saver = self._module("checkpoint.memory").InMemorySaver()
        return self._time_loop(self._loop(add_one).compile(saver).invoke)

    def sqlite(self, durability: str = "async") -> float:
        """A step checkpointed to SQLite"""
        with self._sqlite() as saver:
            graph = self._loop(add_one).compile(saver)
            return self._time_loop(lambda input, config: graph.invoke(input, config, durability=durability))

    def strict(self) -> float:
        """The same, on the disk before the next"""
        return self.sqlite("sync")

    def chat(self) -> float:
        """A turn of a 200-turn chat on SQLite"""

        def said(role: str) -> Any:
            return {"messages": [{"role": role, "content": random.randbytes(200).hex()}]}

        builder = self._graph.StateGraph(self._graph.MessagesState)
        builder.add_node("reply", lambda state: said("assistant"))
        with self._sqlite() as saver:
            graph = builder.set_entry_point("reply").compile(saver)
            thread = self._new_thread()
            start = time.perf_counter()
            for turn in range(1, TURNS + 1):
                assert len(graph.invoke(said("user"), thread)["messages"]) == 2 * turn
            seconds = time.perf_counter() - start
        return seconds / TURNS * 1e6

    def chat_size(self) -> float:
        """That chat's file, with 160 kB of text, in MB"""
        self.chat()
        return self._megabytes

    @contextmanager
    def _sqlite(self) -> Iterator[Any]:
        """A saver on a new file, whose size is noted once it is closed."""
        with tempfile.TemporaryDirectory() as folder:
            with self._module("checkpoint.sqlite").SqliteSaver.from_conn_string(f"{folder}/db") as saver:
                yield saver
            self._megabytes = sum(entry.stat().st_size for entry in os.scandir(folder)) / 1e6

    def _module(self, name: str) -> Any:
        return importlib.import_module(f"{self._package}.{name}")

    def _sessions(self) -> Any:
        """A loop that calls a child graph in a persistent session."""
        builder = self._graph.StateGraph(dict)
        builder.add_subgraph(
            "call",
            self._child(dict),
            outputs={"count": "count"},
            session_mode="persistent",
            session_id_from="user",
        )
        builder.add_node("step", lambda state: {}).add_edge("call", "step")
        return self._routed(builder, "call").compile()

    def _child(self, schema: Any = Count) -> Any:
        builder = self._graph.StateGraph(schema)
        builder.add_node("add", lambda state: {"count": state.get("count", 0) + 1})
        return builder.add_edge(self._graph.START, "add").add_edge("add", self._graph.END)

    def _loop(self, action: Any, schema: Any = Count, **options: Any) -> Any:
        return self._routed(self._graph.StateGraph(schema).add_node("step", action, **options))

    def _routed(self, builder: Any, first: str = "step") -> Any:
        """The builder, with a router that goes back from "step" to `first` until the count is STEPS."""
        end = self._graph.END
        return builder.add_edge(self._graph.START, first).add_conditional_edges(
            "step", lambda state: first if state["count"] < STEPS else end, {first: first, end: end}
        )

    def _new_thread(self) -> Any:
        return {} if self._is_native_peer else {"configurable": {"thread_id": uuid.uuid4().hex}}

    def _time_loop(self, run: Callable[..., Any], **others: Any) -> float:
        """Microseconds for each step of a loop, which runs on a new thread each time."""
        return best(lambda: run({"count": 0, **others}, config=self._new_thread())["count"], STEPS) / STEPS


def _appender(item: int) -> Callable[[Any], Any]:
    return lambda state: {"items": [item]}
