"""A serving Runner's background work: it finds what is due or has crashed, sweeps, and drains at the end."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context

from agentcore._journal.log.inboxes import thread_of_inbox
from agentcore._journal.log.queues import off_loop
from agentcore._runs.inbox.store import Summary, origins_in
from agentcore._runs.serving.attempts import logger
from agentcore._runs.serving.server import Server
from agentcore.errors import JournalError

_PROBE_SECONDS = 1.0
"""How often the other servers are checked for life."""
_SWEEP_SECONDS = 30.0
"""How long the input of an ended run stays at least. A chat's next message often comes sooner."""
_RETRY_SECONDS = 2.0
_TOOL_SECONDS = 60.0
"""How long a drain waits, past its own time, for tools that are not safe to cut off."""
_LAST_SWEEP_SECONDS = 2.0


class Poller:
    """Keeps a Server supplied with work, from `start` until `drain`."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._loops: list[asyncio.Task[None]] = []
        self._next_probe = 0.0

    async def start(self) -> None:
        await self._server.presence.announce()
        rounds = (self._look, self._sweep)
        self._loops = [Context().run(asyncio.ensure_future, self._repeat(each)) for each in rounds]

    async def drain(self, seconds: float) -> None:
        """Take no more runs, and let those under way end. After `seconds`, leave them to another server."""
        server = self._server
        server.max_running = 0
        if server.tasks:
            await asyncio.wait(server.tasks, timeout=seconds)
        for lease in server.leases.values():
            if lease.attempt:
                lease.attempt.execution.switch.request()
        if server.tasks:
            await asyncio.wait(server.tasks, timeout=_TOOL_SECONDS)
        if server.tasks:
            logger.warning("%d runs have not stopped in time, and are cut off.", len(server.tasks))
        for task in (*self._loops, *server.tasks):
            task.cancel()
        await asyncio.gather(*self._loops, *server.tasks, return_exceptions=True)
        with suppress(asyncio.TimeoutError, JournalError):
            await asyncio.wait_for(self._tidy(before=time.time()), _LAST_SWEEP_SECONDS)
        with suppress(JournalError):
            await off_loop(server.target.saver, server.presence.withdraw)

    @staticmethod
    async def _repeat(work: Callable[[], Awaitable[float]]) -> None:
        while True:
            try:
                pause = await work()
            except Exception as error:  # The storage may come back, and nobody else would go on.
                logger.warning("The inboxes cannot be read now: %s", error)
                pause = _RETRY_SECONDS
            await asyncio.sleep(pause)

    async def _look(self) -> float:
        server = self._server
        index = server.index
        pause = await index.look(server.inboxes)
        own_id = server.presence.id
        await self._refresh_own(own_id)
        if time.monotonic() >= self._next_probe:
            self._next_probe = time.monotonic() + _PROBE_SECONDS
            for other in index.servers():
                if other != own_id:
                    await self._check_on(other)
        due = index.take_due(time.time())
        while server.has_room and (thread := next(due, None)) is not None:
            server.attend(thread)
        return pause

    async def _refresh_own(self, own_id: str) -> None:
        """Act on what other processes have added to the inboxes that are this server's."""
        server = self._server
        for summary in server.index.served_by(own_id):
            lease = server.leases.get(summary.thread)
            # A lease ends a moment before the change that says so is stored.
            if lease is None and server.has_room and not server.inboxes.is_changing(summary.thread):
                server.index.forget(summary.thread)
                server.attend(summary.thread)
            elif lease and summary.sequence > lease.sequence:
                agenda = await server.inboxes.agenda(summary.thread)
                lease.sequence = summary.sequence
                server.apply_agenda(lease, agenda)

    async def _check_on(self, other: str) -> None:
        """Take over the threads of a server that has died."""
        server = self._server
        summaries = server.index.served_by(other)
        await self._mend_presence(summaries)
        if not await server.presence.is_alive(other):
            for summary in summaries:
                if server.has_room:
                    server.index.forget(summary.thread)
                    server.attend(summary.thread)

    async def _mend_presence(self, summaries: list[Summary]) -> None:
        """Take the lock anew if another server has taken this one for dead, as after a lost connection."""
        server = self._server
        for summary in summaries:
            if server.is_running(summary.thread):
                agenda = await server.inboxes.agenda(summary.thread)
                if agenda.server not in ("", server.presence.id) and server.is_running(summary.thread):
                    await server.presence.announce()
                    return

    async def _sweep(self) -> float:
        server = self._server
        long_ago = time.time() - _SWEEP_SECONDS
        server.followers.drop_old_feeds()
        for key, (run, _) in list(server.secrets.items()):
            if run.created_at < long_ago and not await self._is_open(run.thread, run.id):
                server.secrets.pop(key, None)  # Another process has ended its run.
        await self._tidy(before=long_ago)
        return _SWEEP_SECONDS

    async def _is_open(self, thread: str, run_id: str) -> bool:
        server = self._server
        return server.index.is_open(thread) or bool((await server.inboxes.agenda(thread)).find(run_id))

    async def _tidy(self, before: float) -> None:
        server = self._server

        def find() -> list[str]:
            old = (info for info in server.inboxes.find_untidy() if info.microseconds < before * 1e6)
            own = (info for info in old if info.agent in server.target.names)
            if origin := server.origin:
                own = (info for info in own if origin.name in origins_in(info))
            return [thread_of_inbox(info.id) or "" for info in own]

        for thread in await off_loop(server.target.saver, find):
            await server.inboxes.tidy(thread)
