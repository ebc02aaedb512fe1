"""Puts a run at its place in the journal, and starts, resumes, steers or forks it from there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._controls import Command
from agentcore._journal import entries
from agentcore._journal.codec import skim
from agentcore._journal.entries import Agenda, Caller, EffectEntry, Outcome, TaskEntry
from agentcore._journal.history import Saved, TaskKey, Trail, session_head
from agentcore._journal.log import Log
from agentcore._journal.resumptions import BREAKPOINTS_KEY, Resumption
from agentcore._runtime import breakpoints
from agentcore._runtime.ledger import catch_up
from agentcore._runtime.ownership import check_access
from agentcore._runtime.questions import match_answers
from agentcore._runtime.recorder import Recorder
from agentcore._runtime.recovery import (
    Ending,
    ending_of,
    input_digest,
    is_sent_again,
    warn_of_unknown_effects,
)
from agentcore._runtime.scope import lineage
from agentcore._runtime.settings import LAST_SEQUENCE_KEY
from agentcore.errors import EmptyInputError, InvalidUpdateError, ResumeError

if TYPE_CHECKING:
    from agentcore._kernel import Machine, Task
    from agentcore._runtime.blueprint import Blueprint
    from agentcore._runtime.run import Run
    from agentcore.checkpoint.base import BaseCheckpointSaver

_Note = tuple[int, Sequence[Any]]
"""A record's kind, and its fields."""


def open_run(run: Run, saver: BaseCheckpointSaver, input: Any) -> None:
    """Leaves the machine ready to advance."""
    if run.place.caller is None:
        _open_root(run, saver, input)
    else:
        _open_subgraph(run, run.place.caller, saver, input)


def _open_root(run: Run, saver: BaseCheckpointSaver, input: Any) -> None:
    ledger = run.ledger
    log = ledger.log = Log(saver, run.place.thread_id, run.give_way)
    check_access(run)
    # Any other thread may have begun an effect, and only a scan notices that damage hides its record.
    last = log.last_read if log.info and log.info.status == "finished" else None
    trail = Trail(saver, run.place.thread_id, "", last=last)
    addressed = ledger.addressed.pop("", None)
    saved, head = find_checkpoint(trail, addressed), trail.newest()
    if saved is None or head is None:
        _begin(run, trail, None, input)
        return
    ending = ending_of(log, head)
    # A caller that has read the head, as an agent does, has decided for itself what is new.
    is_resent = LAST_SEQUENCE_KEY not in run.place.settings["configurable"] and is_sent_again(
        input, saved, head, ending
    )
    if is_resent:
        saved, input, addressed = head, None, None
        ledger.addressed.clear()
    elif not (input is None or isinstance(input, Command)):
        if saved.note_records:
            warn_of_unknown_effects(saved)
        _begin(run, trail, saved, input)
        return

    # Going back to an older checkpoint is as deliberate as continuing a pause.
    passes = saved is not head or (ending in (Ending.PAUSED, Ending.FINISHED) and not is_resent)
    if passes:
        assert log.last_read is not None
        run.passed_before = log.last_read.sequence + 1
    else:
        run.passed_before = breakpoints.passed_before(head)
        run.breakpoints = breakpoints.inherit(run.breakpoints, head)
    forks = _forks(run, saved, addressed, input)
    recorder = take_up(run, trail, saved, forks=forks)
    ledger.load(saved)
    notes = _resume(run, recorder, saved, input, forks=forks)
    if not passes and head.has_work():
        breakpoints.hold_unreported(run.machine, head, run.passed_before)

    if saved is head and (input is not None or head.has_work()):
        resumption = Resumption(
            command="" if input is None else input_digest(input),
            was_paused=ending in (Ending.PAUSED, Ending.SUSPENDED),
            passes_breakpoints=passes,
            breakpoints=breakpoints.as_stored(run.breakpoints),
        )
        notes.append((entries.RESUMPTION, resumption))
    elif saved is head and ending is Ending.CUT_SHORT:
        # Only the result is left to give. From now on, the same input is new work.
        log.mark("finished")
    run.check_resumable()
    recorder.note(notes)
    _go_on(run, saved, forks=forks)


def _open_subgraph(run: Run, caller: Task, saver: BaseCheckpointSaver, input: Any) -> None:
    callers = lineage(caller)
    root = callers[-1].run
    if any(task.attempt > 1 for task in callers):
        catch_up(caller)  # What an earlier attempt's subgraphs did must be there to find.
    trail = Trail(saver, run.place.thread_id, run.place.namespace)
    addressed = run.ledger.addressed.pop(run.place.namespace, None)
    if run.place.is_session and not addressed:
        saved = session_head(trail, root.recorder.gap if root.recorder else None)
    else:
        saved = find_checkpoint(trail, addressed)
    if (
        saved
        and saved.caller
        and (addressed or not run.place.is_session or saved.caller.call == run.place.call_id)
    ):
        input = None  # The calling task has run before, and this is where its call had got to.
    if saved is None or not (input is None or isinstance(input, Command)):
        _begin(run, trail, saved, input)
        return

    forks = _forks(run, saved, addressed, input)
    recorder = take_up(run, trail, saved, forks=forks)
    notes = _resume(run, recorder, saved, input, forks=forks)
    is_older = addressed and saved is not trail.newest()
    if not is_older:
        breakpoints.hold_unreported(run.machine, saved, root.passed_before)
    recorder.note(notes)
    _go_on(run, saved, forks=forks)


def _begin(run: Run, trail: Trail, saved: Saved | None, input: Any) -> None:
    if isinstance(input, Command) and input.resume is not None:
        raise ResumeError(f"Thread {run.place.thread_id!r} is empty, so it has no question to answer.")
    take_up(run, trail, saved, is_new_call=True)
    run.begin(input)


def _forks(run: Run, saved: Saved, addressed: str | None, command: Command[Any] | None) -> bool:
    """Naming a checkpoint starts a new branch there, unless it starts one already, or is being answered."""
    if not addressed or run.ledger.addressed or (command is not None and command.resume is not None):
        return False
    return saved is not saved.trail.newest() or saved.header.source not in ("update", "fork")


def _resume(
    run: Run, recorder: Recorder, saved: Saved, command: Command[Any] | None, *, forks: bool
) -> list[_Note]:
    """Give the machine the step's finished tasks and the command. Returns what to record of that."""

    def stays_finished(task: Task, entry: TaskEntry) -> bool:
        if forks:  # Only what an edit carried over, whose writes are in the checkpoint.
            return entry.is_given and saved.header.source in ("update", "fork") and not entry.detail[0]
        return not any(task.id in namespace for namespace in run.ledger.addressed)

    recall(run.machine, saved, run.graph._blueprint, stays_finished)
    run.has_resumed = True
    notes = [] if command is None else _steer(run, saved, command)
    if not forks:
        return notes
    recorder.fork_commands = [[*fields] for kind, fields in notes if kind == entries.COMMAND]
    return []


def _go_on(run: Run, saved: Saved, *, forks: bool) -> None:
    if forks:
        run.ledger.answers.clear()
        # A breakpoint may be what approved an effect, and doing that again needs a new approval.
        run.machine.fork(saved is not saved.trail.newest() and _has_led_to_an_effect(saved))
    else:
        run.report_resume(saved.notes)


def _has_led_to_an_effect(saved: Saved) -> bool:
    later = [saved]
    for each in later:
        effects = (record for record in each.note_records if record.kind == entries.EFFECT)
        if any(EffectEntry(*skim(record.body)).status == "started" for record in effects):
            return True
        later += each.children
    return False


def take_up(
    run: Run, trail: Trail, saved: Saved | None, *, forks: bool = False, is_new_call: bool = False
) -> Recorder:
    """Bring the machine to a checkpoint, with a recorder that goes on from there."""
    assert run.ledger.log is not None
    newest = head.ordinal if (head := trail.newest()) else 0
    gap = [saved.ordinal, newest] if saved and (forks or saved.ordinal != newest) else None
    run.recorder = recorder = Recorder(run, run.ledger.log, run.durability, saved, gap)
    if run.place.caller:
        calls = (saved.caller.revision if saved and saved.caller else 0) + is_new_call
        recorder.caller = Caller(
            run.place.call_id, lineage(run.place.caller)[-1].ordinal, calls if run.place.is_session else 0
        )
    elif run.breakpoints != (None, None):
        recorder.metadata[BREAKPOINTS_KEY] = breakpoints.as_stored(run.breakpoints)
    # A new call of a session is work of its caller's, whatever the session did before.
    restore(
        run.machine,
        saved,
        recorder.image.values(),
        newest,
        keeps_lineage=not (run.place.caller and is_new_call),
    )
    run.prepare()
    return recorder


def find_checkpoint(trail: Trail, checkpoint_id: str | None) -> Saved | None:
    saved = trail.find(checkpoint_id)
    if saved is None and checkpoint_id is not None:
        raise ValueError(
            f"Thread {trail.thread!r} has no checkpoint {checkpoint_id!r}. See get_state_history."
        )
    return saved


def restore(
    machine: Machine, saved: Saved | None, values: dict[str, Any], newest: int, *, keeps_lineage: bool = True
) -> None:
    if saved is None:
        if newest:  # The namespace has only abandoned checkpoints, whose ordinals stay taken.
            machine.restore(values, Agenda(), 0, -2, None, newest)
        return
    header = saved.header
    machine.restore(
        values, saved.agenda, saved.ordinal, header.step, header.lineage if keeps_lineage else None, newest
    )
    for command in saved.notes.commands:
        machine.steer(command)


def recall(
    machine: Machine,
    saved: Saved,
    blueprint: Blueprint,
    is_wanted: Callable[[Task, TaskEntry], bool] = lambda task, entry: True,
    settled: Mapping[TaskKey, TaskEntry] | None = None,
) -> None:
    """Mark the step's finished tasks so."""
    if settled := settled or saved.notes.tasks:
        for task in machine.tasks():
            entry = settled.get((blueprint.nodes[task.origin].stored_name, task.send_index))
            if entry and entry.status == "done" and is_wanted(task, entry):
                machine.recall(task, entry.handler or entry.node, entry.detail)


def _steer(run: Run, saved: Saved, command: Command[Any]) -> list[_Note]:
    """Apply a command, and return what to record of it. So one that is refused leaves no trace."""
    if command.graph is not None:
        raise InvalidUpdateError("A Command that is given as an input has no parent graph to go to.")
    if run.graph._is_function and (command.update is not None or command.goto):
        raise InvalidUpdateError(
            "An entrypoint has no keys to update or nodes to go to. Give it only a resume."
        )
    blueprint = run.graph._blueprint
    notes: list[_Note] = []
    if command.resume is None and command.update is None and not command.goto:
        raise EmptyInputError("The Command is empty. Give it a resume, an update or a goto, or pass None.")
    if command.update is not None or command.goto:
        writes, targets, *_ = blueprint.nodes[0].interpret(command)
        state = run.machine.read(blueprint.stored_view, False)
        seed = f"{saved.header.lineage.hex()} {len(saved.notes.commands)}"
        preparers = {key.name: key.prepare for key in blueprint.keys if key.prepare}
        prepared = [
            [k, preparers[k](value, state.get(k), seed, run) if k in preparers else value]
            for k, value in writes
        ]
        outcome = Outcome(prepared, targets)
        run.machine.steer(outcome)
        notes.append((entries.COMMAND, outcome))
    if command.resume is not None:
        answers = match_answers(run.ledger, saved, command.resume)
        notes += ((entries.ANSWER, pair) for pair in answers.items())
    return notes
