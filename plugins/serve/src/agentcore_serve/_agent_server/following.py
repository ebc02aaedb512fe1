"""The responses that last as long as a run: its stream, and its result."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import quote, urlencode

from starlette.responses import Response

from agentcore import Reply
from agentcore.runs import Run, RunnerClosedError, RunNotFoundError

from .._caller import Caller
from .._decisions import check_may_stop
from .._failures import Failure, failure_from
from .._held_runs import wait_until_begun
from .._served import Served
from .._site import Site
from .._threads import Thread
from .._values import plain
from .encoder import START_ID, RunEncoder
from .requests import invalid
from .responses import error_json, frame, sent_together, to_json
from .values import interrupts_json


def run_path(thread: Thread, run: Run) -> str:
    """Where a run is, from the API's root. The clients put their own base URL in front."""
    return f"/threads/{thread.name}/runs/{quote(run.id, safe='')}"


def stream_response(
    site: Site,
    served: Served,
    caller: Caller,
    thread: Thread,
    run: Run,
    *,
    cancels: bool,
    modes: Sequence[str] = (),
    after: str | None = None,
) -> Response:
    """Stream a run, from its start or after an event. If it `cancels`, a client that leaves stops the run."""
    path = run_path(thread, run)
    query = "?" + urlencode({"stream_mode": modes}, doseq=True) if modes else ""
    frames = _frames(RunEncoder(served, thread, run, modes), served, run, after)
    headers = {"content-location": path, "location": f"{path}/stream{query}"}
    return site.event_stream(caller, _cancelling(site, served, run, frames) if cancels else frames, headers)


def result_response(
    site: Site, served: Served, caller: Caller, thread: Thread, run: Run, *, cancels: bool
) -> Response:
    """Respond with a run's result. The headers go at once, so that a client which is cut off can rejoin."""
    path = run_path(thread, run)
    body = _result(served, run)
    headers = {"content-type": "application/json", "content-location": path, "location": f"{path}/join"}
    return site.event_stream(
        caller, _cancelling(site, served, run, body) if cancels else body, headers, heartbeat=b"\n"
    )


async def _frames(
    encoder: RunEncoder, served: Served, run: Run, after: str | None
) -> AsyncGenerator[bytes, None]:
    if after is None:
        yield sent_together([encoder.opening()], START_ID)
    try:
        await wait_until_begun(served, run)
        async with aclosing(served.runner.afollow(run, after=after)) as events:
            async for event in events:
                if frames := encoder.frames(event):
                    yield sent_together(frames, event.id if encoder.can_be_rejoined else None)
    except RunnerClosedError:
        return  # The client finds that the run goes on, and rejoins it at the next server.
    except Exception as error:
        is_unknown_id = type(error) is ValueError and after is not None
        failure = (
            invalid("Last-Event-ID is not the id of an event.") if is_unknown_id else failure_from(error)
        )
        yield sent_together([frame("error", error_json(failure))], None)


async def _result(served: Served, run: Run) -> AsyncGenerator[bytes, None]:
    try:
        await wait_until_begun(served, run)
        result = _output_json(await served.runner.aresult(run))
    except Exception as error:
        result = {"__error__": error_json(failure_from(error))}
    yield to_json(result).encode()


def _output_json(output: Any) -> Any:
    if not isinstance(output, Reply):
        return {} if output is None else plain(output)
    values = {"messages": plain(output.history)}
    questions = interrupts_json(output.interrupts, output.pending)
    return values | {"__interrupt__": questions} if questions else values


async def _cancelling(
    site: Site, served: Served, run: Run, chunks: AsyncGenerator[bytes, None]
) -> AsyncIterator[bytes]:
    """Pass a response's chunks on, and stop the run if the client leaves before the last."""
    has_left = True
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
        has_left = False
    finally:
        if has_left and not site.is_draining:
            with suppress(RunNotFoundError, Failure):
                check_may_stop(run)
                await served.runner.astop(run)
