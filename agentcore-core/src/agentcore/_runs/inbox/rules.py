"""The rules of an inbox: who may add a run, where it goes in the queue, and which one is next."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Final

from agentcore._journal.log.records import ThreadInfo
from agentcore._runs.inbox.entries import OpenRun
from agentcore._runs.inbox.store import Inbox
from agentcore._runs.records import Run, RunLimitError
from agentcore._runtime.recording.ownership import check_owner
from agentcore.errors import ThreadBusyError, ThreadOwnerError

MAX_OPEN: Final = 100
"""How many runs and schedules one thread may have."""

_MIN_HOLD_SECONDS = 1.0
_MAX_HOLD_SECONDS = 300.0


def claim(inbox: Inbox, names: Sequence[str], user: str | None, thread: ThreadInfo | None) -> None:
    """Make the inbox that of this agent or graph, and of the thread's user. Raises ThreadOwnerError."""
    check_owner(thread, names, user)
    if inbox.agenda.is_open and inbox.name not in names:
        raise ThreadOwnerError(
            f"Thread {inbox.thread!r} has runs or schedules of {inbox.name!r}. Wait until they have ended."
        )
    if user is not None and inbox.user not in (None, user):
        raise ThreadOwnerError(
            f"Thread {inbox.thread!r} belongs to another user than {user!r}. "
            "Give each user threads of their own."
        )
    inbox.name = names[0]
    inbox.user = (thread and thread.user) or inbox.user or user


def check_room(inbox: Inbox, *, is_decision: bool = False) -> None:
    """Raise RunLimitError if the inbox is full. Its user cannot fill the room that decisions have."""
    agenda = inbox.agenda
    if len(agenda.runs) + len(agenda.schedules) >= (2 * MAX_OPEN if is_decision else MAX_OPEN):
        raise RunLimitError(
            f"Thread {inbox.thread!r} has {MAX_OPEN} runs and schedules. Wait for one to end, or stop one."
        )


def enqueue(inbox: Inbox, new: OpenRun, now: float) -> None:
    """Put a run in the queue, by its `if_busy`. One for later only queues, whatever that says."""
    agenda = inbox.agenda
    running = agenda.running
    strategy = new.run.if_busy if new.run.due_at <= now else "queue"
    if strategy == "reject" and (running or agenda.due(now)):
        raise ThreadBusyError(
            f"Thread {inbox.thread!r} has a run under way. Try again when it has ended, or queue this one."
        )
    if strategy not in ("interrupt", "rollback"):
        agenda.runs.append(new)
        return
    if running and not running.is_decision:
        running.halt = "rollback" if strategy == "rollback" else running.halt or "stop"
    # It passes those that only wait their turn, and not those that were as urgent.
    place = 1 if running else 0
    while place < len(agenda.runs) and _is_urgent(agenda.runs[place], now):
        place += 1
    agenda.runs.insert(place, new)


def _is_urgent(queued: OpenRun, now: float) -> bool:
    is_urgent = queued.is_decision or queued.run.if_busy in ("interrupt", "rollback")
    return is_urgent and queued.run.due_at <= now


def next_run(inbox: Inbox, *, is_paused: bool, now: float) -> OpenRun | None:
    """The run that the thread should be doing. One that waits for a resume is put off."""
    agenda = inbox.agenda
    if agenda.running:
        return agenda.running
    if not is_paused:
        release_held(each for each in agenda.runs if each.is_decision)
    # A decision that has come in time must not lose to its approval's timer.
    for queued in sorted(agenda.due(now), key=lambda each: each.is_expiry):
        if not (queued.waits_for_resume and is_paused):
            return queued
        put_off(inbox, queued, now)
    return None


def put_off(inbox: Inbox, held: OpenRun, now: float) -> None:
    """Look at a run again later, for a pause that someone ends without going through the inbox."""
    held.held_since = held.held_since or now
    wait = min(max((now - held.held_since) / 4, _MIN_HOLD_SECONDS), _MAX_HOLD_SECONDS)
    held.run = replace(held.run, status="queued", due_at=now + wait, started_at=None)
    inbox.agenda.garbage += 1
    # Its try has put it first. Of two decisions on one call, the earlier must stay ahead.
    runs = inbox.agenda.runs
    runs.remove(held)
    earlier = [index for index, each in enumerate(runs) if each.run.created_at <= held.run.created_at]
    runs.insert(max(earlier, default=-1) + 1, held)


def release_held(runs: Iterable[OpenRun]) -> None:
    """Have the runs that were put off tried again, since the thread has changed."""
    for queued in runs:
        if queued.held_since is not None:
            queued.run = replace(queued.run, due_at=queued.held_since)
            queued.held_since = None


def begin(inbox: Inbox, chosen: OpenRun, now: float) -> None:
    """Mark a run as the one that is running."""
    if chosen.run.status == "queued":
        chosen.run = replace(chosen.run, status="running", started_at=now)
        put_first(inbox, chosen)


def stop(inbox: Inbox, run_id: str, *, rolls_back: bool) -> Run | None:
    """Ask a running run to stop, or take a queued one out. Returns None if it is neither."""
    open_run = inbox.agenda.find(run_id)
    if open_run is None:
        return None
    if open_run is not inbox.agenda.running:
        return inbox.end(open_run, "stopped")
    open_run.halt = "rollback" if rolls_back else open_run.halt or "stop"
    return open_run.run


def unschedule(inbox: Inbox, schedule_id: str) -> None:
    agenda = inbox.agenda
    for stored in [each for each in agenda.schedules if each.id == schedule_id]:
        agenda.schedules.remove(stored)
        agenda.garbage += 1


def put_first(inbox: Inbox, open_run: OpenRun) -> None:
    inbox.agenda.runs.remove(open_run)
    inbox.agenda.runs.insert(0, open_run)
