"""Effects: work in the outside world that must not happen twice.

The intent is recorded before, and the result after. So an effect that has only an intent was cut off: its
outcome is unknown, and the run pauses until someone says what happened.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar

from agentcore._controls import Interrupt, Reconciled, UnknownEffect
from agentcore._journal import entries
from agentcore._journal.entries import EffectEntry
from agentcore._kernel import Task, current_task
from agentcore._runtime.scope import branch_of, check_wanted, derive_id, lineage, scope_of
from agentcore.errors import (
    GraphInterrupt,
    NotRecorded,
    OutcomeUnknownError,
    ParentCommand,
    RunCancelled,
    UnstorableValueError,
)

T = TypeVar("T")


def idempotency_key(task: Task) -> str:
    return derive_id(task.run.origin.partition("\0")[0], task.activation)


class Effect:
    """One effect of a task. Making it takes its place in the task's order of calls, so do that in order."""

    def __init__(self, task: Task, key: str, *, safe_to_repeat: bool) -> None:
        self._key, self._is_safe, self._ledger = key, safe_to_repeat, task.run.ledger
        self._branch = branch_of(
            task, f"{task.node.stored_name}|{key}|{scope_of(task).count(f'effect {key}')}"
        )
        self._history = self._ledger.effects.setdefault(self._branch.activation, [])

    def run(self, function: Callable[[], T]) -> T:
        if not self._is_done():
            with self._happening():
                result = function()
            return self._finish(result)
        return self._recalled()  # type: ignore[no-any-return]

    async def arun(self, function: Callable[[], Awaitable[T]]) -> T:
        if not self._is_done():
            with self._happening():
                result = await function()
            return self._finish(result)
        return self._recalled()  # type: ignore[no-any-return]

    def _is_done(self) -> bool:
        """Pauses the run if that is unknown."""
        status = self._history[-1].status if self._history else None
        if self._ledger.open_replayed and status != "done":
            self._replay_unfinished(status)
        if status != "started" or self._is_safe:
            return status == "done"
        branch = self._branch
        question = derive_id(idempotency_key(branch), len(self._history))
        verdict = self._ledger.answers.get(question)
        if not isinstance(verdict, Reconciled):
            unknown = UnknownEffect(self._key, branch.node.name, idempotency_key(branch))
            raise GraphInterrupt([Interrupt(unknown, question)])
        self._record("done", verdict.result) if verdict.done else self._record("failed")
        return verdict.done

    def _replay_unfinished(self, status: str | None) -> NoReturn:
        from agentcore._journal.codec import decode

        if status == "failed" and (error := self._history[-1].result):
            raise decode(error)
        raise NotRecorded(f"It started the effect {self._key!r}, which has no recorded result.")

    @contextmanager
    def _happening(self) -> Iterator[None]:
        check_wanted(self._branch)
        if not self._is_safe:
            self._record("started")
            for task in lineage(self._branch):  # Acting on an answer settles it.
                self._ledger.last_answers.pop(scope_of(task).task_id, None)
        token = current_task.set(self._branch)
        try:
            yield
        except OutcomeUnknownError:
            raise
        except (Exception, GraphInterrupt, ParentCommand) as error:
            with suppress(RunCancelled):
                if isinstance(error, Exception):
                    self._record("failed", _encoded(error) if self._ledger.log else None)
                elif not self._is_safe:
                    self._record("paused")
            raise
        finally:
            current_task.reset(token)

    def _finish(self, result: T) -> T:
        try:
            self._record("done", result)
        except UnstorableValueError as error:
            raise UnstorableValueError(
                f"{self._key!r} has run, but its result cannot be saved: {error}"
            ) from None
        return result

    def _record(self, status: str, result: Any = None) -> None:
        if self._branch.run.machine.is_halted() and not self._branch.run.is_open:
            raise RunCancelled
        entry = EffectEntry(self._branch.activation, self._key, status, result, self._branch.node.name)
        self._ledger.note(self._branch, [(entries.EFFECT, entry)], durable=not self._is_safe)
        self._history.append(entry)

    def _recalled(self) -> Any:
        return self._history[-1].result


def _encoded(error: Exception) -> bytes:
    """Its class and its text. Its attributes may hold a request, and so a key."""
    from agentcore._journal.codec import encode
    from agentcore._journal.kinds import StoredObject
    from agentcore._seen_classes import class_name

    return encode(StoredObject(class_name(type(error)), [[str(error)], {}]))
