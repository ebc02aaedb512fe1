"""What pruning keeps of the effects that were cut off in the steps it drops.

A chat goes on past a call whose outcome is unknown. Whoever settles that call later needs its key.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from agentcore._journal.log import entries
from agentcore._journal.log.entries import EffectEntry
from agentcore._journal.log.records import Record, check
from agentcore._journal.log.shapes import well_formed
from agentcore._journal.log.writer import Draft
from agentcore._journal.values.codec import encode, skim

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage

_NAMESPACE = "effects::cut-off"  # No subgraph's namespace has two colons in a row.


def cut_off_drafts(thread: str, dropped: Iterable[Record]) -> list[Draft]:
    """The intent of each effect among these records that has no end. It holds no arguments or errors."""
    intents: dict[str, EffectEntry] = {}
    for record in dropped:
        entry = _entry_in(record, thread)
        if entry.status in ("started", "entered"):
            first = intents.get(entry.identity, entry)  # An inner agent's stays "entered".
            intents[entry.identity] = entry._replace(status=first.status, result=None)
        else:
            intents.pop(entry.identity, None)
    return [(_NAMESPACE, 0, entries.ACTION, encode(list(entry))) for entry in intents.values()]


def read_pruned_cut_offs(storage: Storage, thread: str, key: str) -> list[EffectEntry]:
    """The kept intents of that key. For an inner agent, those of the effects in its task stand in."""
    kept = [_entry_in(check(record, thread), thread) for record in storage.scan_records(thread, _NAMESPACE)]
    agents_tasks = {entry.task for entry in kept if entry.key == key and entry.status == "entered"}
    started = (entry for entry in reversed(kept) if entry.status == "started")
    return [entry for entry in started if entry.key == key or entry.task in agents_tasks]


def _entry_in(record: Record, thread: str) -> EffectEntry:
    return EffectEntry(*well_formed(skim(record.body), record, thread))
