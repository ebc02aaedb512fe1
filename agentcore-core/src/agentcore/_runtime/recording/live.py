"""The journal of a run that is recorded as it goes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agentcore._journal.log.history import is_at_rest, is_edited
from agentcore._journal.log.labels import ADDRESS_KEYS
from agentcore._journal.log.resumptions import BREAKPOINTS_KEY
from agentcore._journal.log.storage import Head
from agentcore._journal.log.writer import Log
from agentcore._runtime.recording import breakpoints
from agentcore._runtime.recording.opening import open_root, open_subgraph
from agentcore._runtime.recording.ownership import check_access
from agentcore._runtime.recording.restoring import restore
from agentcore._runtime.run_journal import RunJournal
from agentcore._types.controls import Command

if TYPE_CHECKING:
    from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
    from agentcore._runtime.recording.recorder import Recorder
    from agentcore._runtime.run import Run
    from agentcore.checkpoint.base import BaseCheckpointSaver


class LiveJournal(RunJournal):
    """Finds the run's checkpoint in its thread, and records from there."""

    saver: BaseCheckpointSaver

    def __init__(
        self, saver: BaseCheckpointSaver, durability: str, log: Log | None = None, steps_taken: int = 0
    ) -> None:
        """A worker brings a `log` that needs no lock, and says how many steps its job has taken."""
        self.saver = saver
        self.durability = durability
        self.log = log
        self._steps_taken = steps_taken

    async def prefetch(self, run: Run, input: Any) -> bool:
        if self.saver._is_in_memory:
            return False
        self.is_awaited = True
        if run.place.caller:
            if root_log := run.root.journal.log:
                await root_log.aflush()
            return True
        from agentcore._journal.log.async_writer import AsyncLog

        self.log = log = AsyncLog(self.saver, run.place.thread_id, run.give_way)
        await log.acquire()
        configurable = run.place.settings["configurable"]
        is_new_call = input is not None and not isinstance(input, Command)
        is_at_head = configurable.keys().isdisjoint(ADDRESS_KEYS)
        head = Head(log.info, log.last_read)
        # What an edit has replaced is read too, since it decides the ids of the new call's work.
        return not (is_new_call and is_at_head and is_at_rest(self.saver, head) and not is_edited(head))

    def open(self, run: Run, input: Any) -> None:
        if caller := run.place.caller:
            caller.run.journal.start_recording(caller.run)
            run.ledger.claim_session(run.place, self)
            open_subgraph(run, self, caller, input)
        else:
            open_root(run, self, self.lock_thread(run), input)

    def lock_thread(self, run: Run) -> Log:
        """Become the thread's one writer. Raises ThreadBusyError or ThreadOwnerError."""
        if self.log is None:
            self.log = Log(self.saver, run.place.thread_id, run.give_way)
        check_access(self.log, run.graph._agent_names, run.terms.access)
        return self.log

    def restore_checkpoint(
        self,
        run: Run,
        reader: CheckpointReader,
        saved: StoredCheckpoint | None,
        *,
        forks: bool = False,
        is_new_call: bool = False,
    ) -> Recorder:
        """Bring the machine to a checkpoint, with a recorder that goes on from there."""
        place = run.place
        log = run.root.journal.log
        assert log is not None
        head = reader.newest()
        newest = head.ordinal if head else 0
        gap = [saved.ordinal, newest] if saved and (forks or saved.ordinal != newest) else None
        revision = 0
        if place.is_session:
            revision = saved.caller.revision if saved and saved.caller else 0
            if is_new_call:
                revision += 1
        metadata = {}
        if place.caller is None and (run.terms.stop_before, run.terms.stop_after) != (None, None):
            metadata[BREAKPOINTS_KEY] = breakpoints.as_stored(run.terms)
        recorder = self._make_recorder(
            run, run.machine, log, self.durability, start=saved, gap=gap, revision=revision, metadata=metadata
        )
        # A new call of a session is work of its caller's, whatever the session did before.
        keeps_lineage = not (place.caller and is_new_call)
        values = recorder.image.values()
        restore(run.machine, run.graph._blueprint, saved, values, newest, keeps_lineage=keeps_lineage)
        run.prepare(self._steps_taken)
        return recorder

    def check_resumable(self, run: Run) -> None:
        """Raise if the run cannot go on with what its caller has given. Nothing has been recorded yet."""

    def start_recording(self, run: Run) -> None:
        """Do nothing: it has been recording since it opened, and so have its callers."""

    def close(self, run: Run) -> None:
        try:
            super().close(run)
        finally:
            if run.place.is_session:
                run.ledger.release_session(run.place, self)
