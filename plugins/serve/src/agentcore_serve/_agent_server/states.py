"""The routes that read a thread's state and history, and edit a graph's."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from starlette.requests import Request
from starlette.responses import Response

from agentcore.errors import InvalidUpdateError, ThreadBusyError, UnknownNodeError
from agentcore.types import StateSnapshot

from .._caller import Caller
from .._failures import Failure
from .._off_loop import off_loop
from .._served import Served
from .._site import Site
from .._threads import Thread
from . import directory
from .directory import Entry
from .inputs import check_may_steer, graph_values
from .requests import Checkpoint, HistoryRead, StateRead, StateUpdate, Update, body_of, query_of, unsupported
from .responses import Json, Routes, json_response, selected
from .snapshots import checkpoint_json, snapshot_json
from .values import interrupts_json

Edits: TypeAlias = list[list[tuple[Any, str | None]]]
"""For each step, the values and the node of each update."""


async def get(site: Site, request: Request, caller: Caller) -> Response:
    if request.method == "POST":
        query = await body_of(request, StateRead)
    else:
        query = query_of(request, StateRead)
        query.checkpoint_id = request.path_params.get("checkpoint_id")
    entry = await directory.existing(site, caller, request.path_params["thread_id"])
    address = query.address
    if not (address.checkpoint_id or address.checkpoint_ns):
        state = await latest(entry, subgraphs=bool(query.subgraphs))
    elif entry.served:
        snapshot = await _snapshot_at(entry.served, entry.thread, address, subgraphs=bool(query.subgraphs))
        state = snapshot_json(entry.served, entry.thread, snapshot)
    else:
        raise _no_such_checkpoint()
    return json_response(_selected(state, query.select))


async def history(site: Site, request: Request, caller: Caller) -> Response:
    query = (
        await body_of(request, HistoryRead) if request.method == "POST" else query_of(request, HistoryRead)
    )
    entry = await directory.existing(site, caller, request.path_params["thread_id"])
    served = entry.served
    if served is None:
        return json_response([])
    config = _config_at(served, entry.thread, query.address)
    before = _config_before(query.before)
    with _as_missing_checkpoint():
        found = served.graph.aget_state_history(
            config, filter=query.metadata, before=before, limit=query.limit
        )
        states = [snapshot_json(served, entry.thread, snapshot) async for snapshot in found]
    if states and config == entry.thread.config and not (before or query.metadata):
        await _add_set_aside(entry, states[0])
    return json_response([_selected(state, query.select) for state in states])


async def update(site: Site, request: Request, caller: Caller) -> Response:
    body = await body_of(request, StateUpdate)
    entry = await directory.existing(site, caller, request.path_params["thread_id"])
    thread = entry.thread
    if entry.served is None and len(site.served) > 1:
        message = "The thread has no graph yet. Run one on it first, or create it with a graph_id."
        raise Failure(409, "thread_has_no_graph", message)
    served = entry.served or site.default
    edits = checked_edits(served, caller, [[body]])
    await directory.assign(site, entry, served)
    if await is_busy(served, thread):
        raise ThreadBusyError
    config = await edit(site, served, thread, edits, await earlier_checkpoint(served, thread, body.address))
    checkpoint = checkpoint_json(thread, config)
    return json_response({"checkpoint": checkpoint, "configurable": checkpoint})


async def latest(entry: Entry, *, subgraphs: bool = False) -> Json:
    """A thread's state as it now stands."""
    thread = entry.thread
    if entry.served is None:
        lists: Json = {"next": [], "tasks": [], "interrupts": []}
        absent = dict.fromkeys(["created_at", "checkpoint", "parent_checkpoint"])
        return {"values": {}, "metadata": {}, **lists, **absent}
    snapshot = await entry.served.graph.aget_state(thread.config, subgraphs=subgraphs)
    state = snapshot_json(entry.served, thread, snapshot)
    await _add_set_aside(entry, state)
    return state


def checked_edits(served: Served, caller: Caller, supersteps: Sequence[Sequence[Update]]) -> Edits:
    check_may_steer(served, caller, "edit the state")
    return [[(graph_values(caller, each.values), each.as_node) for each in step] for step in supersteps]


async def edit(site: Site, served: Served, thread: Thread, edits: Edits, at: str | None = None) -> Json:
    """Write to a graph's state, at a checkpoint or else the newest. Returns the new one's config."""
    address = {"thread_id": thread.id, "checkpoint_id": at} if at else {"thread_id": thread.id}
    config = {"configurable": address | site.identity_of(thread)}
    try:
        return await served.graph.abulk_update_state(config, edits)
    except (InvalidUpdateError, UnknownNodeError):
        message = "That update does not fit the graph. Check its keys, and name one of its nodes in as_node."
        raise Failure(422, "invalid_update", message) from None


async def earlier_checkpoint(served: Served, thread: Thread, address: Checkpoint) -> str | None:
    """The id of the checkpoint to go back to, or None for the newest. Raises a Failure if that is unsafe."""
    if address.checkpoint_ns:
        raise unsupported("writing at a subgraph's checkpoint", "Name one of the graph's own.")
    wanted = address.checkpoint_id
    if not wanted:
        return None
    newest = await served.graph.aget_state(thread.config)
    if wanted == newest.config["configurable"].get("checkpoint_id"):
        return None
    if served.agent:
        raise unsupported("going back in an agent's thread", "For another answer, start a run without input.")
    await _snapshot_at(served, thread, address)
    if await off_loop(served.saver, _has_acted_since, served, thread, wanted):
        message = "The thread has had an effect since that checkpoint, which going back could repeat."
        raise Failure(409, "effect_would_repeat", message)
    return wanted


async def is_busy(served: Served, thread: Thread) -> bool:
    """Whether a run has the thread, or is about to."""
    runs = await served.runner.aopen_runs(thread.id)
    return any(run.status == "running" or run.due_at <= time.time() for run in runs)


async def _add_set_aside(entry: Entry, state: Json) -> None:
    """Give the newest state a task for each approval that is set aside, since clients look there."""
    if entry.served is None or entry.served.agent is None:
        return
    approvals = await entry.served.approvals(entry.thread)
    for question in interrupts_json((), [approval for approval in approvals if approval.is_set_aside]):
        absent = dict.fromkeys(["error", "checkpoint", "state", "result"])
        state["tasks"].append({"id": question["id"], "name": "tools", "interrupts": [question], **absent})
        state["interrupts"].append(question)


def _has_acted_since(served: Served, thread: Thread, checkpoint_id: str) -> bool:
    ids = [checkpoint.id for checkpoint in served.saver.read_checkpoints(thread.id)]
    since = set(ids[ids.index(checkpoint_id) :])
    effects = served.saver.read_effects(thread.id)
    return any(effect.idempotency_key and effect.checkpoint_id in since for effect in effects)


async def _snapshot_at(
    served: Served, thread: Thread, address: Checkpoint, *, subgraphs: bool = False
) -> StateSnapshot:
    with _as_missing_checkpoint():
        snapshot = await served.graph.aget_state(_config_at(served, thread, address), subgraphs=subgraphs)
    if snapshot.created_at is None:
        raise _no_such_checkpoint()
    return snapshot


def _config_at(served: Served, thread: Thread, address: Checkpoint) -> Json:
    if served.agent and address.checkpoint_ns:
        raise _no_such_checkpoint()
    given = {"checkpoint_ns": address.checkpoint_ns, "checkpoint_id": address.checkpoint_id}
    return {"configurable": {"thread_id": thread.id} | {key: value for key, value in given.items() if value}}


def _config_before(before: str | Json | None) -> Json | None:
    """Read a history's `before`: a checkpoint's id, the checkpoint, or its config."""
    if isinstance(before, dict):
        address = before.get("configurable", before)
        before = address.get("checkpoint_id") if isinstance(address, dict) else None
    return {"configurable": {"checkpoint_id": str(before)}} if before else None


def _selected(state: Json, fields: Sequence[str] | None) -> Json:
    if unknown := [field for field in fields or () if field not in state]:
        raise unsupported(f"selecting {unknown[0][:64]!r}", f"Select among {', '.join(state)}.")
    return selected(state, fields)


@contextmanager
def _as_missing_checkpoint() -> Iterator[None]:
    """A graph raises ValueError for an id or a namespace that none of its checkpoints could have."""
    try:
        yield
    except ValueError:
        raise _no_such_checkpoint() from None


def _no_such_checkpoint() -> Failure:
    return Failure(404, "checkpoint_not_found", "The thread has no such checkpoint.")


ROUTES: Routes = [
    ("GET", "/threads/{thread_id}/state", get),
    ("POST", "/threads/{thread_id}/state", update),
    ("POST", "/threads/{thread_id}/state/checkpoint", get),
    ("GET", "/threads/{thread_id}/state/{checkpoint_id}", get),
    ("GET", "/threads/{thread_id}/history", history),
    ("POST", "/threads/{thread_id}/history", history),
]
