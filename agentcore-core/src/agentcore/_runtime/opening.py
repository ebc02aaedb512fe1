"""Puts a run at its place in the journal, and starts, resumes, steers or forks it from there."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._controls import Command
from agentcore._journal import entries
from agentcore._journal.codec import decode, skim
from agentcore._journal.entries import Agenda, Caller, EffectEntry, Outcome, TaskEntry
from agentcore._journal.history import Saved, TaskKey, Trail, session_head
from agentcore._journal.log import Log
from agentcore._runtime.ledger import catch_up
from agentcore._runtime.ownership import check_access
from agentcore._runtime.questions import match_answers
from agentcore._runtime.recorder import Recorder
from agentcore._runtime.scope import fingerprint, lineage
from agentcore.errors import EmptyInputError, InvalidUpdateError, ResumeError

if TYPE_CHECKING:
    from agentcore._kernel import Machine, Task
    from agentcore._runtime.blueprint import Blueprint
    from agentcore._runtime.run import Run
    from agentcore.checkpoint.base import BaseCheckpointSaver


def open_run(run: Run, saver: BaseCheckpointSaver, input: Any) -> None:
    """Leaves the machine ready to advance."""
    ledger, last = run.ledger, None
    if run.caller is None:
        ledger.log = Log(saver, run.thread_id, run.give_way)
        # Any other thread may have begun an effect, and only a scan notices that damage hides its record.
        if ledger.log.info and ledger.log.info.status == "finished":
            last = ledger.log.last_read
    elif any(task.attempt > 1 for task in lineage(run.caller)):
        catch_up(run.caller)  # What an earlier attempt's subgraphs did must be there to find.
    trail = Trail(saver, run.thread_id, run.namespace, last=last)
    addressed = ledger.addressed.pop(run.namespace, None)
    if run.is_session and not addressed:
        root = lineage(run.caller)[-1].run.recorder
        saved = session_head(trail, root.gap if root else None)
    else:
        saved = find_checkpoint(trail, addressed)
    if run.caller is None:
        check_access(run)
    if saved and saved.caller and (addressed or not run.is_session or saved.caller.call == run.call_id):
        input = None  # The calling task has run before, and this is where its call had got to.
    elif saved and not run.caller and saved.note_records and _is_sent_again(saved, input):
        input = None

    if saved is None or not (input is None or isinstance(input, Command)):
        if isinstance(input, Command) and input.resume is not None:
            raise ResumeError(f"Thread {run.thread_id!r} is empty, so it has no question to answer.")
        take_up(run, trail, saved, is_new_call=True)
        run.begin(input)
        return

    # Naming a checkpoint starts a new branch there, unless it starts one already, or is being answered.
    forks = bool(addressed) and not ledger.addressed and (input is None or input.resume is None)
    forks &= saved is not trail.newest() or saved.header.source not in ("update", "fork")
    recorder = take_up(run, trail, saved, forks=forks)
    if run.caller is None:
        ledger.load(saved)

    def stays_finished(task: Task, entry: TaskEntry) -> bool:
        if forks:  # Only what an edit carried over, whose writes are in the checkpoint.
            return entry.is_given and saved.header.source in ("update", "fork") and not entry.detail[0]
        return not any(task.id in namespace for namespace in ledger.addressed)

    recall(run.machine, saved, run.graph._blueprint, stays_finished)
    if input is not None:
        _steer(run, recorder, saved, input, is_recorded=not forks)
    run.has_resumed = True
    if forks:
        ledger.answers.clear()
        # A breakpoint may be what approved an effect, and doing that again needs a new approval.
        run.machine.fork(saved is not trail.newest() and _has_led_to_an_effect(saved))
    else:
        run.report_resume(saved.notes)


def _is_sent_again(head: Saved, input: Any) -> bool:
    """Whether a client is retrying the input of a run that was cut off inside an effect.

    Started afresh, that run would do it again. Any other input goes ahead, with a warning.
    """
    if input is None or isinstance(input, Command):
        return False
    unknown = [effect.key for effect in head.latest_effects() if effect.status == "started"]
    if not unknown:
        return False
    saved = head
    while saved.header.source != "input" and not saved.header.unsaved_opening and saved.header.parent:
        saved = saved.trail.require(saved.header.parent)
    earlier = [*saved.agenda.inputs, *map(decode, (saved.header.unsaved_opening or ())[1:])]
    if fingerprint(earlier) == fingerprint([input]):
        return True
    warnings.warn(
        f"The new input on thread {head.trail.thread!r} leaves behind {', '.join(map(repr, unknown))}, which "
        "was cut off and may have happened. To settle such an effect, continue with None first.",
        stacklevel=2,
    )
    return False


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
    if run.caller:
        calls = (saved.caller.revision if saved and saved.caller else 0) + is_new_call
        recorder.caller = Caller(run.call_id, lineage(run.caller)[-1].ordinal, calls if run.is_session else 0)
    # A new call of a session is work of its caller's, whatever the session did before.
    restore(
        run.machine, saved, recorder.image.values(), newest, keeps_lineage=not (run.caller and is_new_call)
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


def _steer(run: Run, recorder: Recorder, saved: Saved, command: Command[Any], *, is_recorded: bool) -> None:
    """Everything is checked before anything is recorded, so a refused command leaves no trace."""
    if command.graph is not None:
        raise InvalidUpdateError("A Command that is given as an input has no parent graph to go to.")
    if run.graph._is_function and (command.update is not None or command.goto):
        raise InvalidUpdateError(
            "An entrypoint has no keys to update or nodes to go to. Give it only a resume."
        )
    blueprint = run.graph._blueprint
    notes: list[tuple[int, Sequence[Any]]] = []
    if command.resume is None and command.update is None and not command.goto:
        raise EmptyInputError("The Command is empty. Give it a resume, an update or a goto, or pass None.")
    if command.update is not None or command.goto:
        writes, targets, *_ = blueprint.nodes[0].interpret(command)
        state = run.machine.read(blueprint.stored_view, False)
        seed = f"{saved.header.lineage.hex()} {len(saved.notes.commands)}"
        preparers = {key.name: key.prepare for key in blueprint.keys if key.prepare}
        prepared = [
            [k, preparers[k](value, state.get(k), seed) if k in preparers else value] for k, value in writes
        ]
        outcome = Outcome(prepared, targets)
        run.machine.steer(outcome)
        notes.append((entries.COMMAND, outcome))
    if command.resume is not None:
        answers = match_answers(run.ledger, saved, command.resume)
        notes += ((entries.ANSWER, pair) for pair in answers.items())
    if is_recorded:
        recorder.note(notes)
    else:
        recorder.fork_commands = [[*fields] for kind, fields in notes if kind == entries.COMMAND]
