"""Whoever must find out what became of a call gets the key that its tool passed on."""

import pytest

from agentcore import ChatAgent, OutcomeUnknownError, ToolCall, ToolContext, tool
from agentcore.chat_state import cut_off_effects
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.testing import MockModel


@pytest.fixture
def keys():
    return []


@pytest.fixture
def refund(keys):
    @tool
    def refund(order: int, call: ToolContext) -> str:
        keys.append(call.idempotency_key)
        raise KeyboardInterrupt if order == 0 else OutcomeUnknownError("The bank hung up.")

    return refund


def call_for(order):
    return ToolCall(id="the same", name="refund", args={"order": order})


def keys_by_call(agent):
    saver = agent.graph.checkpointer
    return [
        [each.idempotency_key for each in cut_off_effects(saver, "t", call)] for call in agent.unknown("t")
    ]


def test_calls_that_share_an_id_keep_their_own_keys_many_turns_later(refund, keys):
    model = MockModel([call_for(1), "Sorry.", call_for(2), *["Sorry."] * 41])
    agent = ChatAgent(model, tools=[refund], checkpointer=InMemorySaver())
    agent.chat("Refund 1", thread="t")
    agent.approve(agent.chat("Refund 2", thread="t").pending[0])
    for _ in range(40):
        agent.chat("Well?", thread="t")

    assert keys_by_call(agent) == [[keys[0]], [keys[1]]] and keys[0] != keys[1]


def test_a_call_has_the_same_key_right_after_a_crash_and_once_the_chat_has_gone_on(refund, keys):
    agent = ChatAgent(MockModel([call_for(0), "Sorry."]), tools=[refund], checkpointer=InMemorySaver())
    with pytest.raises(KeyboardInterrupt):
        agent.chat("Refund", thread="t")
    assert keys_by_call(agent) == [keys]

    agent.chat("Hello?", thread="t")
    assert keys_by_call(agent) == [keys]


def test_an_inner_agents_call_has_the_key_of_the_tool_that_was_cut_off_inside_it(refund, keys):
    clerk = ChatAgent(MockModel([call_for(0)]), tools=[refund], name="clerk")
    model = MockModel([ToolCall(id="1", name="clerk", args={"request": "Refund"}), "Sorry."])
    agent = ChatAgent(model, tools=[clerk.as_tool()], checkpointer=InMemorySaver())
    with pytest.raises(KeyboardInterrupt):
        agent.chat("Refund", thread="t")
    agent.chat("Hello?", thread="t")

    assert keys_by_call(agent) == [keys]
    agent.graph.checkpointer.prune_thread("t")
    assert keys_by_call(agent) == [keys]


def test_so_has_the_call_of_an_inner_agent_that_went_on_after_its_tool_lost_its_answer(refund, keys):
    clerk = ChatAgent(MockModel([call_for(1), "It may be paid."]), tools=[refund], name="clerk")
    model = MockModel([ToolCall(id="1", name="clerk", args={"request": "Refund"}), "Sorry."])
    agent = ChatAgent(model, tools=[clerk.as_tool()], checkpointer=InMemorySaver())
    agent.chat("Refund", thread="t")

    assert keys_by_call(agent) == [keys]
    agent.graph.checkpointer.prune_thread("t")
    assert keys_by_call(agent) == [keys]


def test_pruning_keeps_the_key_of_a_call_that_is_still_unknown(refund, keys):
    saver = InMemorySaver()
    agent = ChatAgent(MockModel([call_for(1), *["Sorry."] * 3]), tools=[refund], checkpointer=saver)
    for text in ("Refund", "Well?"):
        agent.chat(text, thread="t")
        assert saver.prune_thread("t") and saver.verify("t")
        assert keys_by_call(agent) == [keys]

    agent.reconcile(agent.unknown("t")[0], "Paid.", thread="t", done=True)
    assert not agent.chat("Thanks", thread="t").unknown
