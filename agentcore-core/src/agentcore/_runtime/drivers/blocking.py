"""Drives a run for plain calls: it does the waiting that the kernel doesn't."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from agentcore._kernel import INLINE_LONE, INLINE_NONE, WAITING
from agentcore._runtime.run import Run
from agentcore._runtime.streams.stream import GRACE_SECONDS, LINGER_SECONDS, Stream
from agentcore.errors import JournalError

if TYPE_CHECKING:
    from agentcore._journal.log.writer import Log


def complete(run: Run) -> None:
    """Take an open run to its end, on this thread."""
    if run.graph.step_timeout:  # Only a worker can be left behind.
        run.machine.drive(INLINE_NONE, False, None)
    try:
        while (stop := run.machine.advance()) == WAITING:
            _check_interrupted(run)
            _wait(run)
    except BaseException as error:
        _stop(run, error)
        raise
    run.conclude(stop)


def follow(run: Run, stream: Stream) -> Iterator[Any]:
    """Yield an open run's chunks. No step starts before the consumer asks for more."""
    machine = run.machine
    pool = run.pool
    outbox = stream.outbox
    machine.drive(INLINE_NONE if stream.is_live() or run.graph.step_timeout else INLINE_LONE, False, outbox)
    stream.wake_with(pool.wake)
    log = run.root.journal.log  # One that is opened later is in memory, and has nothing to wait for.
    deliver = partial(_deliver_once_stored, run, log) if log else run.deliver
    try:
        try:
            while (stop := machine.advance()) <= WAITING:
                if stop == WAITING:
                    _check_interrupted(run)
                if stop == WAITING and not outbox:
                    _wait(run)
                elif stream.has_pause:
                    stream.clear_pause()
                    pool.wait_until_idle(LINGER_SECONDS)
                else:
                    yield from deliver(stream)
                    if not run.is_open:
                        return
            if run.is_at_saved_breakpoint(stop):  # A consumer that leaves before it has not been told of it.
                yield from deliver(stream)
                if not run.is_open:
                    return
        except BaseException as error:
            _stop(run, error)
            raise
        run.conclude(stop)
    except (GeneratorExit, KeyboardInterrupt, JournalError):  # What is left may not be stored.
        raise
    except BaseException:
        yield from stream.drain()
        raise
    yield from stream.drain()


def _deliver_once_stored(run: Run, log: Log, stream: Stream) -> Iterator[Any]:
    """The stream's chunks, once the storage has all that they tell of."""
    log.flush()
    return run.deliver(stream)


def _check_interrupted(run: Run) -> None:
    if (error := run.machine.error()) and not isinstance(error, Exception):
        raise error  # Ctrl-C came in a node, and must not wait for its siblings.


def _wait(run: Run) -> None:
    run.pool.start()
    run.pool.wait(run.seconds_left())
    if run.seconds_left() == 0 and run.machine.running():
        raise TimeoutError(run.step_timeout_message())


def _stop(run: Run, error: BaseException) -> None:
    try:
        run.machine.halt()
        if run.machine.running():
            run.pool.wait_until_idle(GRACE_SECONDS)
    finally:
        run.abort(error)
