"""Puts a run at its place in the journal, and starts, resumes, steers or forks it from there."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._controls import Command
from agentcore._journal import entries
from agentcore._journal.entries import Caller, Outcome
from agentcore._journal.history import Saved, Trail
from agentcore._journal.log import Log
from agentcore._runtime.questions import match_answers
from agentcore._runtime.recorder import Recorder
from agentcore._runtime.scope import lineage
from agentcore.errors import EmptyInputError, InvalidUpdateError, ResumeError

if TYPE_CHECKING:
    from agentcore._kernel import Machine
    from agentcore._runtime.run import Run
    from agentcore.checkpoint.base import BaseCheckpointSaver


def open_run(run: Run, saver: BaseCheckpointSaver, input: Any) -> None:
    """Leaves the machine ready to advance."""
    if run.caller is None:
        run.ledger.log = Log(saver, run.thread_id, run.give_way)
    trail = Trail(saver, run.thread_id, run.namespace)
    addressed = run.ledger.addressed.pop(run.namespace, None)
    saved = (
        find_checkpoint(trail, addressed) if addressed or not run.is_session else _session_head(run, trail)
    )
    caller = saved.caller if saved else None
    if caller and (addressed or not run.is_session or caller.call == run.call_id):
        input = None  # The calling task has run before, and this is where its call had got to.

    resumes = saved is not None and (input is None or isinstance(input, Command))
    answer = input.resume if isinstance(input, Command) else None
    newest = trail.newest()
    forks = False
    if saved and resumes and addressed and answer is None and not run.ledger.addressed:
        forks = saved is not newest or saved.header.source not in ("update", "fork")

    recorder = attach_recorder(run, saved, newest, forks=forks)
    if run.caller:
        revision = run.is_session and (caller.revision if caller else 0) + (not resumes)
        recorder.caller = Caller(run.call_id, lineage(run.caller)[-1].ordinal, int(revision))
    if saved and newest:
        # Each call of a session is work of its caller's, whatever the session did before.
        restore(
            run.machine,
            saved,
            recorder.image.values(),
            newest.ordinal,
            keeps_lineage=resumes or not run.caller,
        )
        if run.caller is None and resumes:
            run.ledger.load(saved)
        if resumes and not forks:
            recall(run.machine, saved, run.graph._blueprint.nodes, but_in=run.ledger.addressed)
    run.prepare()

    if not (saved and resumes):
        if answer is not None:
            raise ResumeError(f"Thread {run.thread_id!r} is empty, so it has no question to answer.")
        run.begin(input)
        return
    if input is not None:
        _steer(run, recorder, saved, input, is_recorded=not forks)
    run.has_resumed = True
    if forks:
        run.ledger.answers.clear()
        run.machine.fork()
    else:
        run.report_resume(saved.notes)


def find_checkpoint(trail: Trail, checkpoint_id: str | None) -> Saved | None:
    saved = trail.find(checkpoint_id)
    if saved is None and checkpoint_id is not None:
        raise ValueError(
            f"Thread {trail.thread!r} has no checkpoint {checkpoint_id!r}. See get_state_history."
        )
    return saved


def attach_recorder(run: Run, saved: Saved | None, newest: Saved | None, *, forks: bool = False) -> Recorder:
    assert run.ledger.log is not None
    run.recorder = Recorder(
        run, run.ledger.log, run.durability, saved, newest.ordinal if newest else 0, forks=forks
    )
    run.machine.listen(run.recorder)
    return run.recorder


def restore(
    machine: Machine, saved: Saved, values: dict[str, Any], newest: int, *, keeps_lineage: bool = True
) -> None:
    header = saved.header
    machine.restore(
        values, saved.agenda, saved.ordinal, header.step, header.lineage if keeps_lineage else None, newest
    )
    for command in saved.notes.commands:
        machine.steer(command)


def recall(machine: Machine, saved: Saved, nodes: Sequence[Any], but_in: Iterable[str] = ()) -> None:
    """Mark the step's finished tasks so, except those that lead to one of the namespaces `but_in`."""
    if settled := saved.notes.tasks:
        for task in machine.tasks():
            entry = settled.get((nodes[task.origin].name, task.send_index))
            if entry and entry.status == "done" and not any(task.id in namespace for namespace in but_in):
                machine.recall(task, entry.handler or entry.node, entry.detail)


def _session_head(run: Run, trail: Trail) -> Saved | None:
    """A session's newest checkpoint that the root's branch of history has not left behind."""
    assert run.caller is not None
    root = lineage(run.caller)[-1].run
    for saved in trail:
        gap = root.recorder.gap if root.recorder else None
        made_at = saved.caller.root_checkpoint if saved.caller else None
        while gap and made_at is not None and made_at < gap[0]:
            gap = Trail(trail.storage, trail.thread, "", gap[0]).require(gap[0]).header.gap
        if not gap or made_at is None or made_at > gap[1]:
            return saved
    return None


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
        state, seed = (
            run.machine.read(blueprint.stored_view, False),
            f"{saved.header.lineage.hex()} {len(saved.notes.commands)}",
        )
        preparers = {key.name: key.prepare for key in blueprint.keys if key.prepare}
        outcome = Outcome(
            [
                [key, preparers[key](value, state.get(key), seed) if key in preparers else value]
                for key, value in writes
            ],
            targets,
        )
        run.machine.steer(outcome)
        notes.append((entries.COMMAND, outcome))
    if command.resume is not None:
        answers = match_answers(run.ledger, saved, command.resume)
        notes += ((entries.ANSWER, pair) for pair in answers.items())
    if is_recorded:
        recorder.note(notes)
