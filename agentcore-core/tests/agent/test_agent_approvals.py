import dataclasses

import pytest

from agentcore import Approval, ChatAgent, Command, ToolCall
from agentcore._journal.log import entries
from agentcore._journal.values.codec import decode
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import ResumeError

CONFIG = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def saver():
    return InMemorySaver()


@pytest.fixture
def agent(model, refund, saver):
    return ChatAgent(model.calls(("refund", {"order": 17})).says("Done."), tools=[refund], checkpointer=saver)


def test_a_call_waits_until_it_is_approved_and_then_runs_once(agent, send, paid):
    reply = send(agent, "Refund 17", thread="t")
    [approval] = reply.pending
    assert (approval.name, approval.args, paid) == ("refund", {"order": 17}, [])
    assert agent.pending("t") == reply.pending

    assert send(agent, approval.approved()).text == "Done."
    with pytest.raises(ResumeError, match="settled"):
        send(agent, approval.approved())
    assert (paid, agent.pending("t")) == ([17], ())


def test_the_journal_records_who_approved_what(agent, saver):
    [approval] = agent.chat("Refund 17", thread="t").pending
    agent.approve(approval.id, thread="t", by="ada")
    [(_, decision)] = [decode(r.body) for r in saver.read_records("t") if r.kind == entries.ANSWER]
    assert (decision.by, decision.digest) == ("ada", approval.digest)


async def test_the_model_reads_why_a_call_was_rejected(agent, model, paid):
    await agent.achat("Refund 17", thread="t")
    [approval] = await agent.apending("t")
    await agent.areject(approval, "Too old.")
    assert model.heard[-1] == ("tool", "Error: The call was rejected, and did not run. The reason: Too old.")
    assert paid == []


def test_a_decision_about_other_arguments_approves_nothing(agent, paid):
    [approval] = agent.chat("Refund 17", thread="t").pending
    other = dataclasses.replace(approval, call=dataclasses.replace(approval.call, args={"order": 18}))
    with pytest.raises(ResumeError, match="another call"):
        agent.approve(other)
    assert (paid, agent.pending("t")) == ([], (approval,))
    agent.approve(approval)
    assert paid == [17]


def test_the_graph_takes_a_decision_and_no_other_answer(agent, paid):
    [question] = agent.graph.invoke({"messages": ["Refund 17"]}, CONFIG)["__interrupt__"]
    assert question.value == Approval(ToolCall(id="c1", name="refund", args={"order": 17}))
    with pytest.raises(ResumeError, match=r"approved\(\)"):
        agent.graph.invoke(Command(resume="no"), CONFIG)
    agent.graph.invoke(Command(resume=question.value.approved()), CONFIG)
    assert paid == [17]


def test_a_rejection_holds_where_the_tool_no_longer_needs_approval(agent, model, refund, saver, paid):
    [approval] = agent.chat("Refund 17", thread="t").pending
    ChatAgent(model, tools=[refund.function], checkpointer=saver).reject(approval)
    assert paid == []


def test_each_call_is_decided_on_its_own(model, refund, send, paid):
    agent = ChatAgent(model.calls(*(("refund", {"order": n}) for n in (1, 2, 3))).says("OK"), tools=[refund])
    first, second, third = send(agent, "Refund all", thread="t").pending
    assert send(agent, third.approved()).pending == (first, second)
    assert send(agent, first.rejected()).pending == (second,)
    assert send(agent, second.approved()).text == "OK"
    assert paid == [3, 2]
    assert [text for _, text in model.heard[-2:]] == ["Refunded 2.", "Refunded 3."]


def test_a_streamed_continuation_shows_only_what_is_new(model, refund):
    agent = ChatAgent(
        model.calls(("refund", {"order": 1}), ("refund", {"order": 2})).says("OK"), tools=[refund]
    )
    first, second = agent.chat("Refund both", thread="t").pending
    agent.approve(first)
    result, text, _usage, reply = agent.stream(second.approved())
    assert (result.text, text, reply.text) == ("Refunded 2.", "OK", "OK")


def test_bad_arguments_are_not_put_to_a_person(model, refund):
    agent = ChatAgent(model.calls(("refund", {"order": "all"})).says("Sorry."), tools=[refund])
    assert agent.chat("Refund all", thread="t").text == "Sorry."


def test_a_call_without_a_thread_can_be_approved_and_leaves_no_thread(agent, send, saver, paid):
    [approval] = send(agent, "Refund 17").pending
    reply = send(agent, approval.approved())
    assert (reply.text, reply.thread, list(saver.list_threads())) == ("Done.", None, [])
    with pytest.raises(ResumeError):
        agent.approve(approval)
    assert paid == [17]


def test_a_new_message_withdraws_what_waits_and_keeps_what_finished(model, refund, send, paid):
    def look() -> str:
        return "Found."

    agent = ChatAgent(model.calls(("refund", {"order": 1}), ("look", {})).says("OK"), tools=[refund, look])
    [approval] = send(agent, "Refund 1", thread="t").pending
    send(agent, "Never mind", thread="t")
    assert model.heard[2:] == [
        ("tool", "Error: The call was not approved, and did not run."),
        ("tool", "Found."),
        ("user", "Never mind"),
    ]
    with pytest.raises(ResumeError):
        agent.approve(approval)
    assert paid == []


def test_a_stored_approval_and_its_decision_still_open_and_match():
    stored = bytes.fromhex(
        "92c7590192b26167656e74636f72653a417070726f76616c84a463616c6cc72a0192a8546f6f6c43616c6c83a26964a2"
        "6331a46e616d65a6726566756e64a46172677381a56f7264657211a46e6f7465a0a26964a0a6746872656164c0c78301"
        "92b26167656e74636f72653a4465636973696f6e86a8617070726f766564c3a6646967657374d9403262373834656361"
        "313133326130306465386461373631613231393061616530323934376639393334303338343266636562373339336533"
        "3166623838386230a26279a3616461a6726561736f6ea0a26964a0a6746872656164c0"
    )
    approval, decision = decode(stored)
    assert approval == Approval(ToolCall(id="c1", name="refund", args={"order": 17}))
    assert decision == approval.approved(by="ada")
