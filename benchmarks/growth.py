"""What a unit of work costs at one size and at ten times that, as a table.

usage: growth.py [CASE...]

A new SqliteSaver knows no more than a new process does, so that is how a resume is timed.
"""

import itertools
import operator
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypedDict

from timing import best

from agentcore import Message
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import END, START, MessagesState, StateGraph
from agentcore.types import Command, Send, interrupt

THREAD = {"configurable": {"thread_id": "t"}, "recursion_limit": 10**6}
Builder = StateGraph[Any, Any, Any, Any]
Measure = Callable[[int, Path], float]
"""Takes a size and a path for a database, and returns microseconds for the unit that its docstring names."""
CASES: dict[str, tuple[int, Measure]] = {}


class Count(TypedDict):
    count: Annotated[int, operator.add]


def case(size: int) -> Callable[[Measure], None]:
    """Register a measure as a row of the table, with the smaller of its two sizes."""

    def register(measure: Measure) -> None:
        CASES[measure.__name__] = (size, measure)

    return register


def one(state: object) -> Count:
    return {"count": 1}


def chain(length: int) -> Builder:
    return StateGraph(Count).add_sequence([(f"n{i}", one) for i in range(length)]).add_edge(START, "n0")


def fan(width: int) -> Builder:
    builder = StateGraph(Count).add_node("join", lambda state: None)
    names = [f"n{i}" for i in range(width)]
    for name in names:
        builder.add_node(name, one).add_edge(START, name)
    return builder.add_edge(names, "join")


def loop(steps: int, schema: Any = Count) -> Builder:
    builder = StateGraph(schema).add_node(one).add_edge(START, "one")
    return builder.add_conditional_edges("one", lambda state: "one" if state["count"] < steps else END)


def wide_schema(keys: int) -> Any:
    return TypedDict("Wide", {"count": Annotated[int, operator.add], **{f"k{i}": int for i in range(keys)}})  # type: ignore[operator]


@case(200)
def compile_nodes(size: int, file: Path) -> float:
    """Building and compiling a chain, by node"""
    return best(lambda: len(chain(size).compile().nodes), size) / size


@case(200)
def compile_branches(size: int, file: Path) -> float:
    """Building and compiling a fan-out, by branch"""
    return best(lambda: len(fan(size).compile().nodes), size + 1) / size


@case(200)
def compile_keys(size: int, file: Path) -> float:
    """Building and compiling a state, by key"""
    schemas = (wide_schema(size) for _ in itertools.count())
    return best(lambda: len(loop(1, next(schemas)).compile().nodes), 1) / size


@case(200)
def nodes(size: int, file: Path) -> float:
    """Running a chain, by node"""
    graph = chain(size).compile()
    return best(lambda: graph.invoke({"count": 0}), {"count": size}) / size


@case(200)
def branches(size: int, file: Path) -> float:
    """Running a fan-out on SQLite, by branch"""
    graph = fan(size).compile(f"sqlite:{file}")
    threads = itertools.count()
    return best(lambda: graph.invoke({"count": 0}, {"thread_id": next(threads)}), {"count": size}) / size


@case(500)
def sends(size: int, file: Path) -> float:
    """Running Sends, by task"""
    builder = StateGraph(Count).add_node(one)
    builder.add_conditional_edges(START, lambda state: [Send("one", n) for n in range(size)])
    graph = builder.compile()
    return best(lambda: graph.invoke({"count": 0}), {"count": size}) / size


@case(200)
def keys(size: int, file: Path) -> float:
    """A hundred steps on SQLite, by key of the dict that each gets"""
    graph = loop(100, wide_schema(size)).compile(f"sqlite:{file}")
    threads = itertools.count()
    input = {"count": 0, **{f"k{i}": i for i in range(size)}}
    return best(lambda: graph.invoke(input, {"thread_id": next(threads)})["count"], 100) / size


def chat_of(length: int, file: Path) -> Builder:
    """Save a chat of that many messages in the file, and return its graph's builder."""
    builder = StateGraph(MessagesState)
    builder.add_node("reply", lambda state: {"messages": [("assistant", "So it is. " * 40)]})
    with SqliteSaver(file) as saver:
        graph = builder.add_edge(START, "reply").compile(saver)
        for turn in range(length // 2):
            graph.invoke({"messages": [Message("user", f"Question {turn}. " * 30)]}, THREAD)
    return builder


@case(200)
def messages(size: int, file: Path) -> float:
    """One more turn of a chat on SQLite, at that many messages"""
    graph = chat_of(size, file).compile(f"sqlite:{file}")

    def take_turn() -> object:
        return graph.invoke({"messages": [("user", "And?")]}, THREAD)["messages"][-1].role

    return best(take_turn, "assistant", seconds=0.02)


@case(200)
def resume_messages(size: int, file: Path) -> float:
    """Reading that chat afresh, by message"""
    builder = chat_of(size, file)

    def read() -> int:
        with SqliteSaver(file) as saver:
            return len(builder.compile(saver).get_state(THREAD).values["messages"])

    return best(read, size) / size


@case(2000)
def resume_steps(size: int, file: Path) -> float:
    """Resuming afresh, after that many steps"""

    def step(state: Count) -> Command[str]:
        return Command(update={"count": 1 if state["count"] < size else interrupt("More?")}, goto="step")

    builder = StateGraph(Count).add_node(step).add_edge(START, "step")
    builder.compile(f"sqlite:{file}").invoke({"count": 0}, THREAD)

    def resume() -> int:
        with SqliteSaver(file) as saver:
            return len(builder.compile(saver).invoke(Command(resume=1), THREAD)["__interrupt__"])

    return best(resume, 1)


@case(500)
def history(size: int, file: Path) -> float:
    """Reading a whole history, by step"""
    graph = loop(size).compile(f"sqlite:{file}")
    graph.invoke({"count": 0}, THREAD)
    return best(lambda: len(list(graph.get_state_history(THREAD))), size + 2) / size


@case(1000)
def threads(size: int, file: Path) -> float:
    """A run and a page of the listing, among that many threads"""
    with SqliteSaver(file) as saver:
        graph = loop(1).compile(saver)
        names = itertools.count()
        for _ in range(size):
            graph.invoke({"count": 0}, {"thread_id": next(names)})

        def run_and_list() -> int:
            graph.invoke({"count": 0}, {"thread_id": next(names)})
            return len(list(itertools.islice(saver.list_threads(status="finished"), 25)))

        return best(run_and_list, 25)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(CASES):
        sys.exit(f"There is no case {unknown.pop()!r}. Choose from: {', '.join(CASES)}.")
    print("| Unit | Size | µs | µs at ten times the size | Ratio |\n|---|--:|--:|--:|--:|")
    for name in names or CASES:
        size, measure = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            rounds = [
                [measure(n, Path(folder, f"{n}-{at}.db")) for n in (size, 10 * size)] for at in range(3)
            ]
        small, large = map(min, zip(*rounds, strict=True))
        print(
            f"| {measure.__doc__} | {size:,} | {small:,.1f} | {large:,.1f} | {large / small:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
