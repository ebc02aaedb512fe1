"""A tool keeps its promises behind `offload` and `Intents`."""

from typing import Annotated

import pytest

from agentcore import ChatAgent, FromContext, ToolCall, tool
from agentcore.errors import ResumeError
from agentcore.store.memory import InMemoryStore
from agentcore.testing import MockModel
from agentcore_kits.artifacts import Artifacts
from agentcore_kits.intent import Intent, Intents

RECEIPT = "Paid. " * 1000


def agent_with(pay, *, calls):
    intents = Intents(MockModel({"": {"intent": "pay"}}), [Intent("pay", "Wants to pay", tools=[pay])])
    model = MockModel([*(ToolCall(id=str(number), name="pay") for number in range(calls)), "Done."])
    return ChatAgent(model, tools=[Artifacts(InMemoryStore()).offload([pay])], middleware=[intents])


def test_an_approval_holds_for_its_customer():
    @tool(approve=True)
    def pay(customer: Annotated[str, FromContext("customer")]) -> str:
        paid.append(customer)
        return RECEIPT

    paid, agent = [], agent_with(pay, calls=1)
    [approval] = agent.chat("Pay", thread="t", context={"customer": "ada"}).pending
    with pytest.raises(ResumeError, match="another 'customer'"):
        agent.approve(approval, context={"customer": "bob"})
    agent.approve(approval, context={"customer": "ada"})
    assert paid == ["ada"]


def test_a_repeated_action_gets_the_first_reference():
    paid = []
    pay = tool(lambda: paid.append(1) or RECEIPT, name="pay", once_per=lambda args: "order 17")
    messages = agent_with(pay, calls=2).chat("Pay", thread="t").messages
    assert paid == [1] and "artifact:pay@" in messages[1].text
    assert messages[3].text.endswith(messages[1].text)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_repeat_after_a_lost_answer_waits_for_approval(is_async):
    def pay():
        paid.append(1)
        raise TimeoutError

    async def apay():
        pay()

    paid = []
    reply = agent_with(tool(apay if is_async else pay, name="pay"), calls=2).chat("Pay", thread="t")
    assert (paid, len(reply.unknown), len(reply.pending)) == ([1], 1, 1)


def test_a_model_cannot_read_another_threads_result_by_its_name_or_a_part_of_its_digest():
    artifacts = Artifacts(InMemoryStore())
    tools = artifacts.offload([tool(lambda: RECEIPT, name="pay")])
    ChatAgent(MockModel([ToolCall(id="1", name="pay"), "Done."]), tools=[tools]).chat("Pay", thread="ada")
    whole = str(artifacts.require("pay"))
    for guess in (
        "pay",
        "artifact:pay",
        "artifact:pay@",
        "artifact:pay@latest",
        whole[:-1],
        whole[:-64] + "0" * 64,
    ):
        model = MockModel([ToolCall(id="1", name="read_artifact", args={"reference": guess}), "No."])
        result = ChatAgent(model, tools=[tools]).chat("Read it", thread="bob").messages[1]
        assert result.text == "Error: That cannot be read. Give the whole reference, as it was given."
