"""Attendant: the serving side of a Runner, on a worker that its runtime wakes."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from agentcore._agent.chat import ChatAgent
from agentcore._journal.log.queues import off_loop
from agentcore._runs.inbox.store import OPEN, Summary
from agentcore._runs.records import Schedule
from agentcore._runs.runner import Runner
from agentcore._runs.serving.alarms import next_look
from agentcore._runs.serving.attempts import logger
from agentcore._runs.serving.server import Server
from agentcore._runs.serving.watch import Watch
from agentcore._runs.targets.agent import AgentTarget
from agentcore._runs.targets.graph import GraphTarget
from agentcore._runs.targets.target import Target

if TYPE_CHECKING:
    from agentcore._workers.runtime import GraphRuntime
    from agentcore.graph import CompiledStateGraph

_MAX_RUNNING = 2000


class Outlook(NamedTuple):
    """What a thread's inbox still waits for."""

    wake_at: float | None
    """When to attend to it again, in seconds since 1970. None if it has no runs and no schedules."""
    schedules: Sequence[Schedule] = ()
    """For a runtime that has schedules of its own. `wake_at` comes a little after the next tick."""


class Attendant:
    """For authors of runtimes: does a Runner's runs on a worker, when `GraphRuntime.wake` has asked for that.

    Use it on one event loop. It looks for no work by itself.

    Args:
        target: An agent, a graph, or a Runner, which gives a graph its `name` and its `context_for`.
        runtime: Whose workers do the tasks of those runs.
    """

    def __init__(
        self,
        target: Runner | ChatAgent[Any, Any] | CompiledStateGraph[Any, Any, Any, Any],
        runtime: GraphRuntime,
    ) -> None:
        self._server = Server(_target_of(target).with_runtime(runtime), _MAX_RUNNING)
        self._watch: Watch | None = None
        self._starting = asyncio.Lock()

    async def attend(self, thread: str) -> Outlook:
        """Begin what is due on a thread, or what a Runner has left there. It does not wait for those runs."""
        server = self._server
        async with server.inboxes.change(thread) as inbox:  # Whoever has set the alarm may be storing still.
            agenda = inbox.agenda
        if not agenda.is_open:
            return Outlook(None)
        if inbox.name not in server.target.names:
            logger.warning(
                "The runs of thread %r are those of %r, which this worker does not know by that name. "
                "Give it the agent or the Runner itself.",
                thread,
                inbox.name,
            )
            return Outlook(None)
        now = time.time()
        if agenda.next_time() <= now:
            await self._start()
            server.attend(thread)
        return Outlook(next_look(agenda, now), agenda.schedules)

    async def open_threads(self) -> list[str]:
        """List the threads that have runs or schedules. Any other needs no alarm, as when it was deleted."""
        server = self._server

        def find() -> list[str]:
            summaries = map(Summary.of, server.inboxes.find(OPEN))
            return [each.thread for each in summaries if each.name in server.target.names]

        return await off_loop(server.target.saver, find)

    async def aclose(self) -> None:
        """Leave its runs to another process. Their jobs go on meanwhile."""
        if self._watch:
            await self._watch.drain(0)

    async def _start(self) -> None:
        async with self._starting:
            if self._watch is None:
                watch = _OwnRunsWatch(self._server)
                await watch.start()
                self._watch = watch


class _OwnRunsWatch(Watch):
    """Hears of stops and steers for the runs that its server has, and takes no others."""

    async def _look(self) -> float:
        server = self._server
        pause = await server.lookout.look(server.inboxes)
        await self._heed_own(server.presence.id)
        return pause


def _target_of(given: Runner | ChatAgent[Any, Any] | CompiledStateGraph[Any, Any, Any, Any]) -> Target:
    if isinstance(given, Runner):
        return given._target
    if isinstance(given, ChatAgent):
        return AgentTarget(given)
    # An agent's bare graph could not do that agent's turns, so it answers to no name.
    return GraphTarget(given, [] if given._agent_names else [given.name], None)
