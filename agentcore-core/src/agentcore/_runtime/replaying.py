"""Runs a thread's recorded steps again with today's code, and finds the first that comes out differently.

Each step starts from its saved checkpoint, and gets its recorded answers and effects. Nothing is written,
and no effect is performed.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcore._journal import entries
from agentcore._journal.canonical import canonical
from agentcore._journal.codec import decode, skim
from agentcore._journal.entries import Agenda, Outcome, TaskEntry
from agentcore._journal.history import Saved, TaskKey, Trail
from agentcore._runtime import async_driver
from agentcore._runtime.inspection import Address
from agentcore._runtime.opening import find_checkpoint, recall, restore
from agentcore._runtime.proof import NOTHING_COMMITTED, Prover
from agentcore._runtime.run import Run
from agentcore._runtime.settings import DEFAULTS, merge, without_address
from agentcore._runtime.snapshots import Departure, Replay
from agentcore.errors import NotRecorded, RunCancelled

if TYPE_CHECKING:
    from agentcore._kernel import Task
    from agentcore.store.base import BaseStore


async def replay(address: Address, context: Any, store: BaseStore | None) -> Replay:
    head = find_checkpoint(address.trail(near_checkpoint=True), address.checkpoint_id)
    if head is None or address.namespace:
        raise ValueError(f"There is no thread {address.thread!r} to replay, or the config names a subgraph.")
    branch = [head]
    while branch[-1].header.parent:
        branch.append(head.trail.require(branch[-1].header.parent))
    subgraphs, steps = _Subgraphs(address), 0
    for start, end in reversed([*zip([*branch[1:], None], branch, strict=True)]):
        # Inputs, edits and forks came from outside, and the first checkpoint of a pruned thread is a given.
        if end.header.source == "loop" and (start or end.header.unsaved_opening):
            segment = _Segment(address, start, end)
            if departure := await segment.check(subgraphs, context, store):
                return Replay(steps, None, departure)
            steps += segment.steps
    return Replay(steps, head.header.proof.hex() if head.header.proof else None, None)


class _Segment:
    """From one saved checkpoint to the next: one step or, under "exit" durability, several."""

    def __init__(self, address: Address, start: Saved | None, end: Saved) -> None:
        self._address, self._start, self._end = address, start, end
        self.steps = 0
        self._nodes: tuple[str, ...] = ()

    async def check(self, subgraphs: _Subgraphs, context: Any, store: BaseStore | None) -> Departure | None:
        address, start, end = self._address, self._start, self._end
        self._run = run = Run(address.graph, None, None, context, at=address)
        recorded = {key: value for key, value in (end.header.metadata or {}).items() if key != "parents"}
        run.settings = without_address(
            merge(merge(DEFAULTS, {"configurable": recorded, "metadata": recorded}), address.settings)
        )
        run.is_replay, run.store, run.ledger.open_replayed = True, store, subgraphs.open
        subgraphs.is_step_updated = bool(start and any(command.writes for command in start.notes.commands))
        run.ledger.salt = end.header.salt
        prover = Prover(start.header.proof if start else NOTHING_COMMITTED)
        try:
            for listener in (prover, self):
                run.machine.listen(listener)
            _position(run, start, end)
            if start:
                run.ledger.load(start)
                _recall_given(run, start)
            if opening := end.header.unsaved_opening:
                _open(run, opening[0], [*map(decode, opening[1:])])
            with suppress(RunCancelled):
                await async_driver.complete(run)
            reason = self._difference(prover)
        except (Exception, NotRecorded) as error:
            run.abort()
            reason = str(error) if isinstance(error, NotRecorded) else f"It raised {error!r}."
        return Departure(end.header.step, end.id, self._nodes, reason) if reason else None

    def on_step(self) -> None:
        self._nodes = tuple(task.node.name for task in self._run.machine.tasks())
        self.steps += any(task.node.action for task in self._run.machine.tasks())

    def on_checkpoint(self, source: int) -> None:
        if self._run.machine.position()[1] >= self._end.header.step:
            self._run.machine.halt()

    def _difference(self, prover: Prover) -> str | None:
        run, end = self._run, self._end
        if run.interrupts:
            return f"It asked a question that has no recorded answer: {run.interrupts[0].value!r:.200}."
        if run.machine.position()[1] < end.header.step:
            return "It ended early."
        now, then = run.machine.read(run.graph._blueprint.stored_view, False), end.image().values()
        keys = [key for key in then if key in now and canonical(now[key]) != canonical(then[key])]
        if keys or (end.header.proof and prover.digest != end.header.proof):
            return f"It wrote other values{' for ' * bool(keys)}{', '.join(map(repr, keys))}."
        planned, recorded = _next_of(Agenda(*run.machine.agenda()), run), _next_of(end.agenda, run)
        if canonical(planned) != canonical(recorded):
            return f"It went on to {planned!r:.200}, not to {recorded!r:.200}."
        return None


def _next_of(agenda: Agenda, run: Run) -> list[Any]:
    blueprint = run.graph._blueprint
    sends = [(blueprint.nodes[blueprint.node_id(send.node)].name, send.arg) for send, *_ in agenda.sends]
    return [*sorted({*agenda.triggered, *agenda.released, *agenda.held}), *sends]


def _position(run: Run, start: Saved | None, next_saved: Saved | None, *, keeps_lineage: bool = True) -> None:
    """Restore a checkpoint so that the coming ones get the ordinals, and so the ids, that they had."""
    step = start.header.step if start else -2
    newest = (
        next_saved.ordinal - (next_saved.header.step - step) if next_saved else start.ordinal if start else 0
    )
    restore(run.machine, start, start.image().values() if start else {}, newest, keeps_lineage=keeps_lineage)
    run.prepare()


def _open(run: Run, source: str, given: list[Any]) -> None:
    if source == "input":
        run.begin(given[0])
        return
    for command in given:
        run.machine.steer(Outcome(*command))
    run.machine.fork(False)


def _recall_given(run: Run, start: Saved) -> None:
    """Take as they are the tasks that no code made, and those that ran before a Command changed the state."""
    finished: set[TaskKey] = set()
    outdated: set[TaskKey] = set()
    for record in start.note_records:
        if record.kind == entries.TASK and (task := TaskEntry(*skim(record.body))).status == "done":
            finished.add((task.node, task.send_index))
        elif record.kind == entries.COMMAND and Outcome(*skim(record.body)).writes:
            outdated |= finished

    def is_given(task: Task, entry: TaskEntry) -> bool:
        return entry.is_given or (entry.node, entry.send_index) in outdated

    recall(run.machine, start, run.graph._blueprint, is_given, start.settled_tasks())


class _Subgraphs:
    """A subgraph runs again from the state that it was called on or from where it was edited or pruned."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._calls: dict[str, dict[str, list[Saved]]] = {}
        self.is_step_updated = False
        """A Command changed the state in this step, perhaps after a subgraph had been called on it."""

    def open(self, run: Run) -> None:
        made = list(self._checkpoints_of(run)) if run.saver and not run.graph._is_inline else []
        edits = [each for each in made if each.header.source in ("update", "fork") or each.header.is_pruned]
        if starts := edits or (made[-1:] if self.is_step_updated else []):
            _position(run, starts[0], None)
            _recall_given(run, starts[0])
            run.has_resumed = True
        else:
            first = made[-1] if made else None
            base = first.trail.require(first.header.parent) if first and first.header.parent else None
            _position(run, base, first, keeps_lineage=False)
            run.begin(run.input)

    def _checkpoints_of(self, run: Run) -> Iterator[Saved]:
        """Newest first."""
        if run.namespace not in self._calls:
            calls = self._calls[run.namespace] = {}
            for saved in Trail(self._address.saver, run.thread_id, run.namespace):
                calls.setdefault(saved.caller.call if saved.caller else "", []).append(saved)
        return iter(self._calls[run.namespace].get(run.call_id, ()))
