"""A worker commits a job's finished step and plans the next, or ends the job."""

from __future__ import annotations

from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._journal.dispatch import end_dispatch
from agentcore._journal.log import entries
from agentcore._journal.log.entries import TaskEntry
from agentcore._journal.log.queues import off_loop
from agentcore._journal.log.records import DISPATCHED
from agentcore._journal.log.writer import Log
from agentcore._journal.values.codec import encode
from agentcore._kernel import Task
from agentcore._runtime.drivers import asynchronous
from agentcore._runtime.recording.breakpoints import hold_unreported
from agentcore._runtime.recording.restoring import recall
from agentcore._workers.halting import HALTED, newest_halt
from agentcore._workers.jobs import Job, Step, shared_saver_of
from agentcore._workers.loading import LoadedCheckpoint, load_head
from agentcore._workers.logs import PlannerLog
from agentcore._workers.relay import (
    ENDING,
    ORDER,
    STOPPED_TASKS,
    JobOptions,
    PackedDependencies,
    Relay,
    pack_error,
)
from agentcore._workers.steps import forget_step, remember_due, unclaimed_tasks
from agentcore._workers.worker import WorkerRun, questions_of
from agentcore.errors import GraphInterrupt, ThreadBusyError, WorkerError

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore.checkpoint.base import BaseCheckpointSaver

MAX_TASKS = 500
"""In one Step. A wider step comes in several."""


async def plan(graph: Executable, job: Job) -> Step:
    """Commit the job's step if all its tasks are done, and say what is to run next. It is safe to repeat.

    An error of the graph's ends the job as "failed", and reaches its caller. If this raises, try again.
    """
    saver = shared_saver_of(graph)
    relay = Relay(saver, job.thread, job.key)
    log = await off_loop(saver, _open_log, saver, job, relay)
    if log is None:
        return await off_loop(saver, _ended, saver, job)
    if unclaimed := await off_loop(saver, unclaimed_tasks, saver, job):
        return _first_part(Step("running", job.checkpoint, unclaimed))
    try:
        step = await _Planner.plan(graph, job, relay, log)
        failure = None
    except _TaskFailed as failed:
        step, failure = failed.args
    except Exception as error:
        if log.fault or (log.is_fenced and await off_loop(saver, relay.is_current)):
            raise
        step = Step("failed", job.checkpoint)
        failure = pack_error(error)
    if step.tasks:
        return _first_part(step)
    forget_step(saver, job)
    if await off_loop(saver, partial(_end, saver, job, relay, step.status, failure, fences=False)):
        return replace(step, status=_thread_status(step.status))
    return await off_loop(saver, _ended, saver, job)


def stop(graph: Executable, job: Job, status: str, reason: str = "") -> Step:
    """End a job early, as "paused", "stopped" or "failed". Its running tasks can record nothing more.

    The thread keeps what has finished. The `reason` for a failure is raised to the caller in a WorkerError.
    """
    if status not in ("paused", "stopped", "failed"):
        raise ValueError(f"A job stops as 'paused', 'stopped' or 'failed', not as {status!r}.")
    saver = shared_saver_of(graph)
    failure = pack_error(WorkerError(reason)) if status == "failed" else None
    if _end(saver, job, Relay(saver, job.thread, job.key), status, failure, fences=True):
        return Step(status, job.checkpoint)
    return _ended(saver, job)


def _thread_status(ending: str) -> str:
    return "stopped" if ending == HALTED else ending


def _first_part(step: Step) -> Step:
    return replace(step, tasks=dict(islice(step.tasks.items(), MAX_TASKS)))


def _open_log(saver: BaseCheckpointSaver, job: Job, relay: Relay) -> PlannerLog | None:
    """The planner's log, or None if the job has ended."""
    log = PlannerLog(saver, job.thread, saver.last_record(job.thread), relay.is_current)
    return log if relay.is_current() else None


def _read_job(
    log: PlannerLog, relay: Relay
) -> tuple[JobOptions, dict[str, Any], LoadedCheckpoint, PackedDependencies]:
    """The job's order, its held tasks, the thread's head, and the run's dependencies."""
    order = JobOptions(*relay.take(ORDER)[0])
    held = dict(relay.take(STOPPED_TASKS))
    return order, held, load_head(log.storage, log.thread), relay.latest_dependencies()


def _ended(saver: BaseCheckpointSaver, job: Job) -> Step:
    info = saver.get_thread(job.thread)
    return Step(
        info.status if info and info.status not in (DISPATCHED, "running") else "gone", job.checkpoint
    )


def _end(
    saver: BaseCheckpointSaver, job: Job, relay: Relay, status: str, failure: Any, *, fences: bool
) -> bool:
    """End the job with a status. Returns False if it had ended already."""
    if not relay.is_current():  # Taking the lock would disturb whoever has the thread now.
        return False
    relay.put(ENDING, encode([status, failure]))
    with ExitStack() as held:
        lock = None
        with suppress(ThreadBusyError):  # A caller has the lock, and closes the relay when it has read it.
            lock = held.enter_context(closing(Log(saver, job.thread, reads_head=False)))
        if is_current := relay.is_current():
            end_dispatch(saver, job.thread, _thread_status(status), fences=fences)
        if lock:  # Only now: without its relay, no later try could end the job.
            relay.close()
    return is_current


class _TaskFailed(Exception):
    """Its arguments are the job's last Step, and the task's packed error."""


class _Planner(WorkerRun):
    """Commits the step whose tasks are done, and runs nothing but the start's routers."""

    @classmethod
    async def plan(cls, graph: Executable, job: Job, relay: Relay, log: PlannerLog) -> Step:
        """Rebuild the job's run at the thread's head, and advance it until it has tasks or stops."""
        order, held, head, dependencies = await off_loop(log.storage, _read_job, log, relay)
        has_stopped = any(record.kind == entries.BREAKPOINT for record in head.note_records)
        if head.ordinal != job.checkpoint and has_stopped:  # An earlier try came this far.
            return Step("paused", head.ordinal)
        # The runtime limits how many tasks run at once, and `commit` makes the step durable.
        settings = {**order.settings, "max_concurrency": 0}
        own_order = order._replace(settings=settings, durability="async")
        planner = cls(graph, own_order, relay, log, head, dependencies)
        try:
            planner.restore_checkpoint()
            recall(planner.run.machine, head, graph._blueprint)
            if head.ordinal != order.first_checkpoint:  # The caller has seen to the first one's breakpoints.
                hold_unreported(planner.run.machine, head, planner.run.ledger.passed_before)
            step = await planner._advance(held)
        except Exception as error:
            planner._blame_lone_task(error)
            raise
        finally:
            planner.run.abort()
            await log.commit(durable=order.durability == "sync")
            await planner.send_chunks()
        # A step that was planned just now has no task under way. In any other, each task obeys for itself.
        if order.is_supervised and step.tasks and step.checkpoint != head.ordinal:
            halt = await off_loop(log.storage, newest_halt, relay)
            step = Step(HALTED, step.checkpoint) if halt else step
        if step.checkpoint != job.checkpoint:
            forget_step(log.storage, job)
        if len(step.tasks) > MAX_TASKS:
            remember_due(log.storage, replace(job, checkpoint=step.checkpoint), order, step.tasks)
        return step

    async def _advance(self, held: dict[str, Any]) -> Step:
        machine = self.run.machine
        stop = self.enter_step()
        while stop == _kernel.WAITING:
            claimed = list(iter(machine.claim, None))
            if tasks := [task for task in claimed if task.node.action]:
                return self._step_of(tasks, held)
            await asynchronous.work(machine, claimed[0])  # The start only routes, and has no record.
            stop = machine.advance()
        checkpoint, _, _ = machine.position()
        self.run.mute()  # The caller reports the stop.
        self.run.conclude(stop)
        return Step("finished" if stop == _kernel.DONE else "paused", checkpoint)

    def _step_of(self, tasks: list[Task], held: dict[str, Any]) -> Step:
        """The tasks that are still to run. If all are `held`, the job has halted, failed or paused."""
        checkpoint, _, _ = self.run.machine.position()
        if due := [task for task in tasks if task.id not in held]:
            return Step("running", checkpoint, {task.id: task.node.name for task in due})
        unfinished = {task.id for task in tasks}  # One try of a task may fail, and yet the task be saved.
        endings = [ending for task, ending in held.items() if ending and task in unfinished]
        if HALTED in endings:
            return Step(HALTED, checkpoint)
        if endings:
            raise _TaskFailed(Step("failed", checkpoint), endings[0])
        self._journal.record_stop(self.run, GraphInterrupt(questions_of(self.run, self._head)))
        return Step("paused", checkpoint)

    def _blame_lone_task(self, error: Exception) -> None:
        """Record a step's only task as failed if it could not commit. It would fail again if recalled."""
        run = self.run
        recorder = self._journal.recorder
        ordinal, _, _ = run.machine.position()
        if not (run.is_open and recorder and ordinal == self._head.ordinal):
            return
        tasks = run.machine.tasks()
        if len(tasks) == 1 and tasks[0].status == _kernel.TASK_DONE and tasks[0].node.action:
            node = run.graph._blueprint.nodes[tasks[0].origin].stored_name
            with suppress(Exception):
                recorder.note([(entries.TASK, TaskEntry(node, tasks[0].send_index, "failed", repr(error)))])
