"""The routes that create, search and delete crons. Each is a Runner's schedule."""

from __future__ import annotations

import uuid
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from agentcore.runs import Schedule

from .._caller import Caller
from .._failures import Failure
from .._served import Served
from .._site import Site
from .._temporary import new_thread
from .._threads import Thread
from . import directory
from .inputs import input_for
from .requests import CronCreate, CronSearch, body_of, invalid, unsupported
from .responses import Json, Routes, contains, json_response, no_content, page_response, timestamp, to_json
from .settings import run_options

_MAX_SHOWN_INPUT = 2000
"""The characters of the longest input that a search gives back. Each of a cron's runs keeps a copy."""


async def create(site: Site, request: Request, caller: Caller) -> Response:
    """Add a cron that runs on the thread of the path, or else on a new thread each time."""
    body = await body_of(request, CronCreate)
    served = site.find(body.assistant_id)
    if body.context:
        raise unsupported(
            "a cron's context, which is never stored", "Give the server a context_for function."
        )
    if served.agent and body.input is None:
        raise invalid("An agent's cron needs an input: the message that each of its runs sends.")
    input = input_for(served, caller, {} if body.input is None else body.input)
    options: Json
    if name := request.path_params.get("thread_id"):
        entry = await directory.existing(site, caller, name)
        await directory.assign(site, entry, served)
        thread = entry.thread
        options = {}
    else:
        is_kept = body.on_run_completed == "keep"
        thread, labels = new_thread(caller.user, str(uuid.uuid4()), is_kept=is_kept)
        options = {"new_threads": True, "labels": labels}
    options |= run_options(site, served, thread, body)
    options |= {"timezone": body.timezone or "UTC", "until": body.end_time}
    if len(to_json(body.input)) <= _MAX_SHOWN_INPUT:
        options["details"]["input"] = body.input
    if served.agent is None:
        options["keep_config"] = True
    schedule = await site.schedule(served, caller, thread, input, body.schedule, **options)
    return json_response(_cron_json(served, thread, schedule))


async def search(site: Site, request: Request, caller: Caller) -> Response:
    query = await body_of(request, CronSearch)
    return page_response(await _matching(site, caller, query), query)


async def count(site: Site, request: Request, caller: Caller) -> Response:
    return json_response(len(await _matching(site, caller, await body_of(request, CronSearch))))


async def delete(site: Site, request: Request, caller: Caller) -> Response:
    for served, _, schedule in await _schedules(site, caller):
        if schedule.id == request.path_params["cron_id"]:
            await served.runner.aunschedule(schedule)
            return no_content()
    raise Failure(404, "cron_not_found", "You have no such cron. It may have had its last run.")


async def _matching(site: Site, caller: Caller, query: CronSearch) -> list[Json]:
    """The caller's crons that fit a search, newest first."""
    wanted: dict[str, Any] = query.model_dump(
        include={"assistant_id", "thread_id", "enabled"}, exclude_none=True
    )
    crons = [_cron_json(*each) for each in await _schedules(site, caller)]
    crons.sort(key=lambda cron: cron["created_at"], reverse=True)
    return [
        cron for cron in crons if contains(cron, wanted) and contains(cron["metadata"], query.metadata or {})
    ]


async def _schedules(site: Site, caller: Caller) -> list[tuple[Served, Thread, Schedule]]:
    return [
        (served, thread, schedule)
        for served in site.served.values()
        for schedule in await served.runner.aschedules(user=caller.user)
        if (thread := Thread.from_id(schedule.thread))
    ]


def _cron_json(served: Served, thread: Thread, schedule: Schedule) -> Json:
    details = schedule.details
    after_run = "delete" if thread.is_temporary else "keep"
    return {
        "cron_id": schedule.id,
        "assistant_id": served.name,
        "thread_id": None if schedule.new_threads else thread.name,
        "user_id": schedule.user,
        "schedule": schedule.cron,
        "timezone": schedule.timezone,
        "next_run_date": timestamp(schedule.next_at),
        "end_time": schedule.until and timestamp(schedule.until),
        "created_at": timestamp(schedule.created_at),
        "updated_at": timestamp(schedule.created_at),
        "on_run_completed": after_run if schedule.new_threads else None,
        "payload": {"assistant_id": served.name, "input": details.get("input")},
        "metadata": details.get("metadata", {}),
        "enabled": True,
    }


ROUTES: Routes = [
    ("POST", "/threads/{thread_id}/runs/crons", create),
    ("POST", "/runs/crons", create),
    ("POST", "/runs/crons/search", search),
    ("POST", "/runs/crons/count", count),
    ("DELETE", "/runs/crons/{cron_id}", delete),
]
