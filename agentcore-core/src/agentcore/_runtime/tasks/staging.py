"""What a task writes through its runtime, and not by its result: knowledge, and keys of the state."""

from __future__ import annotations

import threading
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Sequence
from copy import copy
from operator import itemgetter
from typing import Any

from agentcore._journal.values.keys import KNOWLEDGE
from agentcore._kernel import TASK_DONE, TASK_FAILED, TASK_PAUSED, KnowledgeBase, Machine, Task
from agentcore._runtime.blueprint import Blueprint, with_patch
from agentcore._runtime.tasks.scope import call_chain, enclosing_of, scope_of
from agentcore._types.controls import Overwrite

_Place = tuple[int, bool]
"""Where a write stands: the number of an effect, and whether it comes after that effect or from inside."""
_Writes = Sequence[Sequence[Any]]


class Staging:
    """The writes of an attempt, or of an effect or a `@task` inside one, which pass up only if it finishes.

    They are kept by the place of each effect among the calls, so the order in which effects end is no matter.
    """

    def __init__(self, seen: KnowledgeBase, above: Staging | None, caller: Task | None) -> None:
        """`above` is that of what it runs in. `caller` is of a `@task`, which has no state of its own."""
        self._above = above
        self._writes: list[tuple[_Place, _Writes]] = []
        self._seen = seen.copy()
        self._caller = caller
        self._lock = threading.Lock()
        self._places: list[_Place] = []
        self._patches: list[KnowledgeBase] = []
        self._views: deque[tuple[int, KnowledgeBase]] = deque(maxlen=64)
        """Each is of that many patches. With the last few kept, a late effect redoes only those after it."""

    @property
    def view(self) -> KnowledgeBase:
        """What the task sees, with its own writes in the order of their commit. Most writers never look."""
        with self._lock:
            count, view = self._views[-1] if self._views else (0, self._seen)
            while count < len(self._patches):
                view = with_patch(view, self._patches[count])
                count += 1
                self._views.append((count, view))
            return view

    def upsert(self, kind: str, fields: dict[str, Any], effects_before: int) -> None:
        with self._lock:
            for target in self._targets((effects_before, True)):
                target.upsert(kind, fields)

    def merge(self, patch: KnowledgeBase, effect: int = 0) -> None:
        with self._lock:
            for target in self._targets((effect, False)):
                target.merge(patch)

    def hand_over(self) -> KnowledgeBase | None:
        """All of its knowledge as one patch. The kernel calls this when an attempt finishes."""
        with self._lock:
            if not self._patches:
                return None
            whole = KnowledgeBase()
            for patch in self._patches:
                whole.merge(patch)
        if self._caller is None:
            return whole
        staging_of(self._caller).merge(whole)
        return None

    def write(self, writes: _Writes, place: _Place) -> None:
        with self._lock:
            insort(self._writes, (place, writes), key=itemgetter(0))

    def updates_to(self, key: str) -> list[Any]:
        """What it, and all that it runs in, have written to a key of the state so far."""
        earlier = self._above.updates_to(key) if self._above else []
        with self._lock:
            return earlier + [value for _, writes in self._writes for name, value in writes if name == key]

    def hand_over_writes(self) -> _Writes:
        """Give up its writes to the state's keys. The kernel calls this when the node returns."""
        with self._lock:
            whole = [write for _, writes in self._writes for write in writes]
            self._writes.clear()
        if self._caller is None:
            return whole
        staging_of(self._caller).write(whole, (0, False))
        return []

    def _targets(self, place: _Place) -> list[KnowledgeBase]:
        """The patch of that place, and the view that ends with it, if any. Later views are dropped."""
        index = bisect_left(self._places, place)
        if is_new := self._places[index : index + 1] != [place]:
            self._places.insert(index, place)
            self._patches.insert(index, KnowledgeBase())
        while self._views and self._views[-1][0] > index:
            count, view = self._views[-1]
            if count == index + 1 and not is_new:
                return [self._patches[index], view]
            self._views.pop()
        return [self._patches[index]]


def staging_of(task: Task) -> Staging:
    """The staged writes of the effect or the attempt that a task is in."""
    scope = scope_of(enclosing_of(task))
    if scope.staged is None:
        run = task.run
        caller = run.place.caller if run.graph._is_inline and not scope.trunk else None
        outer = scope.trunk or caller
        above = staging_of(outer) if outer else None
        seen = above.view if above else committed(run.machine, run.graph._blueprint)
        return scope.begin_staging(Staging(seen, above, caller))
    return scope.staged


def stage(task: Task, kind: str, fields: dict[str, Any]) -> None:
    """Add a record to what the task will commit."""
    task = _unfinished(enclosing_of(task))
    staging_of(task).upsert(kind, fields, scope_of(task).effects_begun)


def stage_writes(task: Task, writes: _Writes) -> None:
    """Add writes of the state's keys to what the task will commit."""
    task = _unfinished(enclosing_of(task))
    staging_of(task).write(writes, (scope_of(task).effects_begun, True))


def _unfinished(task: Task) -> Task:
    if task.status in (TASK_DONE, TASK_PAUSED, TASK_FAILED):
        raise RuntimeError(f"Node {task.node.name!r} has ended, so this write would be lost. Make it sooner.")
    return task


def read_staged(task: Task, name: str, default: Any) -> Any:
    """A key of the state, after what the task has staged for it."""
    run = next(each.run for each in call_chain(task) if not each.run.graph._is_inline)
    blueprint = run.graph._blueprint
    values = run.read_state()
    reducer = blueprint.keys[blueprint.key_ids[name]].reducer if name in blueprint.key_ids else None
    for update in staging_of(task).updates_to(name):
        if isinstance(update, Overwrite):
            update = update.value
        elif reducer and name in values:
            update = reducer(copy(values[name]), update)  # A reducer may work in place.
        values[name] = update
    return values.get(name, default)


def committed(machine: Machine, blueprint: Blueprint) -> KnowledgeBase:
    """The knowledge in a machine's state."""
    return machine.read(blueprint.stored_view, False).get(KNOWLEDGE) or KnowledgeBase()
