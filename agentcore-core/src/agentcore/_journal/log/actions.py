"""The index of a thread's actions: what its tools have done that must happen only once.

An effect is recorded in its step, where only that step finds it again. One that is an action is also copied
into a namespace named after the action. So any later step, subgraph or fork finds it with one short scan.
"""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING

from agentcore._journal.log import entries
from agentcore._journal.log.entries import ActionTry, EffectEntry
from agentcore._journal.log.records import Record, check
from agentcore._journal.log.shapes import well_formed
from agentcore._journal.log.writer import Draft, Log
from agentcore._journal.values.codec import decode, encode, skim

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage

_PREFIX = "action::"  # No subgraph's namespace has two colons in a row.


def effect_drafts(effect: EffectEntry, checkpoint: int) -> list[Draft]:
    """The records of an effect in the step after the root's `checkpoint`. Append them together."""
    body = encode(list(effect))
    drafts: list[Draft] = [("", checkpoint, entries.EFFECT, body)]
    if effect.action:
        drafts.append((_PREFIX + effect.action, checkpoint, entries.ACTION, body))
    return drafts


def read_action(storage: Storage, thread: str, action: str) -> list[ActionTry]:
    """All that is recorded of the effects that have tried the action, oldest first."""
    tries = []
    for record in storage.scan_records(thread, _PREFIX + action):
        fields = well_formed(decode(check(record, thread).body), record, thread)
        tries.append(ActionTry(EffectEntry(*fields), record.checkpoint))
    return tries[::-1]


def settle_action(storage: Storage, thread: str, key: str, *, done: bool, result: object) -> None:
    """Record what became of the action whose effect has this key, and was cut off.

    If several were, nothing tells them apart, and all stay unknown.
    """
    with closing(Log(storage, thread)) as log:
        latest: dict[str, tuple[Record, EffectEntry]] = {}
        for record in storage.read_records(thread):
            if record.namespace.startswith(_PREFIX):
                effect = EffectEntry(*well_formed(skim(check(record, thread).body), record, thread))
                latest[effect.identity] = record, effect
        cut_off = [
            (record, effect)
            for record, effect in latest.values()
            if effect.key == key and effect.status == "started"
        ]
        if len(cut_off) != 1 or log.info is None:
            return
        [(record, effect)] = cut_off
        status = log.info.status
        end = effect._replace(status="done" if done else "failed", result=result if done else None)
        log.append([(record.namespace, record.checkpoint, entries.ACTION, encode(list(end)))], durable=True)
        log.close(status)
