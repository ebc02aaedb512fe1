"""Notices that a node's code is running a graph of LangGraph's. Imported only if the program has that."""

from __future__ import annotations

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from agentcore._kernel import Task, current_task
from agentcore._runtime.foreign_graphs import refusal
from agentcore._runtime.tasks.scope import call_chain, enclosing_of, scope_of


class ForeignCallGuard(BaseCallbackHandler):
    """Refuses a graph of LangGraph's before its first task starts.

    Such a graph inherits the node's callbacks, and tells them of each of its tasks.
    """

    run_inline = raise_error = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_agent = ignore_custom_event = True

    def on_chain_start(self, serialized: Any, inputs: Any, **details: Any) -> None:
        task = current_task.get()
        if task is None or not any(tag.startswith("graph:step:") for tag in details.get("tags") or ()):
            return
        if task.run.journal.saver is not None and not _is_in_effect(task):
            raise refusal(task.node.name)


GUARD = ForeignCallGuard()


def _is_in_effect(task: Task) -> bool:
    """Whether the task is inside an effect, which is recorded as a whole. A `@task` is inside one."""
    innermost = next(each for each in call_chain(task) if not each.run.graph._is_inline)
    return scope_of(enclosing_of(innermost)).is_effect
