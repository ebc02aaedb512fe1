"""Takes a thread back to a subgraph's checkpoint, at any depth.

The subgraph forks there, so what it does next is new work. The graphs above re-enter the steps that called
it, and keep all else that those steps did: finished tasks, effects, and the answers given on the way in.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._journal.log.entries import EffectEntry, TaskEntry
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.log.reentries import Reentry
from agentcore._journal.values.codec import decode, skim
from agentcore._runtime.recording.restoring import find_checkpoint
from agentcore._runtime.run_journal import Note
from agentcore._types.controls import Command
from agentcore.errors import ResumeError

if TYPE_CHECKING:
    from agentcore._kernel import Task
    from agentcore._runtime.recording.recorder import Recorder
    from agentcore._runtime.run import Run


class Destination:
    """The subgraph's checkpoint that a call names, and those of its callers."""

    def __init__(self, reader: CheckpointReader, namespace: str, checkpoint_id: str) -> None:
        """`reader` is the root's. Raises ValueError for a checkpoint that the thread lacks."""
        forked = find_checkpoint(_reader_of(reader, namespace), checkpoint_id)
        assert forked is not None
        self._forked = forked
        root = find_checkpoint(reader, forked.parents.get(""))
        if root is None:
            raise ResumeError(f"Thread {reader.thread!r} has never called the subgraph {namespace!r}.")
        self.root = as_reentered(root)
        between = [_reader_of(reader, above).find(id) for above, id in forked.parents.items() if above]
        self._is_in_task = None in between  # A `@task` has no checkpoints.
        self._below = [*map(as_reentered, filter(None, between)), forked]

    def addresses_for(self, input: Any) -> dict[str, str]:
        """The checkpoints that subgraphs must go back to, if any. Raises ResumeError if they cannot."""
        if isinstance(input, Command) and input.resume is not None:
            self._check_answerable()
            return {}
        if not (input is None or isinstance(input, Command)) or self._is_where_thread_stands():
            return {}
        if self._is_in_task and self.root.children:
            raise _cannot_repeat("a @task")
        for history in self._finished_effects():
            is_unsafe = bool(history[0].idempotency_key)
            # One that has paused, or is an agent, is written to run again from its top.
            if is_unsafe and not any(entry.status in ("paused", "entered") for entry in history):
                raise _cannot_repeat(f"the effect {history[0].key!r}")
        return {saved.reader.namespace: saved.id for saved in self._below}

    def reenter(self, run: Run, recorder: Recorder, callers: Sequence[Task]) -> None:
        """Have the root re-enter its step, with the answers that still hold and the effects to run again."""
        since = _before_edits(self._forked).record.sequence
        answers = self._standing_answers(run, callers, since)
        reopened = [
            history[-1]._replace(status="paused", result=None, knowledge=None, duration=None, action="")
            for history in self._finished_effects()
        ]
        notes: list[Note] = [(entries.ANSWER, pair) for pair in answers.items()]
        notes += ((entries.EFFECT, entry) for entry in reopened)
        run.ledger.forget_answers()
        run.ledger.add_answers(answers)
        for entry in reopened:
            run.ledger.history_of(entry.identity).append(entry)
        recorder.reenter(Reentry(self.root.ids_from, dict(run.ledger.addressed), since), notes)

    def _check_answerable(self) -> None:
        saved = self._forked
        while saved.children:
            saved = saved.children[0]
            if saved.header.source != "fork":
                raise ResumeError(
                    f"Thread {saved.reader.thread!r} has moved on from that checkpoint, so its questions are "
                    "settled. To be asked again, continue from it with None."
                )

    def _is_where_thread_stands(self) -> bool:
        """Whether it is an edit or a fork that continuing the thread would go on from anyway."""
        path = [self.root, *self._below]
        if self._forked.header.source not in ("update", "fork"):
            return False
        if any(saved is not saved.reader.newest() for saved in path) or any(self._finished_effects()):
            return False
        return not any(
            task.status == "done" and task.node == _calling_node(above.reader.namespace, below)
            for above, below in zip(path, self._below, strict=False)
            for task in above.notes.tasks.values()
        )

    def _finished_effects(self) -> Iterator[list[EffectEntry]]:
        """The histories of the effects that the subgraphs were called in, such as tools, if they are done."""
        effects = self.root.effects()
        by_invocation = {history[0].invocation: history for history in effects.values()}
        for saved in self._below:
            history = effects.get(_calling_activation(saved))
            while history:
                if history[-1].status == "done":
                    yield history
                history = by_invocation.pop(history[0].parent, None)

    def _standing_answers(self, run: Run, callers: Sequence[Task], since: int) -> dict[str, Any]:
        """The step's answers, but for those to what the calling tasks asked after that record."""
        nodes = run.graph._blueprint.nodes
        keys = {(nodes[task.origin].stored_name, task.send_index) for task in callers}
        notes = self.root.notes
        void = set(notes.rejected)
        for record in self.root.note_records:
            if record.kind == entries.TASK and record.sequence > since:
                task = TaskEntry(*skim(record.body))
                if task.status == "paused" and (task.node, task.send_index) in keys:
                    void.update(asked.id for asked in TaskEntry(*decode(record.body)).detail)
        return {question: answer for question, answer in notes.answers.items() if question not in void}


def as_reentered(saved: StoredCheckpoint) -> StoredCheckpoint:
    """The namespace's newest checkpoint if that has re-entered this one's step, and otherwise this one."""
    newest = saved.reader.newest()
    return newest if newest and newest.ids_from == saved.ids_from else saved


def calling_tasks(run: Run, reader: CheckpointReader) -> list[Task]:
    """The tasks of the run's step that must run again, to call the next subgraph that is addressed."""
    namespace, checkpoint_id = next(iter(run.ledger.addressed.items()))
    called = find_checkpoint(_reader_of(reader, namespace), checkpoint_id)
    assert called is not None
    name = _calling_node(reader.namespace, called)
    tasks = [task for task in run.machine.tasks() if task.node.stored_name == name]
    # A call from inside an effect is known by the effect, which does not say whose it is.
    return [task for task in tasks if task.activation == _calling_activation(called)] or tasks


def has_led_to_an_effect(saved: StoredCheckpoint) -> bool:
    """Whether an unsafe effect was begun after the checkpoint, in its step or in any later one."""
    # The root's steps hold the effects of its subgraphs too.
    later = [_reader_of(saved.reader, "").require(saved.caller.root_checkpoint) if saved.caller else saved]
    for each in later:
        effects = (record for record in each.note_records if record.kind == entries.EFFECT)
        newer = (record for record in effects if record.sequence > saved.record.sequence)
        if any(EffectEntry(*skim(record.body)).status == "started" for record in newer):
            return True
        later += each.children
    return False


def _reader_of(other: CheckpointReader, namespace: str) -> CheckpointReader:
    return CheckpointReader(other.storage, other.thread, namespace)


def _calling_node(namespace: str, called: StoredCheckpoint) -> str:
    """The node, of the graph in `namespace`, under which a checkpoint was made."""
    depth = namespace.count("|") + 1 if namespace else 0
    return called.reader.namespace.split("|")[depth].partition(":")[0]


def _calling_activation(called: StoredCheckpoint) -> str:
    return called.caller.activation if called.caller else ""


def _before_edits(saved: StoredCheckpoint) -> StoredCheckpoint:
    while saved.header.source in ("update", "fork") and saved.header.parent:
        saved = saved.reader.require(saved.header.parent)
    return saved


def _cannot_repeat(what: str) -> ResumeError:
    return ResumeError(
        f"That checkpoint is inside {what}, which has finished and is not safe to repeat. To do it again "
        "as new work, fork from a checkpoint of the graph that called it."
    )
