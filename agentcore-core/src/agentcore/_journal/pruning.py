"""Drops a thread's history, and keeps what it needs to go on without repeating anything."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentcore._journal.log import entries
from agentcore._journal.log.cut_off_effects import cut_off_drafts
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint, session_head
from agentcore._journal.log.model_calls import call_draft, call_in, merged
from agentcore._journal.log.records import Record
from agentcore._journal.log.runs import opening_of_run
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.whole_results import is_named_in
from agentcore._journal.log.writer import Draft, Log
from agentcore._journal.values.codec import encode, encode_snapshot
from agentcore.errors import UnstorableValueError


def prune(storage: Storage, thread: str) -> int:
    """Drop all but the head, and return how many records fewer the thread has.

    It keeps the step's tasks, answers and effects, unfinished subgraphs, sessions and actions, and the
    whole results that any of those names. It keeps the keys of all effects that were cut off too. Model calls
    are summed up by day.
    """
    log = Log(storage, thread)
    try:
        namespaces: list[str] = []
        actions: list[Draft] = []
        results: dict[str, Draft] = {}
        calls: list[Record] = []
        effects: list[Record] = []
        for record in storage.read_records(thread):
            namespaces.append(record.namespace)
            if record.kind == entries.MODEL_CALL:
                calls.append(record)
            elif record.kind == entries.EFFECT:
                effects.append(record)
            elif record.kind == entries.ACTION:
                actions.append((record.namespace, record.checkpoint, record.kind, record.body))
            elif record.kind == entries.WHOLE_RESULT:
                results[record.namespace] = (record.namespace, record.checkpoint, record.kind, record.body)
        if (head := CheckpointReader(storage, thread, "", lenient=True).newest()) is None:
            return 0
        drafts: list[Draft] = [("", 0, entries.ANCHOR, encode([])), *actions]
        is_finished = log.info is not None and log.info.status == "finished"
        drafts += _rewritten(head, head.earlier_effects(), None if is_finished else _opening(head))
        open_steps = {version.ordinal for version in head.versions()}  # An edit leaves its step open.
        drafts += cut_off_drafts(thread, (each for each in effects if each.checkpoint not in open_steps))
        drafts += _kept_calls(thread, calls, open_steps, head.ordinal)
        for namespace in dict.fromkeys(filter(None, namespaces)):
            reader = CheckpointReader(storage, thread, namespace, lenient=True)
            newest = reader.newest()
            if newest and newest.caller and newest.caller.revision:
                newest = session_head(reader, head.header.gap)
            caller = newest.caller if newest else None
            if newest and caller and (caller.revision or caller.root_checkpoint in open_steps):
                drafts += _rewritten(newest, [])
        drafts[1:1] = [draft for namespace, draft in results.items() if is_named_in(namespace, drafts)]
        if len(drafts) >= len(namespaces):
            return 0
        log.replace(drafts)
        storage._images.forget(thread)
        return len(namespaces) - len(drafts)
    finally:
        log.close()


def _kept_calls(thread: str, calls: list[Record], open_steps: set[int], head: int) -> Iterator[Draft]:
    """The sums of the model calls that are history, and then those that the head's step still counts."""
    past = (call_in(record, thread) for record in calls if record.checkpoint not in open_steps)
    for total in merged(past):
        yield call_draft(total, 0)
    for record in calls:
        if record.checkpoint in open_steps:
            yield record.namespace, head, record.kind, record.body


def _rewritten(
    saved: StoredCheckpoint, earlier: list[Record], opening: list[Any] | None = None
) -> Iterator[Draft]:
    """The checkpoint as one that stands alone, and then its step."""
    entry = saved.entry._replace(
        parent=0,
        is_snapshot=True,
        delta=saved.image().snapshot(),
        agenda=list(saved.agenda),
        last_task=None,
        other_tasks=None,
        gap=None,
        unsaved_opening=opening,
        is_pruned=True,
    )
    try:
        body = encode_snapshot(list(entry))
    except UnstorableValueError as error:
        raise UnstorableValueError(f"Cannot prune thread {saved.reader.thread!r}: {error}") from None
    yield saved.reader.namespace, saved.ordinal, entries.CHECKPOINT, body
    for record in (*earlier, *saved.note_records):
        yield saved.reader.namespace, saved.ordinal, record.kind, record.body


def _opening(saved: StoredCheckpoint) -> list[Any] | None:
    """The input of an unfinished run, by which that run is known if the input is sent again."""
    opening = opening_of_run(saved)
    return ["input", encode(opening.input)] if opening else None
