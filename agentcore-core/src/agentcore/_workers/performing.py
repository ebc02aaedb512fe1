"""A worker runs one task of a job: its node with its retries and subgraphs, and then its routers."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from agentcore import _kernel
from agentcore._journal.log import entries
from agentcore._journal.log.entries import Outcome
from agentcore._journal.log.history import CheckpointReader
from agentcore._journal.values.codec import encode, skim
from agentcore._kernel import Task
from agentcore._runtime.drivers import asynchronous
from agentcore._workers.jobs import Job, shared_saver_of
from agentcore._workers.logs import TaskLog
from agentcore._workers.relay import DEPENDENCIES, HELD, ORDER, BrokenSealError, Order, Relay, pack_error
from agentcore._workers.worker import WorkerDriver
from agentcore.errors import RunCancelled, WorkerError

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable

_CHUNK_SECONDS = 0.02
"""How often a running task's chunks are sent."""


async def perform(graph: Executable, job: Job, task: str) -> None:
    """Run one task of a Step, and record how it ended. It is safe to repeat, also beside an earlier try.

    The later try takes the task over. It repeats no finished effect, and pauses at one that was cut off.
    Blocking nodes run on OS threads. If this raises, try again.
    """
    saver = shared_saver_of(graph)
    relay = Relay(saver, job.thread, job.key)
    log = TaskLog(saver, job.thread, task, relay.is_current)
    error: BaseException | None
    orders = relay.fetch(ORDER)
    try:
        held = dict(relay.take(HELD))
    except BrokenSealError:
        return  # The next `plan` reads the same record, and fails the job.
    if task in held or not log.claim(job.checkpoint):
        return
    try:
        reader = CheckpointReader(saver, job.thread, "")
        order = Order(*next(orders))
        head = reader.require(job.checkpoint)
        performer = _Performer(graph, order, relay, log, head, graph._worker_observers)
        status, error = await performer.perform(reader, task)
    except (Exception, RunCancelled) as raised:
        status = _kernel.TASK_FAILED
        error = raised
    if log.is_fenced or status == _kernel.TASK_DONE:
        return
    if log.fault:
        raise log.fault
    failure = error if isinstance(error, Exception) else WorkerError(f"A node raised {error!r}.")
    relay.put(HELD, encode([task, pack_error(failure) if status == _kernel.TASK_FAILED else None]))


class _Performer(WorkerDriver):
    """Runs one task of the step, and takes the others for done."""

    async def perform(self, reader: CheckpointReader, task_id: str) -> tuple[int, BaseException | None]:
        """Run the task, and return its status and why it failed."""
        run = self.run
        stop = _kernel.YIELDED
        sending = asyncio.ensure_future(self._keep_sending())
        try:
            self.take_up(reader)
            if (task := self._single_out(task_id)) is None:
                return _kernel.TASK_DONE, None
            if self._has_paused(task):
                return _kernel.TASK_PAUSED, None
            if self._head.ordinal == self._order.first_checkpoint and not run.ledger.answers:
                run.ledger.early_answers.extend(self._order.early_answers)
            self.enter_step()
            await asynchronous.work_together(run)
            task = next(task for task in run.machine.tasks() if task.id == task_id)
            if task.status == _kernel.TASK_DONE:
                stop = _kernel.DONE
            elif task.status == _kernel.TASK_FAILED:
                run.journal.record_stop(run, task.signal)
            return task.status, task.signal
        finally:
            sending.cancel()
            try:
                if run.dependencies:
                    self._relay.put(DEPENDENCIES, encode(run.dependencies.pack()))
            finally:
                run.close_at(stop, run.machine.error())
            self.send_chunks()

    def _single_out(self, task_id: str) -> Task | None:
        """Have the machine take the step's other tasks for done. Returns this one, if it is still to run."""
        due = None
        for task in self.run.machine.tasks():
            if task.id != task_id:
                self.run.machine.recall(task, task.node.name, Outcome())
            elif not self._has_finished(task):
                due = task
        return due

    def _has_finished(self, task: Task) -> bool:
        entry = self._head.notes.tasks.get((task.node.stored_name, task.send_index))
        return entry is not None and entry.status == "done"

    def _has_paused(self, task: Task) -> bool:
        """Whether an earlier try of this job has recorded the task's pause."""
        pause = [task.node.stored_name, task.send_index, "paused"]
        notes = (note for note in self._head.note_records if note.sequence > self._order.last_sequence)
        return any(note.kind == entries.TASK and skim(note.body)[:3] == pause for note in notes)

    async def _keep_sending(self) -> None:
        while self._stream:
            await asyncio.sleep(_CHUNK_SECONDS)
            self.send_chunks()
