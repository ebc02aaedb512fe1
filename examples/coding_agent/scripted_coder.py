"""A stand-in for a model, so that the coder works without a key.

It picks each reply by the conversation alone, as a real model does, so a new process can take over.
"""

from agentcore import ModelRequest, ToolCall
from agentcore.testing import MockModel

STEPS = ["See what fails", "Find the cause", "Fix it", "Run the tests again"]


def call(tool: str, **args: object) -> ToolCall:
    return ToolCall(id="", name=tool, args=args)


def plan(done: int) -> ToolCall:
    statuses = ["done"] * done + ["in_progress"] + ["pending"] * len(STEPS)
    steps = [{"text": text, "status": status} for text, status in zip(STEPS, statuses, strict=False)]
    return call("update_plan", steps=steps)


CODER: list[ToolCall | str] = [
    call("load_skill", name="fix-a-test"),
    plan(done=0),
    call("run_command", command="python -m unittest"),
    call("investigator", request="Why does total([1500, 500], percent_off=10) give 1990, and not 1800?"),
    plan(done=2),
    call("read_file", path="basket.py"),
    call("edit_file", path="basket.py", old_text="- percent_off", new_text="* (100 - percent_off) // 100"),
    call("run_command", command="python -m unittest"),
]
INVESTIGATOR: list[ToolCall | str] = [
    call("grep_files", pattern="percent_off"),
    "In basket.py, total takes the percentage off as if it were cents.",
]


def scripted_model() -> MockModel:
    """Make the model, which plays both agents."""
    return MockModel(reply_to)


def reply_to(request: ModelRequest) -> ToolCall | str:
    results = [message.text for message in request.messages if message.role == "tool"]
    is_coder = any(tool.name == "investigator" for tool in request.tools)
    script = CODER if is_coder else INVESTIGATOR
    if len(results) < len(script):
        return script[len(results)]
    if results[-1].endswith("[Exit status 0.]"):
        return "The discount was taken off in cents, and not in percent. The tests pass now."
    return "The tests do not pass yet."
