"""A worker runs one task of a job: its node with its retries and subgraphs, and then its routers."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from agentcore import _kernel
from agentcore._journal.log import entries
from agentcore._journal.log.entries import Outcome
from agentcore._journal.log.queues import off_loop
from agentcore._journal.log.storage import Storage
from agentcore._journal.values.codec import encode, skim
from agentcore._kernel import Task
from agentcore._runtime.drivers import asynchronous
from agentcore._workers.halting import HALTED, JobHaltedError, TaskSwitch
from agentcore._workers.jobs import Job, shared_saver_of
from agentcore._workers.relay import DEPENDENCIES, ORDER, STOPPED_TASKS, JobOptions, Relay, pack_error
from agentcore._workers.steps import claim_task
from agentcore._workers.worker import WorkerRun
from agentcore.errors import AgentCoreError, RunCancelled, WorkerError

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
    orders = await off_loop(saver, relay.fetch, ORDER)
    try:
        order = JobOptions(*next(orders))
    except StopIteration:
        return  # The job has ended.
    except Exception as error:
        await _hold(saver, relay, task, error)
        return
    claimed = await claim_task(saver, job, order, task)
    if claimed is None:
        return
    step, log = claimed
    failure: BaseException | None
    try:
        head = await step.head()
        dependencies = await off_loop(saver, relay.latest_dependencies)
        head = head.for_task(task)
        switch = TaskSwitch(saver, job) if order.is_supervised else None
        observers = graph._worker_observers
        performer = _Performer(graph, order, step.relay, log, head, dependencies, observers, switch)
        status, failure = await performer.perform(task, is_takeover=step.is_takeover)
    except (Exception, RunCancelled) as error:
        status = _kernel.TASK_FAILED
        failure = error
    await log.settled()
    if log.is_fenced:
        return
    if log.fault:
        raise log.fault
    if log.refusal:
        await _hold(saver, step.relay, task, log.refusal)
    elif isinstance(failure, JobHaltedError):
        await off_loop(saver, step.relay.put, STOPPED_TASKS, encode([task, HALTED]))
    elif status == _kernel.TASK_FAILED:
        if not isinstance(failure, Exception):
            failure = WorkerError(f"A node raised {failure!r}.")
        await _hold(saver, step.relay, task, failure)
    elif status != _kernel.TASK_DONE:
        await _hold(saver, step.relay, task, None)


async def _hold(saver: Storage, relay: Relay, task: str, error: Exception | None) -> None:
    """Tell the planner that the task has failed, or without an error that it has paused."""
    await off_loop(
        saver, relay.put, STOPPED_TASKS, encode([task, None if error is None else pack_error(error)])
    )


class _Performer(WorkerRun):
    """Runs one task of the step, and takes the others for done."""

    async def perform(self, task_id: str, *, is_takeover: bool) -> tuple[int, BaseException | None]:
        """Run the task, and return its status and why it failed. If this is cancelled, it sends nothing."""
        run = self.run
        stop = _kernel.YIELDED
        sending = asyncio.ensure_future(self._keep_sending())
        try:
            try:
                status, failure = await self._run_task(task_id, is_takeover)
            except Exception as error:
                status = _kernel.TASK_FAILED
                failure = error
            if status == _kernel.TASK_DONE:
                stop = _kernel.DONE
            await self._send_dependencies()  # Before closing writes a lone task's record.
        finally:
            sending.cancel()
            run.close_at(stop, run.machine.error())
        await self.send_chunks()
        return status, failure

    async def _run_task(self, task_id: str, is_takeover: bool) -> tuple[int, BaseException | None]:
        run = self.run
        self.restore_checkpoint()
        self._head.index_tasks(run.machine.tasks())
        if (task := self._single_out(task_id)) is None:
            return _kernel.TASK_DONE, None
        if is_takeover and self._has_paused(task):
            return _kernel.TASK_PAUSED, None
        if self._head.ordinal == self._order.first_checkpoint and not run.ledger.answers:
            run.ledger.add_early_answers(self._order.early_answers)
        self.enter_step()
        switch = run.terms.stop_switch
        if isinstance(switch, TaskSwitch):
            await switch.guard(lambda: asynchronous.work_together(run))
        else:
            await asynchronous.work_together(run)
        task = next(task for task in run.machine.tasks() if task.id == task_id)
        has_ended = task.status in (_kernel.TASK_DONE, _kernel.TASK_PAUSED)
        if switch and switch.has_stopped and not (has_ended or isinstance(task.signal, Exception)):
            return _kernel.TASK_FAILED, JobHaltedError()
        if task.status == _kernel.TASK_FAILED:
            run.journal.record_stop(run, task.signal)
        return task.status, task.signal

    async def _send_dependencies(self) -> None:
        if dependencies := self.run.dependencies:
            encoded = encode([self._dependencies.sequence, dependencies.pack()])
            await off_loop(self._log.storage, self._relay.put, DEPENDENCIES, encoded)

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
            if self._stream.outbox:
                with suppress(AgentCoreError, RunCancelled):  # Chunks may be lost, and the task goes on.
                    await self.send_chunks()
