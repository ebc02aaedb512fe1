"""The journal of a run that is replayed. See threads/replaying.py."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from agentcore._runtime.run_journal import RunJournal

if TYPE_CHECKING:
    from agentcore._runtime.run import Run
    from agentcore.checkpoint.base import BaseCheckpointSaver


class ReplayJournal(RunJournal):
    """Starts a run from what was recorded of it, and writes nothing."""

    is_replay = True

    def __init__(self, saver: BaseCheckpointSaver | None, open_subgraph: Callable[[Run, Any], None]) -> None:
        self.saver = saver
        self.open_subgraph = open_subgraph
        """Is given each subgraph that the replayed step calls, and its input."""

    def open(self, run: Run, input: Any) -> None:
        self.open_subgraph(run, input)
