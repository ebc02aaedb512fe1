"""Keeps a run that `Command(wait=True)` paused in its graph's memory, when there is no checkpointer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcore import _kernel
from agentcore._journal.entries import Caller
from agentcore._journal.log import Log
from agentcore._runtime.recorder import Recorder
from agentcore._runtime.scope import lineage
from agentcore._runtime.settings import thread_id_of

if TYPE_CHECKING:
    from agentcore._runtime.run import Run

MAX_HELD_RUNS = 1000
"""Past this, a graph forgets the run that has waited longest."""


def hold(run: Run) -> None:
    """Give the run and its callers the recorders that they would have had under "exit" durability."""
    callers = lineage(run.place.caller)
    root = callers[-1].run if callers else run
    ledger = run.ledger
    if ledger.log is None:
        root.saver, root.durability = root.graph._holding.saver, "exit"
        ledger.log = Log(root.graph._holding.saver, root.place.thread_id)
    for each in (*(task.run for task in reversed(callers)), run):
        if each.recorder is None and not each.graph._is_inline and each.graph.checkpointer is not False:
            each.recorder = Recorder(each, ledger.log, "exit")
            each.recorder.caller = (
                Caller(each.place.call_id, callers[-1].ordinal, 0) if each.place.caller else None
            )
            each.recorder.prover.digest = None  # Nobody listened to the steps so far.
            each.recorder.adopt_settled_tasks()


def release(root: Run) -> None:
    """After an anonymous thread's run: keep the thread if it can go on, and forget it if not."""
    holding, thread = root.graph._holding, root.place.thread_id
    if root.stop in (_kernel.PAUSED, _kernel.BREAKPOINT):
        holding.waiting.setdefault(thread, thread_id_of(root.place.settings))
        forgotten = list(holding.waiting)[:-MAX_HELD_RUNS]
    else:
        forgotten = [thread] if root.stop == _kernel.DONE or thread not in holding.waiting else []
    for thread in forgotten:
        holding.waiting.pop(thread, None)
        holding.saver.replace_records(thread, ())
