"""The proof: a digest of the writes that a thread has committed, in commit order, which equal runs share."""

from __future__ import annotations

from collections.abc import Set
from hashlib import sha256
from typing import Any

from agentcore._journal.values.canonical import canonical
from agentcore._runtime.run_keys import saved_writes
from agentcore._runtime.tasks.ids import blanked
from agentcore.errors import UnstorableValueError

NOTHING_COMMITTED = bytes(32)


class Prover:
    """Listens to a machine, and extends the proof with the writes of each step."""

    def __init__(
        self,
        id_suffix: str,
        run_keys: Set[str],
        digest: bytes | None = NOTHING_COMMITTED,
        *,
        is_required: bool = True,
    ) -> None:
        """The `run_keys` are left out, as they are of the records."""
        self._run_keys = run_keys
        self.id_suffix = id_suffix
        self.digest = digest
        """None once a value had no exact encoding. If the proof `is_required`, such a value raises."""
        self._is_required = is_required

    def continue_from(self, digest: bytes | None) -> None:
        """Go on from the proof of steps that it did not hear, or from None if they have none."""
        self.digest = digest

    def on_commit(self, results: list[Any]) -> None:
        if self._run_keys:
            saved = ([node, saved_writes(writes, self._run_keys)] for node, writes in results)
            results = [[node, writes] for node, writes in saved if writes]
        if self.digest is None or not results:
            return
        for _, writes in results:
            if len(writes) > 1:
                writes.sort(key=lambda write: str(write[0]))
        try:
            self.digest = sha256(self.digest + blanked(canonical(results), self.id_suffix)).digest()
        except UnstorableValueError as error:
            if self._is_required:
                all_writes = [write for _, writes in results for write in writes]
                raise refusal(all_writes, "a write", error) from None
            self.digest = None


def refusal(writes: list[Any], otherwise: str, error: UnstorableValueError) -> UnstorableValueError:
    """The error that names the key whose value was refused, or else the part that `otherwise` names."""
    for key, value in writes:
        try:
            canonical(value)
        except UnstorableValueError as cause:
            return UnstorableValueError(f"Cannot save the key {key!r}: {cause}")
    return UnstorableValueError(f"Cannot save {otherwise}: {error}")
