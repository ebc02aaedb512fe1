"""`once_per`: a model asks again, under a new id, for what it has already done."""

import asyncio
import threading
from decimal import Decimal
from typing import Annotated

import pytest

from agentcore import (
    ChatAgent,
    ContextWindow,
    FromContext,
    Message,
    ToolCall,
    ToolDefinitionError,
    ToolError,
    tool,
)
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.prebuilt import ToolNode
from agentcore.testing import MockModel


def clerk(request):
    """Refunds each order that the user's message lists."""
    last = request.messages[-1]
    if last.role == "tool" or not last.text[0].isdigit():
        return [last.text]
    orders = enumerate(last.text.split())
    return [
        ToolCall(id=f"{len(request.messages)}.{at}", name="refund", args={"order": n}) for at, n in orders
    ]


@pytest.fixture
def failures():
    return []


@pytest.fixture
def refund(paid, failures):
    def refund(order: int, amount: int = 20) -> str:
        if failures and isinstance(failures[0], ToolError):
            raise failures.pop()
        paid.append(order)
        if failures:
            raise failures.pop()
        return f"Receipt {len(paid)}."

    return refund


@pytest.fixture
def shop(saver, refund):
    def shop(tool_options=None, **options):
        tools = [tool(refund, **{"once_per": "order", **(tool_options or {})})]
        return ChatAgent(MockModel(clerk), tools=tools, checkpointer=saver, **options)

    return shop


def test_a_repeat_gets_the_first_result_and_is_told_so(shop, send, paid, thread):
    send(shop(), "17", thread="t")
    send(shop(), "18", thread="t")
    reply = send(shop(), "17", thread="t")

    assert "did not run" in reply.text and reply.text.endswith("Receipt 1.")
    assert paid == [17, 18]
    assert shop().graph.replay(thread).departure is None


def test_another_thread_is_another_matter(shop, paid):
    shop().chat("17", thread="t")
    shop().chat("17", thread="u")

    assert paid == [17, 17]


def test_it_outlasts_a_window_a_prune_and_an_export(shop, saver, paid, tmp_path):
    agent = shop(window=ContextWindow(200))
    agent.chat("17", thread="t")
    for _ in range(5):
        reply = agent.chat("Small talk. " * 10, thread="t")
    assert not any(message.role == "tool" for message in reply.history)
    assert saver.prune_thread("t") > 0
    saver.export_thread("t", tmp_path / "t.jsonl")
    saver.delete_thread("t")
    saver.import_thread(tmp_path / "t.jsonl")

    assert agent.chat("17", thread="t").text.endswith("Receipt 1.")
    assert paid == [17]


@pytest.mark.parametrize("options", [{"thread": "t"}, {}])
def test_twins_in_one_reply_run_once(saver, send, paid, options):
    others_have_begun = threading.Event()

    @tool(once_per="order")
    def refund(order: int) -> str:
        if order == 17:
            assert others_have_begun.wait(30)
        others_have_begun.set()
        paid.append(order)
        return f"Refunded {order}."

    reply = send(ChatAgent(MockModel(clerk), tools=[refund], checkpointer=saver), "17 17 17 18", **options)

    assert sorted(paid) == [17, 18]
    assert [message.text.endswith("Refunded 17.") for message in reply.messages[1:4]] == [True] * 3


def test_a_failure_may_be_tried_again(shop, failures, paid):
    failures.append(ToolError("The card was declined."))
    shop().chat("17", thread="t")

    assert shop().chat("17", thread="t").text == "Receipt 1."
    assert paid == [17]


def test_a_repeat_needs_no_approval(shop, paid, thread):
    agent = shop({"approve": True})
    agent.approve(agent.chat("17", thread="t").pending[0])

    assert agent.chat("17", thread="t").text.endswith("Receipt 1.")
    assert paid == [17]
    assert agent.graph.replay(thread).departure is None


def test_two_approvals_of_one_action_pay_once(shop, paid):
    agent = shop({"approve": True})
    first, second = agent.chat("17 18", thread="t").pending
    agent.approve(first)

    assert agent.approve(second, args={"order": 17}).text.endswith("Receipt 1.")
    assert paid == [17]


def test_after_a_lost_answer_only_a_person_lets_it_run_again(shop, failures, paid):
    agent = shop()
    failures.append(TimeoutError())
    [call] = agent.chat("17", thread="t").unknown
    agent.reconcile(call, "The bank has no trace of it.", thread="t")

    assert agent.chat("18", thread="t").text == "Receipt 2."
    [approval] = agent.chat("17", thread="t").pending
    assert "cut off" in approval.note and paid == [17, 18]
    assert agent.approve(approval).text == "Receipt 3."
    assert agent.chat("17", thread="t").text.endswith("Receipt 3.")


def test_an_inner_agent_shares_the_threads_actions(saver, refund, paid):
    billing = ChatAgent(MockModel(clerk), tools=[tool(refund, once_per="order")], name="billing")
    ask = ToolCall(id="1", name="billing", args={"request": "17"})
    desk = ChatAgent(MockModel([ask, ask, "Done."]), tools=[billing.as_tool()], checkpointer=saver)

    assert desk.chat("Refund it twice", thread="t").messages[3].text.endswith("Receipt 1.")
    assert paid == [17]


def test_a_function_picks_what_counts_from_arguments_defaults_and_context(saver, paid):
    @tool(once_per=lambda args: (args["customer"], args["code"].upper(), args["times"]))
    def redeem(code: str, customer: Annotated[str, FromContext("customer")], times: int = 1) -> None:
        paid.append((customer, code))

    for customer, args in [
        ("ada", {"code": "x"}),
        ("ada", {"code": "X", "times": 1}),
        ("bob", {"code": "x"}),
    ]:
        model = MockModel([ToolCall(id="1", name="redeem", args=args), "Done."])
        ChatAgent(model, tools=[redeem], checkpointer=saver).chat(
            "Go", thread="t", context={"customer": customer}
        )

    assert paid == [("ada", "x"), ("bob", "x")]


def calls(*ids):
    asked = [ToolCall(id=id, name="refund", args={"order": 17}) for id in ids]
    return {"messages": [Message("assistant", tool_calls=asked)]}


def tool_graph(refund, saver):
    return StateGraph(MessagesState).add_node(ToolNode([refund])).add_edge(START, "tools").compile(saver)


@pytest.mark.parametrize("is_langchains", [False, True])
def test_a_tool_node_keeps_to_it(saver, thread, refund, paid, is_langchains):
    made = tool(refund, once_per="order")
    if is_langchains:
        made = pytest.importorskip("langchain_core.tools").tool(refund, description="Pay an order back.")
        made.metadata = {"once_per": "order"}
    graph = tool_graph(made, saver)
    graph.invoke(calls("a", "b"), thread)
    reply = asyncio.run(graph.ainvoke(calls("c"), thread))["messages"][-1]

    assert reply.tool_call_id == "c" and reply.content.endswith("Receipt 1.")
    assert paid == [17]


def test_a_tool_node_without_a_checkpointer_keeps_to_it_for_the_run(refund, paid):
    tool_graph(tool(refund, once_per="order"), None).invoke(calls("a", "b"))

    assert paid == [17]


def test_a_reconciled_result_is_the_first_result(saver, thread, refund, failures, paid):
    graph = tool_graph(tool(refund, once_per="order"), saver)
    failures.append(TimeoutError())
    with pytest.raises(TimeoutError):
        graph.invoke(calls("a"), thread)
    saver.reconcile("t", "refund:a", done=True, result="The bank's receipt.")
    graph.invoke(None, thread)

    assert graph.invoke(calls("b"), thread)["messages"][-1].content.endswith("The bank's receipt.")
    assert paid == [17]


@pytest.mark.parametrize("once_per", ["order_id", ["order", "sum"], True])
def test_a_key_that_is_no_parameter_is_refused(refund, once_per):
    with pytest.raises(ToolDefinitionError, match="once_per"):
        tool(refund, once_per=once_per)


@pytest.mark.parametrize(
    ("amounts", "payments"),
    [([20, 20.0, "20.00", None], 1), ([19.9, "19.90"], 1), ([19.9, 19.91], 2)],
)
@pytest.mark.parametrize("kind", [float, Decimal])
def test_equal_numbers_are_one_action(saver, paid, amounts, payments, kind):
    @tool(once_per="amount")
    def pay(amount: kind = 20) -> None:
        paid.append(amount)

    asked = [ToolCall(id="1", name="pay", args={} if n is None else {"amount": n}) for n in amounts]
    ChatAgent(MockModel([*asked, "Done."]), tools=[pay], checkpointer=saver).chat("Pay", thread="t")

    assert len(paid) == payments


def test_calls_that_leave_the_key_out_are_not_taken_for_one_action(saver, paid):
    @tool(once_per="reference")
    def refund(order: int, reference: str | None = None) -> None:
        paid.append(order)

    ChatAgent(MockModel(clerk), tools=[refund], checkpointer=saver).chat("17 18", thread="t")

    assert sorted(paid) == [17, 18]


@pytest.mark.parametrize("edit", [None, {"order": 17}])
@pytest.mark.parametrize("goes_ahead", [False, True])
def test_an_approval_from_before_an_answer_was_lost_is_asked_again(
    shop, failures, paid, thread, edit, goes_ahead
):
    agent = shop({"approve": True})
    first, second = agent.chat("17 18" if edit else "17 17", thread="t").pending
    failures.append(TimeoutError())
    agent.approve(first)
    [warning] = agent.approve(second, args=edit).pending
    assert "cut off" in warning.note and paid == [17]

    assert not (agent.approve if goes_ahead else agent.reject)(warning).pending
    assert paid == [17] * (1 + goes_ahead)
    assert agent.graph.replay(thread).departure is None


@pytest.mark.parametrize(("done", "answer"), [(True, "The bank's word."), (False, "Receipt 2.")])
def test_reconciling_settles_the_action(shop, saver, failures, done, answer):
    agent = shop()
    failures.append(TimeoutError())
    [call] = agent.chat("17", thread="t").unknown
    agent.reconcile(call, "The bank's word.", thread="t", done=done)

    assert saver.get_thread("t").status == "finished"
    assert agent.chat("17", thread="t").text.endswith(answer)


def test_huge_and_long_numbers_are_compared_exactly(saver, paid):
    @tool(once_per="amount")
    def pay(amount: Decimal) -> None:
        paid.append(amount)

    amounts = ["1e999999999", "10e999999998", f"0.{'1' * 40}1", f"0.{'1' * 40}2"]
    asked = [ToolCall(id="1", name="pay", args={"amount": amount}) for amount in amounts]
    ChatAgent(MockModel([*asked, "Done."]), tools=[pay], checkpointer=saver).chat("Pay", thread="t")

    assert len(paid) == 3
