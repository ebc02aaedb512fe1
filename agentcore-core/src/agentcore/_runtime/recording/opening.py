"""Puts a run at its place in the journal, and starts, resumes, steers or forks it from there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._journal.log.entries import Outcome, TaskEntry
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint, session_head
from agentcore._journal.log.reentries import Reentry
from agentcore._journal.log.resumptions import Resumption
from agentcore._journal.log.storage import Head
from agentcore._runtime.chain_retries import note_continued_run, note_new_run
from agentcore._runtime.recording import breakpoints
from agentcore._runtime.recording.recovery import (
    Ending,
    ending_of,
    input_digest,
    is_sent_again,
    warn_of_unknown_effects,
)
from agentcore._runtime.recording.restoring import find_checkpoint, is_carried_over, keep_input_ids, recall
from agentcore._runtime.recording.travelling import Destination, calling_tasks, has_led_to_an_effect
from agentcore._runtime.run_journal import Note, write_pending
from agentcore._runtime.run_keys import saved_state
from agentcore._runtime.tasks.questions import match_answers
from agentcore._runtime.tasks.scope import call_chain
from agentcore._types.controls import Command
from agentcore.errors import EmptyInputError, InvalidUpdateError, ResumeError

if TYPE_CHECKING:
    from agentcore._journal.log.writer import Log
    from agentcore._kernel import Task
    from agentcore._runtime.recording.live import LiveJournal
    from agentcore._runtime.recording.recorder import Recorder
    from agentcore._runtime.run import Run


def open_root(run: Run, journal: LiveJournal, log: Log, input: Any) -> None:
    """Start or continue the thread that `log` has locked. Leaves the machine ready to advance."""
    ledger = run.ledger
    reader = CheckpointReader(journal.saver, run.place.thread_id, "", head=Head(log.info, log.last_read))
    configurable = run.place.settings["configurable"]
    addressed = configurable.get("checkpoint_id")
    destination = None
    if addressed and configurable.get("checkpoint_ns"):
        destination = Destination(reader, configurable["checkpoint_ns"], addressed)
        addressed = None
    saved = destination.root if destination else find_checkpoint(reader, addressed)
    head = reader.newest()
    if saved is None or head is None:
        _begin(run, journal, reader, None, input)
        return
    ending = ending_of(log, head)
    access = run.terms.access
    as_saved = saved_state(input, run.graph._blueprint.run_keys)
    is_resent = (access is None or access.may_be_resent) and is_sent_again(as_saved, saved, head, ending)
    if is_resent:
        saved = head
        input = None
        addressed = None
        destination = None
    elif not (input is None or isinstance(input, Command)):
        if saved.note_records:
            warn_of_unknown_effects(saved)
        _begin(run, journal, reader, saved, input)
        return

    note_continued_run(run.place.thread_id)
    addresses = destination.addresses_for(input) if destination else {}
    # Going back to an older checkpoint is as deliberate as continuing a pause.
    passes = saved is not head or (ending in (Ending.PAUSED, Ending.FINISHED) and not is_resent)
    if passes:
        assert log.last_read is not None
        passed_before = log.last_read.sequence + 1
    else:
        passed_before = breakpoints.passed_before(head)
        run.inherit_breakpoints(*breakpoints.of_latest_call(head))
    forks = bool(addressed) and _forks(saved, input)
    recorder = journal.restore_checkpoint(run, reader, saved, forks=forks or bool(addresses))
    ledger.load(saved, passed_before)
    if forks and saved is not head:
        keep_input_ids(run, saved, head.ordinal)
    if destination and addresses:
        ledger.address(addresses)
        callers = calling_tasks(run, reader)
        _resume(run, recorder, saved, input, again=callers)
        journal.check_resumable(run)
        destination.reenter(run, recorder, callers)
        return
    notes = _resume(run, recorder, saved, input, forks=forks)
    if not passes and head.has_work():
        breakpoints.hold_unreported(run.machine, head, passed_before)

    if saved is head and (input is not None or head.has_work()):
        resumption = Resumption(
            command="" if input is None else input_digest(input),
            was_paused=ending in (Ending.PAUSED, Ending.SUSPENDED),
            passes_breakpoints=passes,
            breakpoints=breakpoints.as_stored(run.terms),
        )
        notes.append((entries.RESUMPTION, resumption))
    elif saved is head and ending is Ending.CUT_SHORT:
        # Only the result is left to give. Once that is done, the same input is new work.
        log.renew_status()
    journal.check_resumable(run)
    recorder.note(notes)
    if forks:
        ledger.address({})
        ledger.forget_answers()
        _fork(run, saved)
    else:
        run.report_resume(saved.notes)


def open_subgraph(run: Run, journal: LiveJournal, caller: Task, input: Any) -> None:
    """Start a subgraph's call, or continue it if the calling task has run before."""
    callers = call_chain(caller)
    root = callers[-1].run
    is_retry = any(task.attempt > 1 or task.run.graph._is_caught for task in callers) or run.graph._is_caught
    if is_retry:
        write_pending(caller)  # What an earlier attempt's subgraphs did must be there to find.
    if root.journal.log and (is_retry or not journal.is_awaited):  # Otherwise `prefetch` has waited.
        root.journal.log.flush()
    reader = CheckpointReader(journal.saver, run.place.thread_id, run.place.namespace)
    if addressed := _take_address(run, reader):
        _go_back(run, journal, addressed)
        return
    if run.place.is_session:
        saved = session_head(reader, root.journal.recorder.gap if root.journal.recorder else None)
    else:
        saved = reader.newest()
    if saved and saved.caller and (not run.place.is_session or saved.caller.call == run.place.call_id):
        input = None  # The calling task has run before, and this is where its call had got to.
    if saved is None or not (input is None or isinstance(input, Command)):
        _begin(run, journal, reader, saved, input)
        return

    recorder = journal.restore_checkpoint(run, reader, saved)
    notes = _resume(run, recorder, saved, input)
    breakpoints.hold_unreported(run.machine, saved, run.ledger.passed_before)
    recorder.note(notes)
    run.report_resume(saved.notes)


def _take_address(run: Run, reader: CheckpointReader) -> StoredCheckpoint | None:
    """The checkpoint that this call of a subgraph must go back to, unless it has done so."""
    ledger = run.ledger
    if (checkpoint_id := ledger.addressed.get(reader.namespace)) is None:
        return None
    newest = reader.newest()
    if newest and ledger.addressed_at is not None and newest.record.sequence > ledger.addressed_at:
        ledger.forget_address(reader.namespace)
        return None
    saved = reader.find(checkpoint_id)
    if saved is None or (saved.caller and saved.caller.call != run.place.call_id):
        return None  # It is for another call of the same session.
    ledger.forget_address(reader.namespace)
    return saved


def _go_back(run: Run, journal: LiveJournal, saved: StoredCheckpoint) -> None:
    """Fork a subgraph at a checkpoint, or re-enter its step if the one to fork is further down."""
    recorder = journal.restore_checkpoint(run, saved.reader, saved, forks=True)
    if run.ledger.addressed:
        _resume(run, recorder, saved, None, again=calling_tasks(run, saved.reader))
        recorder.reenter(Reentry(saved.ids_from, {}, 0))
        return
    _resume(run, recorder, saved, None, forks=True)
    if saved is saved.reader.newest():
        breakpoints.hold_unreported(run.machine, saved, run.ledger.passed_before)
    _fork(run, saved)


def _begin(
    run: Run, journal: LiveJournal, reader: CheckpointReader, saved: StoredCheckpoint | None, input: Any
) -> None:
    """Start a new call on top of `saved`, or on an empty namespace."""
    if isinstance(input, Command) and input.resume is not None:
        raise ResumeError(f"Thread {run.place.thread_id!r} is empty, so it has no question to answer.")
    journal.restore_checkpoint(run, reader, saved, is_new_call=True)
    reader.close()
    if run.place.caller is None:
        note_new_run(run.place.thread_id)
    run.begin(input)


def _forks(saved: StoredCheckpoint, command: Command[Any] | None) -> bool:
    """Whether a call that names this checkpoint starts a new branch.

    It does, unless that checkpoint starts a branch already, or is being answered.
    """
    if command is not None and command.resume is not None:
        return False
    return saved is not saved.reader.newest() or saved.header.source not in ("update", "fork")


def _resume(
    run: Run,
    recorder: Recorder,
    saved: StoredCheckpoint,
    command: Command[Any] | None,
    *,
    forks: bool = False,
    again: Sequence[Task] = (),
) -> list[Note]:
    """Give the machine the command, and the step's finished tasks but for those to run `again`.

    Returns what to record of that.
    """

    def stays_finished(task: Task, entry: TaskEntry) -> bool:
        if forks:
            return is_carried_over(saved, entry)
        return task.id not in unfinished

    unfinished = {task.id for task in again}
    recall(run.machine, saved, run.graph._blueprint, stays_finished)
    run.mark_resumed()
    notes = [] if command is None else _steer(run, saved, command)
    if not forks:
        return notes
    recorder.begin_fork([list(fields) for kind, fields in notes if kind == entries.COMMAND])
    return []


def _fork(run: Run, saved: StoredCheckpoint) -> None:
    """Have the machine, which is at that checkpoint, start a new branch."""
    # A breakpoint may be what approved an effect, and doing that again needs a new approval.
    run.machine.fork(saved is not saved.reader.newest() and has_led_to_an_effect(saved))


def _steer(run: Run, saved: StoredCheckpoint, command: Command[Any]) -> list[Note]:
    """Apply a command, and return what to record of it. So one that is refused leaves no trace."""
    if command.graph is not None:
        raise InvalidUpdateError("A Command that is given as an input has no parent graph to go to.")
    if run.graph._is_function and (command.update is not None or command.goto):
        raise InvalidUpdateError(
            "An entrypoint has no keys to update or nodes to go to. Give it only a resume."
        )
    blueprint = run.graph._blueprint
    notes: list[Note] = []
    if command.resume is None and command.update is None and not command.goto:
        raise EmptyInputError("The Command is empty. Give it a resume, an update or a goto, or pass None.")
    if command.update is not None or command.goto:
        writes, targets, *_ = blueprint.nodes[0].interpret(command)
        state = run.machine.read(blueprint.stored_view, False)
        seed = f"{saved.header.lineage.hex()} {len(saved.notes.commands)}"
        outcome = Outcome(blueprint.prepared(writes, state, seed, run), targets)
        run.machine.steer(outcome)
        notes.append((entries.COMMAND, outcome))
    if command.resume is not None:
        answers = match_answers(run.ledger, saved, command.resume)
        name = [str(command.by)] if command.by else []
        notes += ((entries.ANSWER, (*pair, *name)) for pair in answers.items())
    return notes
