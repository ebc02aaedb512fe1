"""Finds the operator that may run a thread."""

from __future__ import annotations

from collections.abc import Hashable

from agentcore import AgentCoreError
from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
from agentcore_console._operator import Job, Operator


class Agents:
    """The console's agents, and the threads that it shows. Without an agent, nothing runs."""

    def __init__(self, saver: BaseCheckpointSaver, operator: Operator | None) -> None:
        self.saver = saver
        self._operator = operator
        self.chatting = operator if operator and operator.can_chat else None
        """The operator with which a new chat starts."""

    def operator_of(self, info: ThreadInfo) -> Operator | None:
        """Return a thread's operator, or None for another agent's thread."""
        return self._operator if self._operator and self._operator.owns(info) else None

    def require_operator(self, thread: str) -> Operator:
        """Return a thread's operator, or raise an error that says why the console may not run it."""
        if self._operator is None:
            raise AgentCoreError("That needs the agent's code. Start with: agentcore console app:agent")
        info = self.saver.get_thread(thread)
        if info and not self._operator.owns(info):
            raise AgentCoreError(
                f"Thread {thread!r} belongs to the agent {info.agent!r}. Start the console with that one."
            )
        if self.saver.last_record(thread) and not self._operator.knows(self.saver.read_checkpoints(thread)):
            raise AgentCoreError(f"Thread {thread!r} is another graph's. Start the console with that one.")
        return self._operator

    def job_on(self, thread: str) -> Job | None:
        return self._operator.job_on(thread) if self._operator else None

    def version_of(self, thread: str) -> Hashable:
        """Return a value that changes when a page about the thread would."""
        info = self.saver.get_thread(thread)
        last = self.saver.last_record(thread)
        # Only the lock tells that a run has died.
        is_held = info and info.status == "running" and self.saver.is_locked(thread)
        return (info and info.status, last and last.digest, is_held, repr(self.job_on(thread)))
