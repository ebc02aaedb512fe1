"""What a Runner needs of the agent or the graph that it runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from agentcore._agent.tool_step.approvals import Decision
from agentcore._agent.turn.stored_thread import Graph
from agentcore._journal.log.descriptions import config_of
from agentcore._journal.log.queues import off_loop
from agentcore._journal.log.storage import Head
from agentcore._runs.events.feed import Feed
from agentcore._runs.events.stored import RUN_LABEL, StoredRun
from agentcore._runs.events.types import RunEnd
from agentcore._runs.inbox.entries import EndedRun, OpenRun, Request
from agentcore._runs.records import Run
from agentcore._runs.targets.execution import Execution, Listener, Result, Secrets
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.constants import END
from agentcore.types import Command

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore._workers.runtime import GraphRuntime


class Submission(NamedTuple):
    """What a caller has sent, once it is checked."""

    request: Request
    secrets: Secrets | None
    thread: str | None = None
    """The thread that the input or the options name themselves."""
    is_answer: bool = False
    """Whether it continues the thread's work, where any other input begins new work."""
    is_unprompted: bool = False
    """Whether it is the application's own, and not the user's."""

    @property
    def is_decision(self) -> bool:
        """Whether it approves or rejects a tool call."""
        answer = self.request.input
        answer = answer.resume if isinstance(answer, Command) else answer
        answers = answer.values() if isinstance(answer, dict) else [answer]
        return any(isinstance(each, Decision) for each in answers)


class Expiry(NamedTuple):
    """The timer of an approval."""

    approval_id: str
    at: float
    request: Request


class Target(ABC):
    """An agent or a graph, as a Runner sees it."""

    is_agent: ClassVar[bool]
    checks_input = False
    """Whether middleware may redact or refuse an input."""

    def __init__(self, graph: Graph, names: Sequence[str], context_for: Callable[[str], Any] | None) -> None:
        assert isinstance(graph.checkpointer, BaseCheckpointSaver)
        self.graph = graph
        self.saver = graph.checkpointer
        self.names = names
        """The name that its inboxes record, and then the others that it answers to."""
        self.context_for = context_for

    @abstractmethod
    def check(self, input: Any, context: Any, options: Mapping[str, Any]) -> Submission:
        """Make a request that can be stored. Raises TypeError or ValueError for what could never run."""

    @abstractmethod
    async def execute(self, execution: Execution, request: Request, secrets: Secrets) -> Result:
        """Start the run, or go on with it if it has begun."""

    @abstractmethod
    def listener(self, execution: Execution, request: Request) -> Listener:
        """What passes a run's chunks on to its feed."""

    def execution(self, open_run: OpenRun, head: Head, feed: Feed) -> Execution:
        """A new try at a run, in this process or on the graph's workers."""
        if self.graph.runtime is None:
            return Execution(self.graph, self.saver, open_run, head, feed)
        from agentcore._runs.targets.on_workers import WorkerExecution

        return WorkerExecution(self.graph, self.saver, open_run, head, feed)

    def with_runtime(self, runtime: GraphRuntime) -> Self:
        """The same target, with that runtime's workers for its tasks."""
        twin = copy(self)
        twin.graph = self.graph.with_runtime(runtime)
        return twin

    def settle(self, execution: Execution) -> None:  # noqa: B027
        """Leave the thread of a stopped run fit for the next. This blocks."""

    @abstractmethod
    async def expiries(
        self, run: Run, result: Result | None, request: Request | None
    ) -> Sequence[Expiry] | None:
        """The timers that the thread needs after a run, or None to leave them as they are."""

    def _output_from(self, run: Run, state: Any) -> Any:
        """A run's output, from what its graph's `invoke` would have returned."""
        return state

    async def stored_end(self, ended: EndedRun) -> RunEnd:
        """How a run has ended, as far as its thread still tells."""
        run = ended.run
        if run.status == "failed" or not ended.last_checkpoint:
            return RunEnd(run=run)
        found = await off_loop(self.saver, StoredRun(self.graph, *ended).result)
        if found is None:
            return RunEnd(run=run)
        state, interrupts = found
        return RunEnd(run=run, output=self._output_from(run, state), interrupts=interrupts)

    def roll_back(self, execution: Execution) -> bool:
        """Bring the thread back to its state before the run, if that is safe. This blocks.

        A thread must not forget a payment, so a run that has begun an unsafe effect stays.
        """
        own = execution.stored.checkpoints()
        has_acted = any(effect.idempotency_key for saved in own for effect in saved.latest_effects())
        if has_acted or not own or own[0].header.source != "input":
            return False
        config = {**config_of(own[0]), "metadata": {RUN_LABEL: execution.run.id}}
        self.graph.update_state(config, None, END)
        return True
