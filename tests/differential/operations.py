"""What a user does to a thread, as data and as source."""

from __future__ import annotations

from dataclasses import dataclass

from .programs import Graph, Target, keywords_source, targets_source, update_source

RECURSION_LIMIT = 9


@dataclass(frozen=True)
class Input:
    total: int = 0

    def source(self, graph):
        return repr({"log": ["input"], "total": self.total})


@dataclass(frozen=True)
class Command:
    answer: str | None = None
    to: tuple[int, ...] = ()
    """The open questions that it answers by id. With none, the answer is bare."""
    writes: tuple[str, ...] = ()
    goto: tuple[Target, ...] = ()

    def source(self, graph):
        by_id = ", ".join(f"question({index}): '{self.answer}{index}'" for index in self.to)
        fields = {
            "resume": self.answer and (f"{{{by_id}}}" if by_id else repr(self.answer)),
            "update": self.writes and update_source(self.writes, "'command'"),
            "goto": self.targets(graph) and targets_source(self.goto, graph.names),
        }
        return f"Command({', '.join(f'{name}={value}' for name, value in fields.items() if value)})"

    def targets(self, graph):
        return [target for target in self.goto if target.node in graph.names]


@dataclass(frozen=True)
class Call:
    input: Input | Command | None = None
    modes: tuple[str, ...] = ()
    """With none, it is `invoke`."""
    subgraphs: bool = False
    version: str | None = None
    durability: str | None = None
    limit: int = RECURSION_LIMIT
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    at: int | None = None
    """A checkpoint, counted from the oldest."""
    outage: bool = False
    """The nodes that can fail do."""
    is_async: bool = False

    def source(self, graph):
        config = f"{_config(self.at)} | {{'recursion_limit': {self.limit}}}"
        arguments = f"{self.input and self.input.source(graph)}, {config}" + keywords_source(
            stream_mode=self.modes[0] if len(self.modes) == 1 else list(self.modes),
            subgraphs=self.subgraphs and bool(self.modes),
            version=self.version,
            durability=graph.checkpointer and self.durability,
            interrupt_before=[name for name in self.before if name in graph.names],
            interrupt_after=[name for name in self.after if name in graph.names],
        )
        if self.is_async or graph.is_async:
            invoke, stream = (
                "out.append(asyncio.run(graph.ainvoke({})))",
                "asyncio.run(drain(graph.astream({})))",
            )
        else:
            invoke, stream = "out.append(graph.invoke({}))", "out.extend(graph.stream({}))"
        outage = f"outage = {self.outage}; " if any(node.fails for node in graph.walk()) else ""
        return outage + (stream if self.modes else invoke).format(arguments)


@dataclass(frozen=True)
class Edit:
    writes: tuple[str, ...] = ()
    as_node: str | None = None
    at: int | None = None
    inside: str | None = None
    """The pending task whose subgraph it edits."""
    is_async: bool = False

    def source(self, graph):
        config = f"inside({self.inside!r})" if self.inside else _config(self.at)
        arguments = (
            f"{config}, {update_source(self.writes, repr('edit'))}{keywords_source(as_node=self.as_node)}"
        )
        if self.is_async:
            return f"out.append(asyncio.run(graph.aupdate_state({arguments})))"
        return f"out.append(graph.update_state({arguments}))"


@dataclass(frozen=True)
class Case:
    graph: Graph
    script: tuple[Call | Edit, ...]


def _config(at):
    return "thread" if at is None else f"checkpoint({at})"
