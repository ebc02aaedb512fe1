"""Asks a run to pause or to cancel while its writer holds its thread.

A request is a side record in the run's own checkpointer, so it reaches every process that reaches the run.

A request is a side record with the key `agentcore-swarm/1/pause` or `agentcore-swarm/1/cancel`. It is removed
once it has been obeyed.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

from agentcore.checkpoint.base import BaseCheckpointSaver

PAUSE: Final = "pause"
CANCEL: Final = "cancel"


@dataclass(frozen=True, slots=True)
class ControlRequests:
    """The requests to pause or to cancel one run."""

    saver: BaseCheckpointSaver
    run_id: str

    def make(self, action: str) -> None:
        """Ask for the action. Asking twice is the same as asking once."""
        self.saver.add_side_record(self.run_id, _key(action), action.encode())

    def read(self) -> str | None:
        """Return the action that is asked for, if any. A cancel beats a pause."""
        for action in (CANCEL, PAUSE):
            if self.saver.get_side_record(self.run_id, _key(action)) is not None:
                return action
        return None

    def withdraw(self, *actions: str) -> None:
        """Remove the requests for these actions, if there are any."""
        for action in actions:
            self.saver.delete_side_record(self.run_id, _key(action))


def _key(action: str) -> str:
    return f"agentcore-swarm/1/{action}"
