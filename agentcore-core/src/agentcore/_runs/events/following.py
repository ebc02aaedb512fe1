"""Follows a run: from its feed, if this process has one that reaches back far enough, or else the journal."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from agentcore._journal.log.queues import iterate_off_loop, off_loop
from agentcore._runs.events.builder import END_ID, EventBuilder, Position
from agentcore._runs.events.feed import Feed
from agentcore._runs.events.relay import RELAY_SECONDS, RelayReader
from agentcore._runs.events.stored import StoredRun
from agentcore._runs.events.types import RunEnd, RunEvent
from agentcore._runs.inbox.entries import EndedRun
from agentcore._runs.records import Run, RunnerClosedError, RunNotFoundError

if TYPE_CHECKING:
    from agentcore._runs.inbox.store import Inboxes
    from agentcore._runs.targets.target import Target

_FIRST_POLL_SECONDS = 0.02
_MAX_POLL_SECONDS = 0.5
_KEPT_SECONDS = 30.0
_MAX_KEPT = 256


class Followers:
    """The feeds of one Runner, and the reading of runs for those who follow them."""

    def __init__(self, target: Target, inboxes: Inboxes) -> None:
        self._target = target
        self._inboxes = inboxes
        self._feeds: WeakValueDictionary[tuple[str, str], Feed] = WeakValueDictionary()
        self._kept: dict[Feed, float] = {}
        """The feeds of runs that have just ended, for a follower that comes a moment late."""
        self._is_closed = False

    def feed(self, run: Run) -> Feed:
        """The run's feed, which lasts while anyone has it."""
        key = (run.thread, run.id)
        feed = self._feeds.get(key)
        if feed is None:
            feed = self._feeds[key] = Feed()
        return feed

    def keep(self, feed: Feed) -> None:
        self._kept[feed] = time.monotonic() + _KEPT_SECONDS
        self.drop_old_feeds()

    def drop_old_feeds(self) -> None:
        now = time.monotonic()
        while self._kept:
            oldest = next(iter(self._kept))
            if len(self._kept) <= _MAX_KEPT and self._kept[oldest] > now:
                return
            del self._kept[oldest]

    def forget(self, run: Run) -> None:
        """Drop the feed of an earlier run with this id, whose thread has been deleted since."""
        if (feed := self._feeds.get((run.thread, run.id))) and feed.end:
            del self._feeds[run.thread, run.id]

    def close(self) -> None:
        """End the following of all runs that have not ended."""
        self._is_closed = True
        self._kept.clear()
        for feed in list(self._feeds.values()):
            feed.wake()

    async def find(self, thread: str, run_id: str) -> Run | EndedRun | None:
        """A run as its inbox has it. The agenda comes first, since a run only ever leaves that."""
        if open_run := (await self._inboxes.agenda(thread)).find(run_id):
            return open_run.run
        return await self._inboxes.ended(thread, run_id)

    async def events(self, run: Run, after: str | None) -> AsyncGenerator[RunEvent, None]:
        if after == END_ID:
            return
        position = Position() if after is None else Position.after(after)
        builder = EventBuilder(position, is_agent=self._target.is_agent)
        feed = self.feed(run)
        pause = _FIRST_POLL_SECONDS
        relayed = None
        end = None
        while end is None:
            await feed.begun()
            if (number := feed.start_after(builder.position.ordinal)) is not None:
                builder.enter_feed(has_missed_items=number < feed.first)
                number = max(number, feed.first)
                while feed.first <= number < feed.count or (number == feed.count and feed.is_live):
                    items = feed.since(number)
                    number = feed.count
                    for event in builder.tell(items):
                        yield event
                    if number == feed.count and feed.is_live:
                        self._check_open()
                        await feed.changed()
                if number == feed.count and (end := feed.end):
                    break
            found = await self._require(run)
            await feed.begun()
            if feed.start_after(builder.position.ordinal) is not None:
                continue  # It has begun here meanwhile, and only the feed has its pieces.
            if isinstance(found, Run) and found.status == "running" and relayed is None and not feed.is_live:
                await self._ask_for_relay(run)
                relayed = RelayReader(self._target.saver, run)
            async for event in self._stored_events(found, builder, relayed):
                pause = RELAY_SECONDS
                yield event
            if isinstance(found, EndedRun):
                end = feed.end or await self._target.stored_end(found)
            elif feed.start_after(builder.position.ordinal) is None:
                self._check_open()
                await feed.changed(pause)
                pause = min(1.5 * pause, _MAX_POLL_SECONDS)
        for event in builder.tell_end(end):
            yield event

    async def end(self, run: Run) -> RunEnd:
        """Wait for a run's end, without reading its steps."""
        feed = self.feed(run)
        pause = _FIRST_POLL_SECONDS
        while feed.end is None:
            if not feed.is_live and isinstance(found := await self._require(run), EndedRun):
                return feed.end or await self._target.stored_end(found)
            if feed.end is None:
                self._check_open()
                await feed.changed(None if feed.is_live else pause)
                pause = min(1.5 * pause, _MAX_POLL_SECONDS)
        return feed.end

    async def _stored_events(
        self, found: Run | EndedRun, builder: EventBuilder, relayed: RelayReader | None
    ) -> AsyncIterator[RunEvent]:
        """The events of the steps that the follower lacks, and of what is relayed before and after each."""
        if isinstance(found, Run) and found.status == "queued":
            return
        saver = self._target.saver
        graph = self._target.graph
        stored = StoredRun(graph, *found) if isinstance(found, EndedRun) else StoredRun(graph, found)

        async def relayed_events() -> Iterable[RunEvent]:
            if relayed is None:
                return ()
            ordinal = builder.position.ordinal
            if not relayed.is_within(ordinal):
                builder.enter_feed(has_missed_items=False)
            return builder.tell(await off_loop(saver, relayed.read, ordinal))

        after = builder.position.ordinal
        async for step in iterate_off_loop(saver, lambda: stored.steps(after)):
            for event in await relayed_events():
                yield event
            builder.enter_feed(has_missed_items=False)
            for event in builder.tell([step]):
                yield event
        for event in await relayed_events():
            yield event

    async def _ask_for_relay(self, run: Run) -> None:
        async with self._inboxes.change(run.thread) as inbox:
            if open_run := inbox.agenda.find(run.id):
                open_run.is_watched = True

    async def _require(self, run: Run) -> Run | EndedRun:
        found = await self.find(run.thread, run.id)
        if found is None:
            raise RunNotFoundError(f"Thread {run.thread!r} has no run {run.id!r}. It may have been deleted.")
        return found

    def _check_open(self) -> None:
        if self._is_closed:
            raise RunnerClosedError("The Runner has closed before the run's end. Follow it with another.")
