"""With may_approve=False, a call waits for a reviewer while the conversation goes on.

fixtures/set-aside-v2.db is what `fill` wrote.
"""

import asyncio
import shutil
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import pytest

from agentcore import (
    Approval,
    ChatAgent,
    Command,
    ContextWindow,
    FromContext,
    Middleware,
    OutcomeUnknownError,
    ResumeError,
    ThreadBusyError,
    ToolArgumentsError,
    ToolCall,
    ToolDefinitionError,
    ToolResult,
    UnavailableError,
    event_to_dict,
    tool,
)
from agentcore.chat_state import PENDING_LABEL, is_notice, is_set_aside
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.testing import MockModel
from agentcore.types import interrupt

CUSTOMER = {"thread": "t", "may_approve": False}
THREAD = {"configurable": {"thread_id": "t"}}


def refund_of(order):
    return ("refund", {"order": order})


def ask_for(agent, model, *calls, **options):
    """A customer's turn in which the model makes these calls, and then answers."""
    model.calls(*calls).says("It waits.")
    return agent.chat("Refund it", **CUSTOMER | options)


@pytest.fixture
def saver():
    return InMemorySaver()


@pytest.fixture
def agent(model, refund, saver):
    return ChatAgent(model, tools=[refund], checkpointer=saver)


@pytest.fixture
def pass_time(monkeypatch):
    def pass_time(seconds):
        later = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: later)

    return pass_time


def test_a_call_waits_through_later_messages_and_runs_once_when_approved(agent, model, paid, send):
    model.calls(refund_of(17)).says("It waits.").says("You're welcome.").says("It is paid.")
    reply = send(agent, "Refund 17", **CUSTOMER)
    [approval] = reply.pending
    assert (reply.value, approval.args, approval.is_set_aside) == ("It waits.", {"order": 17}, True)
    assert is_set_aside(reply.messages[1]) and "has not run" in model.heard[-1][1]

    assert send(agent, "Thanks", **CUSTOMER).pending == agent.pending("t") == (approval,)
    assert paid == []

    reply = send(agent, approval.approved(by="ada"))
    assert (reply.text, reply.pending, paid) == ("It is paid.", (), [17])
    assert model.heard[-1] == ("tool", "Refunded 17.") and is_notice(reply.history[-4])
    assert len({call.id for message in reply.history for call in message.tool_calls}) == 2
    with pytest.raises(ResumeError, match="settled"):
        send(agent, approval.approved(by="ada"))
    assert agent.graph.replay(THREAD).departure is None and paid == [17]


def test_streams_have_the_approval_and_later_the_call_with_its_result(agent, model):
    model.calls(refund_of(17)).says("It waits.").says("It is paid.")
    *_, approval, _ = agent.stream("Refund 17", **CUSTOMER)
    assert event_to_dict(approval)["is_set_aside"] is True

    call, result, *_ = agent.stream(approval.approved())
    assert result == ToolResult(call_id=call.id, name="refund", text="Refunded 17.")


def test_a_rejection_tells_the_model_why_and_is_final(agent, model, paid):
    [approval] = ask_for(agent, model, refund_of(17)).pending
    model.says("Sorry.")
    assert agent.reject(approval.id, "It has not shipped.", thread="t").pending == ()
    assert "It has not shipped." in model.heard[-1][1] and '{"order": 17}' in model.heard[-1][1]
    with pytest.raises(ResumeError, match="settled"):
        agent.approve(approval)
    assert paid == []


def test_an_edit_is_parsed_and_a_decision_holds_only_for_its_own_call(agent, model, paid):
    first, second = ask_for(agent, model, refund_of(17), refund_of(18)).pending
    with pytest.raises(ToolArgumentsError):
        agent.approve(first, args={"order": "many"})
    with pytest.raises(ResumeError, match="another call"):
        agent.chat(replace(first.approved(), id=second.id))

    model.says("Done.")
    reply = agent.chat(Command(resume={first.id: first.approved(args={"order": 71})}), thread="t")
    assert (paid, reply.pending) == ([71], (second,))
    assert "changed the arguments" in model.heard[-1][1]


@pytest.mark.parametrize("may_approve", [False, True])
def test_the_same_call_again_is_still_one_approval(agent, model, paid, may_approve):
    [approval] = ask_for(agent, model, refund_of(17), refund_of(17)).pending
    reply = ask_for(agent, model, refund_of("17"), may_approve=may_approve)
    assert (reply.text, reply.pending, paid) == ("It waits.", (approval,), [])


def test_an_old_decision_does_not_fit_a_later_request_for_the_same_call(agent, model, paid):
    [first] = ask_for(agent, model, refund_of(17)).pending
    model.calls(refund_of(17)).says("That waits too.")
    [second] = agent.approve(first).pending
    with pytest.raises(ResumeError, match="settled"):
        agent.approve(first)
    assert second.is_set_aside and second.id != first.id and paid == [17]


def test_a_reviewer_who_stays_can_have_the_turns_later_calls_pause(agent, model):
    [first] = ask_for(agent, model, refund_of(17)).pending
    model.calls(refund_of(18))
    [second] = agent.approve(first, may_approve=True).pending
    assert not second.is_set_aside


def test_a_decisions_turn_that_failed_goes_on_for_the_customer_without_paying_again(agent, model, paid):
    [approval] = ask_for(agent, model, refund_of(17)).pending
    model.says(UnavailableError("Down.")).calls(refund_of(18)).says("One is paid.")
    with pytest.raises(UnavailableError):
        agent.approve(approval)
    assert agent.pending("t") == ()
    [later] = agent.regenerate("t").pending
    assert later.is_set_aside and paid == [17]


def test_it_outlasts_a_window_regeneration_and_pruning(model, refund, paid, saver):
    agent = ChatAgent(model, tools=[refund], window=ContextWindow(400), checkpointer=saver)
    [approval] = ask_for(agent, model, refund_of(17)).pending
    model.says("It still waits.")
    assert agent.regenerate("t").pending == (approval,)
    for day in range(10):
        model.says("Noted.")
        reply = agent.chat(f"The notes of day {day}. " * 8, **CUSTOMER)
    assert not any(message.tool_calls for message in reply.history)
    saver.prune_thread("t")

    model.says("It is paid.")
    assert agent.list_pending() == [approval]
    assert agent.approve(approval).text == "It is paid." and paid == [17]


def test_it_runs_with_its_owners_context_and_with_no_other(model, paid):
    @tool(approve=True)
    def credit(customer: Annotated[str, FromContext("customer")]) -> str:
        paid.append(customer)
        return "Credited."

    agent = ChatAgent(model, tools=[credit], context_for=lambda user: {"customer": user})
    [approval] = ask_for(agent, model, ("credit", {}), user="bob").pending
    with pytest.raises(ResumeError, match="another 'customer'"):
        agent.chat(replace(approval.approved(), binding=()), context={"customer": "ada"})
    model.says("Done.")
    agent.approve(approval, by="ada")
    assert paid == ["bob"]

    [approval] = ask_for(agent, model, ("credit", {})).pending
    model.says("Sorry.")
    agent.reject(approval, context={"customer": "ada"})
    assert model.requests[-1].tool_choice == "none"


def test_a_turn_that_is_stopped_before_the_tool_starts_keeps_the_approval(agent, model, paid):
    [approval] = ask_for(agent, model, refund_of(17)).pending
    events = agent.stream(approval.approved())
    assert isinstance(next(events), ToolCall)
    events.close()
    assert paid == [] and agent.list_pending() == [approval]

    model.says("Hello.").says("It is paid.")
    assert agent.chat("Hello?", **CUSTOMER).pending == (approval,)
    assert agent.approve(approval).pending == () and paid == [17]


async def test_a_turn_that_is_cancelled_on_its_way_to_the_tool_keeps_the_approval(model, refund, paid):
    class Slow(Middleware):
        async def around_tool(self, call, proceed, turn):
            if is_slow:
                has_come.set()
                await asyncio.Event().wait()
            return await proceed(call)

    has_come = asyncio.Event()
    is_slow = False
    agent = ChatAgent(model.calls(refund_of(17)).says("It waits."), tools=[refund], middleware=[Slow()])
    [approval] = (await agent.achat("Refund 17", **CUSTOMER)).pending
    is_slow = True
    turn = asyncio.ensure_future(agent.aapprove(approval, by="ada"))
    await has_come.wait()
    assert agent.pending("t") == ()
    with pytest.raises(ThreadBusyError):
        await agent.aapprove(approval, by="eve")

    turn.cancel()
    await asyncio.wait([turn])
    assert agent.pending("t") == (approval,)
    is_slow = False
    model.says("It is paid.")
    assert (await agent.aapprove(approval)).pending == () and paid == [17]


def test_middleware_sees_the_call_again_and_its_own_failure_keeps_the_approval(model, refund, paid):
    class Audit(Middleware):
        is_down = False

        def around_tool(self, call, proceed, turn):
            if self.is_down:
                raise ConnectionError
            return proceed(replace(call, args={"order": call.args["order"] + 100}))

    audit = Audit()
    agent = ChatAgent(model, tools=[refund], middleware=[audit])
    [approval] = ask_for(agent, model, refund_of(17)).pending
    audit.is_down = True
    with pytest.raises(ConnectionError):
        agent.approve(approval)
    assert agent.pending("t") == (approval,)

    audit.is_down = False
    model.says("That waits.").says("It is paid.")
    [changed] = agent.approve(approval, args={"order": 5}).pending
    assert (changed.args, paid) == ({"order": 105}, [])
    assert agent.approve(changed).pending == () and paid == [105]


def test_once_per_holds_between_calls_that_are_set_aside(model, paid):
    @tool(approve=True, once_per="order")
    def refund(order: int, amount: int) -> str:
        paid.append(amount)
        if amount == 13:
            raise OutcomeUnknownError
        return "Refunded."

    agent = ChatAgent(model, tools=[refund])
    calls = [("refund", {"order": 17, "amount": amount}) for amount in (13, 20, 30)]
    cut_off, unwarned, last = ask_for(agent, model, *calls).pending
    model.says("Unknown.").says("It waits again.").says("Paid.").says("It was paid.")
    assert len(agent.approve(cut_off).unknown) == 1

    [warned] = [each for each in agent.approve(unwarned).pending if each != last]
    assert "cut off" in warned.note and paid == [13]
    agent.approve(warned)
    assert agent.approve(last).pending == () and paid == [13, 20]


def test_calls_that_must_follow_it_do_not_overtake_it(model, refund, paid):
    def close_ticket() -> str:
        paid.append("closed")
        return "Closed."

    agent = ChatAgent(model, tools=[replace(refund, sequential=True), close_ticket])
    reply = ask_for(agent, model, refund_of(17), ("close_ticket", {}))
    assert len(reply.pending) == 1 and paid == [] and "did not run" in model.heard[-1][1]


def test_after_a_handoff_the_first_agents_tool_runs_and_the_second_answers(model, refund, paid):
    agent = ChatAgent(model, tools=[refund], handoffs=[ChatAgent(MockModel("Billing here."), name="billing")])
    model.calls(refund_of(17), ("transfer_to_billing", {}))
    [approval] = agent.chat("Refund 17", **CUSTOMER).pending
    assert agent.approve(approval).text == "Billing here." and paid == [17]


def test_an_inner_agents_call_pauses_the_turn(model, refund, paid):
    inner = MockModel([ToolCall(id="1", name="refund", args={"order": 17}), "Paid."])
    agent = ChatAgent(model, tools=[ChatAgent(inner, tools=[refund], name="billing").as_tool()])
    [approval] = ask_for(agent, model, ("billing", {"request": "Refund 17"})).pending
    assert not approval.is_set_aside
    assert agent.approve(approval).pending == () and paid == [17]


def test_a_decision_does_not_withdraw_what_the_thread_is_paused_on(model, refund, paid):
    def ask_reason() -> str:
        return interrupt("Why?")

    agent = ChatAgent(model, tools=[refund, ask_reason])
    reply = ask_for(agent, model, refund_of(17), ("ask_reason", {}))
    [approval], [question] = reply.pending, reply.interrupts
    assert agent.list_pending() == [approval]
    with pytest.raises(ThreadBusyError, match="paused"):
        agent.approve(approval)

    agent.chat(Command(resume={question.id: "It broke."}), **CUSTOMER)
    model.says("It is paid.")
    assert agent.approve(approval).text == "It is paid." and paid == [17]


def test_a_call_without_a_thread_keeps_its_temporary_one_until_it_is_decided(agent, model, paid, saver):
    [approval] = ask_for(agent, model, refund_of(17), thread=None).pending
    model.says("It is paid.")
    assert agent.approve(approval).thread is None
    assert paid == [17] and list(saver.list_threads()) == []


def test_a_thread_takes_a_hundred_waiting_calls_and_no_more(agent, model):
    ask_for(agent, model, *map(refund_of, range(100)))
    assert len(ask_for(agent, model, refund_of(100)).pending) == 100
    assert "no more can" in model.heard[-1][1]


async def test_a_reviewer_lists_the_approvals_of_all_of_the_agents_threads(agent, model, refund, saver):
    [set_aside] = ask_for(agent, model, refund_of(17), user="bob").pending
    ask_for(
        ChatAgent(model, tools=[refund], name="other", checkpointer=saver), model, refund_of(1), thread="o"
    )
    model.calls(refund_of(18))
    [paused] = agent.chat("Refund 18", thread="u", user="eve").pending
    assert await agent.alist_pending() == [set_aside, paused]
    assert agent.list_pending("eve") == [paused]

    with pytest.raises(ResumeError):  # The thread is then "failed", and its call still waits.
        agent.chat(Command(resume={paused.id: "yes"}), thread="u")
    assert agent.list_pending() == [set_aside, paused]

    for approval in (set_aside, paused):
        model.says("Done.")
        agent.approve(approval)
    assert [info.id for info in saver.list_threads(metadata={PENDING_LABEL: True})] == ["o"]


def test_a_damaged_thread_hides_no_other_threads_approvals(agent, model, saver, caplog):
    [approval] = ask_for(agent, model, refund_of(17)).pending
    ask_for(agent, model, refund_of(18), thread="damaged")
    saver.replace_records("damaged", [each._replace(body=b"") for each in saver.read_records("damaged")])
    assert agent.list_pending() == [approval] and "'damaged' are left out" in caplog.text


@pytest.mark.parametrize("may_approve", [False, True])
def test_an_approval_expires(model, refund, paid, pass_time, may_approve):
    agent = ChatAgent(model, tools=[replace(refund, approval_expires=timedelta(hours=1))])
    before = time.time()
    first, second = ask_for(agent, model, refund_of(17), refund_of(18), may_approve=may_approve).pending
    assert before + 3600 <= event_to_dict(second)["expires_at"] <= time.time() + 3600

    pass_time(1800)
    model.says("One is paid.").says("Nobody decided.")
    assert agent.approve(first).pending == (second,)
    made_in_time = second.approved()
    pass_time(1801)
    for late in (second.approved(), made_in_time, Command(resume={second.id: made_in_time})):
        with pytest.raises(ResumeError, match="expired"):
            agent.chat(late, thread="t")
    assert agent.chat(second.expired()).pending == ()
    assert "Nobody decided in time" in model.heard[-1][1] and paid == [17]


def test_the_graph_alone_refuses_a_late_approval_too(model, refund, paid, saver, pass_time):
    graph = ChatAgent(model, tools=[replace(refund, approval_expires=60)], checkpointer=saver).graph
    model.calls(refund_of(17))
    [question] = graph.invoke({"messages": ["Refund 17"]}, THREAD)["__interrupt__"]
    pass_time(61)
    with pytest.raises(ResumeError, match="expired"):
        graph.invoke(Command(resume=question.value.approved()), THREAD)
    assert paid == []


def test_a_new_request_takes_the_place_of_one_that_has_expired(model, refund, pass_time):
    agent = ChatAgent(model, tools=[replace(refund, approval_expires=60)])
    [old] = ask_for(agent, model, refund_of(17)).pending
    pass_time(61)
    [new] = ask_for(agent, model, refund_of(17)).pending
    assert old.has_expired() and not new.has_expired()


@pytest.mark.parametrize("given", [0, -1, "1h", float("nan"), timedelta(0)])
def test_an_expiry_is_a_length_of_time(given):
    with pytest.raises(ToolDefinitionError, match="approval_expires"):
        tool(lambda: None, name="pay", approval_expires=given)


def desk(path, paid):
    @tool(approve=True, approval_expires=timedelta(days=365_000))
    def refund(order: int) -> str:
        paid.append(order)
        return "Refunded."

    def answer(request):
        text = request.messages[-1].text
        return ToolCall(id="1", name="refund", args={"order": int(text)}) if text.isdecimal() else "OK"

    return ChatAgent(MockModel(answer), tools=[refund], checkpointer=f"sqlite:{path}")


def fill(path):
    """Leaves one call waiting, and another claimed by a turn that was stopped."""
    with desk(path, []) as agent:
        agent.chat("17", **CUSTOMER)
        events = agent.stream(agent.chat("18", **CUSTOMER).pending[1].approved(by="ada"))
        next(events)
        events.close()


def test_stored_calls_still_wait_and_run(tmp_path, paid):
    path = shutil.copy(Path(__file__).parent / "fixtures/set-aside-v2.db", tmp_path)
    with desk(path, paid) as agent:
        first, second = agent.list_pending()
        assert isinstance(first, Approval) and first.expires_at and is_notice(agent.history("t")[-2])
        assert agent.regenerate("t").pending == (first,)
        assert agent.approve(first).pending == ()
    assert paid == [second.args["order"], 17] == [18, 17]
