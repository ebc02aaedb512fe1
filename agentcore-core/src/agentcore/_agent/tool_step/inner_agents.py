"""What a tool's pipeline knows of a tool that is an agent: it acts only through the effects of its own tools.

So its own effect is "entered", and never "started". After a crash the agent goes on from its last step, and
its outcome can be unknown only once one of its unsafe tools has begun.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from agentcore._contract.errors import OutcomeUnknownError
from agentcore._contract.tools import Tool
from agentcore._kernel import Task
from agentcore._runtime.observing import invocation_id
from agentcore._runtime.tasks.delegation import was_taken_back
from agentcore._runtime.tasks.scope import call_chain, scope_of


class InnerAgentError(OutcomeUnknownError):
    """An inner agent has failed after it had acted. The text says why, in words that a model may read."""


class AgentFunction:
    """A tool's function that only runs an agent.

    It is known by its class. `functools.wraps` would copy an attribute to a wrapper, which may act itself.
    """


class GraphFunction(AgentFunction):
    """A function that only runs an agent's graph, and passes its errors on.

    Such an error says nothing of the call's outcome: the graph's own effects know theirs.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)


def is_agent(tool: Tool) -> bool:
    return isinstance(tool.function, AgentFunction)


def passes_errors_on(tool: Tool) -> bool:
    return isinstance(tool.function, GraphFunction)


def has_acted(task: Task) -> bool:
    """Whether an unsafe effect has begun inside the agent that a task calls, in any run.

    Records name only the root's task and their own parent. So those of another agent under that count too.
    """
    root_task = scope_of(call_chain(task)[-1]).task_activation
    beside = _parents_around(task)
    histories = list(task.run.ledger.effects.values())  # The step's other tasks add to them meanwhile.
    kept = (history for history in histories if history and not was_taken_back(history[-1]))
    intents = (history[0] for history in kept if history[0].status == "started")
    return any(intent.task == root_task and intent.parent not in beside for intent in intents)


def _parents_around(task: Task | None) -> set[str]:
    """The ids of the effects and the node that a branch is in. The agent's own are in its own nodes."""
    ids = set()
    while task is not None:
        ids.add(invocation_id(task))
        task = scope_of(task).trunk
    return ids
