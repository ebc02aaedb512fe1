"""Takes the place of a caller who has left a job, and follows that to its end."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcore._concurrency.serial import SerialCalls
from agentcore._journal.dispatch import reclaim
from agentcore._journal.log.writer import Log, check_not_dispatched
from agentcore._runtime.drivers.storing import wait_briefly
from agentcore._runtime.streams.stream import MODES, Stream
from agentcore._workers.halting import Halt
from agentcore._workers.jobs import shared_saver_of
from agentcore._workers.relay import ORDER, JobOptions, Relay
from agentcore._workers.watching import JobWatch
from agentcore.errors import JournalError, WorkerError

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore._workers.runtime import GraphRuntime


class RejoinedJob:
    """A dispatched thread's job, for a new caller, from `open` until `aclose`."""

    first_checkpoint: int | None = None
    """Where the job began. None if it has ended, or if the runtime has lost it and the thread is free."""

    def __init__(
        self, graph: Executable, runtime: GraphRuntime, thread: str, wanted_halt: Callable[[], Halt | None]
    ) -> None:
        self._saver = shared_saver_of(graph)
        self._runtime = runtime
        self._name = (graph.name, thread)
        self._thread = thread
        self._wanted_halt = wanted_halt
        self._stream = Stream(MODES, names_namespace=True)
        self._calls = SerialCalls()
        self._lock: Log | None = None
        self._watch: JobWatch | None = None

    async def open(self) -> None:
        """Lock the thread. Raises ThreadBusyError if another caller has the job, or it cannot be followed."""
        try:
            await self._calls.start(self._open)
        except BaseException as error:
            await wait_briefly(self._calls.start(self._close), error)
            raise

    async def aclose(self) -> None:
        """Let the thread go. A job that has not ended goes on."""
        await self._calls.start(self._close)

    async def follow(self) -> AsyncGenerator[tuple[tuple[str, ...], str, Any], None]:
        """Yield the namespace, mode and data of the job's chunks, from its first. Then raise its error."""
        watch = self._watch
        assert watch is not None
        try:
            while pause := await self._calls.start(watch.poll):
                for chunk in watch.chunks():
                    yield chunk
                await asyncio.sleep(pause)
        except WorkerError:
            await self._calls.start(watch.cut_off)
            raise
        for chunk in self._stream.drain():
            yield chunk
        _, error = await self._calls.start(watch.ending)
        if error:
            raise error

    def _open(self) -> None:
        saver = self._saver
        runtime = self._runtime
        reclaim(saver, self._thread, unless=lambda: runtime.is_running(*self._name))
        job = runtime.latest_job(*self._name)
        self._lock = Log(saver, self._thread, reads_head=False)
        orders = Relay(saver, self._thread, job.key).take(ORDER) if job else None
        if job is None or not orders:
            check_not_dispatched(saver.get_thread(self._thread))
            return
        order = JobOptions(*orders[0])
        self.first_checkpoint = order.first_checkpoint
        self._watch = JobWatch(saver, runtime, job, self._stream)
        self._watch.wanted_halt = self._wanted_halt

    def _close(self) -> None:
        if self._watch:
            with suppress(JournalError):
                self._watch.leave()
        if self._lock:
            self._lock.close()
