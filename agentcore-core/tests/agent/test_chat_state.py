"""Reading a chat's thread with its checkpointer alone."""

import pytest

from agentcore import ChatAgent, ToolCall, tool
from agentcore.chat_state import effect_key, is_answered, split_interrupts, tool_name_in
from agentcore.types import interrupt


def test_open_questions_are_split_as_the_agents_reply_has_them(model, refund, saver, paid):
    @tool
    def ask() -> str:
        """Ask the customer."""
        return interrupt("Which card?")

    model.calls(("refund", {"order": 17}), ("ask", {}))
    agent = ChatAgent(model, tools=[refund, ask], checkpointer=saver)
    reply = agent.chat("Refund 17", thread="t")

    [approval], [question] = split_interrupts(saver.read_thread("t").interrupts, "t")
    assert ((approval,), question.value) == (reply.pending, "Which card?")
    agent.chat(approval.approved())
    assert paid == [17]


def test_a_call_and_its_result_both_lead_to_the_effect_that_ran(model, refund, saver):
    model.says(ToolCall(id="functions.refund:0", name="refund", args={"order": 17})).says("Done.")
    agent = ChatAgent(model, tools=[refund], checkpointer=saver)
    agent.chat(agent.chat("Refund 17", thread="t").pending[0].approved())

    _, asking, result, _ = saver.read_thread("t").values["messages"]
    [key] = [effect.key for effect in saver.read_effects("t") if effect.stage == "tool"]
    assert effect_key(asking.tool_calls[0]) == effect_key(result) == key
    assert tool_name_in(key) == "refund"


@pytest.mark.parametrize(("length", "expected"), [(0, False), (1, False), (2, False), (3, False), (4, True)])
def test_only_a_reply_that_calls_no_tool_is_an_answer(length, expected):
    messages = [
        ("user", "Refund 17"),
        {"role": "assistant", "content": "", "tool_calls": [{"id": "c", "name": "refund", "args": {}}]},
        {"role": "tool", "content": "Refunded.", "tool_call_id": "c"},
        ("assistant", "Done."),
    ]
    assert is_answered(messages[:length]) is expected
