"""What a request for a chat completion does with its run: wait for a first try, follow, and deliver."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from agentcore import Reply
from agentcore.errors import ThreadBusyError
from agentcore.runs import Run, RunEnd, Step

from .._caller import Caller
from .._decisions import Outcome
from .._failures import Failure, still_running
from .._served import Served
from .._threads import Thread
from .retries import RETRY_SECONDS, Attempt
from .threads import Receipt, Threads

Events: TypeAlias = AsyncGenerator[object, None]
"""A turn's events. Ask for more after the `Reply` only once it is sent, as that records its delivery."""

WAIT_SECONDS = 60
"""How long a request waits for its first try to end."""
_DETAILS = "chat_completions"
"""The key of this protocol's entry in a run's details."""


@dataclass(slots=True)
class Exchange:
    """One request and its reply: who sent it, on which thread, and what became of it."""

    threads: Threads
    caller: Caller
    thread: Thread
    """Where the turn runs. Before its first event, a stateless retry moves to its first try's thread."""
    attempt: Attempt
    ignored: list[str] = field(default_factory=list)
    """The parts of the request that had no effect. The list is complete by the first event."""
    reply: Reply[Any] | None = None
    """The agent's reply, once there is one."""
    outcome: Outcome | None = None
    """For a decision, what became of its call. It is known by the reply."""
    failure: Failure | None = None
    """Why the turn of a decision that was carried out has no answer."""

    @property
    def served(self) -> Served:
        return self.threads.served

    def details(self, labels: dict[str, Any] | None = None) -> dict[str, Any]:
        """Make the details by which a retry knows this request's run. `labels` are its question's."""
        return {_DETAILS: {"request": self.attempt.request, "labels": labels}}

    def is_own(self, run: Run) -> bool:
        """Whether this request, or an equal one, has started the run."""
        return bool(run.details.get(_DETAILS, {}).get("request") == self.attempt.request)

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Hold the request's lock, so that an equal request waits and then finds all that this one did."""
        lock = self.threads.locks.holding(self.attempt.request, wait_seconds=WAIT_SECONDS)
        async with AsyncExitStack() as stack:
            try:
                self.attempt.has_met_first_try = await stack.enter_async_context(lock)
            except ThreadBusyError:
                raise still_running() from None
            yield

    async def wait_for(self, run: Run) -> None:
        """Wait until the run of an earlier try has ended, however it does."""
        self.attempt.has_met_first_try = True
        with suppress(Exception):
            await self.served.runner.aresult(run, timeout=WAIT_SECONDS)
        if not (await self.served.runner.aget(run.thread, run.id)).has_ended:
            raise still_running()

    async def deliver(self, run: Run, receipt_keys: Sequence[str], *, expires_early: bool = False) -> Events:
        """Yield the run itself, its events and its reply, and then store the reply's receipt.

        With `expires_early`, a thread that has nothing left to settle is kept only as long as retries come.
        """
        runner = self.served.runner
        yield run
        while True:
            async with aclosing(runner.afollow(run)) as events:
                async for event in events:
                    if not isinstance(event.data, (Step, RunEnd)):
                        yield event.data
            end: RunEnd = event.data
            if not end.run.steered_by:
                break
            run = await runner.aget(run.thread, end.run.steered_by)
        if end.run.error:
            raise end.run.error
        if end.run.status == "stopped" or end.output is None:
            raise Failure(409, "run_stopped", "The turn was stopped before its answer. Read the thread.")
        self.reply = reply = end.output
        # Made before the reply is sent, so that whatever a client sends in answer arrives after its time.
        receipt = Receipt(time.time(), self.attempt.request, str(reply.message.id))
        yield reply
        keep_seconds = RETRY_SECONDS if expires_early and not is_open(reply) else None
        await self.threads.add_receipt(self.thread, receipt, receipt_keys, keep_seconds=keep_seconds)


def labels_of(run: Run) -> dict[str, Any] | None:
    """Return the labels of the question that a run was started with, if it was a new one."""
    labels: dict[str, Any] | None = run.details.get(_DETAILS, {}).get("labels")
    return labels


def is_open(reply: Reply[Any]) -> bool:
    """Whether a person still has something to settle on the reply's thread."""
    return bool(reply.pending or reply.interrupts or reply.unknown)
