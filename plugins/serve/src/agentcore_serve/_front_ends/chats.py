"""A user's thread as a page uses it: reading it, and waiting for it to change."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any

from agentcore import Approval, Message
from agentcore.chat_state import is_set_aside
from agentcore.checkpoint.base import ThreadInfo
from agentcore.errors import ThreadOwnerError
from agentcore.runs import RUN_LABEL, Run

from .._caller import Caller
from .._site import Served
from .._threads import Thread
from .._values import plain
from .transcript import Questions, Turn, identified, turns_of

_POLL_SECONDS = 1.0
_RUNNING = "run-"
"""Starts the version of a thread that has a run. The run's id follows."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Conversation:
    """A thread as it was read."""

    turns: Sequence[Turn] = ()
    questions: Questions = Questions()  # noqa: RUF009
    set_aside: Sequence[Approval] = ()
    state: Any = None
    """What a page may see of a graph's state. An agent has none."""
    is_unfinished: bool = False
    """Whether its last turn has steps left."""
    run_id: str | None = None
    """The run that wrote it last."""

    def has_begun(self, run: Run) -> bool:
        """Whether the last turn is the one that this run works on."""
        resumes_it = self.is_unfinished and run.status != "queued"  # It has no checkpoint until a step ends.
        return bool(self.turns) and (self.run_id == run.id or resumes_it)

    def turn(self, id: str | None) -> Turn | None:
        """The turn of that id, or the last one for None."""
        return next((turn for turn in reversed(self.turns) if id in (None, turn.id)), None)

    def without_answer(self) -> Conversation:
        """The conversation without the final answer of its last turn, which a regeneration replaces."""
        match self.turns:
            case [*earlier, Turn(replies=[*steps, Message() as answer]) as last] if not answer.tool_calls:
                return replace(self, turns=[*earlier, replace(last, replies=steps)])
        return self


@dataclass(frozen=True, slots=True)
class Chat:
    """One of the caller's threads, with the agent or the graph that it is for."""

    served: Served
    caller: Caller
    thread: Thread

    async def read(self) -> Conversation:
        """Read the thread. One that does not exist is empty."""
        served = self.served
        if await self._info() is None:
            return Conversation(state=None if served.agent else {})
        snapshot = await served.graph.aget_state(self.thread.config)
        values = snapshot.values
        if served.agent and values.get("agent_archive"):
            messages = await served.agent.ahistory(self.thread.id)
        else:
            messages = identified(values.get("messages", ()))
        approvals = await served.approvals(self.thread) if any(map(is_set_aside, messages)) else ()
        set_aside = [approval for approval in approvals if approval.is_set_aside]
        return Conversation(
            turns=turns_of(messages, set_aside),
            questions=Questions.among(snapshot.interrupts, self.caller),
            set_aside=set_aside,
            state=None if served.agent else self.shown_state(values),
            is_unfinished=bool(snapshot.next),
            run_id=(snapshot.metadata or {}).get(RUN_LABEL),
        )

    async def read_during(self, run: Run, *, patience: float | None = None) -> Conversation:
        """Read the thread once it has the run's input, or after `patience` seconds."""
        conversation = await self.read()
        if not conversation.has_begun(run):
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._first_event(run), patience)
            conversation = await self.read()
        if self.served.agent and conversation.is_unfinished:
            conversation = conversation.without_answer()
        return replace(conversation, questions=Questions())

    @property
    def takes_messages(self) -> bool:
        """Whether it is for an agent, or for a graph whose input has "messages"."""
        return self.served.agent is not None or "messages" in self._keys_of("input_schema")

    def shown_state(self, values: Mapping[str, Any]) -> Any:
        """The keys of a graph's output, without its messages and without an agent's own keys."""
        keys = self._keys_of("output_schema") - {"messages"}
        return plain({key: value for key, value in values.items() if key in keys})

    async def current_run(self) -> Run | None:
        """The run that the thread is doing, or is about to do."""
        runs = await self.served.runner.aopen_runs(self.thread.id)
        now = time.time()
        return next((run for run in runs if run.status == "running" or run.due_at <= now), None)

    async def version(self, run: Run | None) -> str:
        """A text that is another after each turn. `run` is the current one."""
        if run:
            return f"{_RUNNING}{run.id}"
        info = await self._info()
        return f"{info.sequence}-{info.microseconds}" if info else "0"

    async def wait_for_change(self, version: str, gives_up: Callable[[], bool]) -> None:
        """Wait until the thread is past that version, or until `gives_up` says so."""
        is_running = version.startswith(_RUNNING)
        # An idle page costs one read of the index each time. Any process may write the thread.
        while not gives_up():
            if await self.version(await self.current_run() if is_running else None) != version:
                return
            await asyncio.sleep(_POLL_SECONDS)

    def _keys_of(self, schema_name: str) -> set[str]:
        schema = getattr(self.served.graph.builder, schema_name, None)  # An entrypoint has no builder.
        return {
            key for base in getattr(schema, "__mro__", ()) for key in getattr(base, "__annotations__", ())
        }

    async def _first_event(self, run: Run) -> None:
        async with aclosing(self.served.runner.afollow(run)) as events:
            await anext(events)

    async def _info(self) -> ThreadInfo | None:
        info = await self.served.info(self.thread)
        if info and not (self.served.owns(info) and info.user in (None, self.thread.user)):
            raise ThreadOwnerError(f"Thread {self.thread.id!r} belongs to another agent or user.")
        return info
