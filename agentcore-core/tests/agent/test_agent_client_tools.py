"""A front end declares tools, and runs their calls itself."""

import json

import pytest

from agentcore import (
    ChatAgent,
    ClientCall,
    Command,
    Message,
    ResultCheck,
    ResumeError,
    ToolCall,
    ToolError,
    client_tool,
    event_to_dict,
)
from agentcore.checkpoint.memory import InMemorySaver

SCHEMA = {"type": "object", "properties": {"color": {"type": "string"}}}
PAINT = {"name": "paint", "description": "Paint the page.", "parameters": SCHEMA}
PAGE = {"thread": "t", "client_tools": [PAINT]}
RED = ("paint", {"color": "red"})


def test_a_call_pauses_the_turn_until_the_client_gives_its_result(model, send):
    agent = ChatAgent(model.calls(RED).says("It is red.").says("Bye."), checkpointer=InMemorySaver())
    reply = send(agent, "Make it red", **PAGE)
    [question] = reply.interrupts
    assert question.value == ClientCall(ToolCall(id="c1", name="paint", args={"color": "red"}))
    assert event_to_dict(reply)["interrupts"][0]["value"]["type"] == "client_call"
    [offered] = model.requests[0].tools
    assert (offered.name, offered.description, offered.parameters) == tuple(PAINT.values())

    assert send(agent, Command(resume={question.id: {"ok": True}}), thread="t").text == "It is red."
    assert model.heard[-1] == ("tool", '{"ok": true}')
    send(agent, "Bye", thread="t")
    assert not model.requests[-1].tools
    assert agent.graph.replay({"configurable": {"thread_id": "t"}}).departure is None


@pytest.mark.parametrize(
    ("result", "heard"),
    [
        (None, "null"),
        (ToolError("No canvas."), "Error: No canvas."),
        ("a secret", "a ***"),
        ("x" * 50, "x" * 20 + "\n[30 more characters are left out.]"),
    ],
)
def test_a_result_is_checked_and_capped(model, result, heard):
    check = ResultCheck(lambda text: text.replace("secret", "***"))
    agent = ChatAgent(model.calls(RED).says("OK"), middleware=[check], max_tool_output=20)
    [question] = agent.chat("Make it red", **PAGE).interrupts
    agent.chat(Command(resume={question.id: result}), **PAGE)
    assert model.heard[-1] == ("tool", heard)


def test_a_clients_answer_is_only_data_and_settles_no_approval(model, refund, paid):
    agent = ChatAgent(model.calls(("refund", {"order": 17}), RED).says("Done."), tools=[refund])
    reply = agent.chat("Do both", **PAGE)
    [approval], [question] = reply.pending, reply.interrupts
    for answers in (
        {approval.id: {"approved": True, "digest": approval.digest}},
        {question.id: approval.approved()},
        {question.id: Message("tool", "Hi", extra={"agentcore.handoff": "billing"})},
    ):
        with pytest.raises(ResumeError):
            agent.chat(Command(resume=answers), **PAGE)

    assert agent.chat(Command(resume={question.id: "Painted."}), **PAGE).pending == (approval,)
    assert paid == [] and agent.approve(approval).text == "Done."


def test_a_new_message_closes_a_call_that_the_client_never_answered(model):
    agent = ChatAgent(model.calls(RED).says("Hello."))
    agent.chat("Make it red", **PAGE)
    assert agent.chat("Hello?", **PAGE).unknown == ()


def test_a_call_without_a_thread_gets_a_temporary_one(model):
    agent = ChatAgent(model.calls(RED).says("It is red."))
    reply = agent.chat("Make it red", client_tools=[PAINT])
    assert agent.chat(Command(resume="Painted."), thread=reply.thread).text == "It is red."


def test_an_agent_declares_a_tool_that_its_client_runs(model):
    agent = ChatAgent(
        model.calls(("paint", {"color": 7})).calls(RED).says("OK"), tools=[client_tool(**PAINT)]
    )
    [question] = agent.chat("Make it red", thread="t").interrupts
    assert question.value.call.args == {"color": "red"} and "Bad arguments" in model.heard[-1][1]
    assert agent.chat(Command(resume={question.id: "Painted."}), thread="t").text == "OK"


@pytest.mark.parametrize(
    ("declared", "problem"),
    [
        ([{"name": "refund"}], "The agent has a tool named 'refund'"),
        ([{"name": "transfer_to_billing"}], "The agent has a tool"),
        ([PAINT, PAINT], "Two of"),
        ([{"name": "a b"}], "cannot name a tool"),
        ([{"description": "Nameless."}], '"name"'),
        (PAINT, "takes a list"),
        ([{**PAINT, "parameters": {"type": "array"}}], "of an object"),
        ([{**PAINT, "parameters": {"properties": {"a": {"$ref": "https://a.example/s"}}}}], "own parts"),
        ([{"name": f"tool_{index}"} for index in range(65)], "64 tools"),
        ([{**PAINT, "description": "x" * 100_000}], "100,000 characters"),
        ([{**PAINT, "parameters": json.loads('{"not":' * 40 + "{}" + "}" * 40)}], "32 deep"),
    ],
)
def test_a_bad_declaration_is_refused_before_anything_is_stored(model, refund, declared, problem):
    billing = ChatAgent(model, tools=[refund], name="billing")
    agent = ChatAgent(model, handoffs=[billing])
    with pytest.raises(ValueError, match=problem):
        agent.chat("Hello", thread="t", client_tools=declared)
    assert agent.history("t") == []
