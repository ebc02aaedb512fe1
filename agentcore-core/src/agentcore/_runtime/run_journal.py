"""The one interface through which a run reaches its thread's journal. `recording/` has its kinds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._journal.log import entries
from agentcore._runtime.settings import thread_id_of
from agentcore._runtime.tasks.questions import is_bad_answer
from agentcore._runtime.tasks.refusals import refused_answers
from agentcore._runtime.tasks.scope import call_chain
from agentcore.errors import GraphInterrupt, ResumeError

if TYPE_CHECKING:
    from agentcore._journal.log.history import StoredCheckpoint
    from agentcore._journal.log.writer import Log
    from agentcore._kernel import Machine, Task
    from agentcore._runtime.recording.recorder import Recorder
    from agentcore._runtime.run import Run
    from agentcore.checkpoint.base import BaseCheckpointSaver

Note = tuple[int, Sequence[Any]]
"""A record's kind, and its fields."""

_STATUSES = {
    _kernel.PAUSED: "paused",
    _kernel.BREAKPOINT: "paused",
    _kernel.FAILED: "failed",
    _kernel.EXITED: "failed",
    _kernel.OUT_OF_STEPS: "failed",
}


class RunJournal:
    """Whether and how one run is recorded. `choose_journal` picks its kind, before the run starts.

    Only a journal takes a thread's lock or makes a recorder. A root's journal holds the log, and those of
    its subgraphs write to that one. So there is one thing to wait for, which an async run awaits: before a
    step, around an effect, before a chunk goes out, and after `close`. Reading an attribute never writes.

    Its methods are given the run, so that a finished run is freed without the cycle collector.
    """

    saver: BaseCheckpointSaver | None = None
    """Where the thread is kept. Its subgraphs inherit that, and the durability."""
    durability = "async"
    log: Log | None = None
    """The thread's writer. Only a root has it."""
    recorder: Recorder | None = None
    """Set while the run's steps are being recorded."""
    is_replay = False
    is_awaited = False
    """Whether its driver awaits the log, so that the run's own calls never wait for the storage."""

    async def prefetch(self, run: Run, input: Any) -> bool:
        """For asyncio, do the waiting that `open` would do. Returns whether that must still read records."""
        return False

    def open(self, run: Run, input: Any) -> None:
        """Bring the run's machine to where it starts, and give it the input."""
        raise NotImplementedError

    def deferred_journal(self) -> RunJournal | None:
        """A journal for one of the run's sessions that puts its recording off, if they may do that."""
        return None

    def start_recording(self, run: Run) -> None:
        """Stop putting records off, for the run and its callers. An effect or a question is coming."""
        if caller := run.place.caller:
            caller.run.journal.start_recording(caller.run)

    def expect_wait(self) -> None:
        """A task has returned `Command(wait=True)`, so the run must be kept even if it has no thread."""

    def note(self, task: Task, notes: Iterable[Note], *, durable: bool = False, holds: bool = False) -> None:
        """Record something that a task did, in the root's step.

        A `durable` note is flushed to the disk. With `holds`, it may wait for the task's own record.
        """
        if recorder := task.run.root.journal.recorder:
            write_pending(task)
            recorder.note(notes, durable=durable, holds=holds)

    def record_stop(self, run: Run, signal: BaseException) -> None:
        """The run has stopped before its end, and `signal` says why."""
        if run.place.caller or isinstance(signal, GraphInterrupt):
            self.start_recording(run)
        tasks = run.machine.tasks()
        notes: list[Note] = []
        for task in tasks:
            if task.status != _kernel.TASK_FAILED:
                continue
            if isinstance(task.signal, ResumeError) or is_bad_answer(task.signal):
                if refused := refused_answers(task):
                    notes.append((entries.REFUSAL, refused))
            elif question := run.ledger.last_answers.get(task.id):
                notes.append((entries.REJECTION, [question]))
        if isinstance(signal, GraphInterrupt) and not signal.interrupts and run.place.caller is None:
            notes.append((entries.BREAKPOINT, []))
        if notes and tasks:
            self.note(tasks[0], notes)

    def record_abort(self, run: Run, error: BaseException | None) -> None:
        """The run's driver has given it up."""
        if run.place.caller:
            self.start_recording(run)
        if isinstance(error, Exception) and self.recorder:
            self.recorder.forget_lone_task()

    def close(self, run: Run) -> None:
        """Write what is left. A root then indexes the thread's status, flushes, and lets the thread go."""
        try:
            if self.recorder:
                self.recorder.close(has_ended=run.stop in (_kernel.DONE, _kernel.EXITED))
        finally:
            if self.log:
                self.log.close(self._status(run))
                place = run.place
                if place.is_anonymous:
                    run.graph._own_threads.release(place.thread_id, thread_id_of(place.settings), run.stop)

    def _status(self, run: Run) -> str:
        """What the thread's index says once the run has closed."""
        return _STATUSES.get(run.stop) or ("stopped" if run.machine.step_size() else "finished")

    def _make_recorder(
        self,
        run: Run,
        machine: Machine,
        log: Log,
        durability: str,
        *,
        start: StoredCheckpoint | None = None,
        gap: Sequence[int] | None = None,
        revision: int = 0,
        metadata: Mapping[str, Any] | None = None,
    ) -> Recorder:
        """Have a recorder listen to the machine. `revision` counts a session's calls."""
        from agentcore._runtime.recording.recorder import Recorder

        self.recorder = Recorder(
            run.place,
            run.graph._blueprint,
            run.ledger,
            machine,
            log,
            durability,
            start=start,
            gap=gap,
            revision=revision,
            metadata=metadata or {},
            is_awaited=self.is_awaited,
        )
        return self.recorder


def write_pending(task: Task) -> None:
    """Under "exit" durability, save the steps that a task belongs to."""
    for each in call_chain(task):
        if recorder := each.run.journal.recorder:
            recorder.write_pending()
            return
