"""What the journal keeps so that a run that was cut short can be taken up as its caller meant it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from agentcore._journal.log.entries import RESUMPTION
from agentcore._journal.log.shapes import malformed
from agentcore._journal.values.codec import skim

if TYPE_CHECKING:
    from agentcore._journal.log.history import StoredCheckpoint

# These two are in a checkpoint's metadata, since a record of their own could be lost in a crash.
BREAKPOINTS_KEY: Final = "__breakpoints"
"""`[before, after]`, if the call that made the checkpoint gave breakpoints."""
STOPS_KEY: Final = "__stops"
"""True if the step that made the checkpoint ends its run: it has a breakpoint after it, or a task waits."""


class Resumption(NamedTuple):
    """A call has continued the thread from this checkpoint."""

    command: str
    """The digest of the Command that it was given, if any."""
    was_paused: bool
    passes_breakpoints: bool
    """It passes those of every checkpoint before this record, in all namespaces."""
    breakpoints: Sequence[Any]
    """`[before, after]`, as the call gave them."""


def resumptions_of(saved: StoredCheckpoint) -> dict[int, Resumption]:
    """The calls that have continued from a checkpoint, by their sequence numbers, newest first."""
    resumptions = {}
    for record in reversed(saved.note_records):
        if record.kind == RESUMPTION:
            match skim(record.body):
                case [str(), bool(), bool(), [_, _]] as fields:
                    resumptions[record.sequence] = Resumption(*fields)
                case _:
                    raise malformed(record, saved.reader.thread)
    return resumptions
