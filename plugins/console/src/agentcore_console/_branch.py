"""One branch of a thread: its steps as a timeline, and where other branches leave it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from agentcore import AgentCoreError, Message
from agentcore.checkpoint.base import RecordedCheckpoint, RecordedTask
from agentcore.constants import START
from agentcore_console._calls import ShownCall, tokens_of
from agentcore_console._changes import Change, changes_between

STEPS_A_PAGE = 40
_MAX_INNER_STEPS = 100  # The template shows as many.


@dataclass
class Step:
    """What happened between two checkpoints."""

    before: RecordedCheckpoint
    after: RecordedCheckpoint | None
    calls: list[ShownCall] = field(default_factory=list)
    inner: list[Step] = field(default_factory=list)
    """Its subgraphs' steps."""
    forks: list[int] = field(default_factory=list)
    """The other branches that leave here."""
    changes: list[Change] = field(default_factory=list)
    offset: float = 0
    """The seconds of work before it on its page."""

    @property
    def kind(self) -> str:
        """How it ended: "loop" if its tasks committed, "input", "update", "fork", or "open"."""
        return self.after.source if self.after else "open"

    @property
    def tasks(self) -> list[RecordedTask]:
        """Its tasks, without those that were planned and then overtaken by an input or an edit."""
        is_overtaken = self.kind not in ("loop", "open")
        return [task for task in self.before.tasks if not (is_overtaken and task.status == "pending")]

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(task.node for task in self.tasks))

    @property
    def title(self) -> str:
        names = ["input" if node == START else node for node in self.nodes]
        if self.kind == "update":
            names.append("edit")
        elif self.kind == "fork":
            names.append("fork")
        return ", ".join(names)

    @property
    def said(self) -> str:
        """What a user's message in its changes says."""
        added = (item for change in self.changes for item in change.added if isinstance(item, Message))
        return " ".join(item.text for item in added if item.role == "user")

    @property
    def status(self) -> str:
        """The worst status among its tasks and calls."""
        statuses = {each.status for each in self.tasks} | {call.status for call in self.calls}
        worst = (each for each in ("failed", "unknown", "running", "paused", "pending") if each in statuses)
        return next(worst, "done")

    @property
    def unsaved(self) -> int:
        """How many more steps it stands for, which "exit" durability did not keep."""
        return max(self.after.step - self.before.step - 1, 0) if self.after else 0

    @property
    def tokens(self) -> int:
        return tokens_of(self.calls).total_tokens

    @property
    def start(self) -> int:
        """When its work began, in microseconds. A step that waited counts from its first call."""
        if self._is_unbroken:
            return self.before.microseconds
        return min((call.microseconds for call in self.calls if call.microseconds), default=0)

    @property
    def seconds(self) -> float | None:
        """How long it worked, or None if the journal cannot tell that from waiting."""
        if self.after and self._is_unbroken:
            return max(self.after.microseconds - self.before.microseconds, 0) / 1e6
        timed = [call.seconds for call in self.calls if call.seconds is not None]
        return max(timed, default=None)

    def delay_of(self, call: ShownCall) -> float:
        """Return the seconds from the step's start to a call's, or 0 if the step waited."""
        return ((call.microseconds or self.start) - self.start) / 1e6 if self._is_unbroken else 0

    @property
    def _is_unbroken(self) -> bool:
        """Whether it ran from start to commit without waiting for a person."""
        was_cut_off = any(call.status == "reconciled" for call in self.calls)
        return self.kind == "loop" and not (self.before.was_held or was_cut_off)


class Failure(NamedTuple):
    """A call or a node that failed, and where the timeline shows it."""

    page: int
    step: Step
    name: str
    message: str


class Branch:
    """The steps from a thread's start to one of its heads.

    Branches count from 1, in the order that they were last written. Without a `number` it is the latest.
    """

    def __init__(
        self, checkpoints: Sequence[RecordedCheckpoint], calls: Sequence[ShownCall], number: int | None
    ) -> None:
        roots = {each.id: each for each in checkpoints if not each.namespace}
        parents = {each.parent_id for each in roots.values()}
        self.heads = [each for each in roots.values() if each.id not in parents]
        """The last checkpoint of each of the thread's branches."""
        self.number = len(self.heads) if number is None else number
        if not 1 <= self.number <= len(self.heads):
            raise AgentCoreError(f"There is no branch {number}. This thread has {len(self.heads)}.")
        self.head = self.heads[self.number - 1]
        line = [self.head]
        while parent := roots.get(line[-1].parent_id or ""):
            line.append(parent)
        steps = {step.before.id: step for step in _steps_along(line[::-1])}

        self._add_forks(steps, roots)
        for call in calls:
            owner = steps.get(call.checkpoint_id)
            if owner and owner.before.tasks:
                owner.calls.append(call)
        _add_subgraphs(steps, checkpoints)

        self.steps = [step for step in steps.values() if step.title or step.forks]
        self.calls = [call for step in self.steps for call in step.calls]

    @property
    def pages(self) -> int:
        return max(math.ceil(len(self.steps) / STEPS_A_PAGE), 1)

    def failures(self) -> list[Failure]:
        """List each call and node that failed, the oldest first."""
        found: list[Failure] = []
        for index, step in enumerate(self.steps):
            page = self._page_of(index)
            failed = [call for call in step.calls if call.status == "failed"]
            found += (Failure(page, step, call.name, call.why_failed) for call in failed)
            found += (Failure(page, step, task.node, task.error) for task in step.tasks if task.error)
        return found

    def page(self, number: int) -> list[Step]:
        """Return a page's steps, with their changes. Page 1 has the latest.

        Only this page's states are rebuilt, since they may be large.
        """
        end = len(self.steps) - (number - 1) * STEPS_A_PAGE
        steps = self.steps[max(end - STEPS_A_PAGE, 0) : max(end, 0)]
        checkpoints: dict[str, RecordedCheckpoint] = {}
        values = lru_cache(4)(lambda id: checkpoints[id].read_values())
        offset = 0.0
        for step in steps:
            step.offset = offset
            offset += step.seconds or 0
            for each in (step, *step.inner[:_MAX_INNER_STEPS]):
                if each.after:
                    checkpoints |= {each.before.id: each.before, each.after.id: each.after}
                    each.changes = list(changes_between(values(each.before.id), values(each.after.id)))
        return steps

    def _page_of(self, index: int) -> int:
        return (len(self.steps) - 1 - index) // STEPS_A_PAGE + 1

    def _add_forks(self, steps: dict[str, Step], roots: dict[str, RecordedCheckpoint]) -> None:
        """Note each other branch on the step at which it leaves this one."""
        seen = set(steps)
        for number, head in enumerate(self.heads, 1):
            at: str | None = head.id
            while at in roots and at not in seen:
                seen.add(at)
                at = roots[at].parent_id
            if number != self.number and at in steps:
                steps[at].forks.append(number)
        # An edit of an older checkpoint forks there, and that checkpoint's own step is the other branch's.
        for step in steps.values():
            if step.forks and step.kind not in ("loop", "open"):
                step.before = replace(step.before, tasks=(), answers=())


def _add_subgraphs(steps: dict[str, Step], checkpoints: Sequence[RecordedCheckpoint]) -> None:
    """Put each subgraph's steps under the step that ran it."""
    subgraphs: dict[tuple[str, str], list[RecordedCheckpoint]] = {}
    for each in checkpoints:
        if each.namespace:
            subgraphs.setdefault((each.parents.get("", ""), each.namespace), []).append(each)
    for (caller, _), line in subgraphs.items():
        owner = steps.get(caller)
        if owner and owner.before.tasks:
            owner.inner += [step for step in _steps_along(line) if step.nodes not in ([], [START])]


def _steps_along(line: Sequence[RecordedCheckpoint]) -> list[Step]:
    return [Step(before, after) for before, after in zip(line, [*line[1:], None], strict=True)]
