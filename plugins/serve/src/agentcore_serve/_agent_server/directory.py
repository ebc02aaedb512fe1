"""Finds, adds and lists a user's threads, in the indexes of the served checkpointers.

A client may create a thread before it names an assistant. Such a thread is only an entry in the first
checkpointer's index, and belongs to the first agent or graph that is given it. Each key of a thread's
metadata is a label there, so that a search by metadata reads no other thread.
"""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from heapq import merge
from typing import Any, TypeVar

from agentcore.checkpoint.base import USER_LABEL, BaseCheckpointSaver, Scalar, ThreadInfo
from agentcore.errors import ThreadBusyError

from .._caller import Caller
from .._failures import Failure, no_such_thread
from .._off_loop import off_loop
from .._served import GRAPH_LABEL, Served
from .._site import Site
from .._threads import LABEL_PREFIX, TEMPORARY, Thread, is_name
from .requests import invalid
from .responses import Json, contains

MAX_METADATA_KEYS = 64
MAX_METADATA_CHARACTERS = 2000
"""For one key and its value, as JSON."""

_CREATED_AT = f"{LABEL_PREFIX}created_at"
_METADATA = f"{LABEL_PREFIX}metadata.1."
"""Starts the label of one key. The number is the version of this format."""
_OWNER_KEYS = ("graph_id", "assistant_id")
"""The keys of the metadata that always name the thread's agent or graph."""
_WAIT_SECONDS = 30.0
_POLL_SECONDS = 0.05

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Entry:
    """A thread that exists."""

    thread: Thread
    info: ThreadInfo
    saver: BaseCheckpointSaver
    served: Served | None
    """Its agent or graph, once it has one."""

    @property
    def updated_at(self) -> float:
        return self.info.microseconds / 1e6

    @property
    def created_at(self) -> float:
        """A thread that another protocol has begun does not say, and gives its latest change."""
        return float(self.info.metadata.get(_CREATED_AT, self.updated_at))

    @property
    def metadata(self) -> Json:
        labels = self.info.metadata.items()
        own = {key: value for key, value in labels if key.startswith(_METADATA)}
        metadata = {key.removeprefix(_METADATA): json.loads(str(value)) for key, value in own.items()}
        return metadata | (dict.fromkeys(_OWNER_KEYS, self.served.name) if self.served else {})


def own_thread(caller: Caller, name: str) -> Thread:
    """The caller's thread that a path names. Raises a 404 Failure if none could have that name."""
    if not is_name(name.removeprefix(TEMPORARY)):
        raise no_such_thread()
    return Thread(caller.user, name)


async def find(site: Site, thread: Thread) -> Entry | None:
    """Look a thread up. Raises a Failure if it is that of an agent or a graph which is not served here."""
    for saver in site.savers:
        if info := await saver.aget_thread(thread.id):
            if entry := entry_of(site, saver, info):
                return entry
            raise _taken()
    return None


async def existing(site: Site, caller: Caller, name: str) -> Entry:
    """Return the caller's thread of this name, or raise a 404 Failure."""
    entry = await find(site, own_thread(caller, name))
    if entry is None:
        raise no_such_thread()
    return entry


async def add(
    site: Site,
    thread: Thread,
    served: Served | None,
    metadata: Mapping[str, Any],
    labels: Mapping[str, Scalar] = {},
) -> tuple[Entry, bool]:
    """Add a thread that `find` has not found. Returns it, and False if another request has come first."""
    clients_labels = metadata_labels(metadata, {})
    now = time.time()
    entry = await _ensure(site, thread, served, {**labels, _CREATED_AT: now})
    is_first = entry.created_at == now
    return await label(entry, clients_labels) if is_first and clients_labels else entry, is_first


async def label(entry: Entry, labels: Mapping[str, Scalar]) -> Entry:
    """Add to a thread's labels, once no run has it. Raises ThreadBusyError if that takes too long."""
    saver = entry.saver

    def change() -> ThreadInfo | None:
        saver.label_thread(entry.thread.id, labels)
        return saver.get_thread(entry.thread.id)

    if (info := await _once_free(saver, change)) is None:
        raise no_such_thread()
    return replace(entry, info=info)


async def assign(site: Site, entry: Entry, served: Served) -> None:
    """Give a thread to an agent or a graph for good, or raise a 409 Failure if it is another's.

    Otherwise a client could write a tool's result with a graph, and have an agent believe it.
    """
    if entry.served is None:
        former = entry.saver
        entry = await _ensure(site, entry.thread, served, entry.info.metadata)
        if former.location != served.saver.location:
            await off_loop(former, former.discard_thread, entry.thread.id)
    if entry.served is not served:
        raise _taken()


def metadata_labels(metadata: Mapping[str, Any], present: Mapping[str, Any]) -> dict[str, Scalar]:
    """The labels that store some metadata, beside what is `present`. Raises a Failure past the limits."""
    labels = _as_labels(metadata)
    is_too_long = any(len(key) + len(str(value)) > MAX_METADATA_CHARACTERS for key, value in labels.items())
    if is_too_long or len({*metadata, *present}.difference(_OWNER_KEYS)) > MAX_METADATA_KEYS:
        raise invalid(
            f"A thread's metadata may have {MAX_METADATA_KEYS} keys, each with {MAX_METADATA_CHARACTERS:,} "
            "characters of JSON. Keep more in the store."
        )
    if not all(key.isprintable() for key in metadata):
        raise invalid("The keys of a thread's metadata have only printable characters.")
    return labels


def search(site: Site, user: str, metadata: Mapping[str, Any]) -> Iterator[Entry]:
    """The user's threads with that metadata, latest change first. This blocks, and reads lazily."""
    labels = _as_labels({key: value for key, value in metadata.items() if key not in _OWNER_KEYS})

    def among(saver: BaseCheckpointSaver) -> Iterator[Entry]:
        for info in saver.list_threads(metadata={USER_LABEL: user, **labels}):
            entry = entry_of(site, saver, info)
            if entry and not entry.thread.is_temporary and contains(entry.metadata, metadata):
                yield entry

    return merge(*map(among, site.savers), key=lambda entry: -entry.updated_at)


def entry_of(site: Site, saver: BaseCheckpointSaver, info: ThreadInfo) -> Entry | None:
    """The stored thread as an entry, or None if it is none of this site's."""
    thread = Thread.from_id(info.id)
    if thread is None or info.user not in (None, thread.user):
        return None
    if info.agent is None and GRAPH_LABEL not in info.metadata and not info.sequence:
        return Entry(thread, info, saver, None)
    here = (served for served in site.served.values() if served.saver.location == saver.location)
    owner = next((served for served in here if served.owns(info)), None)
    return Entry(thread, info, saver, owner) if owner else None


async def _ensure(site: Site, thread: Thread, served: Served | None, labels: Mapping[str, Scalar]) -> Entry:
    saver = (served or site.default).saver
    owner = {GRAPH_LABEL: served.name} if served else {}
    wanted = {**labels, **owner, USER_LABEL: thread.user}

    def ensure() -> ThreadInfo:
        info = saver.get_thread(thread.id)
        # Another request may have come first, and its run then holds the thread's lock.
        if info and (served is None or GRAPH_LABEL in info.metadata or info.agent):
            return info
        return saver.ensure_thread(thread.id, wanted)

    if entry := entry_of(site, saver, await _once_free(saver, ensure)):
        return entry
    raise _taken()


async def _once_free(saver: BaseCheckpointSaver, change: Callable[[], _T]) -> _T:
    """Change a thread's entry, after waiting a while for whoever has its lock. Raises ThreadBusyError."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(ThreadBusyError):
            return await off_loop(saver, change)
        await asyncio.sleep(_POLL_SECONDS)
    raise ThreadBusyError


def _as_labels(metadata: Mapping[str, Any]) -> dict[str, Scalar]:
    return {_METADATA + key: json.dumps(value, sort_keys=True) for key, value in metadata.items()}


def _taken() -> Failure:
    return Failure(409, "thread_taken", "That thread belongs to another assistant. Create a new one.")
