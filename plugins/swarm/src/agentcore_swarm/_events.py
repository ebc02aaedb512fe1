"""Events: a node announces one in the graph's stream, and the caller tells its handlers."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from agentcore.errors import ThreadBusyError
from agentcore.runtime import Runtime

from ._errors import ValidationError
from ._middleware import called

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
_log = logging.getLogger("agentcore")


@dataclass(frozen=True, slots=True)
class Event:
    """What a handler of `on` gets."""

    name: str
    run_id: str
    data: Mapping[str, Any]


EventHandler: TypeAlias = Callable[[Event], object]
"""What `on` takes: a function of an `Event`, sync or async."""


def announce(runtime: Runtime[Any], name: str, **data: Any) -> None:
    runtime.stream_writer({_EVENT_KEY: name, **data})


class Handlers:
    def __init__(self) -> None:
        self._handlers: list[tuple[str, EventHandler]] = []

    def add(self, event: str, handler: EventHandler) -> None:
        if event not in EVENTS:
            raise ValidationError(f"There is no event {event!r}. The events are {', '.join(EVENTS)}.")
        if not callable(handler):
            raise ValidationError(f"A handler is a function of an Event, not {handler!r}.")
        self._handlers.append((event, handler))

    async def notify(self, event: Event) -> None:
        for handler in [handler for name, handler in self._handlers if name == event.name]:
            try:
                await called(handler, event)
            except Exception:  # Stopping the run for a watcher's fault could cut a payment off.
                _log.exception("A handler of the event %r raised.", event.name)

    async def follow(
        self, chunks: AsyncIterator[Any], first: Event, is_under_way: Callable[[], bool]
    ) -> None:
        """Tell the stream's events, and before them `first`, which waits for no worker."""
        heard = asyncio.Event()
        introducing = asyncio.ensure_future(self._introduce(first, is_under_way, heard))
        try:
            async for chunk in chunks:
                heard.set()
                await introducing
                if isinstance(chunk, dict) and chunk.get(_EVENT_KEY, "started") != "started":
                    data = {key: value for key, value in chunk.items() if key != _EVENT_KEY}
                    await self.notify(Event(chunk[_EVENT_KEY], first.run_id, data))
        except ThreadBusyError:  # It is under way, but for another caller.
            introducing.cancel()
            raise
        finally:
            heard.set()
            await asyncio.wait([introducing])

    async def _introduce(self, first: Event, is_under_way: Callable[[], bool], heard: asyncio.Event) -> None:
        while not is_under_way():  # Until then, a handler could not steer the run.
            if heard.is_set():
                return
            await _is_set_within(heard, _POLL_SECONDS)
        await self.notify(first)
        if first.name == "started" and not await _is_set_within(heard, _PATIENCE_SECONDS):
            _log.warning("The run %r is stored, and waits for a worker to begin it.", first.run_id)


async def _is_set_within(flag: asyncio.Event, seconds: float) -> bool:
    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(flag.wait(), seconds)
    return flag.is_set()
