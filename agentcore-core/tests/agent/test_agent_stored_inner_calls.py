"""fixtures/inner-calls-v2.db is what `fill` wrote: turns that wait inside a tool. They must always go on."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from agentcore import ChatAgent, ToolCall, ToolContext, tool
from agentcore.testing import MockModel

FIXTURE = Path(__file__).parent / "fixtures" / "inner-calls-v2.db"


def desk(path, paid):
    @tool(approve=lambda arguments: arguments["amount"] > 10, preview=lambda arguments: "It costs money.")
    def pay(amount: int) -> str:
        paid.append(amount)
        return f"Paid {amount}."

    @tool(safe_to_repeat=True)
    async def script(request: str, call: ToolContext) -> list[str]:
        return [(await call.call_tools([("pay", {"amount": amount})]))[0] for amount in (1, 20)]

    def clerk_reply(request):
        results = [message.text for message in request.messages if message.role == "tool"]
        if len(results) == 2:
            return " ".join(results)
        return ToolCall(id="", name="pay", args={"amount": 20 if results else 1})

    def reply(request):
        last = request.messages[-1]
        return ToolCall(id="1", name=last.text, args={"request": "Pay."}) if last.role == "user" else "Done."

    clerk = ChatAgent(MockModel(clerk_reply), tools=[pay], name="clerk")
    tools = [replace(script, callees=[pay]), clerk.as_tool()]
    return ChatAgent(MockModel(reply), tools=tools, checkpointer=f"sqlite:{path}")


def fill(path):
    with desk(path, []) as agent:
        for name in ("script", "clerk"):
            agent.chat(name, thread=name)


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize(
    ("thread", "result"), [("script", '["Paid 1.", "Paid 20."]'), ("clerk", "Paid 1. Paid 20.")]
)
def test_a_turn_that_waits_inside_a_tool_goes_on_and_pays_only_the_rest(
    tmp_path, paid, is_stored, thread, result
):
    path = tmp_path / "chats.db"
    if is_stored:
        shutil.copy(FIXTURE, path)
    else:
        fill(path)
    with desk(path, paid) as agent:
        [approval] = agent.pending(thread)
        assert (approval.args, approval.preview) == ({"amount": 20}, "It costs money.")
        reply = agent.approve(approval)
    assert (paid, reply.messages[1].text, reply.text) == ([20], result, "Done.")
