"""The running task, and the notes that Python keeps on it."""

from __future__ import annotations

import time
from typing import Any

from agentcore._kernel import Task, current_task
from agentcore.errors import GraphInterrupt, RunCancelled


class Scope:
    """Made only when a node uses something that needs it. A branch, such as an effect, has its own."""

    def __init__(self, task_id: str, owner: Scope | None = None) -> None:
        self.task_id: str = owner.task_id if owner else task_id
        """Of the step's task, also in a branch."""
        self.owner: Scope | None = (owner.owner or owner) if owner else None
        self.first_attempt_time = time.time()
        self.is_cached = False
        self.is_given = False
        """Its result depends on more than the record has, so a replay takes it as it is."""
        self.is_abandoned = False
        self.last_heartbeat = self.last_progress = 0.0
        self.calls: list[Any] = []
        """The futures of the `@task`s that the attempt has started."""
        self._counts: dict[str, int] = {}

    def count(self, label: str) -> int:
        """How many times this attempt has counted `label` before. Calls are matched by that on a re-run."""
        count = self._counts.get(label, 0)
        self._counts[label] = count + 1
        return count

    def join_calls(self, error: BaseException | None) -> None:
        """An attempt lasts as long as its tasks do, and pauses with the questions of all of them."""
        if not self.calls or not (error is None or isinstance(error, (Exception, GraphInterrupt))):
            return
        signals = [*(call.exception() for call in self.calls if not call.cancelled()), error]
        pauses = [signal for signal in signals if isinstance(signal, GraphInterrupt)]
        if pauses and not isinstance(error, Exception):
            raise GraphInterrupt([*{each.id: each for pause in pauses for each in pause.interrupts}.values()])

    def for_retry(self) -> Scope:
        scope = Scope(self.task_id)
        scope.first_attempt_time = self.first_attempt_time
        return scope


def scope_of(task: Task) -> Scope:
    if (scope := task.scope) is None:
        scope = task.scope = Scope(task.id)
    return scope


def attempt_scope_of(task: Task) -> Scope:
    """The scope of the whole attempt, also from one of its branches."""
    scope = scope_of(task)
    return scope.owner or scope


def branch_of(task: Task, label: str) -> Task:
    branch = task.run.machine.branch(task, label)
    branch.scope = Scope(branch.id, scope_of(task))
    return branch


def running_task(needed_by: str) -> Task:
    if (task := current_task.get()) is None:
        raise RuntimeError(f"{needed_by} works only inside a graph's node, an entrypoint or a task.")
    return task


def lineage(task: Task | None) -> list[Task]:
    """The task, the one that called its graph, and so on up to the root's."""
    tasks = []
    while task is not None:
        tasks.append(task)
        task = task.run.caller
    return tasks


def check_wanted(task: Task) -> None:
    """Raise if the task's run has stopped, or a timeout has given up on it."""
    if task.run.machine.is_halted() or any(attempt_scope_of(each).is_abandoned for each in lineage(task)):
        raise RunCancelled


def show_progress(task: Task, *, heartbeat: bool = False) -> None:
    """Tell the idle timeouts above the task that it is alive."""
    now = time.monotonic()
    for each in lineage(task):
        scope = attempt_scope_of(each)
        scope.last_progress = now
        if heartbeat:
            scope.last_heartbeat = now


def derive_id(*parts: object) -> str:
    """32 hex digits that depend on the parts alone."""
    from hashlib import blake2b

    text = "\0".join(map(str, parts))
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
