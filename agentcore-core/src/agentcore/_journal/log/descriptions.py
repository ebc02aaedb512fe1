"""A checkpoint's address, metadata and time, in the dicts that the public API promises."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta, timezone
from itertools import islice
from typing import Any

from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.log.ids import ordinal_of
from agentcore._journal.log.labels import INPUT_RUN_KEY
from agentcore._journal.log.reentries import REENTRY_KEY
from agentcore._journal.log.resumptions import BREAKPOINTS_KEY, STOPS_KEY

_EPOCH = datetime.fromtimestamp(0, timezone.utc)
_PRIVATE_KEYS = (BREAKPOINTS_KEY, INPUT_RUN_KEY, REENTRY_KEY, STOPS_KEY)


def address(thread: str, namespace: str, checkpoint_id: str, parents: Mapping[str, str]) -> dict[str, Any]:
    """The config that names a checkpoint. `parents` has the checkpoint of each graph above."""
    place: dict[str, Any] = {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    if parents:
        place["checkpoint_map"] = {**parents, namespace: checkpoint_id}
    return {"configurable": place}


def config_of(saved: StoredCheckpoint) -> dict[str, Any]:
    return _address_near(saved, saved.ordinal)


def parent_config_of(saved: StoredCheckpoint) -> dict[str, Any] | None:
    return _address_near(saved, saved.header.parent) if saved.header.parent else None


def _address_near(saved: StoredCheckpoint, ordinal: int) -> dict[str, Any]:
    reader = saved.reader
    return address(reader.thread, reader.namespace, reader.checkpoint_id(ordinal), saved.parents)


def metadata_of(saved: StoredCheckpoint) -> dict[str, Any]:
    """A checkpoint's metadata, as LangGraph's API has it."""
    return {
        "parents": {},
        **public_metadata(saved.entry.metadata or {}),
        "source": saved.header.source,
        "step": saved.header.step,
    }


def public_metadata(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's metadata without what only recovery reads."""
    return {key: value for key, value in stored.items() if key not in _PRIVATE_KEYS}


def time_of(saved: StoredCheckpoint) -> str:
    return (_EPOCH + timedelta(microseconds=saved.header.microseconds)).isoformat()


def reader_before(reader: CheckpointReader, before: Mapping[str, Any] | None) -> CheckpointReader:
    """A reader for `select`, which starts near `before` if nothing later bears on the steps up to there.

    A step's only task is stored in the checkpoint that follows, which after a fork can be any later one.
    """
    end = _checkpoint_id_in(before)
    if end and (newest := reader.newest()) and not newest.header.gap and ordinal_of(end) < newest.ordinal:
        return CheckpointReader(reader.storage, reader.thread, reader.namespace, ordinal_of(end))
    return reader


def select(
    checkpoints: Iterable[StoredCheckpoint],
    config: Mapping[str, Any] | None,
    filter: Mapping[str, Any] | None,
    before: Mapping[str, Any] | None,
    limit: int | None,
) -> Iterator[StoredCheckpoint]:
    """The checkpoints that a query of history asks for."""
    only = _checkpoint_id_in(config)
    end = _checkpoint_id_in(before)
    found = (
        saved
        for saved in checkpoints
        if (not only or saved.id == only)
        and (not end or saved.ordinal < ordinal_of(end))
        and (not filter or all(metadata_of(saved).get(key) == value for key, value in filter.items()))
    )
    return islice(found, 1 if only and limit is None else limit)


def _checkpoint_id_in(config: Mapping[str, Any] | None) -> str | None:
    checkpoint_id: str | None = (config or {}).get("configurable", {}).get("checkpoint_id")
    return checkpoint_id
