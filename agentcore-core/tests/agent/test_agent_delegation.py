"""A call that waits in another system is taken back from there when its turn is given up."""

import asyncio
import threading

from agentcore import ChatAgent, ToolCall, ToolContext, tool
from agentcore.testing import MockModel
from agentcore.types import interrupt

PAY = ToolCall(id="1", name="pay")


def payment_through(withdraw):
    @tool(withdraw=withdraw)
    def pay(call: ToolContext) -> str:
        call.delegate("order-17")
        return interrupt("Has the bank agreed?")

    return pay


def test_only_the_system_that_has_the_call_is_asked_to_take_it_back():
    asked = []

    def payment_at(bank):
        return payment_through(lambda key: asked.append((bank, key)) or True)

    abroad = ChatAgent(MockModel(), name="abroad", tools=[payment_at("abroad")])
    agent = ChatAgent(MockModel([PAY, "As you wish."]), tools=[payment_at("home")], handoffs=[abroad])
    agent.chat("Pay order 17", thread="t")
    agent.chat("Never mind", thread="t")

    assert asked == [("home", "order-17")]


def test_no_system_is_asked_if_the_name_does_not_tell_which_has_the_call():
    asked = []
    inner = ChatAgent(MockModel([PAY]), name="clerk", tools=[payment_through(asked.append)])
    tools = [inner.as_tool(description="Pays."), payment_through(lambda key: asked.append(key) or True)]
    model = MockModel([ToolCall(id="2", name="clerk", args={"request": "Pay"}), "As you wish."])
    agent = ChatAgent(model, tools=tools)
    agent.chat("Pay order 17", thread="t")
    agent.chat("Never mind", thread="t")

    assert asked == []


def test_taking_a_call_back_does_not_block_the_event_loop():
    os_threads = []
    pay = payment_through(lambda key: os_threads.append(threading.current_thread()) or True)
    agent = ChatAgent(MockModel([PAY, "As you wish."]), tools=[pay])

    async def change_of_mind():
        await agent.achat("Pay order 17", thread="t")
        await agent.achat("Never mind", thread="t")

    asyncio.run(change_of_mind())
    [os_thread] = os_threads
    assert os_thread is not threading.current_thread()
