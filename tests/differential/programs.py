"""A graph as data, and the program that builds it.

A subgraph's nodes are named after the node that holds it: `c_a2` is in `c`. Every field's default is its
plainest value, and a name that no node has is left out of the source, so any part can be removed.
"""

from __future__ import annotations

from dataclasses import dataclass

START, END = "__start__", "__end__"

PRELUDE = """\
import asyncio, time
from typing import Annotated, TypedDict

from {engine}.checkpoint.memory import InMemorySaver
from {engine}.config import get_config, get_stream_writer
from {engine}.graph import StateGraph
from {engine}.types import Command, Overwrite, Send, interrupt

class Shared(TypedDict):
    log: Annotated[list, lambda old, new: (old + new)[-12:]]
    total: Annotated[int, lambda old, new: (old + new) % 1009]

class State(Shared):
    last: str

class Private(Shared):
    own: Annotated[list, lambda old, new: (old + new)[-12:]]

ran, out, outage = [], [], False
thread = {"configurable": {"thread_id": "t"}}

def path():
    return str(get_config()["metadata"]["langgraph_path"])

def fail_in_outage():
    if outage:
        time.sleep(0.01)  # Lets the siblings finish.
        raise ConnectionError

def question(index):
    return sorted(graph.get_state(thread).interrupts, key=lambda each: repr(each.value))[index].id

def checkpoint(index):
    return list(graph.get_state_history(thread))[::-1][index].config

def inside(name):
    return next(task.state for task in graph.get_state(thread).tasks if task.name == name)

async def drain(chunks):
    async for chunk in chunks:
        out.append(chunk)
"""


@dataclass(frozen=True)
class Target:
    node: str
    is_send: bool = False


@dataclass(frozen=True)
class Route:
    """One of the choices of a router or a goto. With no targets, it is END."""

    targets: tuple[Target, ...] = ()


@dataclass(frozen=True)
class Node:
    name: str
    writes: tuple[str, ...] = ()
    """Keys, and "overwrite" for an Overwrite of the log."""
    questions: int = 0
    fails: bool = False
    streams: bool = False
    defer: bool = False
    gotos: tuple[Route, ...] = ()
    exits: bool = False
    """Its Command is for the parent graph."""
    subgraph: Graph | None = None
    calls: int = 0
    """How often its function calls the subgraph. With none, the subgraph is the node."""

    def walk(self):
        return [self, *(self.subgraph.walk() if self.subgraph else ())]


@dataclass(frozen=True)
class Edge:
    """With several sources, a join."""

    sources: tuple[str, ...]
    target: str


@dataclass(frozen=True)
class Router:
    source: str
    routes: tuple[Route, ...]


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...] = ()
    routers: tuple[Router, ...] = ()
    schema: str = "State"
    checkpointer: bool | None = None
    """As `compile` takes it. For the root, True stands for a saver."""
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    is_async: bool = False
    """Read from the root, for all of the nodes."""

    @property
    def names(self):
        return [node.name for node in self.nodes]

    def walk(self):
        """Every node, at any depth."""
        return [each for node in self.nodes for each in node.walk()]

    def graphs(self):
        return [self, *(node.subgraph for node in self.walk() if node.subgraph)]

    def find(self, name):
        return next((node for node in self.walk() if node.name == name), None)


def source_of(root):
    """Defines `graph`. It follows the prelude."""
    return "\n".join(_graph(root, "graph", None, root.is_async))


def targets_source(targets, names):
    sent = "Send({!r}, {{'log': ['sent'], 'total': {}}})"
    items = [
        sent.format(target.node, index) if target.is_send else repr(target.node)
        for index, target in enumerate(targets)
        if target.node in names
    ]
    return f"[{', '.join(items)}]" if len(items) > 1 else items[0] if items else repr(END)


def update_source(writes, entry):
    """`entry` is the source of what goes in the log."""
    values = {"log": f"[{entry}]", "own": f"[{entry}]", "last": entry, "total": "1"}
    update = {key: values[key] for key in writes if key in values}
    if "overwrite" in writes:
        update["log"] = f"Overwrite([{entry}])"
    return "{" + ", ".join(f"{key!r}: {value}" for key, value in update.items()) + "}" if update else "None"


def keywords_source(**keywords):
    return "".join(f", {name}={value!r}" for name, value in keywords.items() if value)


def _graph(graph, variable, parent, is_async):
    for node in graph.nodes:
        if node.subgraph:
            yield from _graph(node.subgraph, f"{node.name}_graph", graph, is_async)
        if node.calls or not node.subgraph:
            yield f"{'async ' * is_async}def {node.name}(state):"
            yield from (f"    {line}" for line in _body(node, graph, parent, is_async))
            yield ""

    known = {START, END, *graph.names}
    yield f"builder = StateGraph({graph.schema})"
    for node in graph.nodes:
        action = f"{node.name}_graph" if node.subgraph and not node.calls else node.name
        yield f"builder.add_node({node.name!r}, {action}{keywords_source(defer=node.defer)})"
    for edge in graph.edges:
        if (sources := [name for name in edge.sources if name in known]) and edge.target in known:
            yield f"builder.add_edge({sources if len(sources) > 1 else sources[0]!r}, {edge.target!r})"
    for router in graph.routers:
        if router.source in known and router.routes:
            choice = _choice(router.routes, graph)
            yield f"builder.add_conditional_edges({router.source!r}, lambda state: {choice})"
    checkpointer = "InMemorySaver()" if graph.checkpointer and not parent else graph.checkpointer
    breakpoints = keywords_source(
        interrupt_before=[name for name in graph.before if name in known],
        interrupt_after=[name for name in graph.after if name in known],
    )
    yield f"{variable} = builder.compile(checkpointer={checkpointer}{breakpoints})"
    yield ""


def _body(node, graph, parent, is_async):
    """Whatever a node is told goes into what it writes, so that a wrong answer shows in the state."""
    name, heard = node.name, []
    yield f"ran.append(({name!r}, state))"
    if node.streams:
        yield f"get_stream_writer()({name!r})"
    for index in range(node.calls if node.subgraph else 0):
        call = f"await {name}_graph.ainvoke" if is_async else f"{name}_graph.invoke"
        yield f"result{index} = {call}({{'log': ['call{index}'], 'total': state['total']}})"
        yield f"ran.append(({name!r}, result{index}))"
        heard.append(f'{{result{index}["total"]}}')
    for index in range(node.questions):
        yield f"answer{index} = interrupt([{name!r}, {index}, state['total'], path()])"
        heard.append(f"{{answer{index}}}")
    if node.fails:
        yield "fail_in_outage()"
    update = update_source(node.writes, f"f'{name} {' '.join(heard)}'" if heard else repr(name))
    if node.exits and parent:
        yield f"return Command(graph=Command.PARENT, update={update}, goto={_choice(node.gotos, parent)})"
    elif node.gotos:
        yield f"return Command(update={update}, goto={_choice(node.gotos, graph)})"
    else:
        yield f"return {update}"


def _choice(routes, graph):
    choices = [targets_source(route.targets, graph.names) for route in routes] or ["()"]
    return f"[{', '.join(choices)}][state['total'] % {len(choices)}]" if len(choices) > 1 else choices[0]
