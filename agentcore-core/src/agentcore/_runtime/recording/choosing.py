"""Picks a run's journal: none, live, deferred or replay. The journal's code is imported only for use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agentcore._runtime.recording.replay import ReplayJournal
from agentcore._runtime.recording.unrecorded import NoJournal, TaskJournal
from agentcore._runtime.run_journal import RunJournal
from agentcore._runtime.settings import without_address
from agentcore._types.controls import Command

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.place import Place
    from agentcore.checkpoint.base import BaseCheckpointSaver

_DURABILITIES = {
    "sync": "sync",
    "async": "async",
    "exit": "exit",
    "strict": "sync",
    "balanced": "async",
    "fast": "exit",
}


def durability_named(name: str) -> str:
    """The one of "sync", "async" and "exit" that a name stands for."""
    if name not in _DURABILITIES:
        raise ValueError(f"durability is one of {', '.join(_DURABILITIES)}, not {name!r}.")
    return _DURABILITIES[name]


def choose_journal(
    graph: Executable, place: Place, input: Any, durability: str | None = None, is_streamed: bool = False
) -> RunJournal:
    """The journal for a call. Without a `durability`, a subgraph has its caller's."""
    if durability is not None:
        durability = durability_named(durability)

    if caller := place.caller:
        above = caller.run.journal
        saver = None if graph.checkpointer is False else above.saver
        if above.is_replay:
            assert isinstance(above, ReplayJournal)
            return ReplayJournal(saver, above.open_subgraph)
        if saver is None:
            return NoJournal()
        durability = durability or above.durability
        if graph._is_inline:
            return TaskJournal(saver, durability)
        if place.is_session and _can_defer(input, durability, is_streamed):
            return above.deferred_journal() or _live(saver, durability)
        return _live(saver, durability)

    if not place.is_anonymous:
        checkpointer = graph.checkpointer
        assert checkpointer is not True
        return _live(checkpointer or graph._own_threads.saver, durability or "async")
    waiting = graph._own_threads.waiting
    if not (graph._has_sessions or (waiting and place.thread_id in waiting)):
        return NoJournal()
    durability = durability or "exit"
    if _can_defer(input, durability, is_streamed) and without_address(place.settings) is place.settings:
        from agentcore._runtime.recording.deferred import Deferral, DeferredJournal

        return DeferredJournal(Deferral(graph._own_threads.saver))
    return _live(graph._own_threads.saver, durability)


def _can_defer(input: Any, durability: str, is_streamed: bool) -> bool:
    """Whether the call is a new one, whose checkpoints nobody has asked to see."""
    return input is not None and not isinstance(input, Command) and durability == "exit" and not is_streamed


def _live(saver: BaseCheckpointSaver, durability: str) -> RunJournal:
    from agentcore._runtime.recording.live import LiveJournal

    return LiveJournal(saver, durability)
