"""What the builder has been told, before it is compiled."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from agentcore._kernel import KnowledgeFilter
from agentcore._types.policies import CachePolicy, Limits, RetryPolicy


class Policies(NamedTuple):
    retry: RetryPolicy | Sequence[RetryPolicy] | None = None
    cache: CachePolicy | None = None
    limits: Limits | None = None
    error_handler: Any = None

    def over(self, defaults: Policies) -> Policies:
        return Policies._make(own or default for own, default in zip(self, defaults, strict=True))


class NodeSpec(NamedTuple):
    runnable: Any
    input_schema: Any
    metadata: dict[str, Any] | None = None
    ends: Mapping[str, str | None] = {}
    """Where its commands may go, with a label for the drawing."""
    defer: bool = False
    aliases: tuple[str, ...] = ()
    policies: Policies = Policies()
    memo: tuple[Sequence[str] | None, int] | None = None
    """Of a deterministic node: the keys that it reads, and how many results to keep."""
    kind: str = "compute"
    """Or "subgraph"; "control" for a fan-out, and "aggregate" for a join."""
    label: str | None = None
    merge: Mapping[str, str] = {}
    """Of a join: how each key's writes from its branches combine."""
    session: Callable[[Any], str] | None = None
    subscriptions: tuple[KnowledgeFilter, ...] = ()


class BranchSpec(NamedTuple):
    path: Any
    ends: Mapping[Any, str] | None
    """The node for each answer, or None if the router names nodes itself."""
    input_schema: Any = None
