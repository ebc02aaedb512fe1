"""Edits a thread from outside: a run whose only step takes given values as its nodes' results."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Final

from agentcore._journal.log import entries
from agentcore._journal.log.entries import Agenda
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.log.writer import Draft, Log
from agentcore._journal.values.codec import encode
from agentcore._kernel import TASK_DONE, Machine
from agentcore._runtime.executable import Executable
from agentcore._runtime.recording.live import LiveJournal
from agentcore._runtime.recording.recovery import Ending, ending_of, warn_of_unknown_effects
from agentcore._runtime.recording.restoring import find_checkpoint, is_carried_over, keep_input_ids, recall
from agentcore._runtime.recording.travelling import as_reentered, has_led_to_an_effect
from agentcore._runtime.run import Run
from agentcore._runtime.settings import Config
from agentcore._runtime.tasks.ids import suffix_for
from agentcore._runtime.threads.inspection import Address, node_path
from agentcore._types.suggestions import suggest
from agentcore.constants import END, START
from agentcore.errors import InvalidUpdateError

Updates = Sequence[Sequence[Any]]
"""Pairs of values and a node."""


COPY: Final = "__copy__"
"""As the node of an update: fork the checkpoint as it is. Its values may be updates to make on the copy."""
INPUT: Final = "__input__"
"""As the node of an update: save the values as a new input, which the next call takes."""


def checked(steps: Sequence[Updates]) -> list[Updates]:
    """The steps of a bulk update, with those that a copy brings. Raises ValueError or InvalidUpdateError."""
    if not steps or not all(steps):
        raise ValueError("No updates provided: give a list of steps, each a list of (values, as_node).")
    expanded: list[Updates] = []
    for updates in steps:
        values, node, *_ = updates[0]
        if len(updates) > 1 and any(update[1] in (COPY, INPUT) for update in updates):
            raise InvalidUpdateError(f"An update as {COPY} or {INPUT} must be the only one of its step.")
        if node == INPUT and values is None:
            raise InvalidUpdateError(f"An update as {INPUT} needs values, such as {{}}.")
        expanded.append(updates)
        if node == COPY and values:
            if not (isinstance(values, list) and all(map(_is_update, values))):
                raise InvalidUpdateError(
                    f"An update as {COPY} takes None, or a list of (values, as_node) to apply to the copy."
                )
            expanded += checked([values])
    return expanded


def _is_update(item: object) -> bool:
    return isinstance(item, (list, tuple)) and len(item) >= 2


class _EditJournal(LiveJournal):
    """Opens a run with a step of updates as its input, and keeps the thread's status as near as it can."""

    _ending = Ending.FINISHED
    _takes_step = True

    def __init__(self, address: Address) -> None:
        super().__init__(address.saver, "async")
        self._address = address

    async def prefetch(self, run: Run, input: Updates) -> bool:
        await super().prefetch(run, input)
        return self.is_awaited

    def open(self, run: Run, input: Updates) -> None:
        address = self._address
        log = self.lock_thread(run)
        reader = address.reader()
        saved = find_checkpoint(reader, address.checkpoint_id)
        is_head = saved is reader.newest()
        root_head = (
            CheckpointReader(address.saver, address.thread, "") if address.namespace else reader
        ).newest()
        if is_head:
            self._ending = ending_of(log, root_head)
        values, node, *_ = input[0]
        if node in (COPY, INPUT):
            self._takes_step = False
            if node == COPY:
                self._copy(run, log, reader, saved)
            else:
                if saved and not address.namespace:
                    warn_of_unknown_effects(saved)
                self.restore_checkpoint(run, reader, saved).begin_edit(saved)
                run.begin(values)
            if saved and is_head and address.namespace:
                _Withdrawal(log, saved).write()
            run.machine.rearm(True)  # Its driver stops at once.
            return
        guard = _SendGuard(run.machine)
        run.machine.listen(guard)  # Before the recorder, so that a refused edit is not saved.
        self.restore_checkpoint(run, reader, saved).begin_edit(saved)
        if address.namespace and root_head:
            run.ledger.set_id_suffix(suffix_for(address.thread, root_head.header.salt))
        if saved and is_head:
            guard.remember(saved)
            if _can_commit(address, saved):
                recall(run.machine, saved, address.graph._blueprint)
        edits = [(_edited_node(address.graph, saved, node), value) for value, node, *_ in input]
        if any(node == END and value is not None for node, value in edits):
            raise InvalidUpdateError("An update as END only clears what is next, so its values must be None.")
        nodes = [node for node, _ in edits]
        drops_gotos = saved is not None and _replaces_sender(address.graph, saved, nodes)
        run.machine.edit([(node, value) for node, value in edits if node != END], drops_gotos)
        if saved and is_head and address.namespace:
            run.machine.listen(_Withdrawal(log, saved))

    def _copy(self, run: Run, log: Log, reader: CheckpointReader, saved: StoredCheckpoint | None) -> None:
        if saved is None:
            raise InvalidUpdateError(f"Thread {log.thread!r} is empty, so it has no checkpoint to copy.")
        self.restore_checkpoint(run, reader, saved, forks=True).begin_edit(saved)
        newest = reader.newest()
        if newest and saved is not newest:
            if not reader.namespace:
                keep_input_ids(run, saved, newest.ordinal)
            if has_led_to_an_effect(saved):  # As in any fork, its breakpoint must then hold again.
                self._ending = Ending.CUT_SHORT
        recall(run.machine, saved, run.graph._blueprint, lambda _, task: is_carried_over(saved, task))
        run.machine.fork(False)

    def record_stop(self, run: Run, signal: BaseException) -> None:
        if self._takes_step:
            super().record_stop(run, signal)

    def _status(self, run: Run) -> str:
        status = super()._status(run) if self._takes_step or run.machine.step_size() else "finished"
        # An edit of a subgraph leaves the root with work to do.
        if status == "failed" or (status == "finished" and not run.place.namespace):
            return status
        # "paused" lets the next call pass a breakpoint, and an edit reports none.
        return "paused" if self._ending in (Ending.FINISHED, Ending.PAUSED) else "stopped"


def new_edit(graph: Executable, config: Config) -> Run:
    """A run that commits one step of updates. A driver opens it with those, and completes it."""
    address = Address(graph, config)
    if not address.is_graph_known:
        raise ValueError(
            f"Subgraph {node_path(address.namespace)} not found in the code of its node, so it can be read "
            "but not edited. Add it as a node, or call it by a name that the node's own function has."
        )
    return Run(address.graph, address.place(), _EditJournal(address))


class _SendGuard:
    """Refuses an edit that swaps a Send that has had an effect for others: one might be it again, changed."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._before: set[str] = set()
        self._acted: dict[str, str] = {}

    def remember(self, saved: StoredCheckpoint) -> None:
        self._before = {task.activation for task in self._machine.tasks() if task.send}
        happened = (effect for effect in saved.latest_effects() if effect.status in ("started", "done"))
        self._acted = {effect.task: effect.key for effect in happened if effect.task in self._before}

    def on_checkpoint(self, source: int) -> None:
        sends = zip(
            filter(attrgetter("send"), self._machine.tasks()),
            Agenda(*self._machine.agenda()).sends,
            strict=True,
        )
        # A finished Send without a router may be in the plan only because it was carried over.
        after = {task.activation for task, (_, router, _) in sends if router or task.status != TASK_DONE}
        if after - self._before and (lost := self._acted.keys() - after):
            raise InvalidUpdateError(
                f"This edit replaces a Send whose effect {self._acted[min(lost)]!r} has happened with other "
                "Sends, which might repeat it. To change the state and keep the Sends, continue with "
                "Command(update=...)."
            )


class _Withdrawal:
    """Takes an edited subgraph's questions from the tasks above it, which were paused with them too."""

    def __init__(self, log: Log, edited: StoredCheckpoint) -> None:
        self._log = log
        self._drafts = self._drafts_for(edited)

    def on_checkpoint(self, source: int) -> None:
        self.write()

    def write(self) -> None:
        if self._drafts:
            self._log.append(self._drafts, durable=False)

    def _drafts_for(self, edited: StoredCheckpoint) -> list[Draft]:
        withdrawn = {question.id for asked in edited.notes.asked.values() for question in asked}
        drafts: list[Draft] = []
        for namespace, checkpoint_id in edited.parents.items():
            above = CheckpointReader(self._log.storage, self._log.thread, namespace).find(checkpoint_id)
            if above is None:
                continue
            above = as_reentered(above)
            for task in above.notes.tasks.values():
                if task.status == "paused" and any(each.id in withdrawn for each in task.detail):
                    rest = task._replace(detail=[each for each in task.detail if each.id not in withdrawn])
                    drafts.append((namespace, above.ordinal, entries.TASK, encode(list(rest))))
                    if len(withdrawn) == 1 and not above.notes.answers:  # An answer can then only be for it.
                        drafts.append((namespace, above.ordinal, entries.BREAKPOINT, encode([])))
        return drafts


def config_after(run: Run) -> dict[str, Any]:
    """The config of the checkpoint that an edit made."""
    recorder = run.journal.recorder
    assert recorder is not None
    return recorder.config_at(recorder.ordinal)


def _replaces_sender(graph: Executable, saved: StoredCheckpoint, nodes: Sequence[str]) -> bool:
    """Whether the edit replaces the result that made the planned Sends, before their step has begun.

    The Sends then go with that result, as an edited-out tool call must.
    """
    ids = graph._blueprint.node_ids
    is_sender = not set(map(ids.get, nodes)).isdisjoint(map(ids.get, saved.agenda.last_ran))
    return is_sender and not saved.notes.tasks and not saved.effects()


def _can_commit(address: Address, saved: StoredCheckpoint) -> bool:
    """Whether the finished tasks' writes can commit. If not, an edit is the way out, and must drop them."""
    if saved.notes.tasks:
        machine = address.load(saved)
        recall(machine, saved, address.graph._blueprint)
        try:
            machine.read(0, True)
        except Exception:
            return False
    return True


def _edited_node(graph: Executable, saved: StoredCheckpoint | None, name: str | None) -> str:
    """The node that an update is made as: the one named, or else the one that ran last."""
    known = graph._blueprint.node_ids
    if name is None:
        last_ran = (saved.agenda.last_ran if saved else None) or [START]
        if graph._is_function:
            return graph.name
        if len(last_ran) > 1:
            raise InvalidUpdateError(
                f"Pass as_node, to say whose update this is: {' and '.join(last_ran)} ran together."
            )
        [name] = last_ran
        if name not in known:
            raise InvalidUpdateError(
                f"Pass as_node, to say whose update this is: {name} ran last, and is gone."
            )
    if name not in known and name != END:
        raise InvalidUpdateError(
            f"as_node names the unknown node {name!r}. {suggest(name, graph._blueprint.node_names)}"
        )
    return name
