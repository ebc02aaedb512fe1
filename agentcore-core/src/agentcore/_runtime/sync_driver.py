"""Drives a run for plain calls: it does the waiting that the kernel doesn't."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentcore._kernel import INLINE_LONE, INLINE_NONE, WAITING
from agentcore._runtime.run import Run
from agentcore._runtime.streams import GRACE_SECONDS, LINGER_SECONDS, Stream


def complete(run: Run) -> None:
    """Take an open run to its end, on this thread."""
    if run.handover:
        run.handover.complete()
        return
    if run.graph.step_timeout:  # Only a worker can be left behind.
        run.machine.drive(INLINE_NONE, False, None)
    try:
        while (stop := _advance(run)) == WAITING:
            _wait(run)
    except BaseException as error:
        _stop(run, error)
        raise
    run.conclude(stop)


def follow(run: Run, stream: Stream) -> Iterator[Any]:
    """Yield an open run's chunks. In this process, no step starts before the consumer asks for more."""
    return run.handover.follow() if run.handover else _follow(run, stream)


def _follow(run: Run, stream: Stream) -> Iterator[Any]:
    outbox, crew = stream.outbox, run.crew
    run.machine.drive(
        INLINE_NONE if stream.is_live() or run.graph.step_timeout else INLINE_LONE, False, outbox
    )
    stream.wake = crew.wake
    try:
        try:
            while (stop := _advance(run)) <= WAITING:
                if stop == WAITING and not outbox:
                    _wait(run)
                elif stream.take_pause():
                    crew.wait_until_idle(LINGER_SECONDS)
                elif not (yield from stream.deliver(run)):
                    return
        except BaseException as error:
            _stop(run, error)
            raise
        run.conclude(stop)
    except (GeneratorExit, KeyboardInterrupt):
        raise
    except BaseException:
        yield from stream.drain()
        raise
    yield from stream.drain()


def _advance(run: Run) -> int:
    stop = run.machine.advance()
    if stop == WAITING and (error := run.machine.error()) and not isinstance(error, Exception):
        raise error  # Ctrl-C came in a node, and must not wait for its siblings.
    return stop


def _wait(run: Run) -> None:
    run.crew.start()
    run.crew.wait(run.seconds_left())
    if run.seconds_left() == 0 and run.machine.running():
        raise TimeoutError(run.step_timeout_message())


def _stop(run: Run, error: BaseException) -> None:
    try:
        run.machine.halt()
        if run.machine.running():
            run.crew.wait_until_idle(GRACE_SECONDS)
    finally:
        run.abort(error)
