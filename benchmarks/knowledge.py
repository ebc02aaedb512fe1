"""Times queries and commits over 10,000 and 100,000 intelligence records, and prints a table.

usage: knowledge.py [PYTHON]

PYTHON is the interpreter of an environment with agentcore-graph, which then runs the same queries. Each
engine and size has a process, and those take turns, so that a busy machine slows them alike. A figure is the
processor time of the best of 30 rounds, each about 200 different keys. All must give the same answers.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from subprocess import PIPE
from typing import Any

from agentcore.graph import END, START, IntelligenceRule, StateGraph

SIZES = (10_000, 100_000)
GROUP = 10
"""How many records of a kind share an owner, a subject or a scope, at either size."""
ROUNDS = 30
ROUND = 200
"""How many queries or commits a round has."""
COMMIT = "A step that changes one record"
SAVED_COMMIT = "The same, saved to SQLite"
KINDS = ("tasks", "claims", "evidence", "decisions", "memories")


@cache
def rules_for(n: int) -> list[IntelligenceRule]:
    """The rules for one group. They are made once, as a router's are."""
    return [
        IntelligenceRule("escalate", kind="tasks", owner=f"owner{n}", status="cancelled"),
        IntelligenceRule("answer", kind="claims", subject=f"subject{n}", min_count=2),
    ]


QUERIES: dict[str, Callable[[Any, int], Any]] = {
    "Tasks of an owner": lambda records, n: records.query(kind="tasks", owner=f"owner{n}"),
    "Claims of a subject and relation": lambda records, n: records.query(
        subject=f"subject{n}", relation="needs"
    ),
    "`supporting_claims`": lambda records, n: records.supporting_claims(subject=f"subject{n}", limit=5),
    "`action_candidates`": lambda records, n: records.action_candidates(
        owner=f"owner{n}", subject=f"subject{n}"
    ),
    "`agenda`": lambda records, n: records.agenda(owner=f"owner{n}", limit=5),
    "`recall`": lambda records, n: records.recall(scope=f"scope{n}", limit=5),
    "`focus`": lambda records, n: records.focus(owner=f"owner{n}", scope=f"scope{n}"),
    "`related`, two hops": lambda records, n: records.related(task_key=f"task{n * GROUP}", hops=2),
    "`route`, two rules": lambda records, n: records.route(rules_for(n)),
}


def fill(records: Any, size: int) -> None:
    """Write that many records, as many of each kind."""
    each = size // len(KINDS)
    for i in range(each):
        group = i // GROUP
        score = i * 37 % 100 / 100
        task = f"task{i}"
        claim = f"claim{i}"
        other = f"claim{(i + 1) % each}"
        status = ("open", "in_progress", "blocked")[i % 3]
        records.upsert_task(task, owner=f"owner{group}", status=status, priority=i % 7, details={"n": i})
        relation = ("needs", "has")[i % 2]
        records.upsert_claim(
            claim, subject=f"subject{group}", relation=relation, object="x", confidence=score
        )
        records.add_evidence(f"evidence{i}", task_key=task, claim_key=claim, confidence=score, content="seen")
        records.record_decision(f"decision{i}", task_key=task, claim_key=other, status="selected")
        records.remember(f"memory{i}", scope=f"scope{group}", task_key=task, importance=score, content="kept")


def keys_in(answer: Any) -> Any:
    return answer if isinstance(answer, str) else [record["key"] for kind in KINDS for record in answer[kind]]


def report(seconds: float, answers: object) -> None:
    """Tell the main process what each unit of a round cost, in microseconds, and what it found."""
    print(json.dumps([seconds / ROUND * 1e6, answers]), flush=True)


def time_query(query: Callable[[Any, int], Any], records: Any, groups: int) -> None:
    start = time.process_time()
    for n in range(0, groups, groups // ROUND):
        query(records, n)
    spent = time.process_time() - start
    report(spent, [keys_in(query(records, n)) for n in (1, 2, 3)])


def serve(size: int, checkpointer: str | None = None) -> None:
    """Commit the records. Then time a round of whatever each line of the input names."""
    groups = size // len(KINDS) // GROUP
    starts: list[float] = []
    priorities = itertools.count(7)

    def step(state: Any, config: Any, runtime: Any) -> dict[str, bool]:
        records = runtime.intelligence
        if len(starts) == ROUND:
            report(time.process_time() - starts[0], None)
            starts.clear()
        while not starts:  # No round of commits is under way.
            name = sys.stdin.readline().strip()
            if not name:
                return {"ended": True}
            if name in (COMMIT, SAVED_COMMIT):
                break
            time_query(QUERIES[name], records, groups)
        starts.append(time.process_time())
        priority = next(priorities)
        records.upsert_task(f"task{priority * 7919 % (size // len(KINDS))}", priority=priority)
        return {"ended": False}

    builder: Any = StateGraph(dict)
    builder.add_node("fill", lambda state, config, runtime: fill(runtime.intelligence, size))
    builder.add_node("step", step)
    builder.add_edge(START, "fill")
    builder.add_edge("fill", "step")
    builder.add_conditional_edges("step", lambda state: END if state["ended"] else "step")
    graph = builder.compile(checkpointer) if checkpointer else builder.compile()
    graph.invoke({}, config={"configurable": {"thread_id": str(size)}, "recursion_limit": 2 * ROUNDS * ROUND})


@contextmanager
def servers(pythons: Sequence[str], *options: str) -> Iterator[list[subprocess.Popen[str]]]:
    """A process that runs `serve`, for each interpreter and size."""
    with ExitStack() as stack:
        commands = (
            [python, __file__, "--serve", str(size), *options] for python in pythons for size in SIZES
        )
        yield [
            stack.enter_context(subprocess.Popen(each, stdin=PIPE, stdout=PIPE, text=True))
            for each in commands
        ]


def print_row(name: str, processes: Sequence[subprocess.Popen[str]]) -> None:
    """Have the processes take turns at a workload, check that they agree, and print their best times."""

    def ask(process: subprocess.Popen[str]) -> Any:
        assert process.stdin and process.stdout
        print(name, file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    rounds = [[ask(process) for process in processes] for _ in range(ROUNDS)]
    expected, *other_answers = (answers for _, answers in rounds[0])
    if any(answers != expected for answers in other_answers):
        sys.exit(f"The answers differ for: {name}")
    small, large, *peer = (min(spent for spent, _ in column) for column in zip(*rounds, strict=True))
    others = " | ".join(f"{each:.0f}" for each in peer) or "|"
    print(f"| {name} | {small:.0f} | {large:.0f} | {large / small:.1f} | {others} |", flush=True)


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--serve"]:
        _, size, *checkpointer = arguments
        serve(int(size), *checkpointer)
        return
    print("| µs | 10,000 | 100,000 | Growth | agentcore-graph, 10,000 | 100,000 |\n|---|--:|--:|--:|--:|--:|")
    with servers([sys.executable, *arguments[:1]]) as processes:
        for name in QUERIES:
            print_row(name, processes)
        print_row(COMMIT, processes[: len(SIZES)])
    with (
        tempfile.TemporaryDirectory() as folder,
        servers([sys.executable], f"sqlite:{folder}/db") as processes,
    ):
        print_row(SAVED_COMMIT, processes)


if __name__ == "__main__":
    main(sys.argv[1:])
