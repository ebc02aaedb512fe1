"""A turn, as one run of an agent's graph sees it: what the caller asks for, and how far it has come.

None of this is in the journal. transport.py takes it to the graph's nodes.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from agentcore._agent.definition import Role
from agentcore._agent.handoffs import Team
from agentcore._agent.middleware import TurnInfo
from agentcore._kernel import Task
from agentcore._runtime.streams.stream import emit
from agentcore._runtime.tasks.scope import scope_of


@dataclass(frozen=True, slots=True)
class MessageRequest:
    """Reply to the user's latest message, from wherever its turn stands."""


@dataclass(frozen=True, slots=True)
class AnswerRequest:
    """Go on with a turn that has waited for a decision, or for another answer."""

    forbids_tools: bool
    """Whoever answers has another context than the turn had, so no new call may act for them."""


@dataclass(frozen=True, slots=True)
class RegenerationRequest:
    """Replace the model's last answer."""

    forbids_tools: bool
    """The turn has called tools, which must not be called again."""


@dataclass(frozen=True, slots=True)
class AbandonRequest:
    """Reply to the calls that an earlier run left open, without running them, and stop."""

    reasons: Mapping[str, str]
    """What to tell the model, by the id of each call's task."""


TurnRequest: TypeAlias = MessageRequest | AnswerRequest | RegenerationRequest | AbandonRequest
"""What a caller asks of one run."""


class ParsedAnswer(NamedTuple):
    """A structured answer's text, and the value that was read from it."""

    text: str
    value: Any


@dataclass(slots=True, kw_only=True)
class TurnProgress:
    """All that changes during a run, other than the graph's state. Its tasks and its caller share one."""

    is_input_checked: bool = False
    """The user's message has been through the middleware."""
    is_history_mended: bool = False
    """Every call from before this run has its result."""
    is_at_first_step: bool = False
    """No tool can have run yet, in this run or an earlier one."""
    has_new_reply: bool = False
    """The model has replied in this run."""
    parsed_answer: ParsedAnswer | None = None
    """The latest structured answer, so that it is parsed only once."""
    tool_errors: list[Exception] = field(default_factory=list)
    """What tools have raised unexpectedly."""
    failure: Exception | None = None
    """Raised once the step's other tools have finished: a task that raised would cut off their payments."""


@dataclass(frozen=True, slots=True)
class AgentEvent:
    """An event on its way through the graph's `custom` stream, which tools may write to as well."""

    event: Any


@dataclass(frozen=True, slots=True, eq=False)
class Turn:
    """What the agent's nodes are given beside the state. A copy by `replace` shares its progress."""

    team: Team
    context: Any
    thread: str | None
    deadline: float | None
    """When the budget's seconds are up, by the monotonic clock."""
    request: TurnRequest = field(default_factory=MessageRequest)
    progress: TurnProgress = field(default_factory=TurnProgress)
    is_streamed: bool = False
    outer_unknown_tools: frozenset[str] = frozenset()
    """Of an inner agent: the tools that may have acted unseen in the conversations above it."""
    _roles: dict[str, Role] = field(default_factory=dict)

    @classmethod
    def begin(cls, team: Team, context: Any, thread: str | None) -> Turn:
        """A turn for a message. The budget's seconds count from now."""
        seconds = team.first.budget.seconds
        return cls(team, context, thread, deadline=None if seconds is None else time.monotonic() + seconds)

    @property
    def info(self) -> TurnInfo:
        """What middleware is told of the turn."""
        return TurnInfo(context=self.context, thread=self.thread)

    @property
    def forbids_tools(self) -> bool:
        """Whether the model may call no tool in this run."""
        return isinstance(self.request, (AnswerRequest, RegenerationRequest)) and self.request.forbids_tools

    @property
    def replaces_answer(self) -> bool:
        """Whether the model's next reply takes the place of the conversation's last message."""
        return isinstance(self.request, RegenerationRequest) and not self.progress.has_new_reply

    def role(self, speaker: str) -> Role:
        """The agent of that name, for this context. Its functions of the context are called once in a run."""
        if (role := self._roles.get(speaker)) is None:
            role = self._roles[speaker] = self.team.role(speaker, self.context)
        return role

    def role_after(self, history: Sequence[Any]) -> Role:
        """The agent that has the conversation after these messages."""
        return self.role(self.team.sole_speaker or self.team.speaker(history))

    def emit(self, task: Task, event: Any) -> None:
        """Send an event to the caller's stream, if there is one."""
        if self.is_streamed:
            emit(task, "custom", AgentEvent(event))


def keep_result_on_replay(task: Task) -> None:
    """Have a replay take the task's result as it is, since that rests on a Turn, which is not recorded."""
    scope_of(task).mark_given()
