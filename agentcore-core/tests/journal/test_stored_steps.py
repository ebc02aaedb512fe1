"""A journal of format 2 says where tasks led, who answered or reconciled, and what was delegated."""

import shutil
from pathlib import Path

import pytest

from agentcore import ChatAgent, OutcomeUnknownError, ToolCall, ToolContext, tool
from agentcore.chat_state import cut_off_effects
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import END, START, StateGraph
from agentcore.testing import MockModel
from agentcore.types import Command, interrupt

FIXTURE = Path(__file__).parent / "fixtures" / "steps-v2.db"
ORDER = {"configurable": {"thread_id": "order"}}


def hang_up():
    raise OutcomeUnknownError("The bank hung up.")


def orders(saver):
    builder = StateGraph(dict)
    builder.add_node("ask", lambda state: {"size": interrupt("Size?")})
    builder.add_node("pay", lambda state, runtime: {"receipt": runtime.effect("transfer", hang_up)})
    builder.add_edge(START, "ask").add_edge("ask", "pay").add_conditional_edges("pay", lambda state: END)
    return builder.compile(saver)


def teller(saver, replies, withdrawn):
    @tool(withdraw=lambda key: withdrawn.append(key) or True)
    def wire(is_reviewed: bool, call: ToolContext) -> str:
        call.delegate("bank-17")
        return interrupt("Has the bank agreed?") if is_reviewed else hang_up()

    return ChatAgent(MockModel(replies), tools=[wire], checkpointer=saver)


def write_threads(saver):
    """What the fixture was made with."""
    graph = orders(saver)
    graph.invoke({}, ORDER)
    with pytest.raises(OutcomeUnknownError):
        graph.invoke(Command(resume="large", by="ada"), ORDER)
    saver.reconcile("order", "transfer", done=True, result="R-1", by="bob")
    graph.invoke(None, ORDER)
    for thread, is_reviewed in [("waiting", True), ("cut off", False)]:
        call = ToolCall(id="1", name="wire", args={"is_reviewed": is_reviewed})
        teller(saver, [call, "It may not have arrived."], []).chat("Wire it", thread=thread)


@pytest.fixture(params=["stored", "new"])
def saver(request, tmp_path):
    is_stored = request.param == "stored"
    with SqliteSaver(shutil.copy(FIXTURE, tmp_path) if is_stored else tmp_path / "new.db") as saver:
        if not is_stored:
            write_threads(saver)
        yield saver


def test_steps_say_where_they_led_and_who_answered_and_reconciled(saver):
    steps = saver.read_steps("order").steps
    tasks = {task.node: task for step in steps for task in step.tasks}
    assert {node: task.targets for node, task in tasks.items()} == {
        START: ("ask",),
        "ask": ("pay",),
        "pay": (END,),
    }
    [question] = tasks["ask"].questions
    assert (question.answer, question.answered_by) == ("large", "ada")
    [effect] = tasks["pay"].effects
    assert (effect.result, effect.reconciled_by) == ("R-1", "bob")


def test_a_delegated_call_keeps_the_other_systems_key(saver):
    withdrawn = []
    agent = teller(saver, ["As you wish."], withdrawn)
    [call] = agent.unknown("cut off")
    [effect] = cut_off_effects(saver, "cut off", call)
    assert (effect.idempotency_key, effect.is_delegated) == ("bank-17", True)

    agent.chat("Never mind", thread="waiting")
    assert withdrawn == ["bank-17"]
