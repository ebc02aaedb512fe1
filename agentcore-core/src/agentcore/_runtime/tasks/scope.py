"""The running task, and the notes that Python keeps on it."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from copy import deepcopy
from typing import TYPE_CHECKING, Any, TypeVar

from agentcore._kernel import Task, current_task
from agentcore._types.controls import Interrupt
from agentcore.errors import GraphInterrupt, RunCancelled, UnstorableValueError

if TYPE_CHECKING:
    from agentcore._runtime.tasks.staging import Staging

T = TypeVar("T")

_probe: ContextVar[object] = ContextVar("probe")


class Scope:
    """Made only when a node uses something that needs it. A branch, such as an effect, has its own."""

    staged: Staging | None = None
    """There once it has read or written knowledge."""
    effects_begun = 0
    changed_question: Interrupt | None = None
    """One that kept its answer for what was already done. It must be asked before any new effect."""

    # Of a branch.
    trunk: Task | None = None
    """The task or the branch that it grew from."""
    owner: Scope | None = None
    """The scope of the whole attempt."""
    is_effect = False

    # Of a whole attempt.
    is_cached = False
    is_given = False
    """Its result depends on more than the record has, so a replay takes it as it is."""
    is_abandoned = False
    last_heartbeat = last_progress = 0.0

    def __init__(self, task_id: str, task_activation: str, owner: Scope | None = None) -> None:
        self.task_id, self.task_activation = task_id, task_activation
        """Of the step's task, also in a branch."""
        self._counts: dict[str, int] = {}
        if owner:
            self.owner = owner
            return
        self.first_attempt_time = time.time()
        self.calls: list[Any] = []
        """The futures of the `@task`s and async effects that the attempt has started."""
        self.must_be_known: list[Callable[[], Interrupt | None]] = []
        """The `question` of each effect whose unknown outcome would otherwise go unnoticed."""

    def count(self, label: str) -> int:
        """How many times this attempt has counted `label` before. Calls are matched by that on a re-run."""
        count = self._counts.get(label, 0)
        self._counts[label] = count + 1
        return count

    def counted(self, label: str) -> int:
        return self._counts.get(label, 0)

    def count_effect(self) -> int:
        """The place of a new effect among those begun in this scope, from 1."""
        self.effects_begun += 1
        return self.effects_begun

    def mark_cached(self) -> None:
        """The attempt's result came from a cache, so a replay takes it as it is."""
        self.is_cached = True
        self.is_given = True

    def hold_question(self, question: Interrupt) -> None:
        """Keep a changed question until the next new effect. Only the first is kept."""
        if self.changed_question is None:
            self.changed_question = question

    def abandon(self) -> None:
        """A timeout has given up on the attempt, which may start nothing more."""
        self.is_abandoned = True

    def drop_unfinished_calls(self) -> None:
        self.calls = [call for call in self.calls if call.done()]

    def join_calls(self, error: BaseException | None) -> None:
        """An attempt lasts as long as its calls do, and pauses with the questions of all of them."""
        if error is None and not (self.calls or self.must_be_known):
            return
        if not (error is None or isinstance(error, (Exception, GraphInterrupt))):
            return
        signals = [*(call.exception() for call in self.calls if not call.cancelled()), error]
        # Coroutines that it leaves behind may start nothing more.
        self.is_abandoned |= error is not None
        pauses = [] if isinstance(error, Exception) else [s for s in signals if isinstance(s, GraphInterrupt)]
        questions = [question for pause in pauses for question in pause.interrupts]
        questions += filter(None, (ask() for ask in self.must_be_known))
        self.calls, self.must_be_known = [], []
        if pauses or questions:
            raise GraphInterrupt([*{question.id: question for question in questions}.values()])

    def for_retry(self) -> Scope:
        scope = Scope(self.task_id, self.task_activation)
        scope.first_attempt_time = self.first_attempt_time
        return scope


def scope_of(task: Task) -> Scope:
    if (scope := task.scope) is None:
        scope = task.scope = Scope(task.id, task.activation)
    return scope


def attempt_scope_of(task: Task) -> Scope:
    """The scope of the whole attempt, also from one of its branches."""
    scope = task.scope or scope_of(task)
    return scope.owner or scope


def enclosing_of(task: Task) -> Task:
    """The nearest effect that a branch is in, or else its attempt."""
    while (scope := task.scope) and scope.trunk and not scope.is_effect:
        task = scope.trunk
    return task


def branch_of(task: Task, label: str, is_effect: bool = False) -> Task:
    above = task.scope or scope_of(task)
    branch = task.run.machine.branch(task, label)
    scope = branch.scope = Scope(above.task_id, above.task_activation, above.owner or above)
    scope.trunk, scope.is_effect = task, is_effect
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
        task = task.run.place.caller
    return tasks


def is_wanted(task: Task) -> bool:
    """False once the task's run has stopped, or a timeout has given up on it."""
    each: Task | None = task
    while each is not None:
        if (scope := each.scope) and (scope.owner or scope).is_abandoned:
            return False
        each = each.run.place.caller
    return not task.run.machine.is_halted()


def check_wanted(task: Task) -> None:
    if not is_wanted(task):
        raise RunCancelled


def ask_changed_question(task: Task | None) -> None:
    """Pause if the task, or one that it is in, goes on an answer that was given to another question."""
    while task is not None:
        scope = scope_of(task)
        if scope.changed_question:
            raise GraphInterrupt([scope.changed_question])
        task = scope.trunk or task.run.place.caller


def show_progress(task: Task, *, heartbeat: bool = False) -> None:
    """Tell the idle timeouts above the task that it is alive."""
    now = time.monotonic()
    for each in lineage(task):
        scope = attempt_scope_of(each)
        scope.last_progress = now
        if heartbeat:
            scope.last_heartbeat = now


def is_side_strand(task: Task) -> bool:
    """Whether this is an asyncio task that the node has started, whose turn may come at any time."""
    asyncio = sys.modules.get("asyncio")
    if not (task.run.is_async and asyncio and asyncio._get_running_loop()) or scope_of(task).owner:
        return False
    return not is_own_strand(task)


def is_own_strand(task: Task) -> bool:
    """Whether this is the node's own coroutine, which alone runs in the attempt's very context."""
    while (scope := task.scope) and scope.trunk:
        task = scope.trunk
    token = _probe.set(mark := object())
    is_own = task.context is not None and task.context.get(_probe) is mark
    _probe.reset(token)
    return is_own


def fingerprint(value: object) -> str:
    """Equal for equal values, and empty for one that cannot be stored.

    Inside a task it is also equal between threads, for values that hold their own thread's ids.
    """
    from agentcore._journal.values.canonical import canonical
    from agentcore._runtime.tasks.id_suffixes import blanked, suffix_of

    task = current_task.get()
    try:
        return derive_id(blanked(canonical(value), suffix_of(task.run) if task else "").hex())
    except UnstorableValueError:
        return ""


def private_copy(task: Task, value: T) -> T:
    """What a retry is given again must not show what an earlier attempt did to it."""
    each: Task | None = task
    while each is not None and not each.node.retry_policies:
        each = each.run.place.caller
    if each is not None:
        with suppress(Exception):  # Such as a connection, which only a graph without a checkpointer can keep.
            return deepcopy(value)
    return value


def derive_id(*parts: object) -> str:
    """32 hex digits that depend on the parts alone."""
    import hashlib  # It loads OpenSSL, which a plain run does not need.

    text = "\0".join(map(str, parts))
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()
