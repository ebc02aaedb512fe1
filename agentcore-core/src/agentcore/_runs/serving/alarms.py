"""Has a runtime wake a worker when an inbox needs a server, so that no Runner has to be up.

An alarm says only when to look. What is due is for the inbox to say, so one that is early, stale or repeated
does no harm. It is set under the inbox's lock, before the change is stored, and so no crash can lose it.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from agentcore._concurrency.os_threads import in_thread
from agentcore._runs.serving.attempts import logger
from agentcore.errors import WorkerError

if TYPE_CHECKING:
    from agentcore._runs.inbox.entries import InboxAgenda
    from agentcore._runs.inbox.store import Inbox
    from agentcore._runtime.executable import Executable

_TICK_LAG_SECONDS = 2.0
"""The runtime's own schedule should come first. This alarm is for a tick that its calendar lacks."""
_WATCH_SECONDS = 10.0
"""How often a worker looks whether the server of a run is still alive."""


class Alarms:
    """The alarms of one agent or graph. Without a runtime, there are none."""

    def __init__(self, graph: Executable) -> None:
        self._runtime = graph.runtime
        self._graph_name = graph.name

    async def set(self, inbox: Inbox) -> None:
        """Set the alarm for an inbox that has been given work. Raises WorkerError."""
        if self._runtime:
            now = time.time()
            at = next_look(inbox.agenda, now) if inbox.agenda.server else now
            await in_thread(self._runtime.wake, self._graph_name, inbox.thread, at)

    async def review(self, thread: str) -> None:
        """Have a worker look at an inbox that has changed. If this fails, the alarm that it has remains."""
        if self._runtime:
            try:
                await in_thread(self._runtime.wake, self._graph_name, thread, time.time())
            except WorkerError as error:
                logger.warning("The runtime will hear late of a change to thread %r: %s", thread, error)


def next_look(agenda: InboxAgenda, now: float) -> float:
    """When to look at an open inbox again, once a server has what is due now."""
    runs = [each.run.due_at for each in agenda.runs if each.run.due_at > now]
    ticks = [each.next_at + _TICK_LAG_SECONDS for each in agenda.schedules if each.next_at > now]
    poller = [now + _WATCH_SECONDS] if agenda.next_time() <= now else []
    return min([*runs, *ticks, *poller])
