"""Which runs a console does, with which agent, and what its forms make of races and of bad input."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentcore import ChatAgent, Notice, OutcomeUnknownError, SettingError, ToolCall, ToolContext, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.graph import START, StateGraph
from agentcore.runs import Runner
from agentcore.testing import Delay, MockModel
from agentcore.types import interrupt
from agentcore_console import create_app


def asking(shop, schema=None, node="ask"):
    builder = StateGraph(dict).add_node(
        node, lambda state: {"answer": interrupt("?", response_schema=schema)}
    )
    return builder.add_edge(START, node).compile(shop.saver)


def test_a_console_leaves_the_customers_runs_to_their_servers(shop, console):
    with Runner(shop.agent, serve=False) as site:
        waiting = site.start("Hello", thread="customer", user="bob")
        visitor = console(agent=shop.agent)
        visitor.post("/chat", data={"_key": visitor.key, "thread": "own", "text": "Hi"})
        site.result(site.runs("own")[0])

        assert "Queued customer user=bob" in visitor.read("/work")
        assert "Nothing is queued" in visitor.read("/work", user="carol")
        assert site.get("customer", waiting.id).status == "queued"


def test_the_consoles_context_does_not_reach_a_thread_that_only_a_schedule_gives_a_user(shop, console):
    def whoami(call: ToolContext) -> str:
        return str(call.context)

    model = MockModel([ToolCall(id="1", name="whoami"), "Done."])
    agent = ChatAgent(model, tools=[whoami], checkpointer=shop.saver, context_for=str.upper)
    with Runner(agent, serve=False) as site:
        site.start(Notice("Follow up."), thread="t", user="bob", delay=3600)
    console(agent=agent, context="staff").submit("/chat", {"thread": "t", "text": "Hi"})

    assert agent.history("t")[2].text == "BOB"


def test_a_decision_outlasts_its_console_and_keeps_its_context(shop, console):
    @tool(approve=True)
    def refund(call: ToolContext) -> str:
        shop.refunds.append(call.context)
        return "Refunded."

    model = MockModel([ToolCall(id="1", name="refund"), "It waits.", Delay(600), "Hello.", "Done."])
    agent = ChatAgent(model, tools=[refund], checkpointer=shop.saver)
    agent.chat("Refund it", thread="t", context="staff", may_approve=False)
    first = console(agent=agent, context="staff")
    [form] = first.forms("/inbox", "/decide")
    first.post("/chat", data={"_key": first.key, "thread": "t", "text": "Hi"})
    assert "It is queued" in first.post("/decide", data={**form, "action": "approve"}).text
    first.close_console()
    assert shop.refunds == []

    console(agent=agent, context="staff")
    shop.wait_for_runs()
    assert shop.refunds == ["staff"]


def test_of_two_people_who_decide_at_once_one_is_told_that_it_is_settled(shop, console):
    shop.agent.chat("refund 17", thread="t")
    visitor = console(agent=shop.agent)
    [form] = visitor.forms("/inbox", "/decide")

    with ThreadPoolExecutor() as pool:
        told = set(
            pool.map(lambda action: visitor.submit("/decide", form, action=action), ["approve", "reject"])
        )
    assert sum("no longer waits" in each for each in told) == 1
    assert shop.refunds == [17] * ("Approved refund." in told)


def test_an_approval_that_has_expired_can_only_be_rejected(shop, console):
    @tool(approve=True, approval_expires=0.001)
    def refund(order: int) -> str:
        return "Refunded."

    agent = shop.agent.variant(tools=[refund])
    [approval] = agent.chat("refund 17", thread="t").pending
    while not approval.has_expired():
        time.sleep(0.001)
    page = console(agent=agent).read("/inbox")
    assert "Reject" in page and "Approve" not in page


def test_each_thread_is_run_by_its_own_agent(shop, console):
    sales = ChatAgent(MockModel("Buy."), name="sales", checkpointer=shop.saver)
    billing = ChatAgent(MockModel("Pay."), name="billing")
    sales.chat("Hi", thread="old")
    visitor = console(agent=[billing, sales])

    assert "Choose the agent" in visitor.submit("/chat", {"thread": "new", "text": "Hi"})
    visitor.submit("/chat", {"thread": "new", "text": "Hi", "agent": "billing"})
    visitor.submit("/chat", {"thread": "old", "text": "Hi"})
    refusal = visitor.submit("/chat", {"thread": "old", "text": "Hi", "agent": "billing"})
    assert "belongs to the agent 'sales'" in refusal
    assert [each.text for each in sales.history("old")] == ["Hi", "Buy.", "Hi", "Buy."]
    assert shop.saver.read_thread("new").values["messages"][-1].text == "Pay."


def test_a_thread_that_may_be_either_graphs_is_run_by_neither(shop, console):
    asking(shop).invoke({}, {"configurable": {"thread_id": "t"}})
    visitor = console(agent=[asking(shop), asking(shop).copy({"name": "twin"})])

    [form] = visitor.forms("/inbox", "/answer")
    assert "may be that of several" in visitor.submit("/answer", form, value="Yes")


def test_agents_that_cannot_share_a_console_are_refused(shop):
    with pytest.raises(SettingError, match="2 of the agents are named 'agent'"):
        create_app([shop.agent, ChatAgent(MockModel())], token="t" * 20)
    with pytest.raises(SettingError, match="different places"):
        create_app(
            [shop.agent, ChatAgent(MockModel(), name="b", checkpointer=InMemorySaver())], token="t" * 20
        )


@pytest.mark.parametrize(
    ("schema", "unfit", "fit", "answer"),
    [
        (None, " ", "false", "false"),
        ({"type": "boolean"}, '"false"', "false", False),
        (int, "1.5", "0", 0),
        ({"type": "string", "maxLength": 2}, "123", "12", "12"),
        ({"enum": ["1", 2]}, "1", '"1"', "1"),
        (list[int], '["a"]', "[]", []),
        (bool | None, "", "false", False),
    ],
)
def test_an_answer_is_read_by_its_schema(shop, console, schema, unfit, fit, answer):
    graph = asking(shop, schema)
    graph.invoke({}, {"configurable": {"thread_id": "t"}})
    visitor = console(agent=graph)
    [form] = visitor.forms("/inbox", "/answer")

    assert "Nothing was sent" in visitor.submit("/answer", form, value=unfit)
    assert not shop.backlog.runs("t")
    visitor.submit("/answer", form, value=fit)
    assert repr(shop.saver.read_thread("t").values["answer"]) == repr(answer)


def test_the_text_of_an_error_whose_class_is_gone_stays_off_the_page(shop, console):
    failure = type("Leak", (Exception,), {"__module__": "elsewhere"})("key sk-123")
    visitor = console(agent=ChatAgent(MockModel(failure)))
    visitor.submit("/chat", {"thread": "t", "text": "Hi"})

    page = visitor.read("/chat", id="t")
    assert "It failed with Leak" in page and "sk-123" not in page


def test_a_run_that_its_program_does_itself_is_listed_without_a_button(shop, console):
    chat = threading.Thread(target=shop.agent.chat, args=("hold 1",), kwargs={"thread": "t"})
    chat.start()
    visitor = console()
    while "Only the program that runs it can stop it" not in visitor.read("/work"):
        assert chat.is_alive()

    assert visitor.forms("/work", "/stop") == []
    assert "ended already" in visitor.submit("/stop", {"thread": "t", "run": "1"})
    shop.gate.set()
    chat.join()
    assert "Nothing is running" in visitor.read("/work")


@pytest.mark.parametrize("is_in_subgraph", [False, True])
def test_a_verdict_on_one_try_of_a_payment_does_not_settle_the_next(shop, console, is_in_subgraph):
    tries = []

    def transfer():
        tries.append("sent")
        raise OutcomeUnknownError("The bank hung up.")

    def pay(state, runtime):
        runtime.effect("transfer", transfer)

    inner = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile()
    builder = StateGraph(dict).add_node("settle", inner if is_in_subgraph else pay).add_edge(START, "settle")
    graph = builder.compile(shop.saver)
    with pytest.raises(OutcomeUnknownError):
        graph.invoke({}, {"configurable": {"thread_id": "t"}})
    visitor = console(agent=graph)
    [first] = visitor.forms("/inbox", "/reconcile")
    visitor.submit("/reconcile", first, action="not-done")
    visitor.submit("/continue", {"thread": "t"})

    # A colleague has asked the bank before the second try, and answers only now.
    assert "no longer waits" in visitor.submit("/reconcile", first, action="not-done")
    visitor.submit("/continue", {"thread": "t"})
    assert len(tries) == 2
    [second] = visitor.forms("/inbox", "/reconcile")
    assert visitor.submit("/reconcile", second, action="done") == "Recorded as done."


def test_a_call_that_a_failed_chat_has_moved_past_is_reconciled_and_continued(shop, console):
    model = MockModel([ToolCall(id="1", name="wire", args={"order": 5}), RuntimeError(), "It is wired."])
    agent = shop.agent.variant(model=model)
    with pytest.raises(RuntimeError):
        agent.chat("Wire it", thread="t")
    visitor = console(agent=agent)

    visitor.submit("/reconcile", *visitor.forms("/inbox", "/reconcile"), action="done")
    visitor.submit("/continue", *visitor.forms("/inbox", "/continue"))
    assert [each.text for each in agent.history("t")[2:]] == ["The call took effect.", "It is wired."]


def test_a_console_that_cannot_take_locks_shows_what_waits_and_runs_once_it_can(shop, console, caplog):
    shop.agent.chat("refund 17", thread="t")
    lock_file = shop.path.with_name("shop.db-lock")
    lock_file.unlink()
    lock_file.mkdir()  # As on a read-only disk, it cannot be opened to write.

    visitor = console(agent=shop.agent)
    [form] = visitor.forms("/inbox", "/decide")
    assert "Cannot lock" in visitor.submit("/decide", form, action="approve")
    assert caplog.text.count("The console can run nothing") == 1

    lock_file.rmdir()
    visitor.submit("/decide", form, action="approve")
    assert shop.refunds == [17]
