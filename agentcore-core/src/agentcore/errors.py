"""What graphs and their journals raise. The errors of models, tools and plugins are in `agentcore` itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from agentcore._contract.errors import AgentCoreError, OutcomeUnknownError
from agentcore._contract.lazy_results import yielded_before
from agentcore._contract.outcomes import is_outcome_unknown

if TYPE_CHECKING:
    from agentcore._types.controls import Command, Interrupt

__all__ = [
    "AgentCoreError",
    "DatabaseLockedError",
    "EmptyInputError",
    "GraphBubbleUp",
    "GraphInterrupt",
    "GraphRecursionError",
    "HandlerError",
    "InvalidUpdateError",
    "JobCancelledError",
    "JournalError",
    "LockLostError",
    "NodeError",
    "NodeTimeoutError",
    "NotRecorded",
    "OutcomeUnknownError",
    "ParentCommand",
    "ResumeError",
    "RunCancelled",
    "ThreadBusyError",
    "ThreadOwnerError",
    "UnknownNodeError",
    "UnstorableValueError",
    "WorkerError",
    "is_outcome_unknown",
    "yielded_before",
]


class GraphBubbleUp(BaseException):
    """Control flow on its way out of a node. It is no `Exception`, so `except Exception` lets it pass."""


class GraphInterrupt(GraphBubbleUp):
    """A task has paused. `interrupt()` raises it, and so does a subgraph that paused."""

    def __init__(self, interrupts: Sequence[Interrupt] = ()) -> None:
        super().__init__(tuple(interrupts))

    @property
    def interrupts(self) -> tuple[Interrupt, ...]:
        """The questions. A breakpoint has none."""
        interrupts: tuple[Interrupt, ...] = self.args[0]
        return interrupts


class ParentCommand(GraphBubbleUp):
    """A subgraph has ended with commands for its parent."""

    @property
    def commands(self) -> list[Command[str]]:
        """What the subgraph's nodes returned with `graph=Command.PARENT`."""
        return list(self.args)


class RunCancelled(GraphBubbleUp):
    """The run was stopped, so a node that is still running can record nothing and start nothing."""


class NotRecorded(GraphBubbleUp):
    """A replayed node wants an effect that the recorded run did not finish."""


class GraphRecursionError(AgentCoreError, RecursionError):
    """A run took more steps than its `recursion_limit`."""


class InvalidUpdateError(AgentCoreError):
    """A node's result, or an edit, cannot be applied to the state."""


class EmptyInputError(AgentCoreError):
    """There is no input, and nothing to resume."""


class UnknownNodeError(AgentCoreError, ValueError):
    """An edge, a goto, a Send or a saved thread names a node that the graph lacks."""


class ResumeError(AgentCoreError, RuntimeError):
    """An answer fits no open question. The thread is as it was."""


class ThreadOwnerError(ResumeError):
    """The thread belongs to another agent or another user. It is as it was."""


class ThreadBusyError(AgentCoreError):
    """Another run is writing the thread."""


class JournalError(AgentCoreError):
    """The journal cannot be opened, read or written."""


class DatabaseLockedError(JournalError):
    """Another program has kept the database locked for as long as a call may wait."""


class LockLostError(JournalError):
    """A checkpointer has lost a thread's lock, as with its connection. The run tries to take it again."""


class UnstorableValueError(JournalError, TypeError):
    """A value would not come back as itself, so it was not saved."""


class HandlerError(AgentCoreError, RuntimeError):
    """A call to one of a graph's `tools` or `models` failed. Its `__cause__` is the handler's own error."""


class WorkerError(AgentCoreError):
    """A runtime or its workers could not take a run to its end. The thread keeps what has finished."""


class JobCancelledError(WorkerError):
    """Someone else cancelled a run on workers, through the runtime's own controls."""


class NodeTimeoutError(AgentCoreError):
    """One attempt at a node took too long, or went too long without a sign of life."""

    def __init__(self, node: str, elapsed: float, kind: Literal["run", "idle"], timeout: float) -> None:
        super().__init__(node, elapsed, kind, timeout)
        self.node = node
        self.elapsed = elapsed
        self.kind = kind
        self.timeout = timeout
        self.run_timeout = timeout if kind == "run" else None
        self.idle_timeout = timeout if kind == "idle" else None

    def __str__(self) -> str:
        return f"Node {self.node!r} exceeded its {self.kind} timeout of {self.timeout:g} s."


@dataclass(frozen=True, slots=True)
class NodeError:
    """What an error handler is told: the node that failed, and its exception."""

    node: str
    error: BaseException


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from agentcore._types.old_spellings import refuse_name

        refuse_name(__name__, name)
