"""An agent and a graph for Runners. A run's user names the folder in which it meets the test.

As a program, it is a web server that starts one run and then waits to be killed.
"""

import asyncio
import operator
import os
import signal
import sys
from functools import cache
from pathlib import Path
from typing import Annotated, TypedDict

from agentcore import ChatAgent, Model, ToolCall, ToolContext, tool
from agentcore.graph import START, StateGraph
from agentcore.runs import Runner

from .meeting import Folder


async def gate(folder, name):
    """Note the process that has come here, and wait until the test lets it go on."""
    folder.note(name, os.getpid())
    while not folder.lines("go"):
        await asyncio.sleep(0.02)


class Echo(Model):
    """Calls the tools that a message names, waits in mid-answer for "slowly USER", and otherwise echoes."""

    def __init__(self, root):
        super().__init__()
        self.root = root

    def generate(self, request):
        raise AssertionError("Workers call models by their async path.")

    async def agenerate(self, request):
        last = request.messages[-1]
        words = last.text.split()
        if last.role == "user" and {each.name for each in request.tools}.issuperset(words):
            for word in words:
                yield ToolCall(id=f"{word}-{len(request.messages)}", name=word)
            return
        yield "You said "
        if words[0] == "slowly":
            await gate(Folder(self.root / words[1]), "speaking")
        yield words[0] if last.role == "user" else last.text


async def pay(call: ToolContext[str]) -> str:
    """Pay."""
    await gate(Folder(call.context), "paying")
    return "paid"


@tool(safe_to_repeat=True)
async def look(call: ToolContext[str]) -> str:
    """Look."""
    call.progress("looking")
    try:
        await gate(Folder(call.context), "looking")
    finally:
        Folder(call.context).note("left")
    return "seen"


@tool(approve=True, approval_expires=1.5)
def refund() -> str:
    """Refund."""
    return "refunded"


class Order(TypedDict):
    log: Annotated[list, operator.add]


def quote(state, runtime):
    runtime.stream_writer("quoting")
    return {"log": ["quoted"]}


def transfer(state, runtime):
    folder = Folder(runtime.context)

    def send():
        folder.note("paying", os.getpid())
        folder.wait_for("go")
        return "paid"

    return {"log": [runtime.effect("transfer", send)]}


def ship(state):
    if "broken" in state["log"]:
        raise ValueError("The van is broken.")
    return {"log": ["shipped"]}


class Shop:
    def __init__(self, root, runtime=None, sinks=()):
        self.root = Path(root)
        self.agent = ChatAgent(
            Echo(self.root),
            tools=[pay, look, refund],
            checkpointer=f"sqlite:{self.root / 'shop.db'}",
            name="shop",
            context_for=self.context_for,
            runtime=runtime,
            sinks=sinks,
        )
        self.saver = self.agent.graph.checkpointer
        builder = StateGraph(Order, name="orders").add_sequence([quote, transfer, ship])
        self.graph = builder.add_edge(START, "quote").compile(self.saver, runtime=runtime)

    def context_for(self, user):
        return str(self.root / user)

    def runner(self, kind="agent", **options):
        if kind == "agent":
            return Runner(self.agent, drain_seconds=0, **options)
        return Runner(self.graph, context_for=self.context_for, drain_seconds=0, **options)

    def said(self, thread):
        return [message.text for message in self.agent.history(thread) if message.text]


@cache
def __getattr__(name):
    """What a worker is given."""
    if name != "served":
        raise AttributeError(name)
    shop = Shop(os.environ["SHOP"])
    return [shop.agent, shop.runner("graph")]


if __name__ == "__main__":
    text, name = sys.argv[1:]
    server = Shop(os.environ["SHOP"], "temporal:").runner()
    server.start(text, thread=name, user=name, run_id="first", context=f"{os.environ['SHOP']}/{name}")
    signal.pause()
