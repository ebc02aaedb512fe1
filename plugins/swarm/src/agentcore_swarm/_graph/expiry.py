"""Times out a pause inside an agent's turn, also for an answer that goes straight to the graph.

A turn keeps a series of effects: the time at which it paused, and at each start whether that was too long
ago. So a pause that was lifted in time stays lifted, after a crash and in a replay.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any, Final

from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import NotRecorded
from agentcore.runtime import Runtime

from .._state import run_id_in

_KEY: Final = "pause timeout"


def note_pause(runtime: Runtime[Any]) -> None:
    """Record that the turn pauses now. `has_expired` must have been asked at its start."""
    runtime.effect(_KEY, _now, safe_to_repeat=True)


async def has_expired(saver: BaseCheckpointSaver, runtime: Runtime[Any]) -> bool:
    """Return whether the turn that starts now was paused for longer than its run allows."""
    # The series' latest entry: the time of a pause, or a start's verdict on whether it came too late.
    last: datetime | bool | None = None
    is_judged = False

    async def judge() -> datetime | bool:
        nonlocal is_judged
        is_judged = True
        if last is False:
            return False
        if type(saver) is InMemorySaver:  # It never waits, and so a superstep's agents start in order.
            return _is_overdue(saver, run_id_in(runtime), last)
        return await asyncio.to_thread(_is_overdue, saver, run_id_in(runtime), last)

    # Read through the recorded entries, until `judge` runs and adds the one for this start.
    with suppress(NotRecorded):  # A replay has come to the end of the series.
        while not is_judged and last is not True:
            last = await runtime.aeffect(_KEY, judge, safe_to_repeat=True)
    return last is True


def _is_overdue(saver: BaseCheckpointSaver, run_id: str, paused_at: object) -> bool:
    """Return whether a pause that began at this time has outlasted the run's timeout."""
    if saver.last_record(run_id) is None:
        return False
    thread = saver.read_thread(run_id)
    seconds = thread.values.get("pause_timeout_seconds")
    if paused_at is None and thread.answers:  # A stored pause without its time counts from its superstep.
        paused_at = datetime.fromisoformat(thread.created_at)
    if seconds is None or not isinstance(paused_at, datetime):
        return False
    return _now() > paused_at + timedelta(seconds=seconds)


def _now() -> datetime:
    return datetime.now(timezone.utc)
