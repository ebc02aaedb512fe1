"""The work of all processes: what runs, what is queued, and what is set for later."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from agentcore import AgentCoreError
from agentcore.checkpoint.base import USER_LABEL, ThreadInfo
from agentcore.runs import OpenWork, Run, Schedule
from agentcore_console._running.agents import Agents
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Visit

_THREADS_A_PAGE = 50
_ACTIVE = ("running", "dispatched")


class RunningRow(NamedTuple):
    """A run that is under way, and its thread's work, which says whether it is served or stopping."""

    run: Run
    work: OpenWork


@dataclass
class WorkList:
    """One page of the work."""

    running: list[RunningRow] = field(default_factory=list)
    direct: list[ThreadInfo] = field(default_factory=list)
    """The threads that a program runs by itself, with `chat` or `invoke`. Only that can stop them."""
    queued: list[Run] = field(default_factory=list)
    delayed: list[Run] = field(default_factory=list)
    schedules: list[Schedule] = field(default_factory=list)
    later: int | None = None
    """Where the next page starts, if there is one."""


def add_to(site: Site, agents: Agents) -> None:
    site.add_page("/work", partial(_show, agents), menu="Work", version=partial(_version, agents))
    site.add_form("/stop", partial(_stop, agents))
    site.add_form("/unschedule", partial(_unschedule, agents))


def _show(agents: Agents, visit: Visit) -> Page:
    values = {"work": _read(agents, visit), "start": visit.number("start"), "user": visit.query.get("user")}
    return Page("work.html", values)


def _version(agents: Agents, visit: Visit) -> Hashable:
    return repr(_read(agents, visit))


def _read(agents: Agents, visit: Visit) -> WorkList:
    start = visit.number("start") or 0
    end = start + _THREADS_A_PAGE
    threads = list(islice(_threads(agents, visit.query.get("user", "").strip()), start, end + 1))
    page = WorkList(later=end if len(threads) > _THREADS_A_PAGE else None)
    now = time.time()
    for thread in threads[:_THREADS_A_PAGE]:
        work = agents.backlog.read(thread)
        running = [RunningRow(run, work) for run in work.runs if run.status == "running"]
        waiting = [run for run in work.runs if run.status == "queued"]
        page.running += running
        page.queued += [run for run in waiting if run.due_at <= now]
        page.delayed += [run for run in waiting if run.due_at > now]
        page.schedules += work.schedules
        if not running and (info := agents.saver.get_thread(thread)) and _is_active(agents, info):
            page.direct.append(info)
    page.running.sort(key=lambda row: row.run.created_at)
    page.queued.sort(key=lambda run: run.due_at)
    page.delayed.sort(key=lambda run: run.due_at)
    page.schedules.sort(key=lambda schedule: schedule.next_at)
    return page


def _threads(agents: Agents, user: str) -> Iterator[str]:
    """List the threads that run, and then the others that have work, each once."""
    labels = {USER_LABEL: user} if user else None
    active = (
        info.id for status in _ACTIVE for info in agents.saver.list_threads(status=status, metadata=labels)
    )
    seen = set()
    for thread in chain(active, agents.backlog.threads(user=user or None)):
        if thread not in seen:
            seen.add(thread)
            yield thread


def _is_active(agents: Agents, info: ThreadInfo) -> bool:
    return info.status in _ACTIVE and agents.saver.read_thread(info.id, with_values=False).status in _ACTIVE


def _stop(agents: Agents, visit: Visit) -> str:
    """Stop a running run, or take a queued one out."""
    work = agents.backlog.read(visit.form.get("thread", ""))
    run = next((each for each in work.runs if each.id == visit.form.get("run")), None)
    if run is None:
        raise AgentCoreError("That run has ended already.")
    agents.backlog.stop(run)
    if "quietly" in visit.query:  # The composer stays, and the sentence would outlast the run.
        return ""
    return "Cancelled." if run.status == "queued" else "Asked to stop."


def _unschedule(agents: Agents, visit: Visit) -> str:
    work = agents.backlog.read(visit.form.get("thread", ""))
    schedule = next((each for each in work.schedules if each.id == visit.form.get("schedule")), None)
    if schedule is None:
        raise AgentCoreError("That schedule has ended already.")
    agents.backlog.unschedule(schedule)
    return "Cancelled."
