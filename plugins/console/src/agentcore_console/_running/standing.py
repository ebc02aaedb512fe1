"""Where a thread stands: what it needs a person for, and what is under way on it."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, NamedTuple

from agentcore import Approval, Decision, Message, ToolCall
from agentcore.chat_state import (
    PENDING_LABEL,
    as_approved,
    effect_key,
    open_inner_calls,
    set_aside_approvals,
    set_aside_times,
    split_interrupts,
    unknown_calls,
)
from agentcore.checkpoint.base import RecordedEffect, ThreadInfo, ThreadOverview
from agentcore.runs import OpenWork, Run
from agentcore.types import Command, Interrupt, UnknownEffect
from agentcore_console._running.agents import Agents
from agentcore_console._running.cut_off import by_try
from agentcore_console._running.failures import FailedRun, failures_on
from agentcore_console._running.operator import ORIGIN, Operator
from agentcore_console._web.values import conversation_in

UNFINISHED = ("failed", "crashed", "stopped")


class QueuedRun(NamedTuple):
    """A run that waits its turn, with a few words on what it is."""

    run: Run
    label: str


@dataclass(frozen=True, kw_only=True)
class Standing:
    """All that the macros `standing` and `composer` show of a thread. It is true if a person is needed."""

    thread: str
    info: ThreadInfo | None
    """None for a new chat."""
    operator: Operator | None
    choices: Sequence[Operator] = ()
    """The agents with which it can start, if it is a new chat."""
    work: OpenWork
    queued: Sequence[QueuedRun] = ()
    failures: Sequence[FailedRun] = ()
    overview: ThreadOverview | None = None
    """None for a new chat. It has its `values` only if a call may be cut off or set aside."""
    approvals: Sequence[Approval] = ()
    questions: Sequence[Interrupt] = ()
    effects: Mapping[str, UnknownEffect] = field(default_factory=dict)
    """The effects that were cut off in the thread's unfinished step, each by an id of its latest try."""
    unknown_calls: Mapping[str, ToolCall] = field(default_factory=dict)
    """The cut-off calls that a chat has moved past, each by an id that no other has."""
    effects_of: Mapping[str, Sequence[RecordedEffect]] = field(default_factory=dict)
    """By the same ids, the effects that were cut off in each of those calls."""
    calls: Mapping[str, ToolCall] = field(default_factory=dict)
    """If there are `effects`: the model's calls and those of its scripts, by the key of their effects."""

    @property
    def status(self) -> str | None:
        """The thread's, or None for a new chat."""
        known = self.overview or self.info
        return known.status if known else None

    @property
    def running(self) -> Run | None:
        return next((run for run in self.work.runs if run.status == "running"), None)

    @property
    def reply_so_far(self) -> str:
        """What the model has written of the message that is not stored yet."""
        return self.operator.reply_so_far(self.running) if self.operator and self.running else ""

    @property
    def can_go_on(self) -> bool:
        """Whether it can continue without an answer, as after a failure or at a breakpoint."""
        overview = self.overview
        if overview is None or self.running or self.queued:
            return False
        is_at_rest = overview.status in ("paused", *UNFINISHED)
        return is_at_rest and not (overview.interrupts or overview.unknown_effects)

    @property
    def step_began(self) -> datetime | None:
        """When the step began in which it has paused or was cut off."""
        return datetime.fromisoformat(self.overview.created_at) if self.overview else None

    def asked_at(self, approval: Approval) -> datetime | None:
        """Return when an approval was asked for. If it was set aside, the chat may have gone on since."""
        seconds = set_aside_times(self.overview.values).get(approval.id) if self.overview else None
        return self.step_began if seconds is None else datetime.fromtimestamp(seconds, timezone.utc)

    def cut_off_at(self, id: str) -> int | None:
        """Return when one of the `unknown_calls` began, in microseconds, if its effects are on record."""
        return next((effect.microseconds for effect in self.effects_of[id]), None)

    @property
    def waits_since(self) -> datetime | None:
        """When the oldest of its approvals was asked for, or else when its step began."""
        return min(filter(None, map(self.asked_at, self.approvals)), default=self.step_began)

    def edit_of(self, call: ToolCall) -> Mapping[str, Any] | None:
        """Return the arguments that ran, if a reviewer changed them."""
        approved = as_approved(call, self.overview.answers if self.overview else ())
        return None if approved is call else approved.args

    @property
    def needs_decision(self) -> bool:
        return bool(self.approvals or self.questions or self.effects or self.unknown_calls)

    def __bool__(self) -> bool:
        return self.needs_decision or self.can_go_on


def standing_of(agents: Agents, thread: str) -> Standing:
    """Read where a thread stands, which may be a new chat. Raises JournalError if it is damaged.

    It reads the thread's open runs and at most its latest state.
    """
    saver = agents.saver
    # The runs come first. A decision leaves them only after the thread has it, so one of the two shows it.
    work = agents.backlog.read(thread)
    info = saver.get_thread(thread)
    operator = agents.operator_of(info) if info else agents.named(work.runs[0].name) if work.runs else None
    choices = () if info or work.runs else agents.chatting
    if len(choices) == 1:
        [operator] = choices
    inputs = {run.id: agents.backlog.input_of(run) for run in work.runs}
    has_state = info is not None and saver.last_record(thread) is not None
    overview = _overview_of(agents, thread) if has_state else None
    messages = conversation_in(overview.values) if overview else []
    standing = Standing(
        thread=thread,
        info=info,
        operator=operator,
        choices=choices,
        work=work,
        queued=[QueuedRun(run, _label_of(run, inputs[run.id])) for run in work.runs if _is_queued(run)],
        failures=failures_on(agents, thread, info) if work.version else (),
        overview=overview,
    )
    return _with_cards(standing, agents, messages, _answered_by(inputs.values()))


def _overview_of(agents: Agents, thread: str) -> ThreadOverview:
    """Read a thread's overview, with its values only if a card may need them. A long state is slow."""
    overview = agents.saver.read_thread(thread, with_values=False)
    indexed = agents.index.get(thread)  # After the overview, so that it is no older.
    may_have_unknown_calls = indexed is None or indexed.had_unknown_outcome or indexed.is_damaged
    if may_have_unknown_calls or overview.unknown_effects or overview.metadata.get(PENDING_LABEL):
        return agents.saver.read_thread(thread)
    return overview


def _with_cards(standing: Standing, agents: Agents, messages: list[Message], answered: set[str]) -> Standing:
    """Add what the thread waits for, except for the questions whose answers are on their way."""
    saver = agents.saver
    overview = standing.overview
    if overview is None:
        return standing
    approvals, questions = split_interrupts(overview.interrupts, standing.thread)
    if overview.metadata.get(PENDING_LABEL):
        approvals += set_aside_approvals(saver, standing.thread)
    calls = []
    if overview.unknown_effects:
        calls = [call for message in messages for call in message.tool_calls]
        calls += open_inner_calls(saver, standing.thread)
    unknown = {f"{result.id}/{call.id}": call for call, result in unknown_calls(messages)}
    return replace(
        standing,
        approvals=[each for each in approvals if each.id not in answered],
        questions=[each for each in questions if each.id not in answered],
        effects=by_try(saver, standing.thread, overview.unknown_effects),
        unknown_calls=unknown,
        effects_of={id: agents.cut_off.of(standing.thread, id, call) for id, call in unknown.items()},
        calls={effect_key(call): call for call in calls},
    )


def _answered_by(inputs: Iterable[object]) -> set[str]:
    """Return the ids of the approvals and questions that these inputs of runs answer."""
    ids: set[str] = set()
    for input in inputs:
        if isinstance(input, Decision):
            ids.add(input.id)
        elif isinstance(input, Command) and isinstance(input.resume, dict):
            ids.update(input.resume)
    return ids


def _is_queued(run: Run) -> bool:
    """Whether a run waits its turn. One that an application has set for later is not shown on its thread."""
    return run.status == "queued" and (run.origin == ORIGIN or run.due_at <= time.time())


def _label_of(run: Run, input: object) -> str:
    """Describe a queued run. A customer's text stays out, since no input check has seen it yet."""
    if isinstance(input, Decision):
        return ("An approval" if input.approved else "A rejection") + (f" by {input.by}" if input.by else "")
    if isinstance(input, Message):
        return input.text if run.origin == ORIGIN else "A message"
    return "An answer" if isinstance(input, Command) else "A run"
