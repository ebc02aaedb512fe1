"""Digests that equal runs share: of the writes that a run committed, in commit order, and of its state."""

from __future__ import annotations

from hashlib import sha256
from typing import TYPE_CHECKING, Any

from agentcore._journal.canonical import canonical_digest
from agentcore._kernel import TASK_DONE, Task
from agentcore.errors import UnstorableValueError

if TYPE_CHECKING:
    from agentcore._runtime.run import Run


class Prover:
    on_start = None

    def __init__(self, run: Run) -> None:
        self._machine = run.machine
        self._trace = sha256()
        self._step: dict[str, bytes] = {}  # By task id, in commit order.
        self._is_exact = True

    def on_step(self) -> None:
        tasks = self._machine.tasks()
        self._step = {task.id: b"" for task in tasks}
        for task in tasks:  # Some may have finished before the run was resumed.
            self.on_settle(task)

    def on_settle(self, task: Task) -> None:
        if task.status == TASK_DONE:
            writes = sorted(self._machine.writes_of(task), key=lambda write: str(write[0]))
            self._step[task.id] = self._digest([task.node.name, writes])

    def on_checkpoint(self, source: int) -> None:
        self._trace.update(sha256(b"".join(self._step.values())).digest())
        self._step = {}

    def proof(self, state: Any) -> dict[str, str | None]:
        """Each digest is None if a value has no exact encoding, since it would then prove nothing."""
        snapshot, trace = self._digest(state), self._trace.digest()
        digests = {"snapshot": snapshot, "trace": trace, "combined": sha256(snapshot + trace).digest()}
        return {
            f"{name}_digest": digest.hex() if self._is_exact else None for name, digest in digests.items()
        }

    def _digest(self, value: Any) -> bytes:
        try:
            return canonical_digest(value)
        except UnstorableValueError:
            self._is_exact = False
            return b""
