"""Knowledge as a hidden key of the state, and the writes that a task stages for it."""

from __future__ import annotations

import threading
from typing import Any

from agentcore._kernel import TASK_DONE, TASK_FAILED, TASK_PAUSED, KnowledgeBase, Machine, Task
from agentcore._runtime.blueprint import KNOWLEDGE, Blueprint
from agentcore._runtime.scope import enclosing_of, scope_of


class Staging:
    """The writes of an attempt, or of an effect or a `@task` inside one, which pass up only if it finishes.

    They are kept by the place of each effect among the calls, so the order in which effects end is no matter.
    """

    def __init__(self, seen: KnowledgeBase, caller: Task | None) -> None:
        """`caller` is of a `@task`, which has no state of its own."""
        self._view, self._caller, self._lock = seen.copy(), caller, threading.Lock()
        self._patches: dict[tuple[int, bool], KnowledgeBase] = {}
        self._is_read = False
        """Until then, writes are left out of the view, which most writers never look at."""

    @property
    def view(self) -> KnowledgeBase:
        """What the task sees, with its own writes."""
        if not self._is_read:
            with self._lock:
                for patch in () if self._is_read else self._in_order():
                    self._view.merge(patch)
                self._is_read = True
        return self._view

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
        patches = self._in_order()
        if not patches:
            return None
        whole = patches[0].copy()
        for patch in patches[1:]:
            whole.merge(patch)
        if self._caller is None:
            return whole
        staging_of(self._caller).merge(whole)
        return None

    def _targets(self, place: tuple[int, bool]) -> list[KnowledgeBase]:
        patch = self._patches.get(place) or self._patches.setdefault(place, KnowledgeBase())
        return [patch, self._view] if self._is_read else [patch]

    def _in_order(self) -> list[KnowledgeBase]:
        return [self._patches[place] for place in sorted(self._patches)]


def staging_of(task: Task) -> Staging:
    scope = scope_of(enclosing_of(task))
    if scope.staged is None:
        run = task.run
        caller = run.caller if run.graph._is_inline and not scope.trunk else None
        above = scope.trunk or caller
        seen = staging_of(above).view if above else committed(run.machine, run.graph._blueprint)
        vars(scope).setdefault("staged", Staging(seen, caller))  # Threads may race.
    assert scope.staged is not None
    return scope.staged


def stage(task: Task, kind: str, fields: dict[str, Any]) -> None:
    if (task := enclosing_of(task)).status in (TASK_DONE, TASK_PAUSED, TASK_FAILED):
        raise RuntimeError(f"Node {task.node.name!r} has ended, so this write would be lost. Make it sooner.")
    staging_of(task).upsert(kind, fields, scope_of(task).effects_begun)


def committed(machine: Machine, blueprint: Blueprint) -> KnowledgeBase:
    return machine.read(blueprint.stored_view, False).get(KNOWLEDGE) or KnowledgeBase()
