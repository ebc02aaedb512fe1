"""Takes a Turn from an agent's caller to the nodes of its graph, also on workers.

No other module of the agent knows how the runtime carries it.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agentcore._agent.handoffs import AgentGroup
from agentcore._agent.tool_step.client_tools import declaration_of, tools_declared
from agentcore._agent.turn.state import (
    AbandonRequest,
    AnswerRequest,
    MessageRequest,
    RegenerationRequest,
    Turn,
    TurnRequest,
)
from agentcore._kernel import Task
from agentcore._runtime.settings import thread_id_of
from agentcore._runtime.terms import WriteConditions

if TYPE_CHECKING:
    from agentcore.graph._starting import RunOptions


def run_options(turn: Turn, access: WriteConditions | None = None) -> RunOptions:
    """The options that give a turn to a run of the agent's graph."""
    return {"context": turn.context, "_dependencies": _PackableTurn(turn), "_access": access}


def turn_of(task: Task, group: AgentGroup) -> Turn:
    """The turn that the task's run was given, or a plain one if the graph was run directly or as a node."""
    place = task.run.place

    def begin_turn() -> _PackableTurn:
        thread = thread_id_of(place.settings)
        user = _user_of(task)
        return _PackableTurn(Turn.begin(group, place.context, thread, user=user, outer_store=place.store))

    return task.run.require_dependencies(begin_turn).turn


def _user_of(task: Task) -> str | None:
    """The thread's user. A replay must look that up, and so must an agent in a worker's graph."""
    run = task.run
    journal = run.root.journal
    is_on_worker = journal.log is not None and journal.log.info is None
    if journal.saver is not None and (journal.is_replay or (is_on_worker and run.place.caller)):
        info = journal.saver.get_thread(run.place.thread_id)
        return info.user if info else None
    return run.user


class _PackableTurn:
    """A turn as a run's Dependencies, which the runtime packs for a worker and for that worker's caller."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._errors_received = 0

    def pack(self) -> list[Any]:
        """The turn as plain data for another process, which may run another release."""
        from agentcore._workers.relay import pack_error

        turn = self.turn
        progress = turn.progress
        flags = {
            "is_streamed": turn.is_streamed,
            "is_checked": progress.is_input_checked,
            "regenerates": turn.replaces_answer,
            "forbids_tools": turn.forbids_tools,
            "abandons": turn.request.reasons if isinstance(turn.request, AbandonRequest) else None,
            "user": turn.user,
            "may_approve": turn.may_approve,
            "client_tools": [declaration_of(tool) for tool in turn.client_tools],
        }
        # Each machine has its own monotonic clock, so the deadline travels as a time of day.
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
            user=flags.get("user"),
            may_approve=flags.get("may_approve", True),
            client_tools=tools_declared(flags.get("client_tools", ())),
            deadline=None if deadline is None else deadline - time.time() + time.monotonic(),
        )
        progress = self.turn.progress
        progress.update_from_process(
            is_input_checked=flags["is_checked"],
            failure=unpack_error(failure) if failure else None,
            tool_errors=map(unpack_error, new_errors),
        )
        self._errors_received = len(progress.tool_errors)


def _request_from(flags: Mapping[str, Any]) -> TurnRequest:
    """The request that the packed flags stand for."""
    if flags["abandons"] is not None:
        return AbandonRequest(flags["abandons"])
    if flags["regenerates"]:
        return RegenerationRequest(forbids_tools=flags["forbids_tools"])
    return AnswerRequest(forbids_tools=True) if flags["forbids_tools"] else MessageRequest()
