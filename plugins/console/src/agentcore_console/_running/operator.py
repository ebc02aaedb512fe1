"""Runs one agent or graph on a person's behalf. A Runner stores each run, so no page waits for a turn."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from agentcore import AgentCoreError, ChatAgent, Decision, Message, Regenerate, SettingError
from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
from agentcore.constants import START
from agentcore.errors import ResumeError
from agentcore.graph import CompiledStateGraph
from agentcore.runs import Backlog, Restart, Run, Runner, Step
from agentcore.types import Command

ORIGIN = "console"
"""Marks the runs that a console has started. It does no others, except those that these wait behind."""

SETTLED = "That no longer waits: someone has settled it, or a new message withdrew it."

_UNNAMED = "LangGraph"
_DRAIN_SECONDS = 2


def graph_of(agent: object) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Return an agent's graph, or the graph itself. Raises SettingError for anything else."""
    if not isinstance(agent, ChatAgent | CompiledStateGraph):
        raise SettingError(f"The agent is a {type(agent).__name__}. Give a ChatAgent or a compiled graph.")
    return agent.graph if isinstance(agent, ChatAgent) else agent


class Operator:
    """Starts the runs of one of the console's agents or graphs."""

    def __init__(self, given: Any, saver: BaseCheckpointSaver, context: Any) -> None:
        own = graph_of(given).checkpointer
        has_threads = isinstance(own, BaseCheckpointSaver) and own.location == saver.location
        self.agent: ChatAgent[Any] | None = None
        if isinstance(given, ChatAgent):
            self.agent = given if has_threads else given.variant(checkpointer=saver)
            self.graph = self.agent.graph
        else:
            self.graph = given.copy({"checkpointer": saver})
        self.can_chat = self.agent is not None
        self.runner = Runner(
            self.agent or self.graph,
            name=None if self.agent else _name_of(self.graph),
            origin=ORIGIN,
            restore_context=lambda run: self.context_on(run.thread),
            drain_seconds=_DRAIN_SECONDS,
        )
        self.name = self.runner.name
        self._saver = saver
        self._context = context
        self._replies: dict[tuple[str, str], list[str]] = {}
        """The pieces of the message that the model is writing, for each run that a page has asked about."""

    def owns(self, info: ThreadInfo) -> bool:
        """Whether a thread records this agent, or none. Only a ChatAgent can find a user's context."""
        if self.agent:
            return self.agent.owns(info)
        return info.user is None and info.agent in (None, self.graph.name)

    def knows(self, nodes: set[str], state: Mapping[str, Any]) -> bool:
        """Whether a thread that records no agent may be this graph's, by its latest nodes and its state."""
        ran = nodes - {START}
        if self.agent and not ran:  # It is pruned, say, or a function's.
            return "messages" in state or not state
        return ran <= {name for node, spec in self.graph.nodes.items() for name in (node, *spec.aliases)}

    def context_on(self, thread: str) -> Any:
        """Return the console's context, or None if the thread has a user.

        Given None, a ChatAgent finds that user's context itself.
        """
        if self._context is None:
            return None
        info = self._saver.get_thread(thread)
        work = Backlog(self._saver).read(thread)  # A thread's first run names its user before it begins.
        users = {
            info and info.user,
            *(run.user for run in work.runs),
            *(each.user for each in work.schedules),
        }
        # A served thread names its user, even if it has not run since threads began to record one.
        has_user = users != {None} or (info is not None and thread.startswith("serve/"))
        return None if has_user else self._context

    def withholds_context(self, thread: str) -> bool:
        """Whether the thread runs without any context, although the console has one."""
        finds_context = self.agent is not None and self.agent.context_for is not None
        return not finds_context and self.context_on(thread) is not self._context

    def say(self, thread: str, message: Message, variables: Mapping[str, Any]) -> Run:
        """Queue a chat turn with the person's message."""
        self.require_agent()
        return self._start(thread, message, variables=variables)

    def decide(self, thread: str, decision: Decision) -> Run:
        """Queue the decision on a call, unless the agent can tell already that it would refuse it."""
        if self.agent is None:
            return self._start_reply(thread, decision.id, Command(resume={decision.id: decision}))
        self.agent.check_decision(decision, context=self.context_on(thread))
        return self._start_reply(thread, decision.id, decision)

    def answer(self, thread: str, question_id: str, answer: Any, *, by: str) -> Run:
        """Queue the answer to a thread's question."""
        return self._start_reply(thread, question_id, Command(resume={question_id: answer}, by=by))

    def go_on(self, thread: str) -> Run:
        """Continue a thread that has failed, crashed, or stopped without a question."""
        # Behind a run that finishes the turn, this would replace its answer.
        return self._start(thread, Regenerate() if self.agent else None, if_busy="reject")

    def require_agent(self) -> ChatAgent[Any]:
        if self.agent is None:
            raise SettingError("That needs a ChatAgent, and this thread is a graph's.")
        return self.agent

    def reply_so_far(self, run: Run) -> str:
        """Return what the model has written of its current message, in whichever process the run is."""
        if self.agent is None or run.name != self.name:
            return ""
        new: list[str] = []
        pieces = self._replies.setdefault((run.thread, run.id), new)
        if pieces is new:
            threading.Thread(target=self._follow, args=(run, pieces), daemon=True).start()
        return "".join(pieces)

    def _follow(self, run: Run, pieces: list[str]) -> None:
        try:
            with suppress(AgentCoreError):  # The console has closed, say, or the thread is deleted.
                for event in self.runner.follow(run):
                    if isinstance(event.data, str):
                        pieces.append(event.data)
                    elif isinstance(event.data, Step | Restart):
                        pieces.clear()
        finally:
            del self._replies[run.thread, run.id]

    def _start_reply(self, thread: str, question_id: str, input: Any) -> Run:
        """Queue the reply to a question. Raises ResumeError if another console has just queued its own.

        Both give their run the same id, so only one is stored. A reply that has failed may be sent again, and
        so the id also depends on the last that has ended.
        """
        prefix = f"reply-{_short_digest(question_id)}-"
        runs = Backlog(self._saver).runs(thread)
        last = next((run.id for run in runs if run.id.startswith(prefix) and run.ended_at), "")
        sender = secrets.token_hex(8)
        run = self._start(thread, input, run_id=prefix + _short_digest(last), details={"sender": sender})
        if run.details.get("sender") != sender:
            raise ResumeError(SETTLED)
        return run

    def _start(self, thread: str, input: Any, **options: Any) -> Run:
        return self.runner.start(input, thread=thread, context=self.context_on(thread), **options)


def _name_of(graph: CompiledStateGraph[Any, Any, Any, Any]) -> str:
    """Return a graph's name. One that has none gets one from its nodes, so that no other takes its runs."""
    if graph.name != _UNNAMED:
        return graph.name
    return f"graph-{_short_digest(repr(sorted(graph.nodes)))[:8]}"


def _short_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
