"""The journal of a job's caller, who opens the run and then hands its thread over to workers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._runtime.recording.live import LiveJournal
from agentcore._types.controls import Command
from agentcore.errors import ResumeError

if TYPE_CHECKING:
    from agentcore._runtime.recording.recorder import Recorder
    from agentcore._runtime.run import Run


class HandoverJournal(LiveJournal):
    """Records the opening of the run. It then keeps the thread's lock, and leaves the writing to workers."""

    first_step = 0
    """The step at which the job began, from which the recursion limit counts."""
    _is_answer = False

    def open(self, run: Run, input: Any) -> None:
        self._is_answer = isinstance(input, Command) and input.resume is not None
        super().open(run, input)

    def restore_checkpoint(
        self,
        run: Run,
        reader: CheckpointReader,
        saved: StoredCheckpoint | None,
        *,
        forks: bool = False,
        is_new_call: bool = False,
    ) -> Recorder:
        recorder = super().restore_checkpoint(run, reader, saved, forks=forks, is_new_call=is_new_call)
        ordinal, self.first_step, _ = run.machine.position()
        if self._is_answer and ordinal != self.read_head(run).ordinal:
            raise ResumeError(
                "Workers do not answer at an older checkpoint. "
                "Do that in this process, through graph.with_runtime(None)."
            )
        return recorder

    def check_resumable(self, run: Run) -> None:
        due = sum(task.status != _kernel.TASK_DONE for task in run.machine.tasks())
        if run.ledger.early_answers and due > 1:
            raise ResumeError(
                "Several tasks are about to run, and none has asked yet. Continue with None, then answer."
            )

    def write_opening(self) -> None:
        """Write all that the workers must find in the thread."""
        assert self.recorder and self.log
        self.recorder.write_pending()
        self.log.flush()

    def hand_over(self) -> None:
        """Mark the thread as the workers'."""
        assert self.log
        self.log.hand_over()

    def stop_recording(self, head: StoredCheckpoint) -> None:
        """The workers have recorded the run up to `head`, and nothing is left to add."""
        assert self.recorder
        self.recorder.prover.continue_from(head.header.proof)
        self.recorder = None

    def read_head(self, run: Run) -> StoredCheckpoint:
        head = CheckpointReader(self.saver, run.place.thread_id, "").newest()
        if head is None:
            raise ResumeError(f"Thread {run.place.thread_id!r} has been deleted.")
        return head
