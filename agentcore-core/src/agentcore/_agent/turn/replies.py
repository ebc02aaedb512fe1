"""What a chat agent gives back, read from its graph's state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from agentcore._agent.conversation.history import is_answered
from agentcore._agent.conversation.unknown_outcomes import unknown_calls
from agentcore._agent.graph_state import SET_ASIDE
from agentcore._agent.model_step.output import OutputError, StructuredOutput
from agentcore._agent.spending.totals import (
    Spending,
    Spent,
    spending_after,
    total_of,
    unread_results,
)
from agentcore._agent.tool_step.approvals import Approval
from agentcore._agent.tool_step.set_aside import approvals_of, entries_of
from agentcore._agent.turn.state import Turn
from agentcore._agent.turn.turn_start import turn_messages
from agentcore._contract.messages import NO_USAGE, Message, ToolCall, Usage, as_messages
from agentcore._runtime.streams.reporter import INTERRUPT
from agentcore.graph._typing import OutputT
from agentcore.types import Interrupt

NO_VALUE: Any = object()
"""The value of a reply whose turn has no answer yet. None could be an answer."""


@dataclass(frozen=True, kw_only=True)
class Reply(Generic[OutputT]):
    """The result of a turn, as far as it has come. After an approval, it covers the part before that too."""

    messages: tuple[Message, ...]
    """The model's messages and the tools' results since the user's message, even if a window dropped some."""
    history: tuple[Message, ...] = field(default=(), repr=False)
    """The conversation as the model now knows it. A call without a thread takes it as `history=`."""
    usage: Usage = NO_USAGE
    """The tokens of all the turn's model calls, including failures, repairs, summaries and inner agents."""
    cost: float | None = None
    """What those calls cost, or None if any of their models has no known price."""
    agent: str = ""
    """The name of the agent that has the conversation."""
    thread: str | None = None
    """The turn's thread. A call without one has a temporary thread while it waits for approval."""
    pending: tuple[Approval, ...] = ()
    """The calls that wait for approval: those that pause this turn, and then all that are set aside."""
    interrupts: tuple[Interrupt, ...] = ()
    """Any other question that the turn waits on, such as a `ClientCall` or a tool's own `interrupt()`."""
    unknown: tuple[ToolCall, ...] = ()
    """The thread's calls that were cut off, and are not reconciled."""
    errors: tuple[Exception, ...] = field(default=(), compare=False, repr=False)
    """What tools raised unexpectedly during this call. Neither the model nor the journal has these."""
    _value: Any = field(default=NO_VALUE, repr=False)

    @property
    def message(self) -> Message:
        """The model's latest message."""
        for message in reversed(self.messages):
            if message.role == "assistant":
                return message
        return Message("assistant")

    @property
    def text(self) -> str:
        """The text of the model's latest message."""
        return self.message.text

    @property
    def value(self) -> OutputT:
        """The answer as the agent's `output` type, or else its text. Raises while the turn waits."""
        if self._value is NO_VALUE:
            raise OutputError("The turn has no answer yet: see reply.pending and reply.interrupts.")
        return self._value  # type: ignore[no-any-return]

    def __str__(self) -> str:
        return self.text


def approvals_among(questions: Iterable[Interrupt], thread: str | None) -> tuple[Approval, ...]:
    """The questions that ask to approve a call, each with the id and the thread to answer it under."""
    return tuple(
        replace(question.value, id=question.id, thread=thread)
        for question in questions
        if isinstance(question.value, Approval)
    )


def reply_from(state: Mapping[str, Any], turn: Turn, thread: str | None) -> Reply[Any]:
    """The reply for a state that the graph's `invoke` has returned."""
    questions = state.get(INTERRUPT, ())
    history = as_messages(state["messages"])
    agent = turn.group.speaker_after(history)
    output = agent.output or turn.group.first.output
    messages = turn_messages(state, history)
    has_answer = is_answered(messages) and not questions
    pending = approvals_among(questions, thread)
    if set_aside := state.get(SET_ASIDE):
        pending += approvals_of((each for each in entries_of(set_aside) if not each["claimed_by"]), thread)
    spending = _spending(state.get("agent_spent"), messages, turn)
    return Reply(
        messages=messages,
        history=tuple(history),
        usage=spending.usage,
        cost=spending.cost,
        agent=agent.name,
        thread=thread,
        pending=pending,
        interrupts=tuple(question for question in questions if not isinstance(question.value, Approval)),
        unknown=tuple(call for call, _ in unknown_calls(history)),
        errors=tuple(turn.progress.tool_errors),
        _value=_value(messages[-1].text, output, turn) if has_answer else NO_VALUE,
    )


def _value(text: str, output: StructuredOutput | None, turn: Turn) -> Any:
    """The answer as the agent's output type, if it has one."""
    if output is None:
        return text
    parsed = turn.progress.parsed_answer
    if parsed and parsed.text == text:
        return parsed.value
    try:
        return output.read(text)
    except ValueError as problem:  # Middleware has changed it.
        raise OutputError(f"The answer does not fit the output. {problem}", text) from problem


def _spending(spent: Spent | None, messages: Sequence[Message], turn: Turn) -> Spending:
    """The turn's spending: what the thread has stored as spent, and what has come since."""
    spending = spending_after(spent or {}, unread_results(messages) if spent else messages)
    loose_calls = turn.progress.loose_calls
    return spending.plus(total_of(loose_calls)) if loose_calls else spending
