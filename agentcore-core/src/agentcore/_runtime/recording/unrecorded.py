"""The journal of a run that records nothing: it has no checkpointer, or it is a `@task`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agentcore._runtime.run_journal import RunJournal
from agentcore._runtime.tasks.scope import call_chain
from agentcore._types.controls import Command
from agentcore.errors import GraphInterrupt, ResumeError

if TYPE_CHECKING:
    from agentcore._journal.log.writer import Log
    from agentcore._runtime.run import Run
    from agentcore.checkpoint.base import BaseCheckpointSaver


class NoJournal(RunJournal):
    """Records nothing, unless `Command(wait=True)` pauses the run. Its graph then holds it in memory."""

    _expects_wait = False

    def open(self, run: Run, input: Any) -> None:
        if isinstance(input, Command) and input.resume is not None:
            raise ResumeError("Command(resume=...) needs a checkpointer, and this graph has none.")
        run.prepare()
        run.begin(input)

    def expect_wait(self) -> None:
        self._expects_wait = True

    def record_stop(self, run: Run, signal: BaseException) -> None:
        if self._expects_wait and self.saver is None and isinstance(signal, GraphInterrupt):
            self.start_recording(run)
            self._hold(run)
        super().record_stop(run, signal)

    def close(self, run: Run) -> None:
        if self._expects_wait:  # No other run can have been held.
            super().close(run)

    def _hold(self, run: Run) -> None:
        """Give the run and its callers the recorders that they would have had under "exit" durability."""
        root = run.root
        log = root.journal.log
        if log is None and isinstance(root.journal, NoJournal):
            log = root.journal._open_held_thread(root)
        if log is None:  # The root has ended, so nothing could continue the run.
            return
        callers = [task.run for task in reversed(call_chain(run.place.caller))]
        for each in (*callers, run):
            is_recordable = not each.graph._is_inline and each.graph.checkpointer is not False
            if is_recordable and each.journal.recorder is None:
                recorder = each.journal._make_recorder(each, each.machine, log, "exit")
                recorder.prover.continue_from(None)  # Nobody listened to the steps so far.
                recorder.adopt_settled_tasks()

    def _open_held_thread(self, root: Run) -> Log:
        from agentcore._journal.log.writer import Log

        self.saver = root.graph._own_threads.saver
        self.durability = "exit"
        self.log = Log(self.saver, root.place.thread_id)
        return self.log


class TaskJournal(NoJournal):
    """A `@task` is recorded as its caller's effect, but the graphs that it calls are kept in the thread."""

    def __init__(self, saver: BaseCheckpointSaver, durability: str) -> None:
        self.saver = saver
        self.durability = durability
