"""The running task, and the notes that Python keeps on it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from agentcore._concurrency.event_loops import is_on_event_loop
from agentcore._concurrency.once import set_once
from agentcore._kernel import Task, current_task
from agentcore._types.controls import Interrupt
from agentcore.errors import GraphInterrupt, RunCancelled

if TYPE_CHECKING:
    from agentcore._contract.models import Model
    from agentcore._contract.prices import Prices
    from agentcore._journal.log.entries import ModelCallEntry
    from agentcore._runtime.tasks.staging import Staging

T = TypeVar("T")

_probe: ContextVar[object] = ContextVar("probe")


class Pricing(Protocol):
    """The part of an agent's budget that says how its model calls are counted."""

    @property
    def needs_estimates(self) -> bool: ...
    def prices_for(self, model: Model) -> Prices | None: ...


class Account(Protocol):
    """An agent's turn, as the model calls of one of its tasks see it."""

    agent_name: str
    task_activation: str

    @property
    def budget(self) -> Pricing: ...

    def keep_without_thread(self, call: ModelCallEntry) -> None:
        """Take a call of a run that has no journal."""


class Scope:
    """What one attempt of a task has counted, staged and started. It is made when a node first needs it.

    A branch is a part of a task with an identity of its own, such as an effect. It has its own scope too.
    """

    staged: Staging | None = None
    """Its writes of knowledge, once it has read or written any."""
    effects_begun = 0
    changed_question: Interrupt | None = None
    """A question whose value changed after it was answered. It must be asked before any new effect."""

    # Of a branch.
    trunk: Task | None = None
    """The task or the branch that it grew from."""
    owner: Scope | None = None
    """The scope of the whole attempt."""
    is_effect = False
    request_digests: Sequence[str] = ()
    """Of an agent's model call. They go into its record."""

    # Of a whole attempt.
    account: Account | None = None
    is_cached = False
    is_given = False
    """Its result depends on more than the record has, so a replay takes it as it is."""
    is_abandoned = False
    last_heartbeat = 0.0
    last_progress = 0.0

    def __init__(self, task_id: str, task_activation: str, owner: Scope | None = None) -> None:
        """The id and the activation are those of the step's task, also in a branch."""
        self.task_id = task_id
        self.task_activation = task_activation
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

    def mark_given(self) -> None:
        """The attempt's result rests on something that is not recorded, so a replay takes it as it is."""
        self.is_given = True

    def charge_to(self, account: Account) -> None:
        """Have the attempt's model calls, and those of the graphs that it calls, count for an account."""
        self.account = account

    def describe_request(self, digests: Sequence[str]) -> None:
        self.request_digests = digests

    def begin_staging(self, staging: Staging) -> Staging:
        """Take `staging` as its own, unless another OS thread was first. Returns the one that holds."""
        return set_once(self, "staged", staging)

    def note_progress(self, now: float, *, is_heartbeat: bool) -> None:
        self.last_progress = now
        if is_heartbeat:
            self.last_heartbeat = now

    def defer_question(self, question: Interrupt) -> None:
        """Keep a changed question until the next new effect. Only the first is kept."""
        if self.changed_question is None:
            self.changed_question = question

    def abandon(self) -> None:
        """A timeout has given up on the attempt, or on a tool's effect, which may start nothing more."""
        self.is_abandoned = True

    def add_call(self, future: Any) -> None:
        """Have the attempt last until this `@task` or async effect has ended."""
        self.calls.append(future)

    def require_known(self, question: Callable[[], Interrupt | None]) -> None:
        """Have the attempt pause at its end if an effect's `question` says that its outcome is unknown."""
        self.must_be_known.append(question)

    def drop_unfinished_calls(self) -> None:
        self.calls = [call for call in self.calls if call.done()]

    def join_calls(self, error: BaseException | None) -> None:
        """Wait for the calls that the attempt has started, and pause with the questions of all of them."""
        if error is None and not (self.calls or self.must_be_known):
            return
        if not (error is None or isinstance(error, (Exception, GraphInterrupt))):
            return
        signals = [*(call.exception() for call in self.calls if not call.cancelled()), error]
        # Coroutines that it leaves behind may start nothing more.
        self.is_abandoned |= error is not None
        pauses = []
        if not isinstance(error, Exception):
            pauses = [signal for signal in signals if isinstance(signal, GraphInterrupt)]
        questions = [question for pause in pauses for question in pause.interrupts]
        questions += filter(None, (ask() for ask in self.must_be_known))
        self.calls = []
        self.must_be_known = []
        if pauses or questions:
            by_id = {question.id: question for question in questions}
            raise GraphInterrupt(list(by_id.values()))

    def for_retry(self) -> Scope:
        """The scope of the next attempt."""
        scope = Scope(self.task_id, self.task_activation)
        scope.first_attempt_time = self.first_attempt_time
        return scope


def scope_of(task: Task) -> Scope:
    """The scope of a task or a branch, which is made if it has none yet."""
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


def branch_of(task: Task, label: str, is_effect: bool = False, inside: Task | None = None) -> Task:
    """A new branch of the task, whose identity derives from the label. It may run `inside` another one."""
    above = task.scope or scope_of(task)
    branch = task.run.machine.branch(task, label)
    scope = branch.scope = Scope(above.task_id, above.task_activation, above.owner or above)
    scope.trunk = inside or task
    scope.is_effect = is_effect
    return branch


def running_task(needed_by: str) -> Task:
    """The task that the caller runs in. Outside of any, the error names what `needed_by` says."""
    if (task := current_task.get()) is None:
        raise RuntimeError(f"{needed_by} works only inside a graph's node, an entrypoint or a task.")
    return task


def call_chain(task: Task | None) -> list[Task]:
    """The task, the one that called its graph, and so on up to the root's."""
    tasks = []
    while task is not None:
        tasks.append(task)
        task = task.run.place.caller
    return tasks


def accounts_of(task: Task | None) -> list[Account]:
    """The accounts of the agents that a task works for, innermost first."""
    accounts = []
    while task is not None:
        if (scope := task.scope) and (account := (scope.owner or scope).account):
            accounts.append(account)
        task = task.run.place.caller
    return accounts


def is_wanted(task: Task) -> bool:
    """False once the task's run has stopped, or a timeout has given up on it."""
    each: Task | None = task
    while each is not None:
        if (scope := each.scope) and (scope.is_abandoned or (scope.owner and scope.owner.is_abandoned)):
            return False
        each = each.run.place.caller
    return not task.run.machine.is_halted()


def check_wanted(task: Task) -> None:
    """Raise RunCancelled unless the task `is_wanted`."""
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
    for each in call_chain(task):
        attempt_scope_of(each).note_progress(now, is_heartbeat=heartbeat)


def is_side_coroutine(task: Task) -> bool:
    """Whether this is an asyncio task that the node has started, whose turn may come at any time."""
    if not (task.run.is_async and is_on_event_loop()) or scope_of(task).owner:
        return False
    return not is_own_coroutine(task)


def is_own_coroutine(task: Task) -> bool:
    """Whether this is the node's own coroutine, which alone runs in the attempt's very context."""
    while (scope := task.scope) and scope.trunk:
        task = scope.trunk
    mark = object()
    token = _probe.set(mark)
    is_own = task.context is not None and task.context.get(_probe) is mark
    _probe.reset(token)
    return is_own


def private_copy(task: Task, value: T) -> T:
    """A copy of the value if the task may be retried, so that no attempt sees another's changes to it."""
    each: Task | None = task
    while each is not None and not each.node.retry_policies:
        each = each.run.place.caller
    if each is not None:
        with suppress(Exception):  # Such as a connection, which only a graph without a checkpointer can keep.
            return deepcopy(value)
    return value
