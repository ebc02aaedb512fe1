"""One try at a run: it drives the graph, fills the run's feed, and ends early when it is asked to."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from agentcore import _kernel
from agentcore._agent.turn.state import AgentEvent
from agentcore._contract.chunks import Reasoning
from agentcore._journal.log.ids import checkpoint_id
from agentcore._journal.log.queues import off_loop
from agentcore._journal.log.storage import Head, Storage
from agentcore._runs.events.feed import Feed, NumberedStep, Piece
from agentcore._runs.events.stored import RUN_LABEL, StoredRun, new_messages
from agentcore._runs.events.types import Step
from agentcore._runs.inbox.entries import OpenRun
from agentcore._runtime.executable import Executable
from agentcore._runtime.settings import Config, merge
from agentcore._runtime.stop_switch import StopSwitch
from agentcore._runtime.streams.reporter import INTERRUPT
from agentcore._runtime.streams.stream import STEPS
from agentcore._types.controls import Interrupt
from agentcore.graph._starting import GraphCall, result_of

if TYPE_CHECKING:
    from agentcore._agent.turn.events import Sink
    from agentcore.graph._starting import RunOptions

Listener = Callable[[tuple[str, ...], str, Any], Awaitable[None] | None]
"""Is given the namespace, the mode and the data of each chunk that is not a part of a Step."""


@dataclass(frozen=True, slots=True)
class Secrets:
    """What a run was given that is never stored. It stays in the memory of the process that took it."""

    context: Any = field(default=None, repr=False)
    config: Config | None = field(default=None, repr=False)
    sinks: tuple[Sink, ...] = ()


class Result(NamedTuple):
    """What a run has come to."""

    output: Any
    interrupts: tuple[Interrupt, ...]
    is_paused: bool


class Steered(Exception):
    """The run has stopped between two steps, for another to take over."""


class HeldBack(Exception):
    """The run cannot begin until another has settled what the thread waits for."""


class Execution:
    """One process's try at a run, from the thread's `head` as it was when the run was taken."""

    def __init__(self, graph: Executable, saver: Storage, open_run: OpenRun, head: Head, feed: Feed) -> None:
        self.open_run = open_run
        self.run = open_run.run
        self.head = head
        self.feed = feed
        self.has_begun = open_run.continues or has_records_of(self.run.id, head)
        """Whether the thread has records of an earlier try, so that the input must not be given again."""
        self.has_opened = False
        """Whether this try has had the thread's lock."""
        self.is_retry = False
        """Whether the last try found the thread busy, or the storage away."""
        self.is_steered = False
        """Whether another run waits to take over."""
        self.ordinal = 0
        """Of the latest checkpoint that it has heard of."""
        self.message_id: str | None = None
        self.text: list[str] = []
        """The id and the pieces of the reply that an agent's model is writing."""
        self.takes_pieces_early = False
        """Whether only the feed wants those pieces, so that they need not pass through the run's stream."""
        self._os_thread = threading.get_ident()
        self._graph = graph
        self._saver = saver
        self._task: asyncio.Task[Result] | None = None
        loop = asyncio.get_running_loop()
        self.switch = StopSwitch(lambda: loop.call_soon_threadsafe(self._cancel))
        self.switch.hold()  # Until the input is stored: what was accepted is never dropped.
        self._has_input = False
        self._values: Any = None
        self._updates: list[tuple[str, Any]] = []

    @property
    def stored(self) -> StoredRun:
        return StoredRun(self._graph, self.run)

    @property
    def has_job(self) -> bool:
        """Whether workers are still doing what an earlier try has begun."""
        return False

    def use_graph(self, graph: Executable) -> None:
        """Drive a graph that was built for this try, in place of the Runner's own."""
        self._graph = graph

    async def rejoin(self, listen: Listener) -> None:
        """Follow to its end what an earlier try has left to workers, and bring `head` up to date."""

    async def supervise(self, work: Callable[[Execution], Awaitable[Result]]) -> Result:
        """Do the work in a task of its own, which is what the switch cancels."""
        self._task = asyncio.ensure_future(work(self))
        try:
            return await self._task
        finally:
            self._task = None

    async def drive(
        self,
        input: Any,
        config: Config,
        options: RunOptions,
        listen: Listener,
        can_be_steered: Callable[[Any], bool],
    ) -> Result:
        """Run the graph to its end or its pause. `can_be_steered` judges a state between two steps."""
        first = await self._step_to_follow_from()
        config = self._labelled(config)
        options = self._followed(options, "updates", STEPS)
        has_namespaces = options.get("subgraphs", False)
        driver = await GraphCall(self._graph, input, config, options, is_invoke=False).aopen()
        self.has_opened = True
        if self.takes_pieces_early and driver.stream:
            driver.stream.shortcut = self._take_early
        self.feed.begin(first)
        async with aclosing(driver.afollow()) as chunks:
            async for chunk in chunks:
                namespace = chunk[0] if has_namespaces else ()
                mode, data = chunk[-2:]
                if mode == STEPS and isinstance(data, str):
                    self._begin_message(data)
                elif mode == STEPS:
                    self._take_checkpoint(data, can_be_steered)
                elif mode == "updates" and not namespace:
                    self._updates += (each for each in data.items() if each[0] not in _NOT_NODES)
                elif waiting := listen(namespace, mode, data):
                    await waiting
        run = driver.run
        return Result(result_of(run, {}), run.interrupts, is_paused=run.stop != _kernel.DONE)

    def add_piece(self, piece: str | Reasoning) -> None:
        """Take in a piece of the reply that an agent's model is writing."""
        if self.message_id:
            self.feed.add(Piece(self.message_id, piece))
        if isinstance(piece, str):
            self.text.append(piece)

    def _begin_message(self, message_id: str) -> None:
        self.message_id = message_id
        self.text = []

    def _take_early(self, mode: str, data: Any) -> bool:
        """Take a reply's id or piece as its node emits it. Unlike a call, neither must wait to be stored."""
        if threading.get_ident() != self._os_thread:
            return False
        if isinstance(data, AgentEvent) and isinstance(data.event, (str, Reasoning)):
            self.add_piece(data.event)
        elif mode == STEPS:
            self._begin_message(data)
        else:
            return False
        return True

    def _take_checkpoint(self, checkpoint: Mapping[str, Any], can_be_steered: Callable[[Any], bool]) -> None:
        source = checkpoint["source"]
        before = self._values
        self._values = values = checkpoint["values"]
        self.ordinal = checkpoint["ordinal"]
        if not checkpoint["next"]:
            self.switch.hold()  # Only its result is left to give.
        # A graph takes its input in a step of its own, where an entrypoint's first step is all of its work.
        if not self._has_input and (source != "input" or self._graph._is_function):
            self._has_input = True
            self.switch.release()
        if source in ("input", "resume"):
            return
        step = Step(
            checkpoint_id=checkpoint_id(self.run.thread, "", self.ordinal),
            values=values,
            updates=self._updates,
            messages=() if before is None else new_messages(before, values),
        )
        self._updates = []
        self.message_id = None
        self.text = []
        self.feed.add(NumberedStep(self.ordinal, step))
        # No step starts before its stream is asked for more, so leaving here cuts nothing off.
        if self.is_steered and checkpoint["next"] and step.updates and can_be_steered(values):
            raise Steered

    def _labelled(self, config: Config) -> Config:
        """The config with the run's id, by which its checkpoints are found again."""
        return merge(config, {"configurable": {}, "metadata": {RUN_LABEL: self.run.id}})

    def _followed(self, options: RunOptions, *own_modes: str) -> RunOptions:
        """The options with the switch that stops this try, and the stream modes that it reads itself."""
        modes: Any = [*options.get("stream_mode", ()), *own_modes]  # type: ignore[misc]
        return {**options, "stream_mode": modes, "_stop_switch": self.switch}

    async def _step_to_follow_from(self) -> int:
        """The ordinal of the last step that earlier tries have stored, or 0."""
        return await off_loop(self._saver, self._last_stored_step) if self.has_begun else 0

    def _last_stored_step(self) -> int:
        steps = (saved for saved in self.stored.checkpoints() if saved.header.source != "input")
        return max((saved.ordinal for saved in steps), default=0)

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()


_NOT_NODES = (INTERRUPT, "__metadata__")


def has_records_of(run_id: str, head: Head) -> bool:
    """Whether the thread has been written by that run, and by no other of its inbox since."""
    info, last = head
    if info is None or last is None or info.metadata.get(RUN_LABEL) != run_id:
        return False
    # A run's entry in the index comes before its first record.
    return not (info.status == "running" and info.sequence == last.sequence)
