"""Knowledge as a hidden key of the state, and the writes that a task stages for it."""

from __future__ import annotations

import threading
from bisect import bisect_left
from collections import deque
from typing import Any

from agentcore._journal.values.keys import KNOWLEDGE
from agentcore._kernel import TASK_DONE, TASK_FAILED, TASK_PAUSED, KnowledgeBase, Machine, Task
from agentcore._runtime.blueprint import Blueprint, with_patch
from agentcore._runtime.tasks.scope import enclosing_of, scope_of


class Staging:
    """The writes of an attempt, or of an effect or a `@task` inside one, which pass up only if it finishes.

    They are kept by the place of each effect among the calls, so the order in which effects end is no matter.
    """

    def __init__(self, seen: KnowledgeBase, caller: Task | None) -> None:
        """`caller` is of a `@task`, which has no state of its own."""
        self._seen = seen.copy()
        self._caller = caller
        self._lock = threading.Lock()
        self._places: list[tuple[int, bool]] = []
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
        """All of its writes as one. The kernel calls this when an attempt finishes."""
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

    def _targets(self, place: tuple[int, bool]) -> list[KnowledgeBase]:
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
        above = scope.trunk or caller
        seen = staging_of(above).view if above else committed(run.machine, run.graph._blueprint)
        return scope.begin_staging(Staging(seen, caller))
    return scope.staged


def stage(task: Task, kind: str, fields: dict[str, Any]) -> None:
    """Add a record to what the task will commit."""
    task = enclosing_of(task)
    if task.status in (TASK_DONE, TASK_PAUSED, TASK_FAILED):
        raise RuntimeError(f"Node {task.node.name!r} has ended, so this write would be lost. Make it sooner.")
    staging_of(task).upsert(kind, fields, scope_of(task).effects_begun)


def committed(machine: Machine, blueprint: Blueprint) -> KnowledgeBase:
    """The knowledge in a machine's state."""
    return machine.read(blueprint.stored_view, False).get(KNOWLEDGE) or KnowledgeBase()
