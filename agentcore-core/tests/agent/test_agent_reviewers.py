"""What counts as a reviewer's edit, what is refused early, and whose name the journal keeps."""

import pytest

from agentcore import ChatAgent, OutcomeUnknownError, ToolArgumentsError, ToolCall, tool
from agentcore.chat_state import reconciled_by
from agentcore.errors import ResumeError
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel
from agentcore.types import Command, Reconciled, interrupt

THREAD = {"configurable": {"thread_id": "t"}}


@tool(approve=True)
def refund(order: int) -> str:
    if order == 13:
        raise KeyboardInterrupt
    if order == 5:
        raise OutcomeUnknownError("The bank hung up.")
    return f"Refunded order {order}."


def clerk(request):
    last = request.messages[-1]
    is_order = last.role == "user" and last.text.isdigit()
    return ToolCall(id="1", name="refund", args={"order": int(last.text)}) if is_order else last.text


@pytest.fixture
def agent(saver):
    return ChatAgent(MockModel(clerk), tools=[refund], checkpointer=saver)


@pytest.mark.parametrize("args", [{}, {"order": 1}])
def test_approving_with_the_same_arguments_is_no_edit(agent, args):
    [approval] = agent.chat("1", thread="t").pending

    assert approval.approved(args={"order": True}).args == {"order": True}
    assert agent.approve(approval, args=args).text == "Refunded order 1."


@pytest.mark.parametrize("may_approve", [True, False])
def test_a_decision_is_checked_without_being_carried_out(agent, saver, may_approve):
    [approval] = agent.chat("17", thread="t", may_approve=may_approve).pending
    last = saver.last_record("t")

    agent.check_decision(approval.approved(args={"order": 18}))
    with pytest.raises(ToolArgumentsError, match="integer"):
        agent.check_decision(approval.approved(args={"order": "many"}))
    assert saver.last_record("t") == last
    agent.reject(approval)
    with pytest.raises(ResumeError, match="settled"):
        agent.check_decision(approval.approved())


def test_a_verdict_without_a_result_tells_the_model_that_the_call_took_effect(agent, saver):
    [approval] = agent.chat("13", thread="t").pending
    with pytest.raises(KeyboardInterrupt):
        agent.approve(approval)
    [effect] = saver.read_thread("t").unknown_effects

    saver.reconcile("t", effect, done=True, by="ada")
    assert agent.regenerate("t").text == "The call took effect. Its result is not known."
    assert [each.reconciled_by for each in saver.read_effects("t") if each.stage == "tool"] == ["ada"]


def test_a_call_that_the_chat_has_moved_past_keeps_who_reconciled_it(agent):
    [approval] = agent.chat("5", thread="t").pending
    [call] = agent.approve(approval).unknown

    agent.reconcile(call, "", thread="t", done=False, by="ada")
    result = agent.history("t")[2]
    assert (result.text, reconciled_by(result)) == ("The call did not take effect.", ["ada"])


def test_a_graph_keeps_who_answered_and_who_gave_a_verdict(saver):
    def lose():
        raise OutcomeUnknownError("The bank hung up.")

    def pay(state, runtime):
        return {"is_sure": interrupt("Sure?"), "receipt": runtime.effect("transfer", lose)}

    graph = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile(saver)
    graph.invoke({}, THREAD)
    with pytest.raises(OutcomeUnknownError):
        graph.invoke(Command(resume=False, by="ada"), THREAD)
    graph.invoke(None, THREAD)
    state = graph.invoke(Command(resume=Reconciled(True, "R-1", by="bob")), THREAD)

    [task] = saver.read_steps("t").steps[-1].tasks
    assert state == {"is_sure": False, "receipt": "R-1"}
    assert (task.questions[0].answered_by, task.effects[0].reconciled_by) == ("ada", "bob")
    assert saver.verify("t").records
