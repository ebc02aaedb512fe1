"""Which tasks a step had, and what its records say of each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._journal.log.activations import activation_of, steered_serial
from agentcore._journal.log.entries import Agenda, Outcome, TaskEntry
from agentcore._types.controls import Interrupt, Send
from agentcore.constants import END, START

if TYPE_CHECKING:
    from agentcore._journal.log.history import StoredCheckpoint, TaskKey
    from agentcore._journal.log.records import Record
    from agentcore.checkpoint.steps._step_records import JournalReader


@dataclass
class StoredTask:
    """A task as the journal has it. Its Send and its writes may be abridged."""

    node: str
    activation: str = ""
    send: Send | None = None
    is_entrypoint: bool = False
    """It takes the input in the start node's place. Only its entry has its name."""
    entry: TaskEntry | None = None
    """How it settled last."""
    asked: dict[str, Interrupt] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    @property
    def outcome(self) -> Outcome:
        return Outcome(*self.entry.detail) if self.entry and self.entry.status == "done" else Outcome()

    @property
    def chosen(self) -> list[str]:
        """The nodes that its routers and its Command have named."""
        return [node_of(each) for each in (*self.outcome.targets, *self.outcome.routed_sends)]

    @property
    def targets(self) -> tuple[str, ...] | None:
        """Where it leads once it is done, or None if that is not recorded."""
        if self.entry is None or self.entry.status != "done":
            return None
        if self.outcome.exit:
            return ()
        if self.outcome.waits:
            return (self.node,)
        if self.entry.edges is None:
            return None
        return tuple(dict.fromkeys((*self.chosen, *self.entry.edges))) or (END,)

    def settle(self, entry: TaskEntry) -> None:
        self.entry = entry
        if entry.status == "paused":
            self.asked.update((question.id, question) for question in entry.detail)
        elif entry.status == "failed":
            self.errors.append(entry.detail)


def node_of(target: str | Send) -> str:
    return target if isinstance(target, str) else target.node


def commands_in(journal: JournalReader, notes: list[Record]) -> list[Outcome]:
    """What the Commands that were given as inputs have done to a step."""
    return [Outcome(*journal.decode(record)) for record in notes if record.kind == entries.COMMAND]


def tasks_of(
    journal: JournalReader, start: StoredCheckpoint, end: StoredCheckpoint | None, notes: list[Record]
) -> list[StoredTask]:
    """The tasks that were planned after a checkpoint, Sends first. `notes` are the records of their step."""
    commands = commands_in(journal, notes)
    tasks = dict(_planned(start, commands))
    settled = [TaskEntry(*journal.decode(record)) for record in notes if record.kind == entries.TASK]
    if end and end.header.source == "loop" and end.header.step == start.header.step + 1:
        settled += entries_in(end)
    for entry in settled:
        key = (entry.node, entry.send_index)
        if key not in tasks and entry.send_index is None:
            if commands:  # One has woken or released the node.
                tasks[key] = StoredTask(entry.node, activation_of(start.header.lineage, entry.node, None))
            elif planned := tasks.pop((START, None), None):
                tasks[key] = replace(planned, node=entry.node, is_entrypoint=True)
        if key in tasks:
            tasks[key].settle(entry)
    # A Command may name a deferred node, which then goes on waiting.
    after = Agenda(*end.header.agenda) if end else Agenda()
    before = Agenda(*start.header.agenda)
    waiting = {*after.held, *after.released} - {*before.triggered, *before.released}
    return [task for task in tasks.values() if task.entry or task.send or task.node not in waiting]


def entries_in(end: StoredCheckpoint) -> list[TaskEntry]:
    """The entries that travel in a checkpoint's own record."""
    stored = (end.entry.last_task, *(end.entry.other_tasks or ()))
    return [TaskEntry(*fields) for fields in stored if fields]


def planned_nodes(saved: StoredCheckpoint) -> list[str]:
    """The node of each task that a checkpoint was saved with."""
    return [node for (node, _), _ in _planned(saved, [])]


def _planned(saved: StoredCheckpoint, commands: list[Outcome]) -> Iterator[tuple[TaskKey, StoredTask]]:
    header = saved.header
    agenda = Agenda(*header.agenda)
    steered = [target for command in commands for target in command.targets]
    sends: list[tuple[Any, int]] = []
    if agenda.sends:
        sends += ((send, serial) for send, _, serial in Agenda(*saved.entry.agenda).sends)
    for target in steered:
        if isinstance(target, Send):
            sends.append((target, steered_serial(header.step, len(sends))))
    for index, (send, serial) in enumerate(sends):
        yield (
            (send.node, index),
            StoredTask(send.node, activation_of(header.lineage, send.node, serial), send),
        )
    names = [*agenda.triggered, *agenda.released, *(each for each in steered if isinstance(each, str))]
    for node in dict.fromkeys([START] * len(agenda.inputs) + sorted(names)):
        yield (node, None), StoredTask(node, activation_of(header.lineage, node, None))
