"""The routes that start, read, follow and cancel runs."""

from __future__ import annotations

import uuid
from contextlib import suppress
from functools import partial
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from agentcore.runs import Run, RunnerClosedError, RunNotFoundError, RunStatus

from .._caller import Caller
from .._decisions import check_may_stop
from .._failures import no_such_thread
from .._served import Served
from .._site import Site
from .._temporary import new_thread
from .._threads import TEMPORARY, Thread, checked_name
from . import directory, states
from .commands import start_command
from .following import result_response, run_path, stream_response
from .inputs import input_for
from .requests import Cancel, RunCreate, RunSearch, body_of, invalid, is_set, listed, query_of
from .responses import Json, Routes, json_response, no_content, page_response, timestamp
from .settings import checked_modes, run_options

_STATUSES: dict[RunStatus, str] = {
    "queued": "pending",
    "running": "running",
    "finished": "success",
    "failed": "error",
    "paused": "interrupted",
    "stopped": "interrupted",
    "steered": "interrupted",
}


async def create(
    site: Site, request: Request, caller: Caller, *, then: Literal["stream", "wait"] | None = None
) -> Response:
    """Start a run on the thread of the path, or else a stateless one."""
    body = await body_of(request, RunCreate)
    served = site.find(body.assistant_id)
    if then:
        site.reserve_stream(caller)
    if body.command and body.input is not None:
        raise invalid("A run takes an input or a command, and not both.")
    if name := request.path_params.get("thread_id"):
        thread = directory.own_thread(caller, name)
        run = await _start_on_thread(site, served, caller, thread, body)
    else:
        thread, run = await _start_stateless(site, served, caller, body)
    cancels = body.on_disconnect == "cancel"
    if then == "stream":
        return stream_response(site, served, caller, thread, run, cancels=cancels)
    if then == "wait":
        return result_response(site, served, caller, thread, run, cancels=cancels)
    return json_response(_run_json(served, thread, run), {"content-location": run_path(thread, run)})


async def search(site: Site, request: Request, caller: Caller) -> Response:
    query = query_of(request, RunSearch)
    entry = await directory.existing(site, caller, request.path_params["thread_id"])
    found = []
    if served := entry.served:
        found = [_run_json(served, entry.thread, run) for run in await served.runner.aruns(entry.thread.id)]
    return page_response([run for run in found if query.status in (None, run["status"])], query)


async def get(site: Site, request: Request, caller: Caller) -> Response:
    return json_response(_run_json(*await _named_run(site, request, caller)))


async def join(site: Site, request: Request, caller: Caller) -> Response:
    served, thread, run = await _named_run(site, request, caller)
    return result_response(site, served, caller, thread, run, cancels=is_set(request, "cancel_on_disconnect"))


async def join_stream(site: Site, request: Request, caller: Caller) -> Response:
    served, thread, run = await _named_run(site, request, caller)
    after = request.headers.get("last-event-id")
    return stream_response(
        site,
        served,
        caller,
        thread,
        run,
        cancels=is_set(request, "cancel_on_disconnect"),
        modes=checked_modes(served, listed(request, "stream_mode")),
        after=None if after in ("", "-", "-1") else after,
    )


async def cancel(site: Site, request: Request, caller: Caller) -> Response:
    """Stop a run. One that has ended is left as it is, since a client cannot help coming too late."""
    query = query_of(request, Cancel)
    served, _, run = await _named_run(site, request, caller)
    check_may_stop(run)
    await served.runner.astop(run, rollback=query.action == "rollback")
    if not query.wait:
        return Response(status_code=202)
    try:
        await served.runner.aresult(run)
    except Exception as error:  # A run that has failed has ended too.
        if isinstance(error, RunnerClosedError):
            raise
    return no_content()


async def _start_on_thread(
    site: Site, served: Served, caller: Caller, thread: Thread, body: RunCreate
) -> Run:
    options = run_options(site, served, thread, body) | _timing(body)
    input = None if body.command else input_for(served, caller, body.input)
    entry = await directory.find(site, thread)
    if entry is None and body.if_not_exists != "create":
        raise no_such_thread()
    if entry is None:
        checked_name(thread.name)
        entry, _ = await directory.add(site, thread, served, {})
    await directory.assign(site, entry, served)
    if checkpoint_id := await states.earlier_checkpoint(served, thread, body.address):
        if body.after_seconds:
            raise invalid("A run from an earlier checkpoint starts at once. Leave out after_seconds.")
        options["config"]["configurable"]["checkpoint_id"] = checkpoint_id
        options["if_busy"] = "reject"  # A run that came first could have an effect, which this would repeat.
    if body.command:
        return await start_command(site, served, caller, thread, body.command, options)
    return await site.start(served, caller, thread, input, **options)


async def _start_stateless(site: Site, served: Served, caller: Caller, body: RunCreate) -> tuple[Thread, Run]:
    if body.command or body.address.checkpoint_id or (served.agent and body.input is None):
        raise invalid("A run without a thread takes an input, and neither a command nor a checkpoint.")
    run_id = str(uuid.uuid4())
    thread, labels = new_thread(caller.user, run_id, is_kept=body.on_completion == "keep")
    options = run_options(site, served, thread, body) | _timing(body)
    input = input_for(served, caller, {} if body.input is None else body.input)
    # The entry is there at once, so that a run which has not begun can be read and cancelled.
    await directory.add(site, thread, served, {}, labels)
    return thread, await site.start(served, caller, thread, input, run_id=run_id, **options)


def _timing(body: RunCreate) -> Json:
    strategy = body.multitask_strategy or "enqueue"
    return {"if_busy": "queue" if strategy == "enqueue" else strategy, "delay": body.after_seconds}


async def _named_run(site: Site, request: Request, caller: Caller) -> tuple[Served, Thread, Run]:
    """The caller's run that the path names. A stateless run's thread is named after it."""
    run_id = request.path_params["run_id"]
    thread = directory.own_thread(caller, request.path_params.get("thread_id", TEMPORARY + run_id))
    # The clients ask this after each stream, so it does not read the thread.
    for served in site.served.values() if run_id.isprintable() else ():
        with suppress(RunNotFoundError):
            return served, thread, await served.runner.aget(thread.id, run_id)
    raise RunNotFoundError


def _run_json(served: Served, thread: Thread, run: Run) -> Json:
    return {
        "run_id": run.id,
        "thread_id": thread.name,
        "assistant_id": served.name,
        "created_at": timestamp(run.created_at),
        "updated_at": timestamp(run.ended_at or run.started_at or run.created_at),
        "status": _STATUSES[run.status],
        "metadata": run.details.get("metadata", {}),
        "multitask_strategy": "enqueue" if run.if_busy == "queue" else run.if_busy,
    }


ROUTES: Routes = [
    ("POST", "/threads/{thread_id}/runs/stream", partial(create, then="stream")),
    ("POST", "/threads/{thread_id}/runs/wait", partial(create, then="wait")),
    ("POST", "/threads/{thread_id}/runs", create),
    ("POST", "/runs/stream", partial(create, then="stream")),
    ("POST", "/runs/wait", partial(create, then="wait")),
    ("POST", "/runs", create),
    ("GET", "/threads/{thread_id}/runs", search),
    ("GET", "/threads/{thread_id}/runs/{run_id}", get),
    ("GET", "/threads/{thread_id}/runs/{run_id}/join", join),
    ("GET", "/threads/{thread_id}/runs/{run_id}/stream", join_stream),
    ("GET", "/runs/{run_id}/stream", join_stream),
    ("POST", "/threads/{thread_id}/runs/{run_id}/cancel", cancel),
]
