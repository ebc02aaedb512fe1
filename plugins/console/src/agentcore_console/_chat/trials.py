"""Tries a part of a conversation again, in a rehearsal in which the record answers for the tools."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentcore import AgentCoreError, ChatAgent, Message, Notice, Reply, ToolCall, ToolError
from agentcore.chat_state import effect_key
from agentcore.checkpoint.base import BaseCheckpointSaver, RecordedModelCall
from agentcore.testing import rehearse
from agentcore_console._web.views import explain

_NOT_RECORDED = "The call did not run, and the record has no result for these arguments."
OS_THREAD_NAME = "agentcore-console-trial"
_THREAD = "trial"
_MOST_KEPT = 100
_MOST_RUNNING = 8


@dataclass(frozen=True, kw_only=True)
class TrialSetup:
    """All that a trial starts from."""

    agent: ChatAgent[Any, Any]
    user: str | None
    context: Any
    state: Mapping[str, Any]
    """The conversation so far, with its variables and its summary."""
    opening: Message | Notice | None
    """What begins a new turn. Without it, the state's last turn goes on."""
    instructions: Mapping[str, str]
    recorded: Sequence[tuple[ToolCall, Message]] = ()
    """The calls whose results may stand in. Of equal calls, the first is used first."""


@dataclass(kw_only=True)
class Trial:
    """One try, as its page shows it."""

    origin: Hashable
    """Names the message that it starts from."""
    text: str | None
    instructions: str | None
    """Each is None unless it was edited."""
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    is_running: bool = True
    messages: Sequence[Message] = ()
    model_calls: Sequence[RecordedModelCall] = ()
    answered: dict[str, bool] = field(default_factory=dict)
    """By the key of each call that has reached its tool's place, whether the record had its result."""
    problem: str = ""


class Trials:
    """The latest trials. They are kept in memory only."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: list[Trial] = []

    def of(self, origin: Hashable) -> list[Trial]:
        """List the trials from one message, the newest first."""
        return [trial for trial in self._kept[::-1] if trial.origin == origin]

    def version(self) -> Hashable:
        """Return a value that changes when any trial starts or ends."""
        return tuple((trial.id, trial.is_running) for trial in self._kept)

    def start(self, trial: Trial, setup: TrialSetup) -> None:
        """Run a trial in the background, unless an equal one is under way, as after a double click."""
        with self._lock:
            running = [(each.origin, each.text, each.instructions) for each in self._kept if each.is_running]
            if (trial.origin, trial.text, trial.instructions) in running:
                return
            if len(running) >= _MOST_RUNNING:
                raise AgentCoreError(f"{_MOST_RUNNING} tries are under way. Wait until one has ended.")
            self._kept = [*self._kept[1 - _MOST_KEPT :], trial]
        # A daemon, since nothing is lost if the console stops in the middle.
        threading.Thread(target=_run, args=(trial, setup), name=OS_THREAD_NAME, daemon=True).start()


class _StandIn:
    """Answers a call with the result that an equal call had."""

    def __init__(self, recorded: Sequence[tuple[ToolCall, Message]]) -> None:
        self.answered: dict[str, bool] = {}
        self._recorded = list(recorded)
        self._lock = threading.Lock()

    def knows(self, call: ToolCall) -> bool:
        with self._lock:
            return self._position_of(call) is not None

    def answer(self, call: ToolCall) -> Message:
        with self._lock:
            position = self._position_of(call)
            self.answered[effect_key(call)] = position is not None
            if position is None:
                raise ToolError(_NOT_RECORDED)
            self._recorded.append(self._recorded.pop(position))  # An equal call gets the next result.
            _, result = self._recorded[-1]
        return replace(result, usage=None)  # What an inner agent has spent is not spent again.

    def _position_of(self, call: ToolCall) -> int | None:
        calls = [(each.name, each.args) for each, _ in self._recorded]
        return calls.index((call.name, call.args)) if (call.name, call.args) in calls else None


def _run(trial: Trial, setup: TrialSetup) -> None:
    stand_in = _StandIn(setup.recorded)
    try:
        with rehearse(stand_in.answer, instructions=setup.instructions) as saver:
            try:
                reply = _play(setup, stand_in, saver)
            finally:
                trial.model_calls = saver.read_model_calls(_THREAD) if saver.get_thread(_THREAD) else ()
        trial.answered = stand_in.answered
        earlier = {message.id for message in setup.state["messages"]}
        trial.messages = [message for message in reply.messages if message.id not in earlier]
    except Exception as error:
        trial.problem = explain(error)
    finally:
        trial.is_running = False


def _play(setup: TrialSetup, stand_in: _StandIn, saver: BaseCheckpointSaver) -> Reply[Any]:
    """Play the turn. It stops at a call that needs approval, unless the record has that call's result."""
    agent = setup.agent
    graph = agent.graph.copy({"checkpointer": saver})
    graph.update_state({"configurable": {"thread_id": _THREAD}}, dict(setup.state), "model")
    if setup.opening:
        reply = agent.chat(setup.opening, thread=_THREAD, user=setup.user, context=setup.context)
    else:
        reply = agent.regenerate(_THREAD, user=setup.user, context=setup.context)
    while known := [approval for approval in reply.pending if stand_in.knows(approval.call)]:
        reply = agent.approve(known[0], user=setup.user, context=setup.context)
    return reply
