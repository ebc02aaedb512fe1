"""The graphs that the tests' workers serve. Nodes meet the test through files in the context's folder."""

import asyncio
import operator
import os
from typing import Annotated, TypedDict

from agentcore import ChatAgent, Model, ToolCall, ToolContext, tool
from agentcore.graph import END, START, StateGraph
from agentcore.types import RetryPolicy, Send, interrupt
from agentcore_swarm import Agent, StateUpdate, Swarm

from .meeting import Folder
from .random_graphs import compiled

SEEDS = range(100, 116)


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    hang: str
    count: int
    until: int
    blob: str


def chain(name, *nodes, **options):
    builder = StateGraph(State, name=name)
    for node in nodes:
        builder.add_node(node, **options)
    for source, target in zip([START, *(node.__name__ for node in nodes)], nodes, strict=False):
        builder.add_edge(source, target.__name__)
    return builder


def quote(state, runtime):
    Folder(runtime.context).note("quotes")
    return {"log": ["quoted"]}


def pay(state, runtime):
    """The first worker to come to `hang` stays there until the test lets it go."""
    folder = Folder(runtime.context)

    def hang(place):
        if state.get("hang") == place and not folder.lines("hung"):
            folder.note("hung", os.getpid())
            folder.wait_for("go")

    def transfer():
        folder.note("payments", runtime.idempotency_key)
        hang("inside")
        return "receipt"

    hang("before")
    try:
        receipt = runtime.effect("transfer", transfer)
    finally:
        folder.note("left", os.getpid())
    hang("after")
    return {"log": [receipt]}


def ask(state):
    return {"log": [interrupt("Ship it?")]}


def grow(state):
    return {"blob": state["blob"] + "!", "log": [len(state["blob"])]}


def count(state):
    return {"count": state["count"] + 1}


def meet(state, runtime):
    """Returns only once every branch is running."""
    folder = Folder(runtime.context)
    folder.note("met", os.getpid())
    folder.wait_for("met", state["count"])
    return {"log": [os.getpid()]}


def flaky(state, runtime):
    folder = Folder(runtime.context)
    folder.note("tries")
    if len(folder.lines("tries")) < state["until"]:
        raise ConnectionError("The bank is out of reach.")
    return {"log": ["reached"]}


async def sleep(state, runtime):
    folder = Folder(runtime.context)
    folder.note("sleeping")
    try:
        await asyncio.sleep(600)
    finally:
        folder.note("woken")


def narrate(state, runtime):
    runtime.stream_writer("halfway")
    Folder(runtime.context).wait_for("heard")
    return {"log": ["told"]}


class Clerk(Model):
    def generate(self, request):
        last = request.messages[-1]
        if last.role == "tool":
            yield from ("Done: ", last.text)
        else:
            yield ToolCall(id="1", name=last.text, args={})


@tool(approve=True)
def refund(call: ToolContext[str]) -> str:
    """Pay the order back."""
    Folder(call.context).note("payments", os.getpid())
    return "refunded"


def stumble() -> str:
    """Fails."""
    raise KeyError("no such order")


def agent(saver, runtime=None):
    return ChatAgent(Clerk(), tools=[refund, stumble], checkpointer=saver, name="clerk", runtime=runtime)


class Skeptic(Agent):
    async def think(self, state):
        return StateUpdate(content=str(os.getpid()), updates={"amount": 950}, trust_delta=-0.6)


def swarm(saver, runtime=None):
    team = Swarm("Refund order 17", repository=saver, runtime=runtime)
    return (
        team.add(Skeptic("check", role="checker")).add(Agent("lead", role="lead")).edges([("check", "lead")])
    )


def graphs(saver):
    branches = StateGraph(State, name="branches").add_node(meet)
    branches.add_conditional_edges(START, lambda state: [Send("meet", state)] * state["count"])
    builders = [
        chain("payment", quote, pay),
        chain("question", count, ask),
        chain("large", grow).add_conditional_edges("grow", lambda s: "grow" if len(s["log"]) < 3 else END),
        chain("long", count).add_conditional_edges(
            "count", lambda s: "count" if s["count"] < s["until"] else END
        ),
        chain("retried", flaky, retry_policy=RetryPolicy(initial_interval=0.01, max_attempts=3)),
        chain("limited", sleep, timeout=0.2),
        chain("sleepy", sleep),
        chain("narrated", narrate),
        branches,
    ]
    return {builder.name: builder.compile(saver) for builder in builders}


def __getattr__(name):
    """What a worker is given."""
    if name != "served":
        raise AttributeError(name)
    clerk = agent(os.environ["JOURNAL"])
    saver, random = clerk.graph.checkpointer, [*map(compiled, SEEDS)]
    for graph in random:
        graph.checkpointer = saver
    globals()[name] = [clerk, swarm(saver), *graphs(saver).values(), *random]
    return globals()[name]
