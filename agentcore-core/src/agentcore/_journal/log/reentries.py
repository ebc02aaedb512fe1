"""What the journal keeps when a thread goes back to a subgraph's checkpoint.

That subgraph forks. Each graph above it *re-enters* the step that made the call: it saves a fork whose tasks
are that step's own, with their ids, results and effects.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final, NamedTuple

REENTRY_KEY: Final = "__reentry"
"""In the metadata of a fork that re-enters a step: the fields of a Reentry."""


class Reentry(NamedTuple):
    """How a fork goes back into a step."""

    ids_from: int
    """The ordinal of the checkpoint that first planned the step."""
    addresses: Mapping[str, str]
    """Of the root: by namespace, the checkpoints that its subgraphs go on from, the innermost last."""
    since: int
    """Of the root: the sequence number of the record that the thread has gone back to."""

    def undoes(self, parents: Mapping[str, str], sequence: int) -> bool:
        """Whether it leaves behind a checkpoint of a subgraph that was called in the step."""
        *_, forked = self.addresses
        is_called_later = any(parents.get(above, id) != id for above, id in self.addresses.items())
        return sequence > self.since and (forked in parents or is_called_later)
