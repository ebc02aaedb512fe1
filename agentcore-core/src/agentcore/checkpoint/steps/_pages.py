"""Cuts a branch of a thread into pages of steps.

A committed step's cursor is the ordinal of the checkpoint that it made. An open step has made none yet, so
its cursor has the ordinal of the checkpoint that it starts from.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from agentcore._journal.log.branches import Branches
from agentcore._journal.log.records import check_length
from agentcore._journal.verifying import no_such_thread
from agentcore.checkpoint.steps._step_records import JournalReader
from agentcore.checkpoint.steps._steps import OPEN, RecordedStep
from agentcore.checkpoint.steps._stored_steps import StoredStep, has_open_step

if TYPE_CHECKING:
    from agentcore._journal.log.history import StoredCheckpoint
    from agentcore._journal.log.storage import Storage

_CURSOR = re.compile(rf"([0-9]{{1,14}})({OPEN})?")


@dataclass(frozen=True, kw_only=True)
class StepPage:
    """Consecutive steps of one branch of a thread."""

    steps: tuple[RecordedStep, ...]
    """The oldest first."""
    has_earlier: bool
    has_later: bool
    branch: str
    """Which of `branches` the steps are on."""
    branches: tuple[str, ...]
    """For each of the thread's branches, the cursor of its last committed step. The latest comes last."""


class _Cursor(NamedTuple):
    ordinal: int
    """Of the checkpoint that the step has made, or for an open step the least that it can make."""
    known: int
    """The ordinal of a checkpoint that is sure to be on its branch."""


def read_steps(
    storage: Storage,
    thread: str,
    *,
    before: str | None,
    after: str | None,
    at: str | None,
    branch: str | None,
    limit: int,
) -> StepPage:
    named = [_parse(each) for each in (before, after, at) if each is not None]
    if len(named) > 1:
        raise ValueError("Give only one of before, after and at.")
    if limit < 1:
        raise ValueError(f"A page has at least one step, so its limit cannot be {limit}.")
    journal = JournalReader(storage, thread)
    branches = Branches(journal.root, _newest(journal))
    anchors = [_parse(branch)] if branch is not None else named
    head = branches.head_with(anchors[0].known) if anchors else branches.heads[-1]
    on_branch = _BranchSteps(journal, branches, head)

    earlier: list[RecordedStep] = []
    later: list[RecordedStep] = []
    if not named:
        earlier = on_branch.before(head + 2, limit)
    elif before is not None:
        earlier = on_branch.before(named[0].ordinal, limit)
    elif after is not None:
        later = on_branch.starting_at(named[0].ordinal + 1, limit)
    else:
        later = on_branch.starting_at(named[0].ordinal, limit - limit // 2)
        earlier = on_branch.before(named[0].ordinal, limit // 2)
    steps = (*earlier, *later)
    return StepPage(
        steps=steps,
        has_earlier=steps[0].parent_id is not None if steps else after is not None,
        has_later=steps[-1].cursor != on_branch.last_cursor if steps else before is not None,
        branch=str(head),
        branches=tuple(map(str, branches.heads)),
    )


def _parse(cursor: str) -> _Cursor:
    if not (match := _CURSOR.fullmatch(str(cursor))):
        raise ValueError(f"{str(cursor)[:40]!r} is not a cursor. Pass the `cursor` of a step.")
    known = int(match[1])
    return _Cursor(known + bool(match[2]), known)


def _newest(journal: JournalReader) -> StoredCheckpoint:
    """The root's newest checkpoint. Raises JournalError if there is none, or if the log has lost its end."""
    info = journal.storage.get_thread(journal.thread)
    last = journal.storage.last_record(journal.thread)
    check_length(info, last.sequence if last else 0)
    if (newest := journal.root.newest()) is None:
        raise no_such_thread(journal.thread)
    return newest


class _BranchSteps:
    """The steps of one branch. Its open step, if it has one, counts as that of the ordinal after its head."""

    def __init__(self, journal: JournalReader, branches: Branches, head: int) -> None:
        self._journal = journal
        self._branches = branches
        self._head = head
        self._forks = branches.forks_off(head)
        saved = journal.root.require(head)
        self._open = [RecordedStep(StoredStep(journal, saved, None))] if has_open_step(saved) else []
        self.last_cursor = self._open[0].cursor if self._open else str(head)

    def before(self, ordinal: int, count: int) -> list[RecordedStep]:
        """The last `count` steps before an ordinal, oldest first."""
        last = self._open[:count] if ordinal > self._head + 1 else []
        committed = islice(self._branches.back_from(self._head, ordinal - 1), count - len(last))
        return [*map(self._step_to, reversed(list(committed))), *last]

    def starting_at(self, ordinal: int, count: int) -> list[RecordedStep]:
        """The first `count` steps from an ordinal on."""
        steps = list(map(self._step_to, self._branches.after(self._head, ordinal - 1, count)))
        return (steps + self._open)[:count] if ordinal <= self._head + 1 else steps

    def _step_to(self, end: StoredCheckpoint) -> RecordedStep:
        forks = tuple(map(str, self._forks.get(end.header.parent, ())))
        return RecordedStep(StoredStep(self._journal, self._journal.root.parent_of(end), end), forks)
