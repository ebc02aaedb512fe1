"""Calls that wait for a reviewer while their conversation goes on.

Each is an entry of the state's `agent_set_aside`, which no message or history can write. A decision's turn
moves it on, each time in the very write that does the work:

    waiting --- rejected: the turn's input ------------------------------------> gone
       |  ^
       |  +---- the turn is given up before the tool has started
       v  |
    claimed by an approval's turn, in its input --- the tool's task has ended --> gone

So an entry never waits again once its tool has started, and is never lost before that.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias, TypedDict

from agentcore._agent.conversation.extras import OUTCOME
from agentcore._agent.tool_step.approvals import Approval, Decision
from agentcore._agent.tool_step.once_per import normalized
from agentcore._contract.messages import Message, ToolCall
from agentcore._journal.log.entries import EffectEntry
from agentcore._runtime.tasks.ids import fingerprint

MAX_WAITING = 100
"""The most calls that one thread may have set aside."""

_WAITS = (
    "This call waits for a reviewer's approval, and has not run. Do not call it again: you will be told when "
    "it is decided. Let the user know that it waits."
)


class SetAsideCall(TypedDict):
    """A call that was set aside."""

    key: str
    """Its `call_key`, under which the state holds it."""
    approval: Approval
    call: ToolCall
    """The call before the middleware, which it will pass again. The approval has what came out of that."""
    speaker: str
    """The name of the agent whose tool it is."""
    asked_at: float
    claimed_by: str
    """The id of the call that runs it, while an approval's turn is under way."""


SetAside: TypeAlias = Mapping[str, SetAsideCall | None]
"""A thread's calls by their keys. In a write, None takes one out."""


class DecidedCall(TypedDict):
    """A call that was set aside, with the decision that lets it run."""

    waiting: SetAsideCall
    decision: Decision


def merge(calls: SetAside | None, write: SetAside | None) -> SetAside:
    """The state's reducer. Of two requests for the same call, as from one reply, the first stands."""
    merged = dict(calls or {})
    for key, new in (write or {}).items():
        old = merged.get(key)
        if new is None:
            merged.pop(key, None)
        elif old is None or not is_waiting(old, new["asked_at"]) or old["approval"] == new["approval"]:
            merged[key] = new
    return merged


def is_waiting(entry: SetAsideCall, now: float) -> bool:
    """Whether a reviewer can still approve the call."""
    return not (entry["claimed_by"] or entry["approval"].has_expired(now))


def entries_of(calls: SetAside | None) -> list[SetAsideCall]:
    return [entry for entry in calls.values() if entry] if calls else []


def approvals_of(entries: Iterable[SetAsideCall], thread: str | None) -> tuple[Approval, ...]:
    """The entries' approvals, each with the thread to decide it on."""
    return tuple(replace(entry["approval"], thread=thread) for entry in entries)


def call_key(name: str, arguments: Mapping[str, object]) -> str:
    """What two requests for the same call share. It is empty for arguments that are no plain data."""
    return fingerprint([name, normalized(arguments)])


def released(decided: DecidedCall) -> SetAside:
    """The write that has a claimed call wait again, because its tool has certainly not started."""
    return {decided["waiting"]["key"]: decided["waiting"]}


def has_started(effect: EffectEntry | None) -> bool:
    """Whether a call's latest record leaves it possible that its tool has acted."""
    is_withdrawn = effect is not None and effect.status == "failed" and not effect.result
    return effect is not None and not is_withdrawn


def waiting_reply(call: ToolCall) -> Message:
    """The reply to a call that is set aside. Its status is "error", since a success would mean it ran."""
    extra = {OUTCOME: "set_aside"}
    return Message("tool", _WAITS, name=call.name, tool_call_id=call.id, status="error", extra=extra)


def is_set_aside(result: Message) -> bool:
    """Whether a tool message says that its call was set aside for a reviewer, and did not run then."""
    return result.extra.get(OUTCOME) == "set_aside"
