"""A rehearsal: turns in which the models answer for real, no tool runs, and nothing is kept.

It is a context variable, and no argument of an agent, so that it also holds for every agent that the turn
reaches: by a handoff, as a tool, or from middleware.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from agentcore._contract.errors import SettingError
from agentcore._contract.messages import ToolCall
from agentcore.checkpoint.memory import InMemorySaver

if TYPE_CHECKING:
    from agentcore.store.base import BaseStore


@dataclass(frozen=True, slots=True, eq=False)
class Rehearsal:
    """What stands in for the agents' tools and storage."""

    answer: Callable[[ToolCall], object]
    real_tools: frozenset[str]
    instructions: Mapping[str, str]
    """By an agent's name, the text that takes the place of its own."""
    store: BaseStore
    saver: InMemorySaver = field(default_factory=InMemorySaver)
    graphs: dict[object, Any] = field(default_factory=dict)
    """Each agent's `AgentGraphs` on that saver, by its group."""

    def in_place_of(self, store: BaseStore | None) -> BaseStore | None:
        """The rehearsal's store, for an agent that has one."""
        return None if store is None else self.store


current_rehearsal: ContextVar[Rehearsal | None] = ContextVar("rehearsal", default=None)


def check_still_in(rehearsal: Rehearsal | None) -> None:
    """Raise if a stream that was made in a rehearsal begins after it, where its tools would run."""
    if rehearsal is not None and rehearsal is not current_rehearsal.get():
        raise SettingError("This stream was made in a rehearsal. Read it inside the same `with` block.")


def check_may_run(tool_name: str) -> None:
    """Raise if a graph's ToolNode would run a tool in a rehearsal, which cannot stand in for it."""
    rehearsal = current_rehearsal.get()
    if rehearsal is not None and tool_name not in rehearsal.real_tools:
        raise SettingError(
            f"A ToolNode would really run {tool_name!r} in a rehearsal. Use a ChatAgent, or list the tool in "
            "real_tools."
        )


@contextmanager
def rehearse(
    answer: Callable[[ToolCall], object],
    *,
    real_tools: Collection[str] = (),
    instructions: Mapping[str, str] | None = None,
) -> Iterator[InMemorySaver]:
    """Within the block, have every `ChatAgent` ask its model for real, but run no tool and keep nothing.

    Calls still pass middleware, parsing and approval. Threads and stores start empty, and are dropped at the
    end. No runtime, observer or sink of an agent is used. Other OS threads and tasks go on as ever.
    An async turn begins when it is first awaited, so do that inside the block.

    Example:
        with rehearse(lambda call: "Refunded."):
            reply = agent.chat("Refund order 17", thread="t1")

    Args:
        answer: Takes the place of each tool. It gets the call as the model made it, and returns the result or
            raises `ToolError`.
        real_tools: The names of the tools that do run. If one is an agent, `answer` gets its calls in turn.
        instructions: By an agent's name, a text to send in place of the system messages that its requests
            begin with, which hold its prompt and what its toolsets add to that.

    Yields:
        The checkpointer that holds the rehearsal's threads.
    """
    from agentcore.store.memory import InMemoryStore  # An agent without a store never imports it.

    if isinstance(real_tools, str):
        raise TypeError(f"real_tools= takes a list of names, such as [{real_tools!r}].")
    rehearsal = Rehearsal(answer, frozenset(real_tools), instructions or {}, InMemoryStore())
    token = current_rehearsal.set(rehearsal)
    try:
        yield rehearsal.saver
    finally:
        current_rehearsal.reset(token)
