"""What the tasks of a step share in one worker process, so that it reads each of their records once.

A task that nobody has claimed in this job has no records from this job. So a checkpoint that was read for
a sibling has all that it needs. Any other try is a takeover, which shares nothing: it makes its claim, and
then reads the whole step.
"""

from __future__ import annotations

import os
import threading
from collections import OrderedDict

from agentcore._concurrency.promises import Promise
from agentcore._journal.log.queues import off_loop, start_call
from agentcore._journal.log.storage import Storage
from agentcore._workers.jobs import Job
from agentcore._workers.loading import LoadedCheckpoint, load_checkpoint
from agentcore._workers.relay import STOPPED_TASKS, BrokenSealError, JobOptions, Relay
from agentcore._workers.task_logs import StepWriter, TaskLog

_MAX_STEPS = 32
"""That a process keeps. A step goes sooner if all of its tasks have begun, or if the next is planned here."""

_steps: OrderedDict[tuple[int, str], OpenStep] = OrderedDict()
"""By the id of their storage and their job's key, the most recently used last."""
_lock = threading.Lock()


class OpenStep:
    """A job's step as some of its tasks see it: one writer, one relay, and one reading of its checkpoint."""

    def __init__(self, storage: Storage, job: Job, order: JobOptions, *, is_takeover: bool) -> None:
        self.is_takeover = is_takeover
        self.relay = Relay(storage, job.thread, job.key)
        self.writer = StepWriter(
            storage, job, self.relay.is_current, since=order.last_sequence, takes_over=is_takeover
        )
        self.tried: set[str] = set()
        """The tasks that it has been given."""
        self.due: dict[str, str] = {}
        """The node of each task that was to run, if this process has planned the step in parts."""
        self._storage = storage
        self._job = job
        self._head: Promise[LoadedCheckpoint] | None = None
        self._loading = threading.Lock()

    async def head(self) -> LoadedCheckpoint:
        """The step's checkpoint. Claim a task first."""
        with self._loading:
            loading = self._head = self._head or start_call(self._storage, self._load)
        try:
            head = await loading
        except Exception:
            _forget(self)
            raise
        agenda = head.agenda
        if len(self.writer.claimed) >= len(agenda.triggered) + len(agenda.released) + len(agenda.sends):
            _forget(self)
        return head

    def _load(self) -> LoadedCheckpoint:
        return load_checkpoint(self._storage, self._job.thread, self._job.checkpoint)


async def claim_task(
    storage: Storage, job: Job, order: JobOptions, task: str
) -> tuple[OpenStep, TaskLog] | None:
    """Become a task's only writer. Returns None if it has failed or paused, or its step or job is over."""
    if step := _shared_step(storage, job, order, task):
        log = TaskLog(step.writer, task)
        if await log.claim():
            return step, log
        if step.writer.is_over:
            _forget(step)
            return None
    step = OpenStep(storage, job, order, is_takeover=True)
    try:
        held = dict(await off_loop(storage, step.relay.take, STOPPED_TASKS))
    except BrokenSealError:
        return None  # The next `plan` reads the same record, and fails the job.
    log = TaskLog(step.writer, task)
    return (step, log) if task not in held and await log.claim() else None


def remember_due(storage: Storage, job: Job, order: JobOptions, due: dict[str, str]) -> None:
    """Keep the tasks of a step that comes in parts, so that the next part takes no reading of the whole."""
    with _lock:
        _step_for(storage, job, order).due = due


def unclaimed_tasks(storage: Storage, job: Job) -> dict[str, str]:
    """The remembered tasks that nobody has begun, while their step lasts. It waits for the storage."""
    step = _steps.get((id(storage), job.key))
    if step is None or not step.due or step.writer.job != job or step.writer.has_failed:
        return {}
    if not step.writer.try_to_catch_up() or step.writer.is_over:
        return {}
    try:
        held = dict(
            step.relay.take(STOPPED_TASKS)
        )  # A task can fail before its claim, if it cannot decode the order.
    except BrokenSealError:
        return {}  # Planning in full reads the same record, and fails the job.
    begun = step.writer.claimed | held.keys()
    step.due = {task: node for task, node in step.due.items() if task not in begun}
    return step.due


def forget_step(storage: Storage, job: Job) -> None:
    """Free what this process keeps of the job's step."""
    with _lock:
        _steps.pop((id(storage), job.key), None)


def _shared_step(storage: Storage, job: Job, order: JobOptions, task: str) -> OpenStep | None:
    """The step that this process's tasks share, unless it has been given this task before."""
    with _lock:
        step = _step_for(storage, job, order)
        if task in step.tried:
            return None
        step.tried.add(task)
        return step


def _step_for(storage: Storage, job: Job, order: JobOptions) -> OpenStep:
    """The job's shared step, which is made if there is none. The caller holds `_lock`."""
    key = (id(storage), job.key)
    step = _steps.get(key)
    if step is None or step.writer.job != job or step.writer.has_failed:
        step = _steps[key] = OpenStep(storage, job, order, is_takeover=False)
    _steps.move_to_end(key)
    if len(_steps) > _MAX_STEPS:
        _steps.popitem(last=False)
    return step


def _forget(step: OpenStep) -> None:
    key = (id(step.writer.storage), step.writer.job.key)
    with _lock:
        if _steps.get(key) is step:
            del _steps[key]


def _forget_parents_steps() -> None:
    global _lock
    _lock = threading.Lock()
    _steps.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_steps)
