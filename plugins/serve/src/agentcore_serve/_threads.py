"""Users' threads in the agent's checkpointer: their names, who holds them, and when temporary ones go."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from agentcore import ChatAgent, Message
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.errors import ThreadBusyError

from ._failures import Failure

TEMPORARY = "~"
"""Starts the name of a stateless request's thread, and no name that a client may choose."""

_NAME = re.compile(r"[a-z0-9][\w.:@-]{0,127}", re.ASCII | re.IGNORECASE)
_SWEEP_SECONDS = 60
# In the metadata of a temporary thread.
_IS_TEMPORARY, _KEEP_SECONDS = "agentcore_serve.temporary", "agentcore_serve.keep_seconds"


@dataclass(frozen=True, slots=True)
class Thread:
    user: str
    name: str
    """What its user calls it."""

    @property
    def id(self) -> str:
        """What the checkpointer calls it. The user is a part of this, so no name leads to another's."""
        return f"serve/{quote(self.user, safe='@')}/{self.name}"

    @property
    def is_temporary(self) -> bool:
        return self.name.startswith(TEMPORARY)


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        message = "A thread's name is 1 to 128 letters, digits and _.:@- and starts with a letter or digit."
        raise Failure(400, "invalid_request", message, "thread")
    return name


class Threads:
    """The agent must have a checkpointer."""

    def __init__(self, agent: ChatAgent[Any], keep_seconds: float) -> None:
        saver = agent.graph.checkpointer
        assert isinstance(saver, BaseCheckpointSaver)
        self._agent, self._saver, self._keep_seconds = agent, saver, keep_seconds
        self._held: set[str] = set()
        self._next_sweep = 0.0

    def existing(self, user: str, name: str) -> Thread:
        thread = Thread(user, name)
        if not _NAME.fullmatch(name.removeprefix(TEMPORARY)) or not self._saver.get_thread(thread.id):
            raise Failure(
                404, "thread_not_found", "You have no such thread. A temporary one may have expired."
            )
        return thread

    def paused(self, user: str) -> list[Thread]:
        prefix = Thread(user, "").id
        ids = (info.id for info in self._saver.find_threads(status="paused"))
        return [Thread(user, id.removeprefix(prefix)) for id in ids if id.startswith(prefix)]

    def is_between_turns(self, thread: Thread) -> bool:
        return not self._agent.graph.get_state({"configurable": {"thread_id": thread.id}}).next

    @contextmanager
    def holding(self, thread: Thread) -> Iterator[None]:
        """For a whole request. A run holds its thread against other processes, but only while it runs."""
        if thread.id in self._held:
            raise ThreadBusyError
        self._held.add(thread.id)
        try:
            yield
        finally:
            self._held.remove(thread.id)

    async def add(self, thread: Thread, messages: list[Message]) -> None:
        """Store messages without a turn. This is also what marks a temporary thread for the sweep."""
        metadata = {_IS_TEMPORARY: True, _KEEP_SECONDS: self._keep_seconds} if thread.is_temporary else {}
        config = {"configurable": {"thread_id": thread.id}, "metadata": metadata}
        await self._agent.graph.aupdate_state(config, {"messages": messages}, "model")

    def forget(self, id: str) -> None:
        with suppress(ThreadBusyError):  # Then it is in use after all, and a later sweep gets it.
            self._saver.delete_thread(id)

    async def sweep(self) -> None:
        """Requests drive this, since an app that is mounted hears of no start or stop."""
        if time.monotonic() < self._next_sweep:
            return
        self._next_sweep = time.monotonic() + min(_SWEEP_SECONDS, self._keep_seconds)
        for id in await asyncio.to_thread(self._expired):
            if id not in self._held:
                self.forget(id)
            await asyncio.sleep(0)

    def _expired(self) -> list[str]:
        now, found = time.time(), self._saver.find_threads(metadata={_IS_TEMPORARY: True})
        return [
            each.id for each in found if each.microseconds / 1e6 + float(each.metadata[_KEEP_SECONDS]) < now
        ]
