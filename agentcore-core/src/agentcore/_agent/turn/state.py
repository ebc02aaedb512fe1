"""A turn, as one run of an agent's graph sees it: what the caller asks for, and how far it has come.

None of this is in the journal. transport.py takes it to the graph's nodes.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from agentcore._agent.definition import AgentDefinition, ResolvedAgent
from agentcore._agent.handoffs import AgentGroup
from agentcore._agent.middleware import TurnInfo
from agentcore._agent.modes import BLOCKING, Mode
from agentcore._agent.rehearsal import Rehearsal, current_rehearsal
from agentcore._agent.spending.threadless import ThreadlessUsage
from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._contract.messages import Message
from agentcore._contract.tools import Tool
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._kernel import Task
from agentcore._runtime.streams.stream import emit
from agentcore._runtime.tasks.scope import scope_of

if TYPE_CHECKING:
    from agentcore.store.base import BaseStore


@dataclass(frozen=True, slots=True)
class MessageRequest:
    """A request to reply to the user's latest message, from wherever its turn stands."""


@dataclass(frozen=True, slots=True)
class AnswerRequest:
    """A request to continue a turn that has waited for a decision, or for another answer."""

    forbids_tools: bool
    """Whoever answers has another context than the turn had, so no new call may act for them."""


@dataclass(frozen=True, slots=True)
class RegenerationRequest:
    """A request to replace the model's last answer."""

    forbids_tools: bool
    """The turn has called tools, which must not be called again."""


@dataclass(frozen=True, slots=True)
class AbandonRequest:
    """A request to reply to the calls that an earlier run left open, without running them, and stop."""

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
    loose_calls: list[ModelCallEntry] = field(default_factory=list)
    """The model calls that the state does not count: those of input checks, and of tools that have paused."""

    def add_loose_calls(self, calls: Iterable[ModelCallEntry]) -> None:
        self.loose_calls.extend(calls)

    def mark_input_checked(self) -> None:
        self.is_input_checked = True

    def mark_history_mended(self) -> None:
        self.is_history_mended = True

    def begin_model_step(self, history: Sequence[Message]) -> None:
        self.is_at_first_step = not history or history[-1].role == "user"

    def mark_replied(self) -> None:
        self.has_new_reply = True

    def keep_parsed_answer(self, text: str, value: Any) -> None:
        self.parsed_answer = ParsedAnswer(text, value)

    def add_tool_error(self, error: Exception) -> None:
        self.tool_errors.append(error)

    def fail_after_step(self, error: Exception) -> None:
        """Have the turn fail once the step's other tools have finished. The first such error counts."""
        if self.failure is None:
            self.failure = error

    def update_from_process(
        self, *, is_input_checked: bool, failure: Exception | None, tool_errors: Iterable[Exception]
    ) -> None:
        """Take in the progress that a worker, or a worker's caller, has reported."""
        self.is_input_checked = is_input_checked
        if failure is not None:
            self.fail_after_step(failure)
        self.tool_errors.extend(tool_errors)


@dataclass(frozen=True, slots=True)
class AgentEvent:
    """An event on its way through the graph's `custom` stream, which tools may write to as well."""

    event: Any


@dataclass(frozen=True, slots=True, eq=False)
class Turn:
    """The turn that a run is part of, which the agent's nodes get beside the state.

    A copy by `replace` shares its progress.
    """

    group: AgentGroup
    context: Any
    thread: str | None
    deadline: float | None
    """When the budget's seconds are up, by the monotonic clock."""
    user: str | None = None
    """Whose thread it is."""
    outer_store: BaseStore | None = None
    """The store of the agent or the graph that calls this agent, which serves if it has none itself."""
    request: TurnRequest = field(default_factory=MessageRequest)
    progress: TurnProgress = field(default_factory=TurnProgress)
    is_streamed: bool = False
    may_approve: bool = True
    """Whether the caller can decide on a call. If not, one that needs approval is set aside."""
    client_tools: tuple[Tool, ...] = ()
    """The tools that the client has declared, and runs itself."""
    sent_at: float | None = None
    """When its input was accepted, if it has waited in an inbox since. An approval's expiry goes by that."""
    outer_unknown_tools: frozenset[str] = frozenset()
    """For an inner agent, the tools that may have acted unseen in its callers' conversations."""
    rehearsal: Rehearsal | None = field(default_factory=current_rehearsal.get)
    """The rehearsal in which it began, if any."""
    threadless_usage: ThreadlessUsage | None = None
    """Where its model calls are recorded, if its run has no journal."""
    _resolved: dict[str, ResolvedAgent] = field(default_factory=dict)

    @classmethod
    def begin(
        cls,
        group: AgentGroup,
        context: Any,
        thread: str | None,
        *,
        user: str | None = None,
        outer_store: BaseStore | None = None,
        is_streamed: bool = False,
        sent_at: float | None = None,
        may_approve: bool = True,
    ) -> Turn:
        """A turn for a message. The budget's seconds count from now."""
        seconds = group.first.budget.seconds
        deadline = None if seconds is None else time.monotonic() + seconds
        return cls(
            group,
            context,
            thread,
            deadline,
            user=user,
            outer_store=outer_store,
            is_streamed=is_streamed,
            sent_at=sent_at,
            may_approve=may_approve,
        )

    @property
    def info(self) -> TurnInfo:
        """What middleware is told of the turn."""
        return self.info_for(self.group.first)

    def info_for(self, agent: AgentDefinition) -> TurnInfo:
        """What one agent's toolsets are told of the turn. An agent without a store has its caller's."""
        stores = (agent.store, self.group.first.store, self.outer_store)
        store = next((each for each in stores if each is not None), None)
        if self.rehearsal:
            store = self.rehearsal.in_place_of(store)
        return TurnInfo(context=self.context, thread=self.thread, user=self.user, store=store)

    @property
    def forbids_tools(self) -> bool:
        """Whether the model may call no tool in this run."""
        return isinstance(self.request, (AnswerRequest, RegenerationRequest)) and self.request.forbids_tools

    @property
    def replaces_answer(self) -> bool:
        """Whether the model's next reply takes the place of the conversation's last message."""
        return isinstance(self.request, RegenerationRequest) and not self.progress.has_new_reply

    async def resolve(self, mode: Mode, name: str) -> ResolvedAgent:
        """The agent of that name, for this context. Its functions of the context are called once in a run."""
        if (agent := self._resolved.get(name)) is None:
            agent = self._resolved[name] = await self.group.resolve(mode, name, self.context)
        return agent

    async def resolve_after(self, mode: Mode, history: Sequence[Any]) -> ResolvedAgent:
        """The agent that has the conversation after these messages."""
        return await self.resolve(mode, self.group.active_name(history))

    def agent_named(self, name: str) -> ResolvedAgent:
        """`resolve` for blocking code. On an event loop, await that first: a prompt function may be async."""
        return self._resolved.get(name) or run_unsuspended(self.resolve(BLOCKING, name))

    def agent_after(self, history: Sequence[Any]) -> ResolvedAgent:
        """`resolve_after` for blocking code."""
        return self.agent_named(self.group.active_name(history))

    def emit(self, task: Task, event: Any) -> None:
        """Send an event to the caller's stream, if there is one."""
        if self.is_streamed:
            emit(task, "custom", AgentEvent(event))


def keep_result_on_replay(task: Task) -> None:
    """Have a replay take the task's result as it is, since that rests on a Turn, which is not recorded."""
    scope_of(task).mark_given()
