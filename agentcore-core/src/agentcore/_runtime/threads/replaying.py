"""Runs a thread's recorded steps again with today's code, and finds the first that comes out differently.

Each step starts from its saved checkpoint, and gets its recorded answers and effects. Nothing is written,
and no effect is performed.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._journal.log.descriptions import public_metadata
from agentcore._journal.log.entries import Agenda, CheckpointEntry, Outcome, TaskEntry
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint, TaskKey
from agentcore._journal.log.labels import INPUT_RUN_KEY
from agentcore._journal.log.queues import off_loop
from agentcore._journal.values.canonical import canonical
from agentcore._journal.values.codec import decode, skim
from agentcore._kernel import SOURCES
from agentcore._runtime.drivers import asynchronous
from agentcore._runtime.recording.proof import NOTHING_COMMITTED, Prover
from agentcore._runtime.recording.replay import ReplayJournal
from agentcore._runtime.recording.restoring import find_checkpoint, keep_input_ids, recall, restore
from agentcore._runtime.run import Run
from agentcore._runtime.run_keys import saved_state
from agentcore._runtime.settings import DEFAULTS, merge, without_address
from agentcore._runtime.tasks.ids import suffix_for
from agentcore._runtime.threads.inspection import Address
from agentcore._types.snapshots import Departure, Replay
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import NotRecorded, RunCancelled

if TYPE_CHECKING:
    from agentcore._kernel import Task
    from agentcore.store.base import BaseStore


async def replay(address: Address, context: Any, store: BaseStore | None) -> Replay:
    """Replay the branch that leads to the addressed checkpoint, from its oldest step on."""
    if not address.saver._is_in_memory:  # The steps read their records as they go, on the event loop.
        copy = await off_loop(address.saver, _copy_in_memory, address)
        address = Address(address.root, address.config, copy)
    head = find_checkpoint(address.reader(near_checkpoint=True), address.checkpoint_id)
    if head is None or address.namespace:
        raise ValueError(f"There is no thread {address.thread!r} to replay, or the config names a subgraph.")
    branch = [head]
    while parent := _parent_of(branch[-1]):
        branch.append(parent)
    calls = _RecordedCalls(address, branch)
    steps = 0
    oldest_first = branch[::-1]
    for start, end in zip([None, *oldest_first], oldest_first, strict=False):
        # Inputs, edits and forks came from outside, and the first checkpoint of a pruned thread is a given.
        if end.header.source == "loop" and (
            start or (end.header.unsaved_opening and not end.header.is_pruned)
        ):
            segment = _Segment(address, calls, start, end)
            if departure := await segment.check(context, store):
                return Replay(steps, None, departure)
            steps += segment.steps
    return Replay(steps, head.header.proof.hex() if head.header.proof else None, None)


def _copy_in_memory(address: Address) -> InMemorySaver:
    copy = InMemorySaver()
    if records := list(address.saver.read_records(address.thread)):
        copy.append_records(address.thread, records, durable=False)
    return copy


@dataclass(frozen=True)
class _Extent:
    """Where in the journal a replayed run lies. The numbers are records' sequence numbers."""

    checkpoints: list[StoredCheckpoint]
    """Newest first."""
    given_before: int
    """Work that was recorded before this is taken as it is: the state that it met has changed or is gone."""
    ended_at: int

    def end_of(self, task: Task) -> int:
        """When one of the run's tasks had its result, at the latest."""
        ended_at = self.ended_at
        for saved in self.checkpoints:
            if saved.ordinal > task.ordinal:
                ended_at = min(ended_at, saved.record.sequence)
            elif saved.ordinal == task.ordinal:
                key = (task.run.graph._blueprint.nodes[task.origin].stored_name, task.send_index)
                return _finished_tasks(saved, before=ended_at).get(key, ended_at)
        return ended_at


class _Segment:
    """From one saved checkpoint to the next: one step or, under "exit" durability, several."""

    def __init__(
        self, address: Address, calls: _RecordedCalls, start: StoredCheckpoint | None, end: StoredCheckpoint
    ) -> None:
        self._address = address
        self._calls = calls
        self._start = start
        self._end = end
        self._extents: dict[Run, _Extent] = {}
        self._id_suffix = suffix_for(address.thread, end.header.salt) if end.header.has_id_suffix else ""
        self.steps = 0
        self._nodes: tuple[str, ...] = ()

    async def check(self, context: Any, store: BaseStore | None) -> Departure | None:
        """Run the segment again, and say how it differs from its record, if it does."""
        address = self._address
        start = self._start
        end = self._end
        recorded = public_metadata(end.header.metadata or {})
        recorded.pop("parents", None)
        settings = without_address(
            merge(merge(DEFAULTS, {"configurable": recorded, "metadata": recorded}), address.settings)
        )
        input_run = (end.header.metadata or {}).get(INPUT_RUN_KEY)
        if input_run or "run_id" in settings["configurable"]:
            settings = merge(settings, {"configurable": {INPUT_RUN_KEY: input_run}})
        place = replace(address.place(context), settings=settings, store=store)
        self._run = run = Run(address.graph, place, ReplayJournal(address.saver, self._open_subgraph))
        run.ledger.set_salt(end.header.salt)
        run.ledger.set_id_suffix(self._id_suffix if start is None or start.header.has_id_suffix else "")
        proof = start.header.proof if start else NOTHING_COMMITTED
        prover = Prover(self._id_suffix, address.graph._blueprint.run_keys, proof)
        try:
            for listener in (prover, self):
                run.machine.listen(listener)
            _position(run, start, end)
            given_before = max(_last_change(start), self._calls.pruned_before) if start else 0
            self._extents[run] = _Extent([start] if start else [], given_before, end.record.sequence)
            if start:
                run.ledger.load(start)
                _recall_given(run, start, given_before)
            if opening := end.header.unsaved_opening:
                source, *given = opening
                if source == "fork" and start and end.header.gap and len(set(end.header.gap)) > 1:
                    keep_input_ids(run, start, max(end.header.gap))
                _open(run, source, [decode(each) for each in given])
            with suppress(RunCancelled):
                await asynchronous.complete(run)
            reason = self._difference(prover)
        except (Exception, NotRecorded) as error:
            run.abort()
            reason = str(error) if isinstance(error, NotRecorded) else f"It raised {error!r}."
        return Departure(end.header.step, end.id, self._nodes, reason) if reason else None

    def on_step(self) -> None:
        self._nodes = tuple(task.node.name for task in self._run.machine.tasks())
        self.steps += any(task.node.action for task in self._run.machine.tasks())

    def on_checkpoint(self, source: int) -> None:
        if SOURCES[source] in ("input", "loop"):  # As a recorder does.
            self._run.ledger.set_id_suffix(self._id_suffix)
        _, step, _ = self._run.machine.position()
        if step >= self._end.header.step:
            self._run.machine.halt()

    def _open_subgraph(self, run: Run, input: Any) -> None:
        """Start a subgraph from its input, or from the last place where something outside had a say in it."""
        assert run.place.caller is not None
        above = self._extents[run.place.caller.run]
        ended_at = above.end_of(run.place.caller)

        def is_too_late(saved: StoredCheckpoint) -> bool:
            """A session can be edited after its call has returned."""
            return saved.header.source == "update" and saved.record.sequence > ended_at

        checkpoints = list(dropwhile(is_too_late, self._calls.checkpoints_of(run, before=self._end)))
        start, following = _restart_among(checkpoints, above.given_before)
        given_before = max(above.given_before, _last_change(start) if start else 0)
        self._extents[run] = _Extent(checkpoints, given_before, ended_at)
        run.machine.listen(_GivenTasks(run, checkpoints))
        if start:
            _position(run, start, following)
            _recall_given(run, start, given_before)
            run.mark_resumed()
        else:
            _position(run, following and _parent_of(following), following, keeps_lineage=False)
            run.begin(input)

    def _difference(self, prover: Prover) -> str | None:
        """How the run has ended otherwise than the record says, as a sentence."""
        run = self._run
        end = self._end
        if run.interrupts:
            return f"It asked a question that has no recorded answer: {run.interrupts[0].value!r:.200}."
        _, step, _ = run.machine.position()
        if step < end.header.step:
            return "It ended early."
        now = run.machine.read(run.graph._blueprint.stored_view, False)
        then = end.image().values()
        keys = [key for key in then if key in now and canonical(now[key]) != canonical(then[key])]
        if keys or (end.header.proof and prover.digest != end.header.proof):
            which = f" for {', '.join(map(repr, keys))}" if keys else ""
            return f"It wrote other values{which}."
        planned = _next_of(Agenda(*run.machine.agenda()), run)
        recorded = _next_of(end.agenda, run)
        if canonical(planned) != canonical(recorded):
            return f"It went on to {planned!r:.200}, not to {recorded!r:.200}."
        return None


def _next_of(agenda: Agenda, run: Run) -> list[Any]:
    blueprint = run.graph._blueprint
    sends = [
        (blueprint.nodes[blueprint.node_id(send.node)].name, saved_state(send.arg, blueprint.run_keys))
        for send, *_ in agenda.sends
    ]
    return [*sorted({*agenda.triggered, *agenda.released, *agenda.held}), *sends]


def _position(
    run: Run,
    start: StoredCheckpoint | None,
    next_saved: StoredCheckpoint | None,
    *,
    keeps_lineage: bool = True,
) -> None:
    """Restore a checkpoint so that the coming ones get the ordinals, and so the ids, that they had."""
    step = start.header.step if start else -2
    newest = start.ordinal if start else 0
    if next_saved:
        newest = next_saved.ordinal - (next_saved.header.step - step)
    values = start.image().values() if start else {}
    restore(run.machine, run.graph._blueprint, start, values, newest, keeps_lineage=keeps_lineage)
    run.prepare()
    run.machine.ignore_waits()


def _open(run: Run, source: str, given: list[Any]) -> None:
    if source == "input":
        run.begin(given[0])
        return
    for command in given:
        run.machine.steer(Outcome(*command))
    run.machine.fork(False)


def _parent_of(saved: StoredCheckpoint) -> StoredCheckpoint | None:
    return saved.reader.require(saved.header.parent) if saved.header.parent else None


def _restart_among(
    checkpoints: list[StoredCheckpoint], given_before: int
) -> tuple[StoredCheckpoint | None, StoredCheckpoint | None]:
    """The newest checkpoint of a call that its input alone does not lead through, and the one after that."""
    following = None
    for saved in checkpoints:
        header = saved.header
        is_overtaken = saved.record.sequence < given_before
        # Another branch may have taken the ordinals between them, and questions' ids derive from ordinals.
        skips = following and following.ordinal - saved.ordinal != following.header.step - header.step
        if header.source in ("update", "fork") or header.is_pruned or is_overtaken or skips:
            return saved, following
        following = saved
    return None, following


def _last_change(start: StoredCheckpoint) -> int:
    """The sequence number of the record that last set the step's state: its checkpoint, or a Command."""
    commands = (record for record in start.note_records if record.kind == entries.COMMAND)
    updates = [record.sequence for record in commands if Outcome(*skim(record.body)).writes]
    return max(updates, default=start.record.sequence)


def _last_pruned(address: Address) -> int:
    """The sequence number of the last checkpoint that pruning has kept. Those come first in a thread."""
    last = 0
    for record in address.saver.read_records(address.thread):
        if record.kind == entries.CHECKPOINT:
            if not CheckpointEntry(*skim(record.body)).is_pruned:
                break
            last = record.sequence
    return last


def _finished_tasks(start: StoredCheckpoint, *, before: int) -> dict[TaskKey, int]:
    """Those of a step that finished before that sequence number, with the number of their last record."""
    finished = {}
    for record in start.note_records:
        if record.kind == entries.TASK and record.sequence < before:
            task = TaskEntry(*skim(record.body))
            if task.status == "done":
                finished[task.node, task.send_index] = record.sequence
    return finished


def _recall_given(run: Run, start: StoredCheckpoint, given_before: int) -> None:
    """Take as they are the tasks that no code made, and those that finished before the state was changed."""
    outdated = _finished_tasks(start, before=given_before)

    def is_given(task: Task, entry: TaskEntry) -> bool:
        return entry.is_given or (entry.node, entry.send_index) in outdated

    recall(run.machine, start, run.graph._blueprint, is_given, start.settled_tasks())


class _GivenTasks:
    """Listens to a subgraph, and gives each of its steps the results that came from a cache, say."""

    def __init__(self, run: Run, checkpoints: list[StoredCheckpoint]) -> None:
        self._run = run
        self._checkpoints = {saved.ordinal: saved for saved in checkpoints}

    def on_checkpoint(self, source: int) -> None:
        if saved := self._checkpoints.get(self._run.machine.position()[0]):
            _recall_given(self._run, saved, 0)


class _RecordedCalls:
    """The calls of subgraphs that were made on one branch of a thread."""

    def __init__(self, address: Address, branch: list[StoredCheckpoint]) -> None:
        self._address = address
        left_behind = {saved.header.parent for saved in branch if saved.header.source == "fork"}
        self._ordinals = {saved.ordinal for saved in branch} - left_behind
        self._first = branch[-1].ordinal
        self._by_namespace: dict[str, dict[str, list[StoredCheckpoint]]] = {}
        self.pruned_before = _last_pruned(address) if branch[-1].header.is_pruned else 0
        """The calls of the tasks that finished before this sequence number may be gone."""

    def checkpoints_of(self, run: Run, *, before: StoredCheckpoint) -> list[StoredCheckpoint]:
        """Those that led to the call's result, newest first. After a fork, a session makes a call anew."""
        if not run.journal.saver or run.graph._is_inline:
            return []
        made = self._calls_in(run.place.namespace).get(run.place.call_id, ())
        saved = next((each for each in made if each.record.sequence < before.record.sequence), None)
        checkpoints = []
        while saved and saved.caller and saved.caller.call == run.place.call_id:
            checkpoints.append(saved)
            saved = _parent_of(saved)
        return checkpoints

    def _calls_in(self, namespace: str) -> dict[str, list[StoredCheckpoint]]:
        if namespace not in self._by_namespace:
            calls: dict[str, list[StoredCheckpoint]] = {}
            for saved in CheckpointReader(self._address.saver, self._address.thread, namespace):
                if saved.caller and self._is_on_branch(saved.caller.root_checkpoint):
                    calls.setdefault(saved.caller.call, []).append(saved)
            self._by_namespace[namespace] = calls
        return self._by_namespace[namespace]

    def _is_on_branch(self, ordinal: int) -> bool:
        """Of the work before a pruned thread's first checkpoint, only the branch's own is left."""
        return ordinal in self._ordinals or ordinal < self._first
