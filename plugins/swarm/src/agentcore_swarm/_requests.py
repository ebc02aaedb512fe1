"""Asks a run to pause or to cancel while its writer holds its thread.

A request is one record in the run's own checkpointer, under a name that the index of threads never has. So it
reaches every process that reaches the run, and no listing shows it.
"""

from __future__ import annotations

from dataclasses import dataclass
from hashlib import sha256
from typing import Final

from agentcore.checkpoint.base import BaseCheckpointSaver, Record

PAUSE: Final = "pause"
CANCEL: Final = "cancel"


def name_beside(run_id: str, action: str) -> str:
    """With the format's version."""
    return f"agentcore-swarm/1/{action}/{run_id}"


@dataclass(frozen=True, slots=True)
class Requests:
    saver: BaseCheckpointSaver
    run_id: str

    def make(self, action: str) -> None:
        """A second request of one kind is refused for its sequence number, which is all that it needs."""
        body = action.encode()
        record = Record(1, "", 0, 0, body, bytes(32), sha256(body).digest())
        self.saver.append_records(self._name(action), [record], durable=True)

    def read(self) -> str | None:
        """What is asked for. A cancel beats a pause."""
        return next((action for action in (CANCEL, PAUSE) if self._is_made(action)), None)

    def withdraw(self, *actions: str) -> None:
        for action in filter(self._is_made, actions):
            self.saver.replace_records(self._name(action), ())

    def _is_made(self, action: str) -> bool:
        return self.saver.last_record(self._name(action)) is not None

    def _name(self, action: str) -> str:
        return name_beside(self.run_id, action)
