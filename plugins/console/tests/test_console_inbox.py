import re
import sys
import time

import pytest

from agentcore import ChatAgent, ChatPromptTemplate, SettingError, ToolCall, Toolset
from agentcore.func import entrypoint
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel
from agentcore.types import interrupt
from agentcore_code import code_mode


def test_without_the_agent_an_approval_shows_but_cannot_be_answered(shop, console):
    [approval] = shop.agent.chat("refund 17", thread="t").pending
    visitor = console()
    [form] = visitor.forms("/inbox", "/decide")

    assert re.search('Approval refund t Since .* UTC {"order": 17} To answer here', visitor.read("/inbox"))
    assert "needs the agent's code" in visitor.submit(
        "/decide", form, action="approve", digest=approval.digest
    )
    assert "start the console with a ChatAgent" in visitor.read("/chat")
    assert not shop.refunds


def test_a_call_that_is_set_aside_shows_after_later_messages_and_is_approved(shop, console, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 1_700_000_000.0)
        shop.agent.chat("refund 17", thread="t", may_approve=False)
    shop.agent.chat("thanks", thread="t", may_approve=False)
    visitor = console(agent=shop.agent)
    [form] = visitor.forms("/inbox", "/decide")

    assert "Since 2023-11-14 22:13:20 UTC" in visitor.read("/inbox")
    assert "Approved refund" in visitor.submit("/decide", form, action="approve")
    assert shop.refunds == [17] and "Nothing waits" in visitor.read("/inbox")
    chat = visitor.read("/chat", id="t")
    assert re.search("refund .* set aside .* notice .* A reviewer has approved .* Approved by ada", chat)
    timeline = visitor.read("/timeline", id="t")
    assert re.search("tool refund set aside .* tool refund approved by ada .* Refunded order 17", timeline)
    assert "failed" not in chat + timeline


def test_of_two_consoles_that_decide_at_once_one_is_told_that_it_came_too_late(shop, console):
    def context_for(user):
        if rivals:  # The first console has seen that the call waits, and has not queued its decision yet.
            rival = rivals.pop()
            [seen] = rival.forms("/inbox", "/decide")
            assert "Approved" in rival.post("/decide", data={**seen, "action": "approve"}).text
        return {}

    rivals = []
    agent = shop.agent.variant(context_for=context_for)
    agent.chat("refund 17", thread="t", user="bob", may_approve=False)
    first, second = console(agent=agent), console(agent=agent)
    [form] = first.forms("/inbox", "/decide")
    first.post("/chat", data={**form, "text": "hold 1"})
    while "running" not in first.read("/chat", id="t").partition("hold {")[2]:
        time.sleep(0.01)

    rivals.append(second)
    late = first.post("/decide", data={**form, "action": "approve", "args": '{"order": 18}'})
    shop.gate.set()
    shop.wait_for_runs()
    assert "no longer waits" in late.text and shop.refunds == [17]


def test_a_second_click_does_not_refund_again(shop, console):
    shop.agent.chat("refund 17", thread="t")
    visitor = console(agent=shop.agent)
    [form] = visitor.forms("/inbox", "/decide")

    assert "no longer waits" in visitor.submit("/decide", form, action="approve", digest="another call's")
    assert "must be approve or reject" in visitor.submit("/decide", form)
    assert visitor.submit("/decide", form, action="approve") == "Approved refund."
    assert "approved by ada" in visitor.read("/timeline", id="t")
    assert "no longer waits" in visitor.submit("/decide", form, action="approve")
    assert shop.refunds == [17] and "Nothing waits" in visitor.read("/inbox")


def test_a_call_is_rejected_with_a_reason_or_approved_with_other_arguments(shop, console):
    shop.agent.chat("refund 17 and refund 81", thread="t")
    visitor = console(agent=shop.agent)
    first, second = visitor.forms("/inbox", "/decide")

    visitor.submit("/decide", first, action="reject", reason="Not shipped.")
    assert "cannot be read as JSON" in visitor.submit("/decide", second, action="approve", args="{order")
    unfit = visitor.submit("/decide", second, action="approve", args='{"order": "many"}')
    assert "Approved refund." not in unfit and "integer" in unfit
    visitor.submit("/decide", second, action="approve", args='{"order": 18}')

    assert shop.refunds == [18]
    assert any("Not shipped." in message.text for message in shop.agent.history("t"))


@pytest.mark.parametrize(("action", "receipt", "transfers"), [("done", {"id": 1}, 1), ("not-done", "R-2", 2)])
def test_an_unknown_effect_is_reconciled_and_its_thread_continued(shop, console, action, receipt, transfers):
    shop.lose_a_payment("t")
    visitor = console(agent=shop.payments)
    [form] = visitor.forms("/inbox", "/reconcile")
    assert "nothing to continue" in visitor.submit("/continue", form)

    visitor.submit("/reconcile", form, action=action, value='{"id": 1}', is_json="on")
    assert "work left: pay" in visitor.read("/thread", id="t")
    assert "no longer waits" in visitor.submit("/reconcile", form, action="not-done")
    assert "another graph's" in console(agent=shop.agent).submit("/continue", {"thread": "t"})
    visitor.submit("/continue", form)

    assert (shop.saver.read_thread("t").values["receipt"], shop.transfers["t"]) == (receipt, transfers)


def test_a_call_that_was_cut_off_shows_the_arguments_that_ran(shop, console):
    [approval] = shop.agent.chat("refund 17", thread="t").pending
    with pytest.raises(KeyboardInterrupt):
        shop.agent.approve(approval, args={"order": 13})
    visitor = console()

    assert 'It ran with these: {"order": 13}' in visitor.read("/inbox")
    assert re.search(r'refund unknown[^{]*{"order": 13}', visitor.read("/timeline", id="t"))


def test_a_call_that_a_chat_has_moved_past_is_reconciled(shop, console):
    assert shop.agent.chat("wire 5", thread="t").unknown
    visitor = console(agent=shop.agent)
    [form] = visitor.forms("/inbox", "/reconcile")

    visitor.submit("/reconcile", form, action="done", value="The bank confirms it.")
    assert not shop.agent.unknown("t") and "Nothing waits" in visitor.read("/inbox")
    assert shop.agent.history("t")[2].text == "The call took effect. The bank confirms it."
    assert "wire reconciled" in visitor.read("/timeline", id="t")


def test_a_graphs_question_is_answered_with_the_consoles_context(shop, console):
    async def ask(state, runtime):
        return {"colour": interrupt("Which colour?"), "by": runtime.context}

    graph = StateGraph(dict).add_node(ask).add_edge(START, "ask")
    asking = StateGraph(dict).add_node("ask", lambda state: interrupt("Which colour?")).add_edge(START, "ask")
    asking.compile(shop.saver).invoke({}, {"configurable": {"thread_id": "t"}})
    visitor = console(agent=graph.compile(), context="staff")

    assert re.search("Question t .* Which colour", visitor.read("/inbox"))
    visitor.submit("/answer", visitor.forms("/inbox", "/answer")[0], value="teal")
    assert shop.saver.read_thread("t").values == {"colour": "teal", "by": "staff"}


def test_a_chat_takes_variables_sends_a_form_once_and_goes_on_after_a_failure(shop, console):
    prompt = ChatPromptTemplate.from_messages([("system", "You work for {shop}.")])
    model = MockModel(["Welcome.", RuntimeError("key sk-123"), "Here again."])
    visitor = console(agent=ChatAgent(model, prompt=prompt))
    [form] = visitor.forms("/chat", "/chat", id="t")

    assert "'shop'" in visitor.submit("/chat", form, text="Hi") and not model.requests
    for _ in range(2):
        visitor.submit("/chat", form, text="Hi", variables='{"shop": "A"}', _request="1")
    assert re.search("user .* Hi assistant .* Welcome.", visitor.read("/chat", id="t"))
    assert [request.messages[0].text for request in model.requests] == ["You work for A."]

    visitor.submit("/chat", form, text="Still there?", _request="2")
    failed = visitor.read("/chat", id="t")
    assert "It failed with RuntimeError" in failed and "sk-123" not in failed
    visitor.submit("/continue", visitor.forms("/chat", "/continue", id="t")[0])
    assert "Here again." in visitor.read("/chat", id="t")


def test_what_is_no_agent_is_refused(console):
    with pytest.raises(SettingError, match="is a StateGraph"):
        console(agent=StateGraph(dict))


def test_a_functions_thread_is_answered_by_it_and_refused_by_a_chat_agent(shop, console):
    @entrypoint(shop.saver)
    def ask(_):
        return interrupt("Well?")

    ask.invoke(1, {"configurable": {"thread_id": "t"}})
    visitor = console(agent=ask)
    [form] = visitor.forms("/inbox", "/answer")

    visitor.submit("/answer", form, value="Yes")
    assert "t finished" in visitor.read("/thread", id="t")
    assert "another graph's" in console(agent=shop.agent).submit("/chat", {"thread": "t", "text": "Hi"})


def test_a_call_that_was_just_cut_off_shows_its_arguments(shop, console):
    def wire(order: int):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shop.agent.variant(tools=[wire]).chat("wire 4471", thread="t")
    assert "4471" in console().read("/inbox").partition("The model asked for")[2]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Code mode needs Python 3.11.")
def test_an_approval_shows_its_preview(shop, console):
    tools = Toolset(shop.agent.tools).override("refund", preview=lambda arguments: "-<b>paid\n+refunded")
    shop.agent.variant(tools=tools).chat("refund 17", thread="t")
    assert "UTC -<b>paid +refunded" in console().read("/inbox")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Code mode needs Python 3.11.")
def test_a_scripts_call_shows_beside_its_script_and_with_its_arguments_once_cut_off(shop, console):
    model = MockModel(ToolCall(id="1", name="run_code", args={"code": "if 1 < 2:\n    refund(12 + 1)"}))
    agent = shop.agent.variant(model=model, tools=[code_mode(shop.agent.tools)])
    [approval] = agent.chat("Go", thread="t").pending
    visitor = console(agent=agent)
    assert '{"order": 13} It is a part of this call to run_code : if 1 < 2: refund(12' in visitor.read(
        "/inbox"
    )

    with pytest.raises(KeyboardInterrupt):
        agent.approve(approval)
    assert 'The model asked for this: {"order": 13}' in visitor.read("/inbox")


def test_a_card_needs_no_state_and_none_is_missed_while_the_index_is_behind(shop, console, monkeypatch):
    shop.agent.chat("refund 17", thread="t")
    visitor = console(agent=shop.agent)
    visitor.read("/")
    with monkeypatch.context() as patch:
        patch.setattr("agentcore._journal.values.images.Image.values", None)
        assert len(visitor.forms("/inbox", "/decide")) == 1

    shop.agent.chat("wire 5", thread="t")
    shop.agent.chat("Well?", thread="t")
    assert len(visitor.forms("/thread", "/reconcile", id="t")) == 1
