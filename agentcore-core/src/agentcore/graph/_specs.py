"""What the builder has been told, as the values that the compiler reads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple

from agentcore._kernel import KnowledgeFilter
from agentcore._runtime.executable import Executable
from agentcore._types.policies import CachePolicy, RetryPolicy, TracePolicy
from agentcore._types.timeouts import Limits
from agentcore.graph._calls import find_subgraph
from agentcore.graph._schemas import Layout

# The kinds of node, under the names that events give them.
PLAIN: Final = "compute"
SUBGRAPH: Final = "subgraph"
FANOUT: Final = "control"
JOIN: Final = "aggregate"

DEFAULT_HANDLER: Final = "__default_error_handler__"
"""The name of the hidden node that runs the error handler of `set_node_defaults`."""


class Policies(NamedTuple):
    """How a node is retried, cached and timed out, and what runs if it fails."""

    retry: RetryPolicy | Sequence[RetryPolicy] | None = None
    cache: CachePolicy | None = None
    limits: Limits | None = None
    error_handler: Any = None

    @property
    def retry_policies(self) -> tuple[RetryPolicy, ...]:
        """`retry` as a tuple, whether it is none, one or several."""
        if isinstance(self.retry, RetryPolicy):
            return (self.retry,)
        return tuple(self.retry or ())

    def over(self, defaults: Policies) -> Policies:
        """These policies, with the default for each that is not set."""
        return Policies._make(own or default for own, default in zip(self, defaults, strict=True))


class MemoSpec(NamedTuple):
    """How a deterministic node remembers its results."""

    read_keys: Sequence[str] | None
    """The keys on which its result depends, or None for all of its input."""
    size: int
    """How many results it keeps."""


class NodeSpec(NamedTuple):
    """One node, as it was added."""

    runnable: Any
    """What it runs: a function, a compiled graph or a langchain-core runnable."""
    input_schema: Any
    metadata: dict[str, Any] | None = None
    ends: Mapping[str, str | None] = {}
    """Where its commands may go, with a label for the drawing."""
    defer: bool = False
    aliases: tuple[str, ...] = ()
    policies: Policies = Policies()
    memo: MemoSpec | None = None
    kind: str = PLAIN
    label: str | None = None
    """What the events of its subgraph call it, if not by its name."""
    merge: Mapping[str, str] = {}
    """For a join, how each key's writes from its branches combine."""
    session: Callable[[Any], str] | None = None
    """For a subgraph with persistent sessions, finds the session's name in the node's input."""
    subscriptions: tuple[KnowledgeFilter, ...] = ()
    trace_policy: TracePolicy | None = None

    @property
    def bound(self) -> Any:
        """`runnable`, under the name by which libraries on LangGraph look for a graph's subgraphs."""
        return self.runnable

    @property
    def subgraphs(self) -> list[Executable]:
        """The graph that the node is or that its code names, if there is one."""
        return [graph] if (graph := find_subgraph(self.runnable)) else []


class BranchSpec(NamedTuple):
    """One conditional edge, as it was added."""

    path: Any
    """The router."""
    ends: Mapping[Any, str] | None
    """The node for each answer, or None if the router names nodes itself."""
    input_schema: Any = None


class GraphSpec(NamedTuple):
    """A whole graph at one moment. It holds copies, so later changes to the builder do not reach it."""

    nodes: Mapping[str, NodeSpec]
    edges: frozenset[tuple[str, str]]
    waiting_edges: frozenset[tuple[tuple[str, ...], str]]
    """The edges whose target waits for all of their sources."""
    branches: Mapping[str, Mapping[str, BranchSpec]]
    """The conditional edges, by their source and then by their router's name."""
    state_schema: Any
    input_schema: Any
    output_schema: Any
    layout: Layout
    defaults: Policies
    """The policies of the nodes that have none of their own."""
