"""Puts the model calls of a turn without a thread on record. Nothing that was said is stored."""

from __future__ import annotations

from collections.abc import Mapping

from agentcore._agent.modes import Mode
from agentcore._concurrency.promises import Promise
from agentcore._journal.log import usage_logs
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._journal.log.records import Scalar
from agentcore._journal.log.storage import Storage


class ThreadlessUsage:
    """Writes one turn's calls to its user's usage log."""

    def __init__(self, storage: Storage, user: str | None, metadata: Mapping[str, Scalar]) -> None:
        self.storage = storage
        self._user = user
        self._labels = usage_logs.labels_for(user, metadata)
        self._writes: list[Promise[None]] = []

    def keep(self, call: ModelCallEntry) -> None:
        """Start to write a call."""
        calls = [call._replace(tasks=[], labels=self._labels)]
        self._writes.append(usage_logs.start_keeping(self.storage, self._user, calls))

    async def finish(self, mode: Mode) -> None:
        """`wait`, but only log a failure. A caller who lost the reply would have the tools run again."""
        try:
            await self.wait(mode)
        except Exception as error:
            import logging

            logging.getLogger("agentcore").error("A turn's model calls could not be recorded. %s", error)

    async def wait(self, mode: Mode) -> None:
        """Wait until the calls so far are stored. Raises JournalError."""
        for written in list(self._writes):
            if mode.is_async:
                await written
            else:
                written.result()
