"""The runs that time starts: the ticks of schedules, and the expiry of approvals."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterable
from dataclasses import replace

from agentcore._runs.cron import next_tick
from agentcore._runs.inbox.entries import InboxAgenda, OpenRun, Request, encode_request
from agentcore._runs.inbox.store import Inbox
from agentcore._runs.records import ORIGIN, Run, Schedule


def due_schedules(inbox: Inbox) -> list[Schedule]:
    now = time.time()
    return [schedule for schedule in inbox.agenda.schedules if schedule.next_at <= now]


def run_of_tick(schedule: Schedule, agenda: InboxAgenda) -> OpenRun | None:
    """The run of a schedule's due tick. None if the tick is gone, or an earlier one's run is still open."""
    if schedule not in agenda.schedules or any(each.run.schedule_id == schedule.id for each in agenda.runs):
        return None
    run_id = _derived_id(schedule.id, schedule.next_at)
    run = Run(
        id=run_id,
        thread=f"{schedule.thread}.{run_id}" if schedule.new_threads else schedule.thread,
        name=schedule.name,
        user=schedule.user,
        status="queued",
        if_busy="queue",
        created_at=time.time(),
        due_at=schedule.next_at,
        schedule_id=schedule.id,
        details=schedule.details,
    )
    return OpenRun(run, waits_for_resume=True)


def advance(inbox: Inbox, schedule: Schedule) -> None:
    """Move a schedule past now, unless another server has. So the ticks that it has missed count as one."""
    schedules = inbox.agenda.schedules
    if schedule not in schedules:
        return
    next_at = next_tick(schedule.cron, schedule.timezone, max(time.time(), schedule.next_at))
    inbox.agenda.garbage += 1
    if next_at is None or (schedule.until is not None and next_at > schedule.until):
        schedules.remove(schedule)
    else:
        schedules[schedules.index(schedule)] = replace(schedule, next_at=next_at)


def set_expiries(inbox: Inbox, after: Run, expiries: Iterable[tuple[str, float, Request]]) -> None:
    """Make these the inbox's timers. Each has its approval's id, its time, and what it then sends."""
    agenda = inbox.agenda
    wanted = {_derived_id(approval_id, at): (at, request) for approval_id, at, request in expiries}
    for timer in [each for each in agenda.runs if each.is_expiry]:
        if wanted.pop(timer.run.id, None) is None:
            agenda.runs.remove(timer)
    wanted.pop(after.id, None)
    for run_id, (at, request) in wanted.items():
        run = Run(
            id=run_id,
            thread=after.thread,
            name=after.name,
            user=after.user,
            status="queued",
            if_busy="queue",
            created_at=time.time(),
            due_at=at,
            details={ORIGIN: after.origin} if after.origin else {},
        )
        agenda.runs.append(OpenRun(run, is_decision=True, is_expiry=True))
        inbox.add_request(run_id, encode_request(request))


def _derived_id(source: str, at: float) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{source} {at!r}"))
