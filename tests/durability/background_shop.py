"""A process that serves an agent or a graph which pays, and that dies where a test wants it to.

python background_shop.py die KIND STORAGE FOLDER    dies after each write in turn, a database for each
python background_shop.py serve KIND SPEC LEDGER     serves until it is killed
"""

import asyncio
import itertools
import operator
import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated, TypedDict

from agentcore import START, ChatAgent, StateGraph, ToolCall
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.runs import Runner
from agentcore.testing import MockModel

ORDERS = ("a", "b")


class Orders(TypedDict):
    log: Annotated[list, operator.add]


def make_target(kind, saver, ledger, delay=0.0):
    async def pay(order: str) -> str:
        """Pay for an order."""
        with open(ledger, "a") as file:
            file.write(f"{order}\n")
        await asyncio.sleep(delay)
        return "Paid."

    def answer(request):
        last = request.messages[-1]
        return (
            ToolCall(id="", name="pay", args={"order": last.text}) if last.role == "user" else "It is done."
        )

    async def charge(state, runtime):
        await runtime.aeffect("pay", lambda: pay(state["log"][-1]))

    def thank(state):
        return {"log": ["thanked"]}

    if kind == "agent":
        return ChatAgent(MockModel(answer, delay=delay), tools=[pay], checkpointer=saver)
    return (
        StateGraph(Orders).add_sequence([charge, thank]).add_edge(START, "charge").compile(saver, name="shop")
    )


def input_for(kind, order):
    return order if kind == "agent" else {"log": [order]}


class DyingSaver(SqliteSaver):
    """Kills its process after some commits."""

    writes_left = 0

    def commit_together(self, commits):
        return self.count(super().commit_together(commits))

    def count(self, result):
        self.writes_left -= 1
        if not self.writes_left:
            os.kill(os.getpid(), signal.SIGKILL)
        return result


class DyingWithoutTransactions(SqliteSaver):
    """The same for a storage that writes its index and its records apart."""

    writes_left = 0
    count = DyingSaver.count

    def append_records(self, thread, records, *, durable):
        return self.count(super().append_records(thread, records, durable=durable))

    def put_thread(self, info):
        self.count(super().put_thread(info))


async def send_orders(kind, saver, folder):
    async with Runner(make_target(kind, saver, folder / "ledger")) as runner:
        for order in ORDERS:
            run = await runner.astart(input_for(kind, order), thread="t", run_id=order)
            (folder / f"accepted-{order}").touch()
        await runner.aresult(run)


def die_after_each_write(kind, storage, root):
    with SqliteSaver(":memory:") as saver, Runner(make_target(kind, saver, os.devnull)) as runner:
        runner.result(runner.start(input_for(kind, "a")))  # So that no child has anything left to import.
    for writes in itertools.count(1):
        folder = Path(root, str(writes))
        folder.mkdir()
        if (child := os.fork()) == 0:
            saver = {"transactions": DyingSaver, "plain": DyingWithoutTransactions}[storage](folder / "db")
            saver.writes_left = writes
            asyncio.run(send_orders(kind, saver, folder))
            os._exit(0)
        if not os.WIFSIGNALED(os.waitpid(child, 0)[1]):
            return


def serve(kind, spec, ledger):
    Runner(make_target(kind, spec, ledger, delay=0.02)).open()
    print("serving", flush=True)
    time.sleep(300)


if __name__ == "__main__":
    {"die": die_after_each_write, "serve": serve}[sys.argv[1]](*sys.argv[2:])
