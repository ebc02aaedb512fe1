"""What an agent reads, what it returns, and what the others then see of that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from agentcore import Message, ToolCall, Usage

from ._checks import check_number, check_text, plain_context
from ._errors import ValidationError

JSONValue: TypeAlias = str | int | float | bool | Sequence["JSONValue"] | Mapping[str, "JSONValue"] | None
"""What the context can hold."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Contribution:
    """What one agent did in one superstep."""

    agent_id: str
    content: str = ""
    superstep: int = 0
    trust_delta: float = 0.0
    halt: bool = False
    usage: Usage = field(default_factory=Usage)
    is_mock: bool = False
    """Whether the mock model had a part in it."""
    unknown: tuple[ToolCall, ...] = ()
    """Its tool calls that may or may not have taken effect."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentState:
    """The shared state as the last barrier left it. No part of it can be changed."""

    objective: str
    run_id: str = ""
    superstep: int = 0
    """How many supersteps have ended."""
    trust_score: float = 1.0
    context: Mapping[str, Any] = field(default_factory=dict)
    contributions: tuple[Contribution, ...] = ()

    def __post_init__(self) -> None:
        # A message freezes its data all the way down, and that still compares and dumps like plain data.
        object.__setattr__(self, "context", Message("user", extra=self.context).extra)
        object.__setattr__(self, "contributions", tuple(self.contributions))


@dataclass(frozen=True, slots=True, kw_only=True)
class StateUpdate:
    """An agent's change to the shared state, which takes effect at the barrier.

    Raises:
        ValidationError: A field has the wrong type, or `updates` is not JSON data.
    """

    content: str = ""
    """What it has to say to the agents after it, or as the final answer."""
    updates: Mapping[str, Any] = field(default_factory=dict)
    """JSON data to merge into the context. The last value of a key wins."""
    trust_delta: float = 0.0
    halt: bool = False
    """Whether this agent is finished, and is not to be woken again in this run."""

    def __post_init__(self) -> None:
        check_text("content", self.content, may_be_empty=True)
        check_number("trust_delta", self.trust_delta)
        if not isinstance(self.halt, bool):
            raise ValidationError(f"halt is True or False, not {self.halt!r}.")
        object.__setattr__(self, "updates", plain_context(self.updates))
