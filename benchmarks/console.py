"""Times the console's slowest pages, over 100,000 threads and over chats of 5,000 turns.

usage: console.py [PLACE [CASE ...]]

PLACE is a folder, which gets a SQLite file for each case, or the spec of a checkpointer, which gets them all.
By default it is a temporary folder. A case that PLACE has already is not filled again. The cases are:

  threads    short chats of 1,000 users over 90 days
  long       a chat whose context window drops old turns
  waiting    a chat without a window, which waits for an approval
  unknown    a chat without a window, with a call of unknown outcome in its second turn
  pruned     a chat without a window, whose one step holds all 20,000 messages
  unindexed  the chat of "waiting", before the index has read any of it

Each request is the first after signing in to a new console, which has nothing of a chat in memory. A figure
is the median of three, in CPU time of this process, which leaves out the work of a database server.
"""

from __future__ import annotations

import gc
import html
import random
import re
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple
from unittest import mock

from starlette.testclient import TestClient

from agentcore import (
    Budget,
    ChatAgent,
    ContextWindow,
    ModelRequest,
    OutcomeUnknownError,
    Prices,
    ToolCall,
    ToolError,
    Usage,
    default_registry,
    tool,
)
from agentcore.checkpoint.base import USER_LABEL, BaseCheckpointSaver, Commit
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.testing import MockModel
from agentcore.thread_index import ThreadIndex
from agentcore_console import create_app

THREADS = 100_000
USERS = 1000
DAYS = 90
CHATS = 2000
"""How many different chats are run. The threads are copies of those."""
BATCH = 500
TURNS = 5000
LOST_ORDER = 200_001
SHOWN = 6
"""How many of a case's pages the table has."""
LIST_PAGES = {
    "the list": "/",
    "one user's threads": "/?user=user7",
    "failed calls": "/?status=failed-calls",
    "a rare word": "/?q=word777",
    "a word in none": "/?q=zebra",
    "a word in all": "/?q=order",
    "12 words in all": "/?q=where+is+the+order+was+sent+on+monday+and+should+be+with",
    "a phrase in all": '/?q="where+is+the+order"',
    "inbox": "/inbox",
    "work": "/work",
    "cost of 90 days": "/cost?days=90",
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


def trace(order: int) -> str:
    """Have the carrier search for an order."""
    raise OutcomeUnknownError("The carrier hung up.")


def reply(request: ModelRequest) -> ToolCall | str:
    last = request.messages[-1]
    if last.role != "user":
        return last.text
    order = int(last.text.split("?")[0].split()[-1])
    name = "trace" if order == LOST_ORDER else "look_up" if order % 100 else "refund"
    return ToolCall(id="", name=name, args={"order": order})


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


def fill_threads(saver: BaseCheckpointSaver) -> None:
    chats = run_chats()
    for first in range(0, THREADS, BATCH):
        commits = []
        for number in range(first, min(first + BATCH, THREADS)):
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


def agent_on(saver: BaseCheckpointSaver, window: ContextWindow | None = None) -> ChatAgent[Any, Any]:
    def reply_briefly(request: ModelRequest) -> list[object]:
        """Left to itself, the mock would keep every request of a long chat, and count its tokens."""
        model.requests.clear()
        return [reply(request), Usage(900, 20)]

    model = MockModel(reply_briefly)
    return ChatAgent(model, tools=[look_up, refund, trace], window=window, checkpointer=saver)


def ask_about(orders: list[int], agent: ChatAgent[Any, Any], thread: str) -> None:
    for order in orders:
        agent.chat(f"Where is the order {order}?", thread=thread)


ORDERS = list(range(1, 2 * TURNS, 2))


def fill_long(saver: BaseCheckpointSaver) -> None:
    ask_about(ORDERS, agent_on(saver, ContextWindow(4000)), "long")


def fill_waiting(saver: BaseCheckpointSaver) -> None:
    ask_about([*ORDERS, 100], agent_on(saver), "waiting")


def fill_unknown(saver: BaseCheckpointSaver) -> None:
    ask_about([3, LOST_ORDER, *ORDERS], agent_on(saver), "unknown")


def fill_pruned(saver: BaseCheckpointSaver) -> None:
    agent = agent_on(saver)
    ask_about([3], agent, "pruned")
    turn = agent.history("pruned")
    copies = [message.with_id(None) for _ in range(TURNS - 1) for message in turn]
    agent.graph.update_state({"configurable": {"thread_id": "pruned"}}, {"messages": copies}, "model")
    saver.prune_thread("pruned")


class Case(NamedTuple):
    """Some threads to show."""

    file: str
    fill: Callable[[BaseCheckpointSaver], None]
    thread: str
    """The last that `fill` makes."""
    is_indexed: bool = True


CASES = {
    "threads": Case("threads.db", fill_threads, f"chat-{THREADS - 1}"),
    "long": Case("long.db", fill_long, "long"),
    "waiting": Case("waiting.db", fill_waiting, "waiting"),
    "unknown": Case("unknown.db", fill_unknown, "unknown"),
    "pruned": Case("pruned.db", fill_pruned, "pruned"),
    "unindexed": Case("waiting.db", fill_waiting, "waiting", is_indexed=False),
}


@contextmanager
def new_console(database: str, case: Case) -> Iterator[TestClient]:
    """A console that someone has just signed in to, and whose work in the background has ended."""
    with default_registry.checkpointers.build(database) as saver:
        app = create_app(agent_on(saver), token="benchmark")
        with TestClient(app, base_url="http://127.0.0.1") as client:
            # Signing in leads to the list, which would begin to fill the index.
            form = {"token": "benchmark", "name": "ada"}
            client.post("/sign-in", data=form, follow_redirects=case.is_indexed)
            for os_thread in threading.enumerate():
                if os_thread.name == "agentcore-indexer":
                    os_thread.join()
            yield client


def pages_of(database: str, case: Case) -> dict[str, str]:
    """The pages of a long chat, with those that the end of its transcript links to."""
    thread = case.thread
    pages = {"transcript": f"/thread?id={thread}", "timeline": f"/timeline?id={thread}"}
    if not case.is_indexed:  # The others don't ask the index, or would fill it.
        return pages
    with new_console(database, case) as client:
        transcript = client.get(pages["transcript"]).text
    links = re.findall(r'href="(/(model-call|try)\?[^"]*)"', transcript)
    return {
        **pages,
        "transcript's start": f"/thread?id={thread}&after=0",
        "timeline's start": f"/timeline?id={thread}&after=0",
        "timeline's middle": f"/timeline?id={thread}&at=12000",
        "state": f"/state?id={thread}",
        "inbox": "/inbox",
        "a search": "/?q=order",
        **{name.replace("-", " "): html.unescape(link) for link, name in links},
    }


def cpu_seconds(database: str, case: Case, address: str) -> float:
    with new_console(database, case) as client:
        gc.collect()
        began = time.process_time()
        client.get(address).raise_for_status()
        return time.process_time() - began


def time_case(database: str, name: str) -> dict[str, float]:
    case = CASES[name]
    with default_registry.checkpointers.build(database) as saver:
        if saver.get_thread(case.thread) is None:
            case.fill(saver)
        if case.is_indexed:
            ThreadIndex(saver).catch_up()
        else:
            saver.drop_index()
    pages = LIST_PAGES if name == "threads" else pages_of(database, case)
    return {
        page: statistics.median(cpu_seconds(database, case, address) for _ in range(3))
        for page, address in pages.items()
    }


def main(place: str = "", *names: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(f"{'case':11}its slowest pages, in ms of CPU")
        for name in names or CASES:
            database = place if ":" in place else f"sqlite:{place or folder}/{CASES[name].file}"
            times = time_case(database, name)
            slowest = sorted(times, key=times.__getitem__, reverse=True)[:SHOWN]
            print(
                f"{name:11}" + ", ".join(f"{page} {1000 * times[page]:.0f}" for page in slowest), flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
