"""Times `agentcore usage` over many threads, and the check of one user's budget among them.

usage: usage.py DATABASE [THREADS]

DATABASE is the spec of an empty checkpointer. It is filled with copies of one turn that calls a tool.
"""

from __future__ import annotations

import subprocess
import sys
import time
from pathlib import Path

from agentcore import Budget, ChatAgent, ModelRequest, Prices, ToolCall, UserBudget
from agentcore.checkpoint.base import USER_LABEL, BaseCheckpointSaver, Commit
from agentcore.testing import MockModel

USERS = 1000
BATCH = 500


def look_up(order: int) -> str:
    """Find an order."""
    return "It was sent on Monday."


def reply(request: ModelRequest) -> ToolCall | str:
    last = request.messages[-1]
    return ToolCall(id="", name="look_up", args={"order": 17}) if last.role == "user" else last.text


def fill(saver: BaseCheckpointSaver, count: int) -> None:
    """Copy the thread "0" until there are that many, spread over the users."""
    records = list(saver.read_records("0"))
    info = saver.get_thread("0")
    assert info is not None
    for first in range(1, count, BATCH):
        commits = []
        for number in range(first, min(first + BATCH, count)):
            metadata = {**info.metadata, USER_LABEL: f"user{number % USERS}"}
            commits.append(
                Commit(str(number), records, info._replace(id=str(number), metadata=metadata), False)
            )
        threads = [commit.thread for commit in commits]
        saver.lock_heads(threads)
        if not saver.commit_together(commits):
            sys.exit("The database is not empty.")
        saver.unlock_all(threads)


def main(database: str, count: str = "100000") -> None:
    budget = Budget(prices=Prices(input=1, output=4), per_user=UserBudget(per="month", cost=100))
    with ChatAgent(MockModel(reply), tools=[look_up], budget=budget, checkpointer=database) as agent:
        agent.chat("Where is order 17?", thread="0", user="user0")
        saver = agent.graph.checkpointer
        assert isinstance(saver, BaseCheckpointSaver)
        fill(saver, int(count))
        for which in ("first", "second"):
            began = time.perf_counter()
            agent.chat("And order 18?", thread="0")
            print(f"A {which} turn under its user's budget: {1000 * (time.perf_counter() - began):.1f} ms")
    command = [str(Path(sys.executable).parent / "agentcore"), "usage", "--db", database, "--by", "user"]
    began = time.perf_counter()
    table = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    print(f"agentcore usage --by user: {time.perf_counter() - began:.1f} s")
    print(table.splitlines()[-1])


if __name__ == "__main__":
    main(*sys.argv[1:])
