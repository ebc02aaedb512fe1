"""Times the console's pages over many threads, or over one long chat.

usage: console.py [DATABASE] [THREADS | long]

DATABASE is the spec of a checkpointer, by default a temporary SQLite file. An empty one is first filled with
short chats of 1,000 users over 90 days. Each figure is the median of five requests.

With "long", it is filled with one chat of 5,000 turns instead. Each request then goes to a new console on a
new connection, which has nothing of the thread in memory.
"""

from __future__ import annotations

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from unittest import mock

from starlette.testclient import TestClient

from agentcore import (
    Budget,
    ChatAgent,
    ContextWindow,
    ModelRequest,
    Prices,
    ToolCall,
    ToolError,
    default_registry,
    tool,
)
from agentcore.checkpoint.base import USER_LABEL, BaseCheckpointSaver, Commit
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.testing import MockModel
from agentcore.thread_index import ThreadIndex
from agentcore_console import create_app

USERS = 1000
DAYS = 90
CHATS = 2000
"""How many different chats are run. The threads are copies of those."""
BATCH = 500
PAGES = {
    "The list": "/",
    "One user's threads": "/?user=user7",
    "Threads with failed calls": "/?status=failed-calls",
    "A rare word": "/?q=word777",
    "A word in every thread": "/?q=order",
    "Four such words": "/?q=where+is+the+order",
    "A phrase in every thread": '/?q="where+is+the+order"',
    "A word in none": "/?q=zebra",
    "The inbox": "/inbox",
    "The work": "/work",
    "The cost of 90 days": "/cost?days=90",
}
TURNS = 5000
LONG_PAGES = {
    "The latest steps": "/timeline?id=long",
    "The first steps": "/timeline?id=long&after=0",
    "Steps in the middle": "/timeline?id=long&at=12000",
    "The state at the end": "/state?id=long",
    "The transcript": "/thread?id=long",
    "The transcript's start": "/thread?id=long&after=0",
}


def look_up(order: int) -> str:
    """Find an order."""
    if order % 50 == 1:
        raise ToolError("The carrier's service is down.")
    return f"The order {order} was sent on Monday, and should be with you by the end of the week."


@tool(approve=True)
def refund(order: int) -> str:
    """Pay an order back."""
    return "It is refunded."


def reply(request: ModelRequest) -> ToolCall | str:
    last = request.messages[-1]
    if last.role != "user":
        return last.text
    order = int(last.text.split("?")[0].split()[-1])
    return ToolCall(id="", name="look_up" if order % 100 else "refund", args={"order": order})


def run_chats() -> InMemorySaver:
    """Chats of one turn with a tool call. One in a hundred waits for an approval, and in two a call fails."""
    saver = InMemorySaver()
    budget = Budget(prices=Prices(input=1, output=4))
    agent = ChatAgent(MockModel(reply), tools=[look_up, refund], budget=budget, checkpointer=saver)
    choose = random.Random(0).choices
    vocabulary = [f"word{number}" for number in range(20_000)]
    now = time.time_ns()
    for number in range(CHATS):
        clock = count(now - (number + 1) * DAYS * 86_400 * 10**9 // CHATS, 1000)
        with mock.patch("time.time_ns", clock.__next__):
            agent.chat(
                f"Where is the order {number}? {' '.join(choose(vocabulary, k=12))}", thread=str(number)
            )
    return saver


def fill(saver: BaseCheckpointSaver, threads: int) -> None:
    chats = run_chats()
    for first in range(0, threads, BATCH):
        commits = []
        for number in range(first, min(first + BATCH, threads)):
            info = chats.get_thread(str(number % CHATS))
            assert info is not None
            records = list(chats.read_records(info.id))
            metadata = {**info.metadata, USER_LABEL: f"user{number * 7 // 3 % USERS}"}
            info = info._replace(
                id=f"chat-{number}", metadata=metadata, microseconds=info.microseconds + number
            )
            commits.append(Commit(info.id, records, info, durable=False))
        names = [commit.thread for commit in commits]
        saver.lock_heads(names)
        saver.commit_together(commits)
        saver.unlock_all(names)


def fill_long(saver: BaseCheckpointSaver) -> None:
    """One chat whose every turn has a tool call, and whose context window drops old turns."""
    agent = ChatAgent(MockModel(reply), tools=[look_up], window=ContextWindow(4000), checkpointer=saver)
    for turn in range(TURNS):
        agent.chat(f"Where is the order {2 * turn + 1}?", thread="long")


def report(name: str, work: Callable[[], object], times: int = 5) -> None:
    """Print how long the work takes, and how much of that is this process's own CPU time."""
    walls = []
    cpus = []
    for _ in range(times):
        wall = time.perf_counter()
        cpu = time.process_time()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    print(
        f"{name:32}{1000 * statistics.median(walls):9.0f} ms{1000 * statistics.median(cpus):9.0f} ms of CPU"
    )


def time_pages(saver: BaseCheckpointSaver) -> None:
    client = TestClient(create_app(checkpointer=saver, token="benchmark"), base_url="http://127.0.0.1")
    report(
        "Signing in, with the first page",
        partial(client.post, "/sign-in", data={"token": "benchmark", "name": "ada"}),
        1,
    )
    for name, address in PAGES.items():
        client.get(address).raise_for_status()
        report(name, partial(client.get, address))
    for address in ("/", "/inbox"):
        version = client.get(address).text.partition('data-version="')[2].partition('"')[0]
        headers = {"If-None-Match": version.replace("&#34;", '"')}
        assert client.get(address, headers=headers).status_code == 304
        report(f"The check for news, on {address}", partial(client.get, address, headers=headers))


def visit_cold(database: str, address: str) -> None:
    with default_registry.checkpointers.build(database) as saver:
        client = TestClient(create_app(checkpointer=saver, token="benchmark"), base_url="http://127.0.0.1")
        client.post("/sign-in", data={"token": "benchmark", "name": "ada"}, follow_redirects=False)
        client.get(address).raise_for_status()


def main(database: str = "", threads: str = "100000") -> None:
    with tempfile.TemporaryDirectory() as folder:
        database = database or f"sqlite:{folder}/threads.db"
        with default_registry.checkpointers.build(database) as saver:
            is_empty = next(saver.list_threads(), None) is None
            if threads == "long":
                if is_empty:
                    fill_long(saver)
                for name, address in LONG_PAGES.items():
                    report(name, partial(visit_cold, database, address))
                return
            if is_empty:
                fill(saver, int(threads))
            report("Bringing the index up to date", ThreadIndex(saver).catch_up, 1)
            time_pages(saver)


if __name__ == "__main__":
    main(*sys.argv[1:])
