"""Effects: work in the outside world that must not happen twice.

The intent is recorded before, and the result after. So an effect that has only an intent was cut off: its
outcome is unknown, and the run pauses until someone says what happened.

When a subgraph forks, the nodes that called it keep their own effects. If it was called inside a finished
effect, that effect runs again only if it is safe to repeat, is an agent, or has paused before. Otherwise the
fork raises ResumeError. So does an unsafe `@task` or named tool that is called with other arguments than were
recorded.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from types import CoroutineType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

from agentcore._concurrency.event_loops import is_cancellation, is_on_event_loop
from agentcore._contract.observing import current_span
from agentcore._journal.log import entries
from agentcore._journal.log.entries import ActionTry, EffectEntry
from agentcore._kernel import Task, current_task
from agentcore._runtime.chain_retries import admit_effect, retries_around
from agentcore._runtime.observing import EffectWatcher, invocation_id
from agentcore._runtime.run_keys import saved_controls, saved_writes
from agentcore._runtime.tasks.ids import derive_id, fingerprint, idempotency_key
from agentcore._runtime.tasks.refusals import still_asks
from agentcore._runtime.tasks.scope import (
    ask_changed_question,
    attempt_scope_of,
    branch_of,
    call_chain,
    check_wanted,
    enclosing_of,
    is_own_coroutine,
    is_side_coroutine,
    private_copy,
    scope_of,
)
from agentcore._runtime.tasks.staging import Staging, staging_of
from agentcore._types.controls import Interrupt, Reconciled, UnknownEffect
from agentcore.errors import (
    GraphInterrupt,
    JournalError,
    NotRecorded,
    OutcomeUnknownError,
    ParentCommand,
    ResumeError,
    RunCancelled,
    ThreadBusyError,
    UnstorableValueError,
    is_outcome_unknown,
)

if TYPE_CHECKING:
    from agentcore._concurrency.promises import Promise

T = TypeVar("T")


class _Ids(NamedTuple):
    """The ids in an effect's entries. EffectEntry describes them."""

    idempotency_key: str
    invocation: str
    parent: str


_NO_IDS = _Ids("", "", "")


class Effect:
    """One effect of a task. Making it takes its place in the task's order of calls, so do that in order."""

    def __init__(
        self,
        task: Task,
        key: str,
        *,
        safe_to_repeat: bool,
        arguments: Any = None,
        acts_on_answers: bool = True,
        ends_task: bool = False,
        is_composite: bool = False,
        can_lose_answer: bool = True,
        keeps_result: bool = True,
        action: str = "",
        stage: str = "effect",
        name: str = "",
        subject: Any = None,
        input: Any = None,
    ) -> None:
        """Find the effect's place among its task's, and what earlier runs have recorded there.

        Args:
            key: Its name within the task.
            arguments: What tells it from another call in the same place, where that is known.
            acts_on_answers: False for a mere observation, such as of the time.
            ends_task: The node only returns once it has the result, so the two may be stored together.
            is_composite: It acts only through effects of its own, so it can go on after it was cut off.
            can_lose_answer: False if any timeout is that of work inside it, which has its own records.
            keeps_result: False keeps its result out of the journal. A later run that needs it must ask.
            action: The digest under which the rest of the thread can look it up.
            stage: With `name`, `subject` and `input`, what observers are told of it.
        """
        if not safe_to_repeat and not is_composite and retries_around.get():
            admit_effect(key)
        self._task = task
        self._stage = stage
        self._shown = (name or key, subject, input)
        self._key = key
        self._is_safe = safe_to_repeat
        self._can_lose_answer = can_lose_answer and not safe_to_repeat
        self._ends_task = ends_task
        self._keeps_result = keeps_result
        self._intent = "entered" if is_composite else "started"
        self._acts_on_answers = acts_on_answers
        run = task.run
        scope = scope_of(task)
        is_side = run.is_async and is_side_coroutine(task)
        needs_fingerprint = arguments is not None and (is_side or not safe_to_repeat)
        self._fingerprint = fingerprint(arguments) if needs_fingerprint else ""
        # Coroutines beside the node's own reach their calls in any order, so there the arguments count.
        label = f"{task.node.stored_name}|{key}|"
        if is_side and (safe_to_repeat or not _was_recorded_bare(task, label, self._fingerprint)):
            label += self._fingerprint
        count = scope.count(label)
        self._action = action
        self._signature = (task.activation, label, self._fingerprint)
        if count and is_side and arguments is None and not safe_to_repeat:
            raise ValueError(
                f"Concurrent coroutines use the effect key {key!r}, so a resume could not tell their effects "
                f"apart. Give each its own, as in f'{key} {{order_id}}'."
            )
        self._branch = branch_of(task, f"{label}|{count}", is_effect=True)
        around = scope_of(enclosing_of(task)) if scope.trunk else scope
        self._position = around.count_effect()
        run.journal.start_recording(run)
        root = run.root
        self._journal = root.journal
        self._stop_switch = None if safe_to_repeat else root.terms.stop_switch
        self._ledger = run.ledger
        self._history = self._ledger.history_of(self._branch.activation)
        self._ids: _Ids | None = None
        self._began = 0
        """In microseconds since 1970, once its function is about to run. Only a journal needs it."""

    def run(self, function: Callable[[], T]) -> T:
        """Call the function and record its result, or give the result that is already recorded."""
        if self._is_done(function):
            return self._recalled()  # type: ignore[no-any-return]
        if (switch := self._stop_switch) is None:
            return self._perform(function)
        if not switch.admit(can_wait=not is_on_event_loop()):
            switch.stopped.wait()
            raise RunCancelled
        with switch.holding():
            return self._perform(function)

    def _perform(self, function: Callable[[], T]) -> T:
        if written := self._record_intent():
            with self._waiting_to_start():
                written.result()
        self._enter()
        try:
            result = function()
            if isinstance(result, CoroutineType):
                result.close()
                raise TypeError(
                    f"The effect {self._key!r} is async, and has not run. Use `await runtime.aeffect`."
                )
        except BaseException as error:
            self._fail(error)
            raise
        self._finish(result)
        self._flush()
        return result

    async def arun(self, function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """`run` for asyncio."""
        if is_own_coroutine(self._task):
            return await self.around(function, *arguments, awaits_log=True)
        # When one branch of a `gather` pauses, the node ends; the others' effects must still be recorded.
        ended = sys.modules["asyncio"].get_running_loop().create_future()
        attempt_scope_of(self._branch).add_call(ended)
        try:
            return await self.around(function, *arguments, awaits_log=True)
        finally:
            ended.cancel()

    async def around(
        self, function: Callable[..., Awaitable[T]], *arguments: Any, awaits_log: bool = False
    ) -> T:
        """`run` for a coroutine, which cannot outlast its node. Only `awaits_log` needs an event loop."""
        if self._is_done(function):
            return self._recalled()  # type: ignore[no-any-return]
        if (switch := self._stop_switch) is None:
            return await self._aperform(function, arguments, awaits_log=awaits_log)
        if not switch.admit(can_wait=awaits_log or not is_on_event_loop()):
            if awaits_log:
                await switch.stopped
            else:
                switch.stopped.wait()
            raise RunCancelled
        with switch.holding():
            return await self._aperform(function, arguments, awaits_log=awaits_log)

    async def _aperform(
        self, function: Callable[..., Awaitable[T]], arguments: tuple[Any, ...], *, awaits_log: bool
    ) -> T:
        if written := self._record_intent():
            with self._waiting_to_start():
                if awaits_log:
                    await written
                else:
                    written.result()
        self._enter()
        try:
            result = await function(*arguments)
        except BaseException as error:
            self._fail(error)
            raise
        self._finish(result)
        if self._ends_task:
            return result
        if not awaits_log:
            self._flush()
        elif written := self._in_flight():
            try:
                await written
            except BaseException:  # The node may take a cancellation for a timeout, and try again.
                self._ledger.mark_undelivered(self._signature, self._history)
                raise
        return result

    @property
    def identity(self) -> str:
        """What its records are known by."""
        return self._branch.activation

    @property
    def branch(self) -> Task:
        """The part of the task that its work runs in."""
        return self._branch

    @property
    def last_entry(self) -> EffectEntry | None:
        """Its state, if an earlier attempt or run came this far."""
        return self._history[-1] if self._history else None

    def question(self) -> Interrupt | None:
        """What to ask, if its outcome is unknown."""
        last = self.last_entry
        if self._is_safe or last is None or not (last.status == "started" or last.is_withheld):
            return None
        own_key = idempotency_key(self._branch)
        key = last.idempotency_key if last.is_delegated else own_key
        effect = UnknownEffect(self._key, self._branch.node.name, key, is_delegated=last.is_delegated)
        return Interrupt(effect, derive_id(own_key, len(self._history)))

    def _is_done(self, function: object) -> bool:
        """Whether an earlier attempt or run has done the effect. Pauses the run if that is unknown."""
        if not callable(function):
            raise TypeError(
                f"The effect {self._key!r} needs a function to call, such as `lambda: pay(order)`."
            )
        last = self._history[-1] if self._history else None
        if self._journal.is_replay and not (last and last.status == "done"):
            self._replay_unfinished(last)
        if last is None or last.status in ("failed", "paused", "entered"):
            # A node that catches a timeout and tries again must not repeat what may have happened.
            if self._ledger.undelivered and (history := self._ledger.take_undelivered(self._signature)):
                self._history = history
                return True
            ask = self._ledger.cut_off.get(self._signature)
            if ask and (question := ask()):
                raise GraphInterrupt([question])
            return False
        # An empty fingerprint is of arguments that could not be stored when the call was recorded.
        if last.fingerprint not in (self._fingerprint, "") and not self._is_safe:
            raise ResumeError(
                f"{self._key!r} was called here before, with other arguments, so neither its result nor a "
                "second call would be right. Restore the earlier arguments, or start with a new input."
            )
        if question := self.question():
            verdict = self._ledger.answers.get(question.id)
            if not isinstance(verdict, Reconciled):
                raise GraphInterrupt([question])
            if verdict.done:
                self._record("done", verdict.result, by=verdict.by)
            else:
                self._record("failed", by=verdict.by)
        return self._history[-1].status == "done" and not self._history[-1].is_withheld

    def _replay_unfinished(self, last: EffectEntry | None) -> NoReturn:
        """Raise what the effect raised when it was recorded, or why a replay cannot go on."""
        from agentcore._journal.values.codec import decode

        if last and last.result:
            raise decode(last.result)
        if last and last.status == "started":
            raise OutcomeUnknownError(f"The effect {self._key!r} was cut off.")
        raise NotRecorded(f"It started the effect {self._key!r}, which has no recorded result.")

    def _record_intent(self) -> Promise[None] | None:
        """Check that the work is wanted, and record the intent. Returns what to wait for, if anything."""
        check_wanted(self._branch)
        if self._ledger.answers and self._acts_on_answers:
            ask_changed_question(self._task)
        if log := self._journal.log:
            self._began = time.time_ns() // 1000
            if self._is_safe:
                log.send()  # An earlier effect may have expected to be the task's last.
        if self._is_safe:
            return None
        self._record(self._intent)
        return self._in_flight()

    def _in_flight(self) -> Promise[None] | None:
        log = self._journal.log
        return log.in_flight() if log else None

    def _flush(self) -> None:
        """Block until the storage has the effect's records. The event loop does so only for an unsafe one."""
        if (written := self._in_flight()) and not (self._is_safe and is_on_event_loop()):
            written.result()

    @contextmanager
    def _waiting_to_start(self) -> Iterator[None]:
        """Wait in this for the intent to be stored. If the run is stopped meanwhile, nothing has happened."""
        self._ledger.add_intent(self.identity, self._withdraw)
        try:
            yield
            check_wanted(self._branch)
        except BaseException:
            if self._ledger.take_intent(self.identity):
                self._withdraw()
            raise
        if not self._ledger.take_intent(self.identity):  # The closing run has withdrawn it.
            raise RunCancelled

    def _withdraw(self) -> None:
        with suppress(RunCancelled, JournalError, ThreadBusyError):
            self._record("failed")

    def _enter(self) -> None:
        """Enter the effect's branch. The work comes next, and then `_finish` or `_fail`."""
        branch = self._branch
        if not self._is_safe:
            self._settle_answers()
            self._ledger.has_acted = True
            for task in call_chain(branch):
                # A handler or a fallback would carry on past an unknown outcome.
                if task.node.error_handler is not None or task.run.graph._is_caught:
                    attempt_scope_of(task).require_known(self.question)
        span = current_span.get()
        self._watcher = span and EffectWatcher(span, branch, self._stage, *self._shown)
        self._token = current_task.set(branch)

    def _leave(self, result: Any, error: BaseException | None) -> None:
        current_task.reset(self._token)
        if self._watcher:
            self._watcher.close(result, error)

    def _fail(self, error: BaseException) -> None:
        self._leave(None, error)
        with suppress(RunCancelled):
            if isinstance(error, Exception):
                is_unknown = self._can_lose_answer and is_outcome_unknown(error)
                if is_unknown:
                    self._ledger.mark_cut_off(self._signature, self.question)
                ending = "paused" if self._still_waits(error) else "failed"
                self._record("started" if is_unknown else ending, self._saved_error(error))
            elif isinstance(error, (GraphInterrupt, ParentCommand)) and not self._is_safe:
                self._record("paused")
            elif is_cancellation(error) and not self._is_safe:  # The node may take it for a timeout.
                self._ledger.mark_cut_off(self._signature, self.question)

    def _saved_error(self, error: Exception) -> bytes:
        if not self._journal.log:
            return b""
        from agentcore._journal.values.recorded_errors import class_and_text

        return class_and_text(error)

    def _still_waits(self, error: Exception) -> bool:
        """Whether the error refuses an answer to an unsafe effect's own question, which then stays open."""
        if self._is_safe or not isinstance(error, ResumeError):
            return False
        if scope_of(self._task).task_id in self._ledger.last_answers:
            return True  # The effect has taken that answer, since `_enter` has settled any from before.
        has_paused = any(entry.status == "paused" for entry in self._history)
        return has_paused and still_asks(self._task)

    def _finish(self, result: object) -> None:
        self._leave(result, None)
        staged = scope_of(self._branch).staged
        try:
            self._record("done", private_copy(self._branch, result), staged)
        except UnstorableValueError as error:
            raise UnstorableValueError(
                f"{self._key!r} has run, but its result cannot be saved: {error}"
            ) from None
        if staged or self._ledger.last_answers:
            self._take_effect()

    def _recalled(self) -> Any:
        self._take_effect()
        return private_copy(self._branch, self._history[-1].result)

    def _take_effect(self) -> None:
        self._settle_answers()
        if patch := self._history[-1].knowledge:
            staging_of(self._task).merge(patch, self._position)
        if writes := self._history[-1].writes:
            staging_of(self._task).write(writes, (self._position, False))

    def _settle_answers(self) -> None:
        """Keep the answers that the effect has acted on from being replaced."""
        if self._ledger.last_answers and self._acts_on_answers:
            for task in call_chain(self._branch):
                self._ledger.settle_answer(scope_of(task).task_id)

    def _record(
        self, status: str, result: Any = None, staged: Staging | None = None, *, by: str | None = None
    ) -> None:
        """Add a state of the effect to its history, and to the journal if the run has one."""
        root = self._branch
        while caller := root.run.place.caller:
            root = caller
        if not root.run.is_open:
            raise RunCancelled
        entry = self._entry(root, status, result, staged)
        if self._history and (last := self._history[-1]).is_delegated:
            entry = entry._replace(idempotency_key=last.idempotency_key, is_delegated=True)
        if by:
            entry = entry._replace(reconciled_by=str(by))
        if self._journal.log:
            holds = self._ends_task and status == "done"
            notes = [(entries.EFFECT, self._as_saved(entry))]
            self._journal.note(self._branch, notes, durable=not self._is_safe, holds=holds)
        elif self._action:
            self._ledger.add_action_try(self._action, ActionTry(entry, root.ordinal))
        self._history.append(entry)

    def _as_saved(self, entry: EffectEntry) -> EffectEntry:
        """The entry without a withheld result, or the keys that last one run, which a Command may write."""
        if entry.status == "done" and not self._keeps_result:
            return entry._replace(result=None, writes=[], is_withheld=True)
        if not (run_keys := self._task.run.graph._blueprint.run_keys):
            return entry
        result = saved_controls(entry.result, run_keys)
        return entry._replace(result=result, writes=saved_writes(entry.writes, run_keys))

    def _entry(self, root: Task, status: str, result: Any, staged: Staging | None) -> EffectEntry:
        """The effect's entry for a state. `root` is the task of the root's run that it is a part of."""
        branch = self._branch
        if self._ids is None:
            # Only the readers of a thread, or of an action, need them.
            is_read = self._journal.log or self._action
            self._ids = self._derive_ids() if is_read else _NO_IDS
        has_ended = self._began > 0 and status not in ("started", "entered")
        return EffectEntry(
            branch.activation,
            self._key,
            status,
            result,
            branch.node.name,
            self._ids.idempotency_key,
            "" if self._is_safe else self._fingerprint,
            "" if self._is_safe else scope_of(root).task_activation,
            self._stage,
            self._ids.invocation,
            self._ids.parent,
            staged and staged.hand_over(),
            self._began,
            max(time.time_ns() // 1000 - self._began, 0) if has_ended else None,
            self._action,
            staged.hand_over_writes() if staged else [],
        )

    def _derive_ids(self) -> _Ids:
        key = "" if self._is_safe else idempotency_key(self._branch)
        return _Ids(key, invocation_id(self._branch), invocation_id(self._task))


def _was_recorded_bare(task: Task, label: str, fingerprint: str) -> bool:
    """Whether version 1 of the journal has this call without its arguments, which it could not store."""

    def has_next_call(label: str) -> bool:
        branch = task.run.machine.branch(task, f"{label}|{scope_of(task).counted(label)}")
        return bool(task.run.ledger.effects.get(branch.activation))

    return not task.run.id_suffix and has_next_call(label) and not has_next_call(label + fingerprint)
