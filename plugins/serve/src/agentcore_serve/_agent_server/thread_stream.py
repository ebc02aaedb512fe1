"""The route that follows every run of a thread, so that a page hears of one that it has not started."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from agentcore.runs import Run, RunnerClosedError

from .._caller import Caller
from .._served import Served
from .._site import Site
from .._threads import Thread
from . import directory
from .directory import Entry
from .encoder import START_ID, RunEncoder
from .requests import invalid, listed, unsupported
from .responses import Routes, frame, sent_together

POLL_SECONDS = 1.0
"""Another process may start the next run, so the thread is read again this often."""
_MODES = ("run_modes", "lifecycle")


class Position(NamedTuple):
    """How much of a thread a follower has had. An event's id spells it out."""

    started_at: float
    """Of the latest run that it has heard of."""
    event_id: str = ""
    """Of that run's latest event. Empty once the run is done."""

    def __str__(self) -> str:
        return f"{self.started_at!r}/{self.event_id}"

    def is_before_end_of(self, run: Run) -> bool:
        if run.started_at is None:
            return False
        return run.started_at > self.started_at or (run.started_at == self.started_at and bool(self.event_id))


async def join(site: Site, request: Request, caller: Caller) -> Response:
    modes = listed(request, "stream_mode") or ["run_modes"]
    if unknown := [mode for mode in modes if mode not in _MODES]:
        raise unsupported(f"the mode {unknown[0][:64]!r} for a thread", f"It has {' and '.join(_MODES)}.")
    entry = await directory.existing(site, caller, request.path_params["thread_id"])
    position = await _first_position(entry, request.headers.get("last-event-id"))
    location = f"/threads/{entry.thread.name}/stream?{urlencode({'stream_mode': modes}, doseq=True)}"
    return site.event_stream(caller, _frames(site, entry.thread, modes, position), {"location": location})


async def _first_position(entry: Entry, last_event_id: str | None) -> Position:
    """Where a follower begins: after its last event, at "-" with the first run, or with the open runs."""
    if not last_event_id:
        runs = await entry.served.runner.aruns(entry.thread.id) if entry.served else []
        return Position(max((run.started_at or 0 for run in runs if run.has_ended), default=0))
    if last_event_id in ("-", "-1"):
        return Position(0)
    started_at, _, event_id = last_event_id.partition("/")
    try:
        return Position(float(started_at), event_id)
    except ValueError:
        raise invalid("Last-Event-ID is not the id of an event of this stream.") from None


async def _frames(
    site: Site, thread: Thread, modes: Sequence[str], position: Position
) -> AsyncIterator[bytes]:
    """Follow the thread until it is deleted, or the server shuts down."""
    seen = None
    with suppress(RunnerClosedError):
        while entry := await directory.find(site, thread):
            if (served := entry.served) and entry.info != seen:  # A run changes the entry when it begins.
                seen = entry.info
                runs = await served.runner.aruns(thread.id)
                for run in sorted(filter(position.is_before_end_of, runs), key=_start_of):
                    after = position.event_id if run.started_at == position.started_at else None
                    async with aclosing(_run_frames(served, thread, run, modes, after)) as frames:
                        async for chunk in frames:
                            yield chunk
                    position = Position(_start_of(run))
            await asyncio.sleep(POLL_SECONDS)


async def _run_frames(
    served: Served, thread: Thread, run: Run, modes: Sequence[str], after: str | None
) -> AsyncGenerator[bytes, None]:
    started_at = _start_of(run)
    encoder = RunEncoder(served, thread, run)
    if after is None:
        yield sent_together([encoder.opening()], str(Position(started_at, START_ID)))
    async with aclosing(served.runner.afollow(run, after=after)) as events:
        async for event in events:
            if "run_modes" in modes and (frames := encoder.frames(event)):
                id = str(Position(started_at, event.id)) if encoder.can_be_rejoined else None
                yield sent_together(frames, id)
    done = frame("metadata", {"status": "run_done", "run_id": run.id})
    yield sent_together([done], str(Position(started_at)))


def _start_of(run: Run) -> float:
    return run.started_at or 0


ROUTES: Routes = [("GET", "/threads/{thread_id}/stream", join)]
