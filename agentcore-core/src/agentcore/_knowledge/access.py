"""What `runtime.intelligence` and `runtime.knowledge` share: the way to the running task's records."""

from __future__ import annotations

from typing import Any

from agentcore._journal.values.codec import encode
from agentcore._kernel import KnowledgeBase, Task, current_task
from agentcore._runtime.tasks.scope import attempt_scope_of, call_chain
from agentcore._runtime.tasks.staging import stage, staging_of
from agentcore.errors import UnstorableValueError

_PAYLOADS = frozenset({"payload", "result", "statement", "content", "summary"})


class Access:
    """Reads and writes the records of a running task or, outside a graph, records of its own."""

    def __init__(self, _source: Task | KnowledgeBase) -> None:
        self._source = _source

    def _view(self) -> KnowledgeBase:
        """The records as the task sees them, with its own writes."""
        if isinstance(self._source, KnowledgeBase):
            return self._source
        return staging_of(_running_part_of(self._source)).view

    def _write(self, kind: str, /, **fields: Any) -> None:
        """Add or change a record. Its payloads are encoded now, so that nothing can change them later."""
        for name in _PAYLOADS.intersection(fields):
            try:
                fields[name] = None if fields[name] is None else encode(fields[name])
            except UnstorableValueError as error:
                raise UnstorableValueError(f"Cannot keep this {name} among the {kind}: {error}") from None
        if isinstance(self._source, KnowledgeBase):
            self._source.upsert(kind, fields)
        else:
            stage(_running_part_of(self._source), kind, fields)


def _running_part_of(task: Task) -> Task:
    """Whose records to use: those of the effect or the `@task` that runs inside the task, or its own."""
    running = current_task.get()
    if running is None or running is task:
        return task
    for each in call_chain(running):
        if attempt_scope_of(each) is attempt_scope_of(task):
            return running
        if not each.run.graph._is_inline:
            break
    return task
