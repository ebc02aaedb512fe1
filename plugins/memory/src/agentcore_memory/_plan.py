"""A to-do list that a model keeps. It lives in the conversation, as the latest result of its one tool."""

from dataclasses import dataclass
from typing import Any, Literal

from agentcore import ToolContext, ToolError, Toolset, tool

_MAX_STEPS = 30
_MAX_STEP_LENGTH = 200
_MARKS = {"pending": "[ ]", "in_progress": "[>]", "done": "[x]"}
_USAGE = (
    "For a task of several steps, write a plan before you begin, and update it as you finish each step. "
    "A simple question needs no plan."
)


@dataclass(frozen=True)
class PlanStep:
    """One step of a plan."""

    text: str
    status: Literal["pending", "in_progress", "done"] = "pending"


def plan_tools() -> Toolset:
    """Make the tool with which an agent keeps a plan. The spec is `plan:`.

    A context window keeps the latest plan, and each change is a `ToolProgress` in the agent's stream.

    A step is `pending`, `in_progress` or `done`. A page can draw the steps from the `ToolCall` event.
    """
    return Toolset([tool(update_plan, safe_to_repeat=True)], instructions=_USAGE)


def update_plan(steps: list[PlanStep], call: ToolContext[Any]) -> str:
    """Write your plan for the task, in place of any earlier one.

    Args:
        steps: All the steps in order, with those that are done.
    """
    texts = [" ".join(step.text.split()) for step in steps]
    if len(steps) > _MAX_STEPS or not all(0 < len(text) <= _MAX_STEP_LENGTH for text in texts):
        raise ToolError(
            f"A plan has at most {_MAX_STEPS} steps, each of 1 to {_MAX_STEP_LENGTH} characters. "
            "The plan has not changed."
        )
    done = sum(step.status == "done" for step in steps)
    heading = f"{done} of {len(steps)} steps are done." if steps else "There is no plan."
    lines = [f"{_MARKS[step.status]} {text}" for step, text in zip(steps, texts, strict=True)]
    plan = "\n".join([heading, *lines])
    call.keep_result("plan")
    call.progress(plan, done / len(steps) if steps else None)
    return plan
