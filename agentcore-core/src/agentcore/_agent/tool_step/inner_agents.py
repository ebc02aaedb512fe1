"""What a tool's pipeline knows of a tool that is an agent: it acts only through the effects of its own tools.

So its own effect is "entered", and never "started". After a crash the agent goes on from its last step, and
its outcome can be unknown only once one of its unsafe tools has begun.
"""

from __future__ import annotations

from agentcore._contract.errors import OutcomeUnknownError
from agentcore._contract.tools import Tool
from agentcore._kernel import Task
from agentcore._runtime.tasks.scope import call_chain, scope_of


class InnerAgentError(OutcomeUnknownError):
    """An inner agent has failed after it had acted. The text says why, in words that a model may read."""


class AgentFunction:
    """A tool's function that only runs an agent.

    It is known by its class. `functools.wraps` would copy an attribute to a wrapper, which may act itself.
    """

    may_act: bool
    """Whether the agent has a tool that is not safe to repeat."""


def is_agent(tool: Tool) -> bool:
    return isinstance(tool.function, AgentFunction)


def has_acted(task: Task) -> bool:
    """Whether an unsafe effect has begun inside the task, in any run.

    Records name only the root's task. So in a subgraph, the effects of all of that count.
    """
    root_task = scope_of(call_chain(task)[-1]).task_activation
    histories = list(task.run.ledger.effects.values())  # The step's other tasks add to them meanwhile.
    intents = (history[0] for history in histories if history)
    return any(intent.task == root_task and intent.status == "started" for intent in intents)


def is_surely_idle(task: Task, tool: Tool, *, is_async: bool) -> bool:
    """Whether the tool is an agent that was cut off before it had acted, and that can do so no more.

    Under a blocking call, the agent runs on another OS thread, and may not have heard yet that it must stop.
    """
    function = tool.function
    return isinstance(function, AgentFunction) and not has_acted(task) and (is_async or not function.may_act)
