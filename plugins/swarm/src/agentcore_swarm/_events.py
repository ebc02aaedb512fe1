"""Events: a node emits one into the graph's stream, and the caller's process runs the handlers."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from agentcore.errors import ThreadBusyError
from agentcore.runtime import Runtime

from ._errors import ValidationError
from ._middleware import call_and_await

EVENTS: Final = (
    "started",
    "resumed",
    "planned",
    "agent_started",
    "agent_finished",
    "superstep",
    "paused",
    "finished",
)
_EVENT_KEY = "swarm_event"
"""Marks an event in the graph's `custom` stream, which an agent may write to as well."""
_POLL_SECONDS = 0.02
_PATIENCE_SECONDS = 5.0
"""How long a new run may wait for a worker before a warning is logged."""
_log = logging.getLogger("agentcore")


@dataclass(frozen=True, slots=True)
class Event:
    """Something that has happened in a run, as a handler of `on` gets it. `data` depends on the `name`."""

    name: str
    run_id: str
    data: Mapping[str, Any]


EventHandler: TypeAlias = Callable[[Event], object]
"""What `on` takes: a function of an `Event`, sync or async."""


def emit_event(runtime: Runtime[Any], name: str, **data: Any) -> None:
    """Write an event to the graph's `custom` stream, from inside a node."""
    runtime.stream_writer({_EVENT_KEY: name, **data})


class Handlers:
    """The functions that `on` has registered, each for one event."""

    def __init__(self) -> None:
        self._handlers: list[tuple[str, EventHandler]] = []

    def add(self, event: str, handler: EventHandler) -> None:
        if event not in EVENTS:
            raise ValidationError(f"There is no event {event!r}. The events are {', '.join(EVENTS)}.")
        if not callable(handler):
            raise ValidationError(f"A handler is a function of an Event, not {handler!r}.")
        self._handlers.append((event, handler))

    async def notify(self, event: Event) -> None:
        """Call the event's handlers in the order that they were added, and log their errors."""
        handlers = [handler for name, handler in self._handlers if name == event.name]
        for handler in handlers:
            try:
                await call_and_await(handler, event)
            except Exception:  # Stopping the run for a handler's error could cut a payment off.
                _log.exception("A handler of the event %r raised.", event.name)

    async def follow(
        self, chunks: AsyncIterator[Any], first_event: Event, is_under_way: Callable[[], Awaitable[bool]]
    ) -> None:
        """Notify the handlers of each event in a graph's `custom` stream, until that ends.

        `first_event` comes before them, as soon as the run is stored, so that it waits for no worker.
        """
        has_output = asyncio.Event()
        first_notice = asyncio.ensure_future(self._notify_first(first_event, is_under_way, has_output))
        try:
            async for chunk in chunks:
                has_output.set()
                await first_notice
                is_event = isinstance(chunk, dict) and _EVENT_KEY in chunk
                if is_event and chunk[_EVENT_KEY] != "started":  # `first_event` stands for that one.
                    data = {key: value for key, value in chunk.items() if key != _EVENT_KEY}
                    await self.notify(Event(chunk[_EVENT_KEY], first_event.run_id, data))
        except ThreadBusyError:  # The run is under way, but for another caller.
            first_notice.cancel()
            raise
        finally:
            has_output.set()
            await asyncio.wait([first_notice])

    async def _notify_first(
        self, event: Event, is_under_way: Callable[[], Awaitable[bool]], has_output: asyncio.Event
    ) -> None:
        """Notify the handlers once the run is under way, and warn if no worker then begins it."""
        while True:
            had_output = has_output.is_set()  # Read first, as the run may be stored during the next line.
            if await is_under_way():  # Until then, a handler could not steer the run.
                break
            if had_output:
                return
            await _is_set_within(has_output, _POLL_SECONDS)
        await self.notify(event)
        if event.name == "started" and not await _is_set_within(has_output, _PATIENCE_SECONDS):
            _log.warning("The run %r is stored, and waits for a worker to begin it.", event.run_id)


async def _is_set_within(flag: asyncio.Event, seconds: float) -> bool:
    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(flag.wait(), seconds)
    return flag.is_set()
