"""Imports the latest state of finished threads from the file of LangGraph's SqliteSaver."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from agentcore._journal.log import entries
from agentcore._journal.log.entries import Agenda, CheckpointEntry, ParentCall
from agentcore._journal.log.labels import checkpoint_metadata
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.writer import Draft, Log
from agentcore._journal.values.canonical import canonical
from agentcore._journal.values.codec import encode
from agentcore._journal.values.images import Image
from agentcore._journal.values.keys import ROOT
from agentcore.checkpoint._langgraph_values import revive, skim
from agentcore.constants import END, START
from agentcore.errors import JournalError, ThreadBusyError

_CHECKPOINT_VERSION = 4
_TRIGGER = "branch:to:"
_JOIN = "join:"
_SENDS = "__pregel_tasks"
_OWN_METADATA = ("source", "step", "parents")

# A namespace with a task's id in it served one call. The others are the root and its persistent subgraphs.
_HEADS = """SELECT checkpoint_ns, max(checkpoint_id) FROM checkpoints
    WHERE thread_id = ? AND instr(checkpoint_ns, ':') = 0 GROUP BY 1 ORDER BY 1"""
_AT = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"


def import_langgraph(
    storage: Storage, path: str, threads: Iterable[str] | None, kept_keys: set[str]
) -> dict[str, str | None]:
    """Import threads, and return for each None or why it was left."""
    try:
        with closing(_open(path)) as source:
            found = [str(row[0]) for row in source.execute("SELECT DISTINCT thread_id FROM checkpoints")]
            return {
                each: _import_one(storage, source, each, kept_keys)
                for each in (found if threads is None else threads)
            }
    except sqlite3.Error as error:
        raise JournalError(f"Cannot read {path} as the file of LangGraph's SqliteSaver: {error}.") from error


def _open(path: str) -> sqlite3.Connection:
    file = Path(path).resolve()
    if not file.is_file():
        raise JournalError(f"Cannot read {path}: there is no such file.")
    # Even a reader of a write-ahead log makes files beside it, unless it is told that nobody writes.
    is_frozen = not os.access(file.parent, os.W_OK) and not os.path.exists(f"{file}-wal")
    source = sqlite3.connect(
        f"{file.as_uri()}?mode=ro&immutable={is_frozen:d}", uri=True, isolation_level=None
    )
    source.execute("BEGIN")  # One view of the file, even if LangGraph is still running.
    return source


def _import_one(storage: Storage, source: sqlite3.Connection, thread: str, kept_keys: set[str]) -> str | None:
    """Import a thread, and return None or why it was left. Only a failure of either database is raised."""
    try:
        log = Log(storage, thread, reads_head=False)
    except ThreadBusyError:
        return "it is already present"
    with closing(log):
        if storage.last_record(thread):
            return "it is already present"
        try:
            converted = {
                namespace: _convert(source, (thread, namespace, checkpoint_id), kept_keys)
                for namespace, checkpoint_id in source.execute(_HEADS, (thread,)).fetchall()
            }
        except JournalError as refusal:
            return str(refusal)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            return f"its checkpoint is damaged ({type(error).__name__})"
        if "" not in converted:
            return "it is not in the file"
        log.add_metadata(converted[""].metadata or {})
        drafts: list[Draft] = [
            (at, 1, entries.CHECKPOINT, encode(list(each))) for at, each in converted.items()
        ]
        try:
            log.append(drafts, durable=True)
        except JournalError:
            with suppress(JournalError):
                storage.replace_records(thread, ())  # Its entry in the index.
            raise
        log.close("finished")
    return None


def _convert(source: sqlite3.Connection, place: tuple[str, str, str], kept_keys: set[str]) -> CheckpointEntry:
    """The checkpoint at a thread, namespace and id, as one of ours. Raises JournalError to refuse it."""
    form, body, notes = source.execute(
        f"SELECT type, checkpoint, metadata FROM checkpoints {_AT}", place
    ).fetchone()
    if form != "msgpack":
        raise JournalError(f"it is stored as {form!r}, and only unencrypted msgpack is read")
    checkpoint = skim(body)
    metadata = json.loads(notes or "{}")
    if checkpoint["v"] != _CHECKPOINT_VERSION:
        raise JournalError(
            f"its checkpoint has version {checkpoint['v']!r}, and only {_CHECKPOINT_VERSION} is read. "
            "Continue or update it once under LangGraph 1"
        )
    if any(updates for updates, _ in metadata.get("counters_since_delta_snapshot", {}).values()):
        raise JournalError("it has a DeltaChannel, whose value only its reducer can rebuild")
    channels = checkpoint["channel_values"]
    _, namespace, _ = place
    is_root = not namespace
    joins = [_join(name, value) for name, value in channels.items() if name.startswith(_JOIN)]
    if is_root:
        _check_finished(
            channels, joins, {row[0] for row in source.execute(f"SELECT channel FROM writes {_AT}", place)}
        )
    image = Image()
    state = _state(channels)
    image.update(state)
    labels = {key: value for key, value in metadata.items() if key not in _OWN_METADATA}
    # LangGraph saves `configurable` among the metadata, so any entry that was not asked for may be a secret.
    kept = {key: value for key, value in labels.items() if key in kept_keys}
    waiting_joins = [[sources, target, arrived] for sources, target, arrived in joins if arrived]
    agenda = Agenda(_last_ran(checkpoint["versions_seen"]), joins=waiting_joins)
    return CheckpointEntry(
        source="update",
        parent=0,
        step=int(metadata.get("step", 0)),
        microseconds=round(datetime.fromisoformat(checkpoint["ts"]).timestamp() * 1e6),
        lineage=sha256(checkpoint["id"].encode()).digest()[:16],
        is_snapshot=True,
        delta=image.snapshot(),
        agenda=[list(field) for field in agenda],
        last_task=None,
        metadata=checkpoint_metadata({"configurable": labels, "metadata": kept}) or None,
        caller=None if is_root else list(ParentCall("", 1, 1)),
        gap=None,
        proof=sha256(canonical(state)).digest() if is_root else None,
    )


def _join(channel: str, value: Any) -> list[Any]:
    """The sources, the target, and the sources that have arrived."""
    _, sources, target = channel.split(":")
    value = revive(value)
    arrived = value[0] if isinstance(value, list) else value  # A deferred node's join has a flag too.
    if not arrived <= set(sources.split("+")):
        raise JournalError(f"it waits at {channel}, whose sources have '+' in their names")
    return [sources.split("+"), target, sorted(arrived)]


def _check_finished(channels: dict[str, Any], joins: list[list[Any]], written: set[str]) -> None:
    """Raise JournalError if the checkpoint has work left, which only LangGraph could do."""
    is_due = any(name == START or name.startswith(_TRIGGER) for name in channels) or channels.get(_SENDS)
    has_full_join = any(len(sources) == len(arrived) for sources, _, arrived in joins)
    if not (is_due or has_full_join or written - {"__resume__"}):
        return
    if "__interrupt__" in written:
        state = "is paused"
    elif "__error__" in written:
        state = "has failed"
    else:
        state = "is mid-run, or at a breakpoint"
    raise JournalError(f"it {state}. Finish it under LangGraph first")


def _state(channels: dict[str, Any]) -> dict[str, Any]:
    """The state's keys among LangGraph's channels."""
    state = {}
    for name, value in channels.items():
        if name in (START, _SENDS) or name.startswith((_TRIGGER, _JOIN)):
            continue
        try:
            state[name] = revive(value)
        except JournalError as error:
            raise JournalError(f"its key {name!r} cannot be taken: {error}") from None
        except Exception as error:  # Such as a validator's, whose text may quote the value.
            raise JournalError(
                f"its key {name!r} no longer fits its class ({type(error).__name__})"
            ) from None
    if type(whole := state.get(ROOT)) is dict and all(type(key) is str for key in whole):
        return whole  # Of a StateGraph(dict), which has a key here for each item.
    if END in state:  # An entrypoint's result.
        state[ROOT] = state.pop(END)
    return state


def _last_ran(versions_seen: dict[str, dict[str, Any]]) -> list[str]:
    """The nodes that saw the newest trigger. An edit without `as_node` counts as theirs."""
    newest = {
        node: max(int(str(version).partition(".")[0]) for version in seen.values())
        for node, seen in versions_seen.items()
        if seen and not node.startswith("__")
    }
    latest = max(newest.values(), default=0)
    return [node for node, version in newest.items() if version == latest]
