"""Takes a Turn from an agent's caller to the nodes of its graph, also on workers.

No other module of the agent knows how the runtime carries it.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcore._agent.teams import Team
from agentcore._agent.turn import (
    AbandonRequest,
    AnswerRequest,
    MessageRequest,
    RegenerationRequest,
    Turn,
    TurnRequest,
)
from agentcore._kernel import Task
from agentcore._runtime.settings import COMPANION_KEY, LAST_SEQUENCE_KEY, USER_KEY, thread_id_of


def run_config(
    turn: Turn, *, thread: str | None = None, user: str | None = None, last_sequence: int | None = None
) -> dict[str, Any]:
    """The config for a run of the agent's graph.

    With `last_sequence`, the run is refused unless that is still the thread's last record.
    """
    configurable: dict[str, Any] = {}
    if thread is not None:
        configurable["thread_id"] = thread
        configurable[USER_KEY] = user
    if last_sequence is not None:
        configurable[LAST_SEQUENCE_KEY] = last_sequence
    configurable[COMPANION_KEY] = _Carrier(turn)
    return {"configurable": configurable}


def turn_of(task: Task, team: Team) -> Turn:
    """The turn that the task's run was given, or a plain one if the graph was run directly or as a node."""
    run = task.run
    given: _Carrier | None = run.place.settings["configurable"].get(COMPANION_KEY)
    if given and given.claim(run.place.origin):
        return given.turn
    if "companion" not in vars(run):
        made = _Carrier(Turn.begin(team, run.place.context, thread_id_of(run.place.settings)))
        for packed in run.baggage():
            made.unpack(packed)
        vars(run).setdefault("companion", made)  # Another task of the step may have been first.
    carrier: _Carrier = vars(run)["companion"]
    return carrier.turn


class _Carrier:
    """A turn as a run's companion, which the runtime packs for a worker and for that worker's caller."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._origin: str | None = None
        self._errors_received = 0

    def claim(self, origin: str) -> bool:
        """Whether the turn is for the run of this origin, which is the first to ask.

        A graph inside a tool inherits the config, and must not take the turn for its own.
        """
        if self._origin is None:
            self._origin = origin
        return self._origin == origin

    def pack(self) -> list[Any]:
        """What another process needs to know, as plain data. That may run another release."""
        from agentcore._workers.relay import pack_error

        turn = self.turn
        progress = turn.progress
        flags = {
            "is_streamed": turn.is_streamed,
            "is_checked": progress.is_input_checked,
            "regenerates": turn.replaces_answer,
            "forbids_tools": turn.forbids_tools,
            "abandons": turn.request.reasons if isinstance(turn.request, AbandonRequest) else None,
        }
        deadline = None if turn.deadline is None else turn.deadline - time.monotonic() + time.time()
        failure = None if progress.failure is None else pack_error(progress.failure)
        new_errors = [pack_error(error) for error in progress.tool_errors[self._errors_received :]]
        return [flags, deadline, failure, new_errors]

    def unpack(self, packed: Sequence[Any]) -> None:
        """Take in what another process has packed."""
        from agentcore._workers.relay import unpack_error

        flags, deadline, failure, new_errors = packed
        self.turn = replace(
            self.turn,
            request=_request_from(flags),
            is_streamed=flags["is_streamed"],
            deadline=None if deadline is None else deadline - time.time() + time.monotonic(),
        )
        progress = self.turn.progress
        progress.is_input_checked = flags["is_checked"]
        if failure and progress.failure is None:
            progress.failure = unpack_error(failure)
        progress.tool_errors.extend(unpack_error(error) for error in new_errors)
        self._errors_received = len(progress.tool_errors)


def _request_from(flags: Mapping[str, Any]) -> TurnRequest:
    """A request for what the packed one still asks."""
    if flags["abandons"] is not None:
        return AbandonRequest(flags["abandons"])
    if flags["regenerates"]:
        return RegenerationRequest(forbids_tools=flags["forbids_tools"])
    return AnswerRequest(forbids_tools=True) if flags["forbids_tools"] else MessageRequest()
