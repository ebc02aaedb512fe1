"""Counts the model calls of `before_turn` hooks, such as a classifier's. They come before any run."""

from __future__ import annotations

from collections.abc import Mapping

from agentcore._agent.middleware import Hooks, TurnInfo
from agentcore._agent.modes import Mode
from agentcore._agent.spending.admission import check_user_has_room
from agentcore._agent.spending.threadless import ThreadlessUsage
from agentcore._agent.turn.agent_graphs import AgentGraphs
from agentcore._contract.messages import Message
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._journal.log.records import Scalar
from agentcore._runtime.tasks.metering import charging_outside_runs


class InputAccount:
    """The account of one message's checks. Its calls go to the user's usage log, since no thread is held."""

    task_activation = ""

    def __init__(self, graphs: AgentGraphs, user: str | None, metadata: Mapping[str, Scalar]) -> None:
        self._saver = graphs.saver
        self.budget = graphs.group.first.budget
        self._user = user
        self._usage = ThreadlessUsage(self._saver, user, metadata) if self._saver._keeps_usage else None
        self.agent_name = graphs.group.first.name
        self.calls: list[ModelCallEntry] = []

    def keep_without_thread(self, call: ModelCallEntry) -> None:
        self.calls.append(call)
        if self._usage:
            self._usage.keep(call)

    async def check(self, mode: Mode, hooks: Hooks, message: Message, turn: TurnInfo) -> Message:
        """Put the message through the hooks, unless its user has nothing left to spend on them."""
        if self.budget.per_user is not None and self._user is not None:
            await check_user_has_room(mode, self._saver, self._user, self.budget)
        try:
            with charging_outside_runs(self):
                return await hooks.check_input(mode, message, turn)
        finally:
            if self._usage:
                await self._usage.finish(mode)
