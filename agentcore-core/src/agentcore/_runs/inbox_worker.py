"""InboxWorker: the serving side of a Runner, on a worker that its runtime wakes."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

from agentcore._agent.chat import ChatAgent
from agentcore._journal.log.inboxes import OPEN
from agentcore._journal.log.queues import off_loop
from agentcore._journal.values.codec import decode
from agentcore._runs.inbox.store import Inbox, Inboxes, Summary
from agentcore._runs.records import Schedule
from agentcore._runs.runner import Runner
from agentcore._runs.serving.alarms import next_look
from agentcore._runs.serving.attempts import logger
from agentcore._runs.serving.inbox_index import POLL_SECONDS
from agentcore._runs.serving.poller import Poller
from agentcore._runs.serving.server import Server
from agentcore._runs.targets.agent import AgentTarget
from agentcore._runs.targets.graph import GraphTarget
from agentcore._runs.targets.target import Target

if TYPE_CHECKING:
    from agentcore._workers.runtime import GraphRuntime
    from agentcore.graph import CompiledStateGraph

_MAX_RUNNING = 2000


class NextWake(NamedTuple):
    """What a thread's inbox still waits for."""

    wake_at: float | None
    """When to attend to it again, in seconds since 1970. None if it has no runs and no schedules."""
    schedules: Sequence[Schedule] = ()
    """For a runtime that has schedules of its own. `wake_at` comes a little after the next tick."""


class InboxWorker:
    """For authors of runtimes: does a Runner's runs on a worker, when `GraphRuntime.wake` has asked for that.

    Use it on one event loop. It looks for no work by itself.

    Args:
        target: An agent, a graph, or a Runner, which gives a graph its `context_for`.
        runtime: Whose workers do the tasks of those runs.
    """

    def __init__(
        self,
        target: Runner | ChatAgent[Any, Any] | CompiledStateGraph[Any, Any, Any, Any],
        runtime: GraphRuntime,
    ) -> None:
        self._target = _target_of(target).with_runtime(runtime)
        self._inboxes = Inboxes(self._target.saver, lambda thread, info: None)
        self._servers: dict[str, tuple[Server, Poller]] = {}
        """By the name that their inboxes record. Each is made when it first has work."""
        self._starting = asyncio.Lock()

    async def attend(self, thread: str) -> NextWake:
        """Begin what is due on a thread, or what a Runner has left there. It does not wait for those runs."""
        target = self._target
        async with self._inboxes.change(thread) as inbox:  # Whoever has set the alarm may be storing still.
            options = await self._first_options(inbox)
        agenda = inbox.agenda
        # A Runner may have given the graph another name. A thread may also have passed to another graph.
        is_ours = inbox.name in target.names or options.get("graph") == target.graph.name
        if not (agenda.is_open and inbox.name and is_ours):
            return NextWake(None)
        now = time.time()
        lacks_context = options.get("needs_context_for") and inbox.user is not None and not target.context_for
        if agenda.next_time() <= now and not lacks_context:
            (await self._server_for(inbox.name)).attend(thread)
        elif agenda.next_time() <= now and not agenda.server:
            logger.warning(
                "A run of %r waits for a Runner, since it needs context_for. "
                "Give the workers the Runner, and not only its graph.",
                inbox.name,
            )
        return NextWake(next_look(agenda, now), agenda.schedules)

    async def open_threads(self) -> list[str]:
        """List the threads that have runs or schedules. Any other needs no alarm, as when it was deleted."""

        def find() -> list[str]:
            summaries = map(Summary.of, self._inboxes.find(OPEN))
            return [each.thread for each in summaries if each.name in self._target.names]

        return await off_loop(self._target.saver, find)

    async def aclose(self) -> None:
        """Leave its runs to another process. Their jobs go on meanwhile."""
        await asyncio.gather(*(poller.drain(0) for _, poller in self._servers.values()))

    async def _first_options(self, inbox: Inbox) -> Mapping[str, Any]:
        """The options of a graph's first run or schedule, which say what its Runner was like."""
        owners = [*(each.run.id for each in inbox.agenda.runs), *(each.id for each in inbox.agenda.schedules)]
        if self._target.is_agent or not owners:
            return {}
        _, options = decode(await self._inboxes.request(inbox.thread, owners[0]), lenient=True)
        return dict(options)

    async def _server_for(self, name: str) -> Server:
        async with self._starting:
            if name not in self._servers:
                target = copy(self._target)
                if name not in target.names:
                    target.names = [name]
                server = Server(target, _MAX_RUNNING)
                poller = _OwnRunsPoller(server)
                await poller.start()
                self._servers[name] = (server, poller)
        server, _ = self._servers[name]
        return server


class _OwnRunsPoller(Poller):
    """Hears of stops and steers for the runs that its server has, and takes no others."""

    async def _look(self) -> float:
        server = self._server
        if not server.leases:
            return POLL_SECONDS
        pause = await server.index.look(server.inboxes)
        for each in server.index.servers():
            if each == server.presence.id:
                await self._refresh_own(each)
            else:
                await self._mend_presence(server.index.served_by(each))
        return pause


def _target_of(given: Runner | ChatAgent[Any, Any] | CompiledStateGraph[Any, Any, Any, Any]) -> Target:
    if isinstance(given, Runner):
        return given._target
    if isinstance(given, ChatAgent):
        return AgentTarget(given)
    # An agent's bare graph could not do that agent's turns, so it answers to no name.
    return GraphTarget(given, [] if given._agent_names else [given.name], None)
