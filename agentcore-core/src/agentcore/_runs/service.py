"""Where a Runner's callers are answered. All of this runs on the Runner's event loop."""

from __future__ import annotations

import asyncio
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, cast

from agentcore._agent.turn.inputs import TurnOptions, user_from
from agentcore._journal.log.inboxes import OPEN
from agentcore._journal.log.queues import off_loop
from agentcore._runs.cron import next_tick
from agentcore._runs.inbox import rules
from agentcore._runs.inbox.entries import EndedRun, OpenRun, decode_request, encode_request
from agentcore._runs.inbox.store import Summary
from agentcore._runs.options import checked_details, checked_if_busy, checked_run_id, time_from
from agentcore._runs.records import ORIGIN, Run, RunNotFoundError, Schedule
from agentcore._runs.serving.limits import UserLimit
from agentcore._runs.serving.origins import RunOrigin
from agentcore._runs.serving.poller import Poller
from agentcore._runs.serving.server import Server
from agentcore._runs.targets.target import Submission, Target


class Service:
    """A Runner's state on one event loop. Await `ready` before anything else."""

    def __init__(
        self,
        target: Target,
        max_running: int,
        max_runs: int | None,
        max_schedules: int | None,
        origin: RunOrigin | None,
    ) -> None:
        self._target = target
        self._server = server = Server(target, max_running, origin)
        self._mark = {ORIGIN: origin.name} if origin else {}
        self._inboxes = server.inboxes
        self.followers = server.followers
        self._poller = Poller(server) if max_running else None
        self._starting: asyncio.Future[None] | None = None
        index = server.index if max_running and not origin else None
        where = (target.saver, target.names, server.inboxes, index)
        self._run_limit = UserLimit("runs", max_runs, *where)
        self._schedule_limit = UserLimit("schedules", max_schedules, *where)

    async def ready(self) -> None:
        if self._poller is None:
            return
        starting = self._starting
        if starting is None or (starting.done() and (starting.cancelled() or starting.exception())):
            starting = self._starting = asyncio.ensure_future(self._poller.start())
        if not starting.done():
            await asyncio.shield(starting)

    async def drain(self, seconds: float) -> None:
        if self._poller:
            await self._poller.drain(seconds)
        self.followers.close()

    def abandon(self) -> None:
        """Give up its place among the servers, since its event loop has ended. This blocks."""
        self._server.presence.withdraw()

    async def start(self, input: Any, given: Mapping[str, Any]) -> Run:
        options = dict(given)
        if_busy = checked_if_busy(options.pop("if_busy", "queue"))
        run_id = options.pop("run_id", None)
        at = options.pop("at", None)
        delay = options.pop("delay", None)
        if at is not None and (delay is not None or not isinstance(at, datetime)):
            raise ValueError("Give either at=, a datetime, or delay=, in seconds or as a timedelta.")
        details = checked_details(options.pop("details", None)) | self._mark
        thread, user, submission = self._check(input, options)
        if submission.secrets and self._poller is None:
            raise ValueError(
                "A Runner with serve=False cannot pass on a context, or a config that may hold a key, since "
                "those are never stored. Use context_for, or keep_config=True."
            )
        now = time.time()
        due_at = max(time_from(at or delay), now) if at or delay else now
        run = Run(
            id=str(uuid.uuid4()) if run_id is None else checked_run_id(run_id),
            thread=thread,
            name=self._target.names[0],
            user=user,
            status="queued",
            if_busy=if_busy,
            created_at=now,
            due_at=due_at,
            details=details,
        )
        waits_for_resume = submission.is_unprompted or (due_at > now and not submission.is_answer)
        new = OpenRun(run, waits_for_resume=waits_for_resume, is_decision=submission.is_decision)
        encoded = encode_request(submission.request)
        async with self._run_limit.one_more(None if new.is_decision else user):
            return await self._server.accept(new, encoded, submission.secrets, may_exist=run_id is not None)

    async def result(self, run: Run, timeout: float | None) -> Any:
        try:
            return await asyncio.wait_for(self._output(run), timeout)
        except asyncio.TimeoutError as error:
            if error.args:  # It is the run's own.
                raise
            raise TimeoutError(f"Run {run.id!r} has not ended within {timeout} s. It goes on.") from None

    async def stop(self, run: Run, *, rolls_back: bool) -> Run:
        return await self._server.stop(run, rolls_back=rolls_back) or await self.get(run.thread, run.id)

    async def get(self, thread: str, run_id: str) -> Run:
        found = await self.followers.find(thread, run_id)
        run = found.run if isinstance(found, EndedRun) else found
        if run is None or not self._is_own(run):
            raise RunNotFoundError(f"Thread {thread!r} has no run {run_id!r}.")
        return run

    async def runs(self, thread: str) -> list[Run]:
        return list(filter(self._is_own, await self._inboxes.runs(thread)))

    async def open_runs(self, thread: str) -> list[Run]:
        return [each.run for each in (await self._inboxes.agenda(thread)).runs if self._is_own(each.run)]

    async def input_of(self, run: Run) -> Any:
        stored = await self._inboxes.find_request(run.thread, run.id) if self._is_own(run) else None
        if stored is None:
            raise RunNotFoundError(f"Thread {run.thread!r} has no input of a run {run.id!r}.")
        return decode_request(stored).input

    async def schedule(self, input: Any, cron: str, given: Mapping[str, Any]) -> Schedule:
        options = dict(given)
        timezone = options.pop("timezone", "UTC")
        last_moment = options.pop("until", None)
        until = None if last_moment is None else time_from(last_moment)
        new_threads = bool(options.pop("new_threads", False))
        details = checked_details(options.pop("details", None)) | self._mark
        thread, user, submission = self._check(input, options)
        if submission.secrets:
            raise ValueError(
                "A schedule outlives this process, and a context, or a config that may hold a key, is never "
                "stored. Use context_for, or keep_config=True."
            )
        if options.get("request_id") or getattr(input, "id", None):
            raise ValueError("Each tick needs a message of its own, so a scheduled message can have no id.")
        now = time.time()
        next_at = next_tick(cron, timezone, now)
        if next_at is None or (until is not None and next_at > until):
            raise ValueError(f"The schedule {cron!r} would have no tick. Check its days, and until=.")
        schedule = Schedule(
            id=str(uuid.uuid4()),
            thread=thread,
            name=self._target.names[0],
            user=user,
            cron=cron,
            timezone=timezone,
            new_threads=new_threads,
            created_at=now,
            next_at=next_at,
            until=until,
            details=details,
        )
        encoded = encode_request(submission.request)
        async with self._schedule_limit.one_more(user), self._inboxes.change(thread) as inbox:
            rules.claim(inbox, self._target.names, user, (await self._inboxes.head(thread)).info)
            rules.check_room(inbox)
            schedule = replace(schedule, user=inbox.user)
            inbox.agenda.schedules.append(schedule)
            inbox.add_request(schedule.id, encoded)
            await self._server.alarms.set(inbox)
        return schedule

    async def schedules(self, thread: str | None, user: str | None) -> list[Schedule]:
        def find() -> list[str]:
            return [each.thread for each in map(Summary.of, self._inboxes.find(OPEN, user)) if each.schedules]

        threads = await off_loop(self._target.saver, find) if thread is None else [thread]
        agendas = await asyncio.gather(*map(self._inboxes.agenda, threads))
        found = (schedule for agenda in agendas for schedule in agenda.schedules)
        own = (each for each in found if self._is_own(each) and user in (None, each.user))
        return sorted(own, key=lambda schedule: schedule.created_at)

    async def unschedule(self, schedule: Schedule) -> None:
        async with self._inboxes.change(schedule.thread) as inbox:
            rules.unschedule(inbox, schedule.id)
        await self._server.alarms.review(schedule.thread)

    def _check(self, input: Any, options: dict[str, Any]) -> tuple[str, str | None, Submission]:
        """The thread, the user and the request that a caller's input and options come to."""
        user = user_from(cast(TurnOptions, options))
        options.pop("user", None)
        thread = options.pop("thread", None)
        submission = self._target.check(input, options.pop("context", None), options)
        if thread is not None and submission.thread not in (None, str(thread)):
            raise ValueError(f"The run names two threads, {thread!r} and {submission.thread!r}. Name one.")
        if thread is None and submission.thread is None and submission.is_answer:
            raise ValueError("Say which thread to continue: pass thread=.")
        return str(submission.thread or uuid.uuid4() if thread is None else thread), user, submission

    async def _output(self, run: Run) -> Any:
        end = await self.followers.end(run)
        while end.run.steered_by:
            end = await self.followers.end(await self.get(run.thread, end.run.steered_by))
        if end.run.error:
            raise end.run.error
        return end.output

    def _is_own(self, found: Run | Schedule) -> bool:
        return found.name in self._target.names
