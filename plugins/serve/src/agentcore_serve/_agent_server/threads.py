"""The routes that create, read, label, search and delete threads."""

from __future__ import annotations

import asyncio
import uuid
from contextlib import suppress
from itertools import islice
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from .._caller import Caller
from .._decisions import check_may_stop
from .._failures import Failure
from .._site import Site
from .._threads import Thread, checked_name, is_name
from .._waiting import unknown_outcomes
from . import directory, states
from .directory import Entry
from .requests import ThreadCreate, ThreadSearch, ThreadStatus, ThreadUpdate, body_of, invalid
from .responses import Json, Routes, contains, json_response, no_content, selected, timestamp

_STATUSES: dict[str, ThreadStatus] = {"paused": "interrupted", "failed": "error"}


async def create(site: Site, request: Request, caller: Caller) -> Response:
    body = await body_of(request, ThreadCreate)
    thread = Thread(caller.user, checked_name(body.thread_id or str(uuid.uuid4())))
    metadata = body.metadata or {}
    served = site.served.get(str(metadata.get("graph_id")))
    supersteps = [superstep.updates for superstep in body.supersteps or ()]
    if supersteps and served is None:
        raise invalid("supersteps need the graph_id of one of this server's graphs.")
    edits = states.checked_edits(served, caller, supersteps) if served and supersteps else []
    entry = await directory.find(site, thread)
    is_new = False
    if entry is None:
        entry, is_new = await directory.add(site, thread, served, metadata)
    if not is_new and body.if_exists != "do_nothing":
        raise Failure(409, "thread_exists", "You have a thread of that id. Pass if_exists='do_nothing'.")
    if is_new and served and edits:
        try:
            await states.edit(site, served, thread, edits)
        except Exception:
            await served.saver.adelete_thread(thread.id)
            raise
    return json_response(await _thread_json(entry))


async def get(site: Site, request: Request, caller: Caller) -> Response:
    entry = await directory.existing(site, caller, request.path_params["thread_id"])
    return json_response(await _thread_json(entry))


async def update(site: Site, request: Request, caller: Caller) -> Response:
    body = await body_of(request, ThreadUpdate)
    entry = await directory.existing(site, caller, request.path_params["thread_id"])
    entry = await directory.label(entry, directory.metadata_labels(body.metadata or {}, entry.metadata))
    if request.headers.get("prefer") == "return=minimal":
        return no_content()
    return json_response(await _thread_json(entry))


async def delete(site: Site, request: Request, caller: Caller) -> Response:
    """Stop a thread's runs, and delete it with its runs and crons."""
    entry = await directory.existing(site, caller, request.path_params["thread_id"])
    thread = entry.thread
    if served := entry.served:
        runs = await served.runner.aopen_runs(thread.id)
        for run in runs:
            check_may_stop(run)
        for run in reversed(runs):  # The queued ones first, or they would start.
            await served.runner.astop(run)
        for run in runs:
            with suppress(Exception):  # How it has ended no longer matters.
                await served.runner.aresult(run)
        if not caller.may_approve and await unknown_outcomes(served, thread):
            message = "A call of this thread may or may not have taken effect. A reviewer must settle that."
            raise Failure(409, "outcome_unknown", message)
    await entry.saver.adelete_thread(thread.id)
    return no_content()


async def search(site: Site, request: Request, caller: Caller) -> Response:
    query = await body_of(request, ThreadSearch)
    end = query.offset + query.limit
    is_in_index_order = (
        query.sort_by in (None, "updated_at", "state_updated_at") and query.sort_order != "asc"
    )
    entries = await _matching(site, caller, query, most=end if is_in_index_order else None)
    if not is_in_index_order:
        keys = {entry.thread: await _sort_key(entry, query.sort_by) for entry in entries}
        entries.sort(key=lambda entry: keys[entry.thread], reverse=query.sort_order != "asc")
    has_state = not query.select or not {"values", "interrupts"}.isdisjoint(query.select)
    found = [await _thread_json(entry, has_state=has_state) for entry in entries[query.offset : end]]
    return json_response([selected(each, query.select) for each in found])


async def count(site: Site, request: Request, caller: Caller) -> Response:
    query = await body_of(request, ThreadSearch)
    return json_response(len(await _matching(site, caller, query, most=None)))


async def _matching(site: Site, caller: Caller, query: ThreadSearch, most: int | None) -> list[Entry]:
    """The caller's threads that fit a search, latest change first. It may stop after the `most`."""
    metadata = query.metadata or {}
    if query.ids:
        names = filter(is_name, dict.fromkeys(query.ids))
        named = [await directory.find(site, Thread(caller.user, name)) for name in names]
        entries = [entry for entry in named if entry and contains(entry.metadata, metadata)]
        entries.sort(key=lambda entry: -entry.updated_at)
    else:
        enough = None if query.status or query.values else most
        entries = await asyncio.to_thread(
            lambda: list(islice(directory.search(site, caller.user, metadata), enough))
        )
    matching: list[Entry] = []
    for entry in entries:
        if len(matching) == most:
            break
        if query.status and await _status(entry) != query.status:
            continue
        if not query.values or contains((await states.latest(entry))["values"], query.values):
            matching.append(entry)
    return matching


async def _sort_key(entry: Entry, field: str | None) -> Any:
    if field == "status":
        return await _status(entry)
    if field == "thread_id":
        return entry.thread.name
    return entry.created_at if field == "created_at" else entry.updated_at


async def _status(entry: Entry) -> ThreadStatus:
    if entry.served and await states.is_busy(entry.served, entry.thread):
        return "busy"
    # The entry may have been read just before the end of a run.
    info = await entry.served.info(entry.thread) if entry.served else None
    return _STATUSES.get((info or entry.info).status, "idle")


async def _thread_json(entry: Entry, *, has_state: bool = True) -> Json:
    data = {
        "thread_id": entry.thread.name,
        "created_at": timestamp(entry.created_at),
        "updated_at": timestamp(entry.updated_at),
        "state_updated_at": timestamp(entry.updated_at),
        "metadata": entry.metadata,
        "status": await _status(entry),
    }
    if not has_state:
        return data
    state = await states.latest(entry)
    interrupts = {task["id"]: task["interrupts"] for task in state["tasks"] if task["interrupts"]}
    return data | {"values": state["values"] if state["created_at"] else None, "interrupts": interrupts}


ROUTES: Routes = [
    ("POST", "/threads", create),
    ("POST", "/threads/search", search),
    ("POST", "/threads/count", count),
    ("GET", "/threads/{thread_id}", get),
    ("PATCH", "/threads/{thread_id}", update),
    ("DELETE", "/threads/{thread_id}", delete),
]
