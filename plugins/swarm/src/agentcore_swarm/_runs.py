"""Starts, follows and steers runs, for `Korch` and `Swarm` alike."""

from __future__ import annotations

import asyncio
import logging
import uuid
from collections.abc import Callable, Coroutine, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import cached_property
from typing import TYPE_CHECKING, Any

from agentcore import Decision, SettingError
from agentcore.checkpoint.base import ThreadInfo
from agentcore.errors import JournalError, ResumeError, ThreadBusyError, WorkerError
from agentcore.graph import Command

from ._checks import check_text
from ._errors import ValidationError
from ._graph import REVIEW, Graph, check_opening
from ._hooks import EVENT_KEY, EVENTS, Event, called
from ._requests import CANCEL, PAUSE, Requests
from ._results import FINAL, RunResult, RunStatus, result_of
from ._review import RESUME, is_review
from ._state import FORMAT, Opening
from ._updates import StateUpdate
from ._wiring import Wiring

if TYPE_CHECKING:
    from typing_extensions import Self


_NAME_KEY = "swarm"
"""In a thread's metadata: the name of the graph that began it."""
_NOT_THE_RUNS_FAULT = (JournalError, ResumeError, SettingError, ThreadBusyError)

_driven: list[tuple[Hashable, str]] = []
"""The repository and the id of each run that this process follows, which `is_locked` may not see."""


class Runs(Wiring):
    @cached_property
    def _handlers(self) -> list[tuple[str, Callable[[Event], object]]]:
        return []

    def on(self, event: str, handler: Callable[[Event], object]) -> Self:
        """Call `handler`, sync or async, with each such `Event` of the runs that this object drives."""
        if event not in EVENTS:
            raise ValidationError(f"There is no event {event!r}. The events are {', '.join(EVENTS)}.")
        if not callable(handler):
            raise ValidationError(f"A handler is a function of an Event, not {handler!r}.")
        self._handlers.append((event, handler))
        return self

    def result(self, run_id: str) -> RunResult:
        """Where a run stands now. If its pause has expired, this records that it has timed out."""
        result, requests = self._read(run_id), Requests(self._saver, run_id)
        if result.status not in (*FINAL, RunStatus.RUNNING):
            if requests.read() == CANCEL:
                result = self._end(run_id, RunStatus.CANCELLED)
            elif result.expires_at and result.expires_at < datetime.now(timezone.utc):
                result = self._end(run_id, RunStatus.TIMED_OUT)
        if result.status in FINAL:
            requests.withdraw(PAUSE, CANCEL)
        return result

    def pause(self, run_id: str) -> RunResult:
        """Ask a run to pause at its next barrier, and return at once. A paused or ended run is left be."""
        if self.result(run_id).status not in (*FINAL, RunStatus.PAUSED):
            Requests(self._saver, run_id).make(PAUSE)
        return self.result(run_id)

    def cancel(self, run_id: str) -> RunResult:
        """End a run: a running one at its next barrier, and any other now. An ended run stays as it is."""
        if self.result(run_id).status not in FINAL:
            Requests(self._saver, run_id).make(CANCEL)
        return self.result(run_id)

    def resume(self, run_id: str, answer: Any = None) -> RunResult:
        """Go on with a paused, failed or stopped run, until it ends or pauses again.

        `answer` is for a question from inside an agent: `approval.approved()`, or `{interrupt.id: value}`.
        """
        return wait_for(self.aresume(run_id, answer))

    async def aresume(self, run_id: str, answer: Any = None) -> RunResult:
        """`resume` for asyncio."""
        result = self._resumable(run_id)
        if isinstance(answer, Decision) and answer.id:
            answer = {answer.id: answer}
        elif answer is None and result.status is RunStatus.PAUSED:
            answer = _answer_to_review(result, RESUME)
        elif answer is None:
            Requests(self._saver, run_id).withdraw(PAUSE)  # Made before the failure, and now overruled.
        return await self._drive(run_id, None if answer is None else Command(resume=answer))

    def edit_resume(
        self, run_id: str, *, updates: Mapping[str, Any] | None = None, trust_delta: float = 0.0
    ) -> RunResult:
        """Merge `updates` into the context, fold `trust_delta` into the score, and resume."""
        return wait_for(self.aedit_resume(run_id, updates=updates, trust_delta=trust_delta))

    async def aedit_resume(
        self, run_id: str, *, updates: Mapping[str, Any] | None = None, trust_delta: float = 0.0
    ) -> RunResult:
        """`edit_resume` for asyncio."""
        edit = StateUpdate(updates={} if updates is None else updates, trust_delta=trust_delta)
        if (result := self._resumable(run_id)).status is not RunStatus.PAUSED:
            raise ResumeError(f"The run {run_id!r} is {result.status}, not paused. Go on with resume.")
        answer = _answer_to_review(result, {"updates": edit.updates, "trust_delta": edit.trust_delta})
        return await self._drive(run_id, Command(resume=answer))

    def _graph_of(self, run_id: str) -> Graph:
        """Under the name that the run began with, so that it goes back to the workers that have its code."""
        graph, thread = self.graph.with_config(), self._saver.get_thread(run_id)
        graph.name = str(thread.metadata.get(_NAME_KEY, graph.name)) if thread else graph.name
        return graph

    async def _start(self, given: Opening, run_id: str | None) -> RunResult:
        opening: Opening = {**self._opening(), **given}
        check_opening(opening)
        if run_id is None:
            run_id = f"swarm-{uuid.uuid4().hex[:16]}"
        check_text("run_id", run_id)
        self._equipment.check(opening)
        if self._saver.last_record(run_id):
            raise ValidationError(f"The id {run_id!r} is taken. Choose another, or use result or resume.")
        Requests(self._saver, run_id).withdraw(PAUSE, CANCEL)  # An erased run's.
        return await self._drive(run_id, opening)

    def _resumable(self, run_id: str) -> RunResult:
        result, graph = self.result(run_id), self._graph_of(run_id)
        if result.status is RunStatus.RUNNING:
            raise ThreadBusyError(f"The run {run_id!r} is still running. Wait until it has paused.")
        if result.status in FINAL:
            raise ResumeError(f"The run {run_id!r} has ended ({result.status}), so it cannot go on.")
        if graph.runtime is None:
            self._equipment.check(self._opening() | graph.get_state(_config(run_id)).values)
        return result

    def _is_abandoned(self, thread: ThreadInfo) -> bool:
        """Whether it was handed to workers, and has since lost both its caller and its job."""
        runtime, saver = self.graph.runtime, self._saver
        if thread.status != "dispatched" or runtime is None:
            return False
        if (saver.location, thread.id) in _driven or saver.is_locked(thread.id):  # It may be about to submit.
            return False
        with suppress(WorkerError):  # A runtime that is out of reach goes on when it is back.
            is_running = runtime.is_running(self._graph_of(thread.id).name, thread.id)
            return not is_running and saver.get_thread(thread.id) == thread  # Or it has only just stopped.
        return False

    async def _drive(self, run_id: str, input: Any) -> RunResult:
        graph, failure = self._graph_of(run_id), None
        config = {**_config(run_id), "metadata": {_NAME_KEY: graph.name}}
        _driven.append(place := (self._saver.location, run_id))
        try:
            async with aclosing(graph.astream(input, config, stream_mode="custom")) as chunks:
                async for chunk in chunks:
                    if isinstance(chunk, dict) and EVENT_KEY in chunk:
                        data = {key: value for key, value in chunk.items() if key != EVENT_KEY}
                        await self._tell(Event(chunk[EVENT_KEY], run_id, data))
        except _NOT_THE_RUNS_FAULT:
            raise
        except Exception as error:
            if not (thread := self._saver.get_thread(run_id)) or thread.status != "failed":
                raise
            failure = error
        finally:
            _driven.remove(place)
        result = replace(self.result(run_id), error=failure)
        name = "paused" if result.status is RunStatus.PAUSED else "finished"
        await self._tell(Event(name, run_id, {"status": result.status, "reason": result.reason}))
        return result

    async def _tell(self, event: Event) -> None:
        for handler in [handler for name, handler in self._handlers if name == event.name]:
            try:
                await called(handler, event)
            except Exception:  # Stopping the run for a watcher's fault could cut a payment off.
                logging.getLogger("agentcore").exception("A handler of the event %r raised.", event.name)

    def _read(self, run_id: str) -> RunResult:
        graph, saver = self.graph, self._saver
        check_text("run_id", run_id)
        # The status is read before the state: a run that ends meanwhile then shows its outcome.
        overview = saver.last_record(run_id) and saver.read_thread(run_id)
        if not (overview and (thread := saver.get_thread(run_id))):
            raise ValidationError(
                f"There is no run {run_id!r} in this repository. Check the id. To reach another process's "
                "run, give both the same repository, as with KORCH_REPOSITORY=sqlite:runs.db."
            )
        if _NAME_KEY not in overview.metadata and "swarm_format" not in overview.values:
            raise ValidationError(f"The thread {run_id!r} is not a swarm's run. Check the id.")
        if overview.values.get("swarm_format", FORMAT) > FORMAT:
            raise ValidationError(f"The run {run_id!r} is in a newer format. Upgrade agentcore-swarm.")
        status = "stopped" if self._is_abandoned(thread) else overview.status
        return result_of(thread._replace(status=status), graph.get_state(_config(run_id)))

    def _end(self, run_id: str, status: RunStatus) -> RunResult:
        """As an edit, so that no agent's code is needed and none runs."""
        with suppress(ThreadBusyError):  # Whoever has just taken the thread will find the same cause.
            if (thread := self._saver.get_thread(run_id)) and self._is_abandoned(thread):
                self._saver.reclaim_thread(run_id)
            self.graph.update_state(_config(run_id), {"outcome": status.value}, REVIEW)
        return self._read(run_id)


def wait_for(work: Coroutine[Any, Any, RunResult]) -> RunResult:
    """A blocking call is its async twin on a loop of its own, which in a notebook needs a thread too."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)


def _config(run_id: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": run_id}}


def _answer_to_review(result: RunResult, answer: object) -> dict[str, object]:
    """Bound to the pause that was read, so that it cannot lift a later one."""
    for question in filter(is_review, result.interrupts):
        return {question.id: answer}
    raise ResumeError(
        f"{result.reason} Answer that first: resume(run_id, approval.approved()) for one of result.pending, "
        "or resume(run_id, {interrupt.id: answer}) for one of result.interrupts."
    )
