"""Serves threads: takes each one's next run under its inbox's lock, does it, and records how it ended."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine
from contextvars import Context
from dataclasses import dataclass, replace
from typing import Any

from agentcore._journal.log.records import ThreadInfo
from agentcore._journal.log.storage import Head
from agentcore._runs.events.following import Followers
from agentcore._runs.events.relay import relay
from agentcore._runs.events.types import RunEnd
from agentcore._runs.inbox import rules, timers
from agentcore._runs.inbox.entries import EndedRun, InboxAgenda, OpenRun
from agentcore._runs.inbox.store import Inbox, Inboxes
from agentcore._runs.records import Run, RunLimitError, Schedule
from agentcore._runs.serving.alarms import Alarms
from agentcore._runs.serving.attempts import Attempt, Ended, Unfinished, logger
from agentcore._runs.serving.inbox_index import InboxIndex
from agentcore._runs.serving.origins import RunOrigin
from agentcore._runs.serving.outcomes import KeptSecrets, record_outcome
from agentcore._runs.serving.presence import Presence
from agentcore._runs.targets.execution import Execution, Secrets
from agentcore._runs.targets.target import Target
from agentcore.errors import JournalError, ThreadOwnerError

_FIRST_PAUSE_SECONDS = 0.01
_MAX_PAUSE_SECONDS = 1.0


@dataclass(slots=True, eq=False)
class Lease:
    """This process's spell of serving one thread. It lasts until nothing more is due there."""

    thread: str
    attempt: Attempt | None = None
    sequence: int = 0
    """Of the inbox's last record that it has acted on."""
    retries: int = 0


class Server:
    """The runs of one Runner, on one event loop."""

    def __init__(self, target: Target, max_running: int, origin: RunOrigin | None = None) -> None:
        """With `max_running` at 0, it only stores runs, for others to do."""
        self.target = target
        self.max_running = max_running
        self.origin = origin
        self.index = InboxIndex(target.saver, target.names, origin.name if origin else None)
        self.inboxes = Inboxes(target.saver, self._note_change)
        self.followers = Followers(target, self.inboxes)
        self.presence = Presence(target.saver)
        self.alarms = Alarms(target.graph)
        self.leases: dict[str, Lease] = {}
        self.tasks: set[asyncio.Task[None]] = set()
        self.secrets: KeptSecrets = {}

    @property
    def has_room(self) -> bool:
        return len(self.leases) < self.max_running

    def is_running(self, thread: str) -> bool:
        lease = self.leases.get(thread)
        return lease is not None and lease.attempt is not None

    async def accept(
        self, new: OpenRun, encoded_request: bytes, secrets: Secrets | None, *, may_exist: bool
    ) -> Run:
        """Store a run, and begin it if its thread is free. With `may_exist`, one with its id comes first."""
        thread = new.run.thread
        lease = None
        try:
            async with self.inboxes.change(thread) as inbox:
                head = await self.inboxes.head(thread)
                rules.claim(inbox, self.target.names, new.run.user, head.info)
                if may_exist and (existing := await self._existing(inbox, new.run)):
                    return existing
                rules.check_room(inbox, is_decision=new.is_decision)
                new.run = replace(new.run, user=inbox.user)
                rules.enqueue(inbox, new, time.time())
                inbox.add_request(new.run.id, encoded_request)
                if secrets:
                    new.home = self.presence.id
                    self.secrets[thread, new.run.id] = (new.run, secrets)
                if thread not in self.leases and self.has_room:
                    lease = self.leases[thread] = Lease(thread)
                    await self._take(lease, inbox, head, at_hand={new.run.id: encoded_request})
                await self.alarms.set(inbox)
        except BaseException:
            if lease:  # If the run was stored after all, the poller finds it.
                self._end_lease(lease)
            raise
        if lease and lease.attempt:
            self._spawn(self._serve(lease))
        elif current := self.leases.get(thread):
            self.apply_agenda(current, inbox.agenda)
        return new.run

    async def stop(self, run: Run, *, rolls_back: bool) -> Run | None:
        """Ask a running run to stop, or take a queued one out. Returns None if it is neither."""
        async with self.inboxes.change(run.thread) as inbox:
            is_own = inbox.name in self.target.names
            if not (is_own and (stopped := rules.stop(inbox, run.id, rolls_back=rolls_back))):
                return None
        run = stopped
        if lease := self.leases.get(run.thread):
            self.apply_agenda(lease, inbox.agenda)
        if run.has_ended:
            await self._erase_unchecked_input(run.thread)
            self._publish_end(RunEnd(run=run))
            await self.alarms.review(run.thread)
        return run

    def attend(self, thread: str) -> None:
        """Look at a thread's inbox, and serve it if it has anything due."""
        if thread not in self.leases:
            lease = self.leases[thread] = Lease(thread)
            self._spawn(self._serve(lease))

    def apply_agenda(self, lease: Lease, agenda: InboxAgenda) -> None:
        """Pass on what the agenda asks of the lease's run."""
        execution = lease.attempt.execution if lease.attempt else None
        stored = execution and agenda.find(execution.run.id)
        if not (execution and stored):
            return
        execution.is_steered = not stored.is_decision and agenda.steering(time.time()) is not None
        if stored.halt:
            execution.open_run.halt = stored.halt
            execution.switch.request()
        if stored.is_watched and not execution.feed.is_relayed:
            execution.feed.is_relayed = True
            self._spawn(relay(self.target.saver, execution.run, execution.feed))

    async def _serve(self, lease: Lease) -> None:
        try:
            if lease.attempt is None:
                await self._hand_in(lease, None)
            while lease.attempt:
                outcome = await lease.attempt.outcome()
                if isinstance(outcome, Unfinished) and outcome.cause != "shutdown":
                    await self._back_off(lease)
                else:
                    lease.retries = 0
                await self._hand_in(lease, outcome)
                if lease.attempt is None and self.index.is_open(lease.thread):
                    await self.alarms.review(lease.thread)
        finally:
            self._end_lease(lease)

    async def _hand_in(self, lease: Lease, outcome: Ended | Unfinished | None) -> None:
        """Record how the lease's attempt went, and take the next. It waits for a storage that is away."""
        finished = lease.attempt
        while True:
            try:
                async with self.inboxes.change(lease.thread) as inbox:
                    ended = None
                    if finished and outcome:
                        ended = record_outcome(inbox, finished, outcome, self.presence.id, self.secrets)
                    await self._take(lease, inbox, None, at_hand={})
                break
            except JournalError as error:
                logger.warning("The inbox of thread %r cannot be used now: %s", lease.thread, error)
                if lease.attempt and lease.attempt is not finished:
                    lease.attempt.execution.feed.close(None)
                lease.attempt = finished
                if not self.max_running or self.leases.setdefault(lease.thread, lease) is not lease:
                    raise
                await self._back_off(lease)
        if ended:
            await self._erase_unchecked_input(lease.thread)
        if finished:
            await self._tell_followers(finished.execution, outcome, ended, lease)
        for schedule in timers.due_schedules(inbox):
            if self.origin is None or schedule.origin == self.origin.name:
                await self._tick(schedule)

    async def _erase_unchecked_input(self, thread: str) -> None:
        """Erase the inputs of ended runs now, if a check may have kept a part of one out of the thread."""
        if self.target.checks_input:
            await self.inboxes.tidy(thread)

    async def _take(self, lease: Lease, inbox: Inbox, head: Head | None, at_hand: dict[str, bytes]) -> None:
        """Give the lease the thread's next run, or end the lease."""
        chosen = await self._choose(inbox, head)
        if chosen is None:
            lease.attempt = None
            self._end_lease(lease)  # Now, so that whoever changes the inbox next begins another.
            return
        open_run, head = chosen
        run = open_run.run
        feed = self.followers.feed(run)
        feed.expect()
        execution = self.target.execution(open_run, head, feed)
        execution.is_retry = lease.retries > 0
        _, secrets = self.secrets.get((run.thread, run.id), (None, None))
        lease.attempt = Attempt(
            self.target, self.inboxes, execution, at_hand.get(run.id), secrets, self.origin
        )
        self.apply_agenda(lease, inbox.agenda)

    async def _choose(self, inbox: Inbox, head: Head | None) -> tuple[OpenRun, Head] | None:
        """Mark the inbox as served from here, if it has a run for this process to do."""
        agenda = inbox.agenda
        own_id = self.presence.id
        if not agenda.runs or inbox.name not in self.target.names:
            return None
        if agenda.server not in ("", own_id):
            if await self.presence.is_alive(agenda.server):
                return None
            if agenda.running:
                agenda.running.crashes += 1
        agenda.server = ""
        if not self.max_running:
            return None
        head = head or await self.inboxes.head(inbox.thread)
        now = time.time()
        chosen = rules.next_run(inbox, is_paused=_is_paused(head), now=now)
        if chosen is None or (self.origin and not self.origin.has_work_in(agenda, now)):
            return None
        if chosen.home not in ("", own_id) and await self.presence.is_alive(chosen.home):
            agenda.server = chosen.home
            return None
        agenda.server = own_id
        rules.begin(inbox, chosen, now)
        return chosen, head

    async def _tell_followers(
        self, execution: Execution, outcome: Ended | Unfinished | None, run: Run | None, lease: Lease
    ) -> None:
        if run is None or not isinstance(outcome, Ended):
            is_retried = lease.attempt and lease.attempt.execution.feed is execution.feed
            if not is_retried:
                execution.feed.close(None)
        elif result := outcome.result:
            self._publish_end(RunEnd(run=run, output=result.output, interrupts=result.interrupts))
        else:
            try:
                self._publish_end(await self.target.stored_end(EndedRun(run, outcome.last_checkpoint)))
            except Exception:  # Each follower then reads it, and gets the error.
                execution.feed.close(None)

    def _publish_end(self, end: RunEnd) -> None:
        self.secrets.pop((end.run.thread, end.run.id), None)
        feed = self.followers.feed(end.run)
        feed.close(end)
        self.followers.keep(feed)

    async def _tick(self, schedule: Schedule) -> None:
        """Start the run of a schedule's tick, and move the schedule on.

        The run's id derives from the tick, so it is the same run after a crash, or on another server.
        """
        try:
            encoded_request = await self.inboxes.request(schedule.thread, schedule.id)
            try:
                if tick := timers.run_of_tick(schedule, await self.inboxes.agenda(schedule.thread)):
                    await self.accept(tick, encoded_request, None, may_exist=True)
            except (RunLimitError, ThreadOwnerError) as error:
                logger.warning("A tick of schedule %s is skipped: %s", schedule.id, error)
            async with self.inboxes.change(schedule.thread) as inbox:
                timers.advance(inbox, schedule)
        except Exception as error:  # The schedule is still due, so the poller comes back to it.
            logger.warning("A tick of schedule %s is late: %s", schedule.id, error)

    async def _existing(self, inbox: Inbox, run: Run) -> Run | None:
        if open_run := inbox.agenda.find(run.id):
            return open_run.run
        if not inbox.is_new and (ended := await self.inboxes.ended(run.thread, run.id)):
            return ended.run
        self.followers.forget(run)
        return None

    def _note_change(self, thread: str, info: ThreadInfo) -> None:
        self.index.note(thread, info)
        if lease := self.leases.get(thread):
            lease.sequence = info.sequence  # Whoever has made the change applies it to the lease.

    def _end_lease(self, lease: Lease) -> None:
        if self.leases.get(lease.thread) is lease:
            del self.leases[lease.thread]
        if lease.attempt and lease.attempt.execution.feed.is_live:
            lease.attempt.execution.feed.close(None)

    async def _back_off(self, lease: Lease) -> None:
        await asyncio.sleep(min(_FIRST_PAUSE_SECONDS * 2 ** min(lease.retries, 10), _MAX_PAUSE_SECONDS))
        lease.retries += 1

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        # In an empty context: a run that a tool has started must not be taken for that tool's subgraph.
        task = Context().run(asyncio.ensure_future, work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)


def _is_paused(head: Head) -> bool:
    return head.info is not None and head.info.status == "paused"
