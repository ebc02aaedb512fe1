import sys

import pytest

from agentcore import ChatAgent, ToolCall, tool
from agentcore.testing import MockModel
from agentcore_code import code_mode

if sys.version_info < (3, 11):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def payments():
    return []


@pytest.fixture
def pay(payments):
    @tool
    def pay(order: int, note: str = "") -> dict:
        payments.append(order)
        return {"paid": order}

    return pay


@pytest.fixture
def agent_for():
    """Makes an agent whose model runs one script, and then answers with all that the tool has told it."""

    def agent_for(code, *tools, options=None, **limits):
        def reply(request):
            results = [message.text for message in request.messages if message.role == "tool"]
            return results[-1] if results else ToolCall(id="1", name="run_code", args={"code": code})

        return ChatAgent(MockModel(reply), tools=[code_mode(tools, **limits)], **options or {})

    return agent_for


@pytest.fixture
def run(agent_for):
    """Runs a script, and gives what the model is told."""
    return lambda *arguments, **limits: agent_for(*arguments, **limits).chat("Go").messages[1].text
