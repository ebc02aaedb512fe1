"""Puts off recording a run that has sessions but no thread, for as long as nothing could read the records.

Only a pause makes such a run's thread worth keeping, and most never pause. So until a run in it stops
early or needs the ledger, the last call of each session is kept as it ended. Then those calls are recorded,
the open runs get their recorders, and all goes on as under "exit" durability.
"""

from __future__ import annotations

import copy
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

from agentcore._journal.entries import Caller
from agentcore._journal.images import Image
from agentcore._journal.log import Log
from agentcore._kernel import SOURCES, Machine
from agentcore._runtime.id_suffixes import suffix_of
from agentcore._runtime.proof import Prover
from agentcore._runtime.recorder import Recorder
from agentcore._runtime.scope import lineage

if TYPE_CHECKING:
    from agentcore._runtime.run import Run


class _Call(NamedTuple):
    """A session's call that has run to its end."""

    run: Run
    image: Image
    """Of its state, whose values its caller may go on to change."""

    def restore(self, machine: Machine, *, keeps_lineage: bool) -> None:
        ordinal, step, line = self.run.machine.position()
        agenda = self.run.machine.agenda()
        machine.restore(self.image.values(), agenda, ordinal, step, line if keeps_lineage else None, ordinal)


class Backlog:
    """One serves a root and all of its subgraphs."""

    def __init__(self, root: Run) -> None:
        self.sessions_in_use: dict[str, object] = {}
        self._calls: dict[str, _Call] = {}
        self._log: Log | None = None
        self._lock = threading.RLock()
        self._prover = Prover(suffix_of(root))
        root.machine.listen(self._prover)

    def open(self, run: Run, input: Any) -> bool:
        """Start the root or a session's call. False if the run has to find its place in the journal."""
        last = self._calls.get(run.place.namespace)
        if self._log or (
            last and last.run.place.call_id == run.place.call_id
        ):  # A retry takes up the call that it made.
            return False
        if last:
            last.restore(run.machine, keeps_lineage=False)
        run.prepare()
        run.begin(input)
        run.revision, run.is_unrecorded = (last.run.revision if last else 0) + 1, True
        return True

    def keep(self, run: Run) -> None:
        """A session's call is done."""
        with self._lock:
            if self._log:
                self.write_out(run)
                return
            last = self._calls.get(run.place.namespace)
            image = last.image.copy() if last else Image()
            image.update(run.machine.read(run.graph._blueprint.stored_view, False))
            self._calls[run.place.namespace] = _Call(run, image)

    def release(self, run: Run) -> None:
        """A run is closing. One that has a recorder keeps its session until that is done."""
        if run.is_unrecorded:
            self.sessions_in_use.pop(run.place.namespace, None)
        if run.place.caller is None:
            self._calls = {}  # They refer back to it, which would leave them to the cycle collector.

    def write_out(self, run: Run) -> None:
        """Record from now on. Of the open runs, that starts with this one and its callers."""
        root, *subgraphs = *(task.run for task in reversed(lineage(run.place.caller))), run
        with self._lock:
            if not root.is_open:
                return
            if self._log is None:
                self._log = Log(root.graph._holding.saver, root.place.thread_id, root.give_way)
                for call in self._calls.values():  # First, so that a root that can't be saved loses none.
                    self._record_call(call, self._log)
                self._record_root(root, self._log)
            for each in subgraphs:
                if each.is_unrecorded and each.is_open:
                    _record(each, self._log).adopt_settled_tasks()

    def _record_root(self, root: Run, log: Log) -> None:
        root.is_unrecorded = False
        root.ledger.log, root.ledger.sessions_in_use = log, self.sessions_in_use
        recorder = _record(root, log)
        recorder.prover.digest = self._prover.digest
        recorder.on_checkpoint(SOURCES.index("input" if root.machine.position()[1] < 0 else "loop"))
        recorder.adopt_settled_tasks()

    def _record_call(self, call: _Call, log: Log) -> None:
        run = copy.copy(call.run)  # Its caller may still be reading the output.
        run.machine = Machine(run.graph._program, None, run.place.origin, None, 0)
        call.restore(run.machine, keeps_lineage=True)
        _record(run, log).close(has_ended=True)


def _record(run: Run, log: Log) -> Recorder:
    run.is_unrecorded = False
    recorder = run.recorder = Recorder(run, log, "exit")
    if run.place.caller:
        recorder.caller = Caller(run.place.call_id, lineage(run.place.caller)[-1].ordinal, run.revision)
    return recorder
