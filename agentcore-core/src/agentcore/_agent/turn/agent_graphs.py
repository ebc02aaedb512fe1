"""An agent's compiled graphs, and the threads that they store."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

from agentcore._agent.handoffs import AgentGroup
from agentcore._agent.tool_step.approvals import Approval
from agentcore._agent.turn.inputs import user_from
from agentcore._agent.turn.pending import PENDING_LABEL
from agentcore._agent.turn.stored_thread import Graph, StoredThread
from agentcore._journal.log.labels import USER_LABEL
from agentcore.errors import JournalError

if TYPE_CHECKING:
    from agentcore._agent.rehearsal import Rehearsal
    from agentcore._journal.log.storage import Head
    from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
    from agentcore.graph import StateGraph


@dataclass(frozen=True, slots=True)
class AgentGraphs:
    """An agent's compiled graphs, and what a call needs in order to choose and start one."""

    group: AgentGroup
    threaded: Graph
    """The graph that stores its runs."""
    unsaved: Graph
    """The graph for a call that has no thread and can never wait."""
    may_ask: bool
    """Whether a call without a thread needs a temporary one."""
    has_workers: bool
    context_for: Callable[[str], Any] | None

    @property
    def saver(self) -> BaseCheckpointSaver:
        return cast("BaseCheckpointSaver", self.threaded.checkpointer)

    def rehearsed(self, rehearsal: Rehearsal, builder: StateGraph[Any, Any, Any, Any]) -> AgentGraphs:
        """The graphs that take the place of these in a rehearsal: on its storage, and without workers."""
        if self.group not in rehearsal.graphs:
            store = rehearsal.in_place_of(self.group.first.store)
            threaded = builder.compile(rehearsal.saver, store=store)
            threaded._serve_agents(self.threaded._agent_names)
            unsaved = builder.compile(False, store=store)
            rehearsal.graphs[self.group] = replace(
                self, threaded=threaded, unsaved=unsaved, has_workers=False
            )
        graphs: AgentGraphs = rehearsal.graphs[self.group]
        return graphs

    def thread(self, name: str, head: Head | None = None) -> StoredThread:
        """Read the thread of that name."""
        return StoredThread(self.threaded, self.group, name, head)

    def thread_of(self, user: str | None, name: str) -> StoredThread:
        """Read a thread for a user, who must be one that may continue it. None may read any."""
        thread = self.thread(name)
        if user_from({"user": user}) is not None:
            thread.enter_as(user)
        return thread

    def pending(self, user: str | None) -> list[Approval]:
        """The approvals of all the agent's threads. It reads only those that the index singles out."""
        saver = self.saver
        owner = {} if user is None else {USER_LABEL: user}
        paused = saver.find_threads(status="paused", metadata=owner)
        labelled = saver.find_threads(metadata={PENDING_LABEL: True, **owner})
        found = {info.id: info for info in chain(paused, labelled)}
        oldest_first = sorted(found.values(), key=lambda info: info.microseconds)
        return [approval for info in oldest_first for approval in self._pending_on(info)]

    def _pending_on(self, info: ThreadInfo) -> tuple[Approval, ...]:
        """A thread's approvals, if it is this agent's. One that is damaged must not hide all the others'."""
        try:
            return self.thread(info.id).pending if self._is_ours(info) else ()
        except JournalError as error:
            import logging

            logging.getLogger("agentcore").warning(
                "The approvals of thread %r are left out. %s", info.id, error
            )
            return ()

    def _is_ours(self, info: ThreadInfo) -> bool:
        """Whether a thread is this agent's. One without an agent may be an older chat, or a graph's."""
        if info.agent is not None:
            return info.agent in self.threaded._agent_names
        return "agent_spent" in self.saver.read_thread(info.id).values
