"""Agents as tools, as targets of handoffs, and as variants."""

import pytest

from agentcore import (
    START,
    Budget,
    ChatAgent,
    GuardrailError,
    MessagesState,
    OutcomeUnknownError,
    OutputCheck,
    Prices,
    PromptTemplate,
    SettingError,
    StateGraph,
    ToolCall,
    Toolset,
    UnavailableError,
    Usage,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.testing import MockModel


@pytest.fixture
def inner(model):
    return type(model)()


def test_an_agent_is_a_tool_whose_approvals_reach_the_top(model, inner, send, refund, paid):
    inner.calls(("refund", {"order": 1})).says("Paid back.")
    billing = ChatAgent(inner, name="billing", prompt=PromptTemplate("For {shop}."), tools=[refund])
    agent = ChatAgent(
        model.calls(("billing", {"request": "Refund 1"})).says("Done."), tools=[billing.as_tool()]
    )
    [approval] = send(agent, "Help", variables={"shop": "Acme"}).pending
    assert (approval.name, paid, inner.heard) == (
        "refund",
        [],
        [("system", "For Acme."), ("user", "Refund 1")],
    )
    reply = send(agent, approval.approved())
    assert (reply.text, reply.usage, paid) == ("Done.", Usage(40, 20), [1])
    assert model.heard[-1] == ("tool", "Paid back.")


def test_an_inner_agent_that_fails_after_acting_is_in_doubt(model, inner, refund, paid):
    billing = ChatAgent(
        inner.calls(("refund", {"order": 1})).says(UnavailableError()), tools=[refund.function]
    )
    model.calls(("agent", {"request": "Refund 1"})).calls(("agent", {"request": "Refund 1"}))
    [approval] = ChatAgent(model, tools=[billing.as_tool()]).chat("Help", thread="t").pending
    assert "cut off" in approval.note and paid == [1]


def test_a_withdrawn_approval_of_an_inner_agent_does_not_claim_that_nothing_ran(model, inner, refund):
    billing = ChatAgent(inner.calls(("refund", {"order": 1})), tools=[refund])
    agent = ChatAgent(model.calls(("agent", {"request": "Go"})).says("OK"), tools=[billing.as_tool()])
    agent.chat("Help", thread="t")
    agent.chat("Never mind", thread="t")
    assert "stopped partway" in model.heard[2][1]
    assert not agent.unknown("t")


def test_an_inner_agent_that_is_left_waiting_after_it_has_paid_is_in_doubt(model, inner, send, refund, paid):
    inner.calls(("refund", {"order": 1})).calls(("refund", {"order": 2})).calls(("refund", {"order": 1}))
    billing = ChatAgent(inner, tools=Toolset([refund]).override(approve=lambda args: args["order"] > 1))
    model.calls(("agent", {"request": "Refund both"})).calls(("agent", {"request": "Refund both"}))
    agent = ChatAgent(model, tools=[billing.as_tool()])
    send(agent, "Help", thread="t")

    reply = send(agent, "Are you there?", thread="t")
    assert [each.name for each in (*reply.unknown, *reply.pending)] == ["agent", "agent"]
    assert paid == [1]


def test_a_handoff_passes_the_conversation_on_until_it_is_handed_back(model, inner, send, refund, paid):
    billing = ChatAgent(
        inner, name="billing", description="Refunds.", prompt="Bill.", tools=[refund], handoffs=["desk"]
    )
    desk = ChatAgent(model.calls(("transfer_to_billing", {})).says("Back."), name="desk", handoffs=[billing])
    inner.calls(("refund", {"order": 1})).says("Done.").calls(("transfer_to_desk", {}))
    reply = send(desk, send(desk, "Refund 1", thread="t").pending[0].approved())
    assert (reply.text, reply.agent, paid) == ("Done.", "billing", [1])
    assert inner.heard[:2] == [("system", "Bill."), ("user", "Refund 1")]
    assert model.requests[0].tools[0].description.endswith("Refunds.")
    assert send(desk, "Something else", thread="t").agent == "desk"


def test_a_handoff_does_not_escape_the_first_agents_guardrails(model, inner):
    other = ChatAgent(inner.says("secret"), name="other")
    check = OutputCheck(lambda text: text != "secret")
    with pytest.raises(GuardrailError):
        ChatAgent(model.calls(("transfer_to_other", {})), handoffs=[other], middleware=[check]).chat("Go")
    with pytest.raises(SettingError, match="Two agents"):
        ChatAgent(model, handoffs=[ChatAgent(inner)])


def test_a_variant_shares_threads_and_leaves_its_origin_as_it_was(model):
    agent = ChatAgent(model.says("1").says("2").says("3"), prompt="Long.")
    agent.chat("A", thread="t")
    agent.variant(prompt="Short.").chat("B", thread="t")
    assert [text for _, text in model.heard] == ["Short.", "A", "1", "B"]
    agent.chat("C", thread="t")
    assert model.heard[0] == ("system", "Long.")


def test_a_call_beside_a_handoff_can_be_approved_and_the_output_type_holds(model, inner, refund, paid):
    other = ChatAgent(inner.says("[1]"), name="other")
    model.calls(("transfer_to_other", {}), ("refund", {"order": 1}))
    desk = ChatAgent(model, tools=[refund], handoffs=[other], output=list[int])
    assert (desk.approve(desk.chat("Go").pending[0]).value, paid) == ([1], [1])


def test_an_inner_agent_is_charged_at_its_own_prices(model, inner):
    dear = ChatAgent(inner.says("OK"), budget=Budget(prices=Prices(input=1e6, output=0)))
    model.calls(("agent", {"request": "Go"})).says("Done.")
    assert (
        ChatAgent(model, tools=[dear.as_tool()], budget=Budget(prices=Prices(input=0, output=0)))
        .chat("Go")
        .cost
        == 10
    )


def test_as_a_node_an_agent_remembers_its_handoffs_and_doubts(model, inner, paid):
    def pay():
        paid.append(1)
        raise OutcomeUnknownError

    other = ChatAgent(
        inner.calls(("pay", {})).says("Not sure.").calls(("pay", {})), name="other", tools=[pay]
    )
    desk = ChatAgent(model.calls(("transfer_to_other", {})), handoffs=[other])
    graph = (
        StateGraph(MessagesState)
        .add_node("desk", desk.graph)
        .add_edge(START, "desk")
        .compile(InMemorySaver())
    )
    graph.invoke({"messages": ["Pay"]}, {"thread_id": "t"})
    [question] = graph.invoke({"messages": ["Try again"]}, {"thread_id": "t"})["__interrupt__"]
    assert "cut off" in question.value.note and paid == [1]


def test_an_inner_agent_that_fails_before_any_tool_has_only_failed(model, inner, refund):
    billing = ChatAgent(inner.says(UnavailableError()), tools=[refund])
    reply = ChatAgent(model.calls(("agent", {"request": "Go"})).says("OK"), tools=[billing.as_tool()]).chat(
        "Go"
    )
    assert (reply.unknown, [*map(type, reply.errors)]) == ((), [UnavailableError])


def test_an_agents_name_need_not_suit_a_tool(inner):
    desk = MockModel(lambda request: ToolCall(id="1", name=request.tools[0].name))
    other = ChatAgent(inner.says("Hallo"), name="Büro Nord")
    assert ChatAgent(desk, handoffs=[other]).chat("Hi").agent == "Büro Nord"
