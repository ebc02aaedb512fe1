"""Effects: work in the outside world that must not happen twice.

The intent is recorded before, and the result after. So an effect that has only an intent was cut off: its
outcome is unknown, and the run pauses until someone says what happened.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from types import CoroutineType
from typing import Any, NoReturn, TypeVar

from agentcore._controls import Interrupt, Reconciled, UnknownEffect
from agentcore._journal import entries
from agentcore._journal.entries import EffectEntry
from agentcore._kernel import Task, current_task
from agentcore._runtime.scope import (
    attempt_scope_of,
    branch_of,
    check_wanted,
    derive_id,
    enclosing_of,
    fingerprint,
    is_side_strand,
    lineage,
    private_copy,
    scope_of,
)
from agentcore._runtime.staging import staging_of
from agentcore._runtime.watching import Watch, invocation_id, watch_effect
from agentcore.errors import (
    GraphInterrupt,
    NodeTimeoutError,
    NotRecorded,
    OutcomeUnknownError,
    ParentCommand,
    ResumeError,
    RunCancelled,
    UnstorableValueError,
)

T = TypeVar("T")

CUT_OFF = (OutcomeUnknownError, NodeTimeoutError)
"""The exceptions that leave an effect's outcome unknown. So does any that is no Exception."""


def idempotency_key(task: Task) -> str:
    return derive_id(task.run.thread_id, task.run.ledger.salt.hex(), task.activation)


class Effect:
    """One effect of a task. Making it takes its place in the task's order of calls, so do that in order."""

    _began = 0
    """In microseconds since 1970, once its function is about to run."""

    def __init__(
        self,
        task: Task,
        key: str,
        *,
        safe_to_repeat: bool,
        arguments: Any = None,
        acts_on_answers: bool = True,
        stage: str = "effect",
        name: str = "",
        subject: Any = None,
        input: Any = None,
    ) -> None:
        """`arguments`, where they are known, tell it from another call in the same place.

        The last four are for its Invocation.
        """
        self._task, self._stage, self._shown = task, stage, (name or key, subject, input)
        self._key, self._is_safe, self._ledger = key, safe_to_repeat, task.run.ledger
        self._acts_on_answers, self._is_beside = acts_on_answers, is_side_strand(task)
        needs_print = arguments is not None and (self._is_beside or not safe_to_repeat)
        self._fingerprint = fingerprint(arguments) if needs_print else ""
        # Coroutines beside the node's own reach their calls in any order, so there the arguments count.
        label = f"{task.node.stored_name}|{key}|{self._fingerprint if self._is_beside else ''}"
        count = scope_of(task).count(label)
        if count and self._is_beside and arguments is None and not safe_to_repeat:
            raise ValueError(
                f"Concurrent coroutines use the effect key {key!r}, so a resume could not tell their effects "
                f"apart. Give each its own, as in f'{key} {{order_id}}'."
            )
        self._branch = branch_of(task, f"{label}|{count}")
        scope_of(self._branch).enclosing = self._branch.activation
        around = scope_of(enclosing_of(task))
        self._place = around.effects_begun = around.effects_begun + 1
        self._history = self._ledger.effects.setdefault(self._branch.activation, [])

    def run(self, function: Callable[[], T]) -> T:
        if self._is_done(function):
            return self._recalled()  # type: ignore[no-any-return]
        with self._happening() as outcome:
            result = outcome.value = function()
            if isinstance(result, CoroutineType):
                result.close()
                raise TypeError(
                    f"The effect {self._key!r} is async, and has not run. Use `await runtime.aeffect`."
                )
        return self._finish(result)

    async def arun(self, function: Callable[[], Awaitable[T]]) -> T:
        if self._is_done(function):
            return self._recalled()  # type: ignore[no-any-return]
        with self._holding_the_attempt():
            with self._happening() as outcome:
                result = outcome.value = await function()
            return self._finish(result)

    @property
    def last_entry(self) -> EffectEntry | None:
        """Its state, if an earlier attempt or run came this far."""
        return self._history[-1] if self._history else None

    def question(self) -> Interrupt | None:
        """What to ask, if its outcome is unknown."""
        if self._is_safe or not self._history or self._history[-1].status != "started":
            return None
        key = idempotency_key(self._branch)
        return Interrupt(
            UnknownEffect(self._key, self._branch.node.name, key), derive_id(key, len(self._history))
        )

    def _is_done(self, function: object) -> bool:
        """Pauses the run if that is unknown."""
        if not callable(function):
            raise TypeError(
                f"The effect {self._key!r} needs a function to call, such as `lambda: pay(order)`."
            )
        last = self.last_entry
        if self._ledger.open_replayed and not (last and last.status == "done"):
            self._replay_unfinished(last)
        if last is None or last.status in ("failed", "paused"):
            return False
        if last.fingerprint != self._fingerprint and not self._is_safe:
            raise ResumeError(
                f"{self._key!r} was called here before, with other arguments, so neither its result nor a "
                "second call would be right. Restore the earlier arguments, or start with a new input."
            )
        if question := self.question():
            verdict = self._ledger.answers.get(question.id)
            if not isinstance(verdict, Reconciled):
                raise GraphInterrupt([question])
            self._record("done", verdict.result) if verdict.done else self._record("failed")
        return self._history[-1].status == "done"

    def _replay_unfinished(self, last: EffectEntry | None) -> NoReturn:
        from agentcore._journal.codec import decode

        if last and last.status == "failed" and last.result:
            raise decode(last.result)
        raise NotRecorded(f"It started the effect {self._key!r}, which has no recorded result.")

    @contextmanager
    def _happening(self) -> Iterator[Watch]:
        check_wanted(self._branch)
        self._began = time.time_ns() // 1000
        if not self._is_safe:
            self._record("started")
            self._settle_answers()
            for task in lineage(self._branch):
                if task.node.error_handler is not None:  # A handler would carry on past an unknown outcome.
                    attempt_scope_of(task).must_be_known.append(self.question)
        token = current_task.set(self._branch)
        try:
            with watch_effect(self._branch, self._stage, *self._shown) as outcome:
                yield outcome
        except CUT_OFF:
            raise
        except (Exception, GraphInterrupt, ParentCommand) as error:
            with suppress(RunCancelled):
                if isinstance(error, Exception):
                    self._record("failed", class_and_text(error) if self._ledger.log else None)
                elif not self._is_safe:
                    self._record("paused")
            raise
        finally:
            current_task.reset(token)

    @contextmanager
    def _holding_the_attempt(self) -> Iterator[None]:
        """When one branch of a `gather` pauses, the node ends; the others' effects must still be recorded."""
        ended = sys.modules["asyncio"].get_running_loop().create_future()
        attempt_scope_of(self._branch).calls.append(ended)
        try:
            yield
        finally:
            ended.cancel()

    def _finish(self, result: T) -> T:
        staged = scope_of(self._branch).staged
        try:
            self._record("done", private_copy(self._branch, result), staged and staged.hand_over())
        except UnstorableValueError as error:
            raise UnstorableValueError(
                f"{self._key!r} has run, but its result cannot be saved: {error}"
            ) from None
        self._take_effect()
        return result

    def _recalled(self) -> Any:
        self._take_effect()
        return private_copy(self._branch, self._history[-1].result)

    def _take_effect(self) -> None:
        self._settle_answers()
        if patch := self._history[-1].knowledge:
            staging_of(self._task).merge(patch, self._place)

    def _settle_answers(self) -> None:
        """An answer that was acted on can no longer be replaced."""
        if self._ledger.last_answers and self._acts_on_answers:
            for task in lineage(self._branch):
                self._ledger.last_answers.pop(scope_of(task).task_id, None)

    def _record(self, status: str, result: Any = None, knowledge: Any = None) -> None:
        branch, root = self._branch, lineage(self._branch)[-1]
        if not root.run.is_open:
            raise RunCancelled
        entry = EffectEntry(
            branch.activation, self._key, status, result, branch.node.name, knowledge=knowledge
        )
        if self._ledger.log:
            has_ended = self._began and status != "started"
            entry = entry._replace(
                stage=self._stage,
                invocation=invocation_id(branch),
                parent=invocation_id(self._task),
                microseconds=self._began,
                duration=max(time.time_ns() // 1000 - self._began, 0) if has_ended else None,
            )
        if not self._is_safe:
            owner = scope_of(root).task_activation
            entry = entry._replace(
                idempotency_key=idempotency_key(branch), fingerprint=self._fingerprint, task=owner
            )
        self._ledger.note(branch, [(entries.EFFECT, entry)], durable=not self._is_safe)
        self._history.append(entry)


def class_and_text(error: Exception) -> bytes:
    """The encoding of just those. Its attributes may hold a request, and so a key."""
    from agentcore._journal.codec import encode
    from agentcore._journal.kinds import StoredObject
    from agentcore._seen_classes import class_name

    return encode(StoredObject(class_name(type(error)), [[str(error)], {}]))
