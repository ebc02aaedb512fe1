"""Puts off recording a run that has sessions but no thread, for as long as nothing could read the records.

Only a pause makes such a run's thread worth keeping, and most never pause. So until a run in it stops
early, asks a question or starts an effect, the last call of each session is kept as it ended. Then those
calls are recorded, the open runs get their recorders, and all goes on as under "exit" durability.
"""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

from agentcore._journal.log.writer import Log
from agentcore._journal.values.images import Image
from agentcore._kernel import DONE, SOURCES, Machine
from agentcore._runtime.recording.live import LiveJournal
from agentcore._runtime.recording.proof import Prover
from agentcore._runtime.run_keys import saved_state
from agentcore._runtime.tasks.scope import call_chain

if TYPE_CHECKING:
    from agentcore._runtime.recording.recorder import Recorder
    from agentcore._runtime.run import Run
    from agentcore.checkpoint.base import BaseCheckpointSaver


class _FinishedCall(NamedTuple):
    """A session's call that has run to its end."""

    run: Run
    journal: DeferredJournal
    image: Image
    """A copy of its final state, since its caller may go on to change the values."""

    def restore(self, machine: Machine, *, keeps_lineage: bool) -> None:
        ordinal, step, lineage_digest = self.run.machine.position()
        agenda = self.run.machine.agenda()
        kept_lineage = lineage_digest if keeps_lineage else None
        machine.restore(self.image.values(), agenda, ordinal, step, kept_lineage, ordinal)


class Deferral:
    """What the deferred journals of a root and its sessions share."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self.saver = saver
        self.lock = threading.RLock()
        self.last_calls: dict[str, _FinishedCall] = {}
        """By the session's namespace."""
        self.log: Log | None = None
        """Set once recording has started."""


class DeferredJournal(LiveJournal):
    """A live journal that makes its recorder only when `start_recording` is called."""

    _prover: Prover
    """Of a root. It follows the steps that no recorder has heard."""

    def __init__(self, deferral: Deferral) -> None:
        super().__init__(deferral.saver, "exit")
        self.deferral = deferral
        self._is_deferring = False
        self._revision = 0

    def open(self, run: Run, input: Any) -> None:
        place = run.place
        if place.caller:
            run.ledger.claim_session(place, self)
        else:
            # An idempotency key that is read now must be the same after a pause.
            run.ledger.set_salt(os.urandom(12))
            self._prover = Prover(run.id_suffix, run.graph._blueprint.run_keys)
            run.machine.listen(self._prover)
        last = self.deferral.last_calls.get(place.namespace)
        is_retry = last and last.run.place.call_id == place.call_id  # It takes up the call that it made.
        if self.deferral.log or is_retry:
            super().open(run, input)
            return
        if last:
            last.restore(run.machine, keeps_lineage=False)
        run.prepare()
        run.begin(input)
        self._revision = (last.journal._revision if last else 0) + 1
        self._is_deferring = True

    def deferred_journal(self) -> DeferredJournal:
        return DeferredJournal(self.deferral)

    def start_recording(self, run: Run) -> None:
        runs = [task.run for task in reversed(call_chain(run.place.caller))] + [run]
        root, *subgraphs = runs
        deferral = self.deferral
        with deferral.lock:
            if not root.is_open:
                return
            if deferral.log is None:
                assert isinstance(root.journal, DeferredJournal)
                deferral.log = Log(deferral.saver, root.place.thread_id, root.give_way)
                # The calls come first, so that a root that can't be saved loses none.
                for call in deferral.last_calls.values():
                    call.journal._record_finished(call, deferral.log)
                root.journal._record_root(root, deferral.log)
            for each in subgraphs:
                journal = each.journal
                if isinstance(journal, DeferredJournal) and journal._is_deferring and each.is_open:
                    journal._record(each, deferral.log).adopt_settled_tasks()

    def close(self, run: Run) -> None:
        caller = run.place.caller
        if caller is None:
            with self.deferral.lock:
                self.deferral.last_calls.clear()  # They refer back to the root, which would make a cycle.
        if not self._is_deferring:
            super().close(run)
        elif caller:
            try:
                if run.stop == DONE:
                    self._keep(run, caller.run)
            finally:
                run.ledger.release_session(run.place, self)

    def _keep(self, run: Run, parent: Run) -> None:
        """Remember a session's finished call, or record it if recording has started meanwhile."""
        deferral = self.deferral
        with deferral.lock:
            last = deferral.last_calls.get(run.place.namespace)
            image = last.image.copy() if last else Image()
            blueprint = run.graph._blueprint
            values = run.machine.read(blueprint.stored_view, False)
            image.update(saved_state(values, blueprint.run_keys))
            image.remove(blueprint.step_keys - values.keys())
            call = _FinishedCall(run, self, image)
            if deferral.log:
                parent.journal.start_recording(parent)
                self._record_finished(call, deferral.log)
            else:
                deferral.last_calls[run.place.namespace] = call

    def _record_root(self, root: Run, log: Log) -> None:
        self.log = log
        recorder = self._record(root, log)
        recorder.prover.continue_from(self._prover.digest)
        _, step, _ = root.machine.position()
        recorder.on_checkpoint(SOURCES.index("input" if step < 0 else "loop"))
        recorder.adopt_settled_tasks()

    def _record_finished(self, call: _FinishedCall, log: Log) -> None:
        """Record a call that has ended, from a new machine, since its caller may still be reading its own."""
        run = call.run
        machine = Machine(run.graph._program, None, run.place.origin, None, 0)
        call.restore(machine, keeps_lineage=True)
        self._make_recorder(run, machine, log, "exit", revision=self._revision).close(has_ended=True)

    def _record(self, run: Run, log: Log) -> Recorder:
        self._is_deferring = False
        return self._make_recorder(run, run.machine, log, "exit", revision=self._revision)
