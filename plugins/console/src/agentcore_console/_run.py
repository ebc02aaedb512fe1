"""One branch of a thread: its steps as a timeline, and where other branches leave it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from agentcore import AgentCoreError, Message
from agentcore.checkpoint.base import RecordedCheckpoint, RecordedTask
from agentcore.constants import START
from agentcore_console._calls import Call, tokens_of
from agentcore_console._changes import Change, changes_between

STEPS_A_PAGE = 40
_MOST_INNER_STEPS = 100  # The template shows as many.


@dataclass
class Step:
    """What happened between two checkpoints."""

    before: RecordedCheckpoint
    after: RecordedCheckpoint | None
    calls: list[Call] = field(default_factory=list)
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
        """Without those that were planned, and then overtaken by an input or an edit."""
        is_overtaken = self.kind not in ("loop", "open")
        return [task for task in self.before.tasks if not (is_overtaken and task.status == "pending")]

    @property
    def nodes(self) -> list[str]:
        return [*dict.fromkeys(task.node for task in self.tasks)]

    @property
    def title(self) -> str:
        names = ["input" if node == START else node for node in self.nodes]
        return ", ".join([*names, *{"update": ["edit"], "fork": ["fork"]}.get(self.kind, [])])

    @property
    def said(self) -> str:
        """What a user's message in its changes says."""
        added = (item for change in self.changes for item in change.added if isinstance(item, Message))
        return " ".join(item.text for item in added if item.role == "user")

    @property
    def status(self) -> str:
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
        """In microseconds. A step that waited counts from its first call."""
        if self._is_unbroken:
            return self.before.microseconds
        return min((call.microseconds for call in self.calls if call.microseconds), default=0)

    @property
    def seconds(self) -> float | None:
        """Of work, or None if the journal can't tell that from waiting."""
        if self.after and self._is_unbroken:
            return max(self.after.microseconds - self.before.microseconds, 0) / 1e6
        timed = [call.seconds for call in self.calls if call.seconds is not None]
        return max(timed, default=None)

    def delay_of(self, call: Call) -> float:
        return ((call.microseconds or self.start) - self.start) / 1e6 if self._is_unbroken else 0

    @property
    def _is_unbroken(self) -> bool:
        was_cut_off = any(call.status == "reconciled" for call in self.calls)
        return self.kind == "loop" and not (self.before.was_held or was_cut_off)


class Run:
    def __init__(
        self, checkpoints: Sequence[RecordedCheckpoint], calls: Sequence[Call], branch: int | None
    ) -> None:
        """Branches count from 1, in the order that they were last written. By default it is the latest."""
        roots = {each.id: each for each in checkpoints if not each.namespace}
        parents = {each.parent_id for each in roots.values()}
        self.heads = [each for each in roots.values() if each.id not in parents]
        self.branch = len(self.heads) if branch is None else branch
        if not 1 <= self.branch <= len(self.heads):
            raise AgentCoreError(f"There is no branch {branch}. This thread has {len(self.heads)}.")
        line = [self.heads[self.branch - 1]]
        while parent := roots.get(line[-1].parent_id or ""):
            line.append(parent)
        steps = {step.before.id: step for step in _steps_along(line[::-1])}

        seen = set(steps)
        for number, head in enumerate(self.heads, 1):
            at: str | None = head.id
            while at in roots and at not in seen:
                seen.add(at)
                at = roots[at].parent_id
            if number != self.branch and at in steps:
                steps[at].forks.append(number)
        # An edit of an older checkpoint forks there, and that checkpoint's own step is the other branch's.
        for step in steps.values():
            if step.forks and step.kind not in ("loop", "open"):
                step.before = _without_its_step(step.before)
        for call in calls:
            if (owner := steps.get(call.checkpoint_id)) and owner.before.tasks:
                owner.calls.append(call)
        subgraphs: dict[tuple[str, str], list[RecordedCheckpoint]] = {}
        for each in checkpoints:
            if each.namespace:
                subgraphs.setdefault((each.parents.get("", ""), each.namespace), []).append(each)
        for (caller, _), trail in subgraphs.items():
            if (owner := steps.get(caller)) and owner.before.tasks:
                owner.inner += [step for step in _steps_along(trail) if step.nodes not in ([], [START])]

        self.head = line[0]
        self.steps = [step for step in steps.values() if step.title or step.forks]
        self.calls = [call for step in self.steps for call in step.calls]

    @property
    def pages(self) -> int:
        return max(-(-len(self.steps) // STEPS_A_PAGE), 1)

    def failures(self) -> list[tuple[int, Step, str, str]]:
        """The page, step, name and message of each call and node that failed."""
        found = []
        for index, step in enumerate(self.steps):
            calls = [(c.name, c.why_failed) for c in step.calls if c.status == "failed"]
            nodes = [(task.node, task.error) for task in step.tasks if task.error]
            found += [(self._page_of(index), step, *each) for each in (*calls, *nodes)]
        return found

    def page(self, number: int) -> list[Step]:
        """Page 1 has the latest steps. Only a page's states are rebuilt, since they may be large."""
        end = len(self.steps) - (number - 1) * STEPS_A_PAGE
        steps = self.steps[max(end - STEPS_A_PAGE, 0) : max(end, 0)]
        checkpoints: dict[str, RecordedCheckpoint] = {}
        values = lru_cache(4)(lambda id: checkpoints[id].read_values())
        offset = 0.0
        for step in steps:
            step.offset, offset = offset, offset + (step.seconds or 0)
            for each in (step, *step.inner[:_MOST_INNER_STEPS]):
                if each.after:
                    checkpoints |= {each.before.id: each.before, each.after.id: each.after}
                    each.changes = [*changes_between(values(each.before.id), values(each.after.id))]
        return steps

    def _page_of(self, index: int) -> int:
        return (len(self.steps) - 1 - index) // STEPS_A_PAGE + 1


def _steps_along(line: Sequence[RecordedCheckpoint]) -> list[Step]:
    return [Step(before, after) for before, after in zip(line, [*line[1:], None], strict=True)]


def _without_its_step(checkpoint: RecordedCheckpoint) -> RecordedCheckpoint:
    return replace(checkpoint, tasks=(), answers=())
