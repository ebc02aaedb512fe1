"""A tool calls other tools through the agent's pipeline, and none of those calls acts twice or unseen."""

from dataclasses import replace
from typing import Annotated

import pytest

from agentcore import (
    ChatAgent,
    Command,
    FromContext,
    Middleware,
    MissingSettingError,
    ResultCheck,
    ResumeError,
    ToolArgumentsError,
    ToolCall,
    ToolContext,
    ToolDefinitionError,
    ToolError,
    ToolResult,
    flush_observers,
    tool,
)


class Crash(BaseException):
    """Leaves a run as a kill does, with nothing more recorded of its call."""


def caller_of(*callees, **options):
    @tool(safe_to_repeat=True, **options)
    async def run(batches: list[list[tuple[str, dict]]], call: ToolContext, fails: bool = False) -> list:
        results = [result for batch in batches for result in await call.call_tools(batch)]
        if fails:
            raise ToolError("It broke.")
        return [f"failed: {each}" if isinstance(each, ToolError) else each for each in results]

    return replace(run, callees=callees)


def in_turn(*calls, **options):
    """The model's call that makes these calls, each a name and an order, one after another."""
    return "run", {"batches": [[[name, {"order": order}]] for name, order in calls], **options}


def at_once(*calls):
    return "run", {"batches": [[[name, {"order": order}] for name, order in calls]]}


@pytest.fixture
def pay(paid):
    @tool
    def pay(order: int) -> dict:
        paid.append(order)
        if order == 504:
            raise TimeoutError
        return {"paid": order}

    return pay


def result_in(model):
    return next(text for role, text in reversed(model.heard) if role == "tool")


def test_a_tool_goes_on_after_each_approval_and_pays_once(model, pay, refund, paid, send):
    model.calls(in_turn(("pay", 1), ("refund", 2), ("pay", 3), ("refund", 4))).says("Done.")
    agent = ChatAgent(model, tools=[caller_of(pay, refund)])
    reply = send(agent, "Go", thread="t")
    [approval] = reply.pending
    assert (approval.name, approval.outer_call, paid) == ("refund", reply.message.tool_calls[0], [1])

    [approval] = send(agent, approval.approved()).pending
    assert send(agent, "Go", thread="t").pending == (approval,)
    assert send(agent, approval.rejected("Too late.")).text == "Done."
    assert paid == [1, 2, 3]
    assert result_in(model) == (
        '[{"paid": 1}, "Refunded 2.", {"paid": 3}, '
        '"failed: The call was rejected, and did not run. The reason: Too late."]'
    )


def test_parallel_calls_ask_together_and_are_decided_one_by_one(model, pay, refund, paid, send):
    model.calls(at_once(("refund", 1), ("pay", 2), ("refund", 3))).says("Done.")
    agent = ChatAgent(model, tools=[caller_of(pay, refund)])
    first, second = send(agent, "Go").pending
    assert send(agent, second.approved()).pending == (first,)
    assert send(agent, first.approved()).text == "Done."
    assert paid == [2, 3, 1]


def test_an_edit_is_parsed_and_the_model_is_told_of_it(model, refund, paid):
    model.calls(in_turn(("refund", 1))).says("Done.")
    agent = ChatAgent(model, tools=[caller_of(refund)])
    [approval] = agent.chat("Go", thread="t").pending
    with pytest.raises(ToolArgumentsError):
        agent.chat(approval.approved(args={"order": "many"}))
    agent.chat(approval.approved(args={"order": 7}))
    assert paid == [7]
    assert result_in(model).startswith('["Refunded 7."]\n')
    assert "refund(order=7), as a reviewer changed it, took effect" in result_in(model)


def test_unfit_decisions_among_good_ones_leave_their_calls_waiting(model, refund, paid):
    model.calls(at_once(("refund", 1), ("refund", 2), ("refund", 3))).says("Done.")
    agent = ChatAgent(model, tools=[caller_of(refund)])
    first, second, third = agent.chat("Go", thread="t").pending
    answers = {first.id: first.approved(args={"order": "many"}), second.id: "yes", third.id: third.approved()}
    with pytest.raises(ResumeError):
        agent.chat(Command(resume=answers), thread="t")
    assert (agent.pending("t"), paid) == ((first, second), [3])
    agent.approve(first)
    assert (agent.approve(second).text, paid) == ("Done.", [3, 1, 2])


def test_results_are_whole_and_a_text_stays_a_text(model):
    seen = []

    @tool(safe_to_repeat=True)
    async def run(call: ToolContext) -> None:
        seen.extend(await call.call_tools([("echo", {"value": each}) for each in values] + [("ecko", {})]))

    values = ["17", 17, None, {"a": [1.5]}, "x" * 100]
    echo = tool(lambda value: value, name="echo")
    agent = ChatAgent(
        model.calls(("run", {})).says("Ok"), tools=[replace(run, callees=[echo])], max_tool_output=9
    )
    agent.chat("Go")
    assert seen[:-1] == values
    assert "no tool named 'ecko'" in str(seen[-1])


def test_the_model_cannot_call_a_callee_nor_a_tool_one_of_the_agents(model, pay, refund, paid):
    model.calls(("pay", {"order": 1}), in_turn(("refund", 2))).says("Done.")
    reply = ChatAgent(model, tools=[caller_of(pay), refund]).chat("Go")
    assert not paid
    assert all("no tool named" in message.text for message in reply.messages[1:3])


def test_middleware_observers_and_streams_get_each_call_once(model, pay, refund):
    passed, observed = [], []

    class Watch(Middleware):
        def around_tool(self, call, proceed, turn):
            reply = proceed(call)
            passed.append((call.name, turn.outer_call and turn.outer_call.name))
            return reply

    def observe(invocation):
        if invocation.stage in ("tool", "effect") and invocation.status == "done":
            observed.append(invocation.name)

    model.calls(in_turn(("pay", 1), ("refund", 2))).says("Done.")
    agent = ChatAgent(model, tools=[caller_of(pay, refund)], middleware=[Watch()], observers=[observe])
    events = list(agent.stream("Go", thread="t"))
    events += agent.stream(events[-1].pending[0].approved())
    assert passed == [("pay", "run"), ("refund", "run"), ("run", None)]
    flush_observers()
    assert observed == ["pay", "refund", "run"]
    assert [each.name for each in events if isinstance(each, ToolCall)] == ["run", "pay", "refund"]
    assert [each.name for each in events if isinstance(each, ToolResult)] == ["pay", "refund", "run"]


def test_middleware_that_retries_a_failed_tool_does_not_repeat_its_calls(model, pay, paid):
    class Retry(Middleware):
        def around_tool(self, call, proceed, turn):
            reply = proceed(call)
            return proceed(call) if reply.status == "error" else reply

    model.calls(in_turn(("pay", 1), fails=True)).says("Sorry.")
    ChatAgent(model, tools=[caller_of(pay)], middleware=[Retry()]).chat("Go")
    assert paid == [1]
    assert 'pay(order=1) took effect. Do not repeat it. It gave: {"paid": 1}' in result_in(model)


def test_a_report_is_not_cut_and_shows_only_checked_results(model, refund, pay):
    model.calls(in_turn(("pay", 1), fails=True)).says("Sorry.")
    hide = ResultCheck(lambda text: text.replace("paid", "***"))
    ChatAgent(model, tools=[caller_of(pay)], middleware=[hide], max_tool_output=5).chat("Go")
    assert result_in(model).endswith('pay(order=1) took effect. Do not repeat it. It gave: {"***": 1}')


def test_a_report_names_a_few_safe_calls_and_counts_many(model, pay):
    save, look = (replace(pay, name=name, safe_to_repeat=True) for name in ("save", "look"))
    model.calls(in_turn(("save", 1), *[("look", order) for order in range(11)], fails=True)).says("Sorry.")
    ChatAgent(model, tools=[caller_of(save, look)]).chat("Go")
    assert result_in(model).splitlines()[-2:] == [
        "- look has run 11 times.",
        "- save(order=1) has run.",
    ]


def test_an_action_is_done_once_whoever_calls_it(model, pay, paid):
    pay = replace(pay, once_per="order")
    model.calls(("pay", {"order": 1})).calls(at_once(("pay", 1), ("pay", 2), ("pay", 2))).says("Done.")
    ChatAgent(model, tools=[pay, caller_of(pay)]).chat("Go", thread="t")
    assert paid == [1, 2]
    assert result_in(model).startswith('[{"paid": 1}, {"paid": 2}, {"paid": 2}]')
    assert result_in(model).count("did not run, because an earlier call had done it") == 2


def test_a_new_message_tells_the_model_what_the_waiting_tool_had_done(model, pay, refund, paid, send):
    model.calls(in_turn(("pay", 1), ("refund", 2), ("pay", 3))).says("Stopped.")
    agent = ChatAgent(model, tools=[caller_of(pay, refund)])
    [approval] = send(agent, "Go", thread="t").pending
    assert not send(agent, "Never mind", thread="t").pending
    assert "not approved" in result_in(model) and "pay(order=1) took effect" in result_in(model)
    with pytest.raises(ResumeError):
        agent.approve(approval)
    assert paid == [1]


def test_lost_answers_stop_the_tool_and_are_reconciled_one_by_one(model, pay, paid, send):
    batches = [[["pay", {"order": order}] for order in (1, 504, 504)], [["pay", {"order": 2}]]]
    model.calls(("run", {"batches": batches})).says("Unsure.")
    agent = ChatAgent(model, tools=[caller_of(pay)])
    first, second = send(agent, "Go", thread="t").unknown
    assert (first.name, first.args, sorted(paid)) == ("pay", {"order": 504}, [1, 504, 504])
    assert result_in(model).count("pay(order=504) was cut off. Its outcome is unknown") == 2

    model.calls(in_turn(("pay", 5)))
    [approval] = send(agent, "Again", thread="t").pending
    assert (approval.name, "was cut off" in approval.note) == ("pay", True)

    agent.reconcile(first, "It was paid.", thread="t")
    assert agent.unknown("t") == (second,)
    agent.reconcile(second, "It was not paid.", thread="t")
    model.calls(in_turn(("pay", 6))).says("Done.")
    assert not send(agent, "Now", thread="t").unknown
    assert paid[3:] == [6]
    assert "pay(order=504): It was not paid." in model.heard[2][1]


def test_a_call_is_set_aside_and_runs_alone_once_it_is_approved(model, pay, refund, paid, send):
    batches = [
        [["pay", {"order": 1}]],
        [["refund", {"order": 2}], ["refund", {"order": 3}]],
        [["pay", {"order": 4}]],
    ]
    model.calls(("run", {"batches": batches})).says("They wait.")
    agent = ChatAgent(model, tools=[caller_of(pay, refund)])
    reply = send(agent, "Go", thread="t", may_approve=False)
    assert reply.text == "They wait."
    assert "- refund(order=2)\n- refund(order=3)" in result_in(model)
    assert "pay(order=1) took effect" in result_in(model)

    model.calls(in_turn(("refund", 2))).says("It still waits.")
    send(agent, "Again", thread="t", may_approve=False)
    first, second = agent.list_pending()
    assert (first.args, second.args, first.outer_call.name) == ({"order": 2}, {"order": 3}, "run")

    model.says("Refunded.").says("Refused.")
    send(agent, first.approved())
    assert result_in(model) == "Refunded 2."
    assert not send(agent, second.rejected()).pending
    assert paid == [1, 2]


def test_an_approved_tool_that_crashes_after_a_payment_does_not_wait_again(model, pay, paid):
    @tool(safe_to_repeat=True)
    def crash(order: int) -> None:
        raise Crash

    model.calls(in_turn(("pay", 1), ("crash", 0))).says("It waits.").says("Paid.")
    agent = ChatAgent(model, tools=[caller_of(pay, crash, approve=True)])
    [approval] = agent.chat("Go", thread="t", may_approve=False).pending
    with pytest.raises(Crash):
        agent.approve(approval)
    assert not agent.pending("t")
    assert not agent.chat("Well?", thread="t").pending
    assert paid == [1] and "pay(order=1) took effect" in result_in(model)


def test_calls_act_only_for_the_user_whom_the_turn_began_with(model, paid):
    def credit(order: int, customer: Annotated[str, FromContext("customer")]) -> None:
        paid.append(customer)

    callees = tool(credit, name="ask", approve=True), tool(credit)
    agent = ChatAgent(model, tools=[caller_of(*callees)])
    with pytest.raises(MissingSettingError):
        agent.chat("Go")
    model.calls(in_turn(("ask", 1), ("ask", 2), ("credit", 3))).says("Stopped.")
    [approval] = agent.chat("Go", thread="t", context={"customer": "bob"}).pending
    with pytest.raises(ResumeError, match="another 'customer'"):
        agent.approve(approval, context={"customer": "eve"})
    [approval] = agent.approve(approval, context={"customer": "bob"}).pending
    agent.reject(approval, context={"customer": "eve"})
    assert paid == ["bob"] and "for someone else" in result_in(model)


def test_a_tool_that_makes_other_calls_the_second_time_is_stopped(model, pay, refund, paid):
    orders = iter([1, 2])

    @tool(safe_to_repeat=True)
    async def run(call: ToolContext) -> None:
        await call.call_tools([("pay", {"order": next(orders)})])
        await call.call_tools([("refund", {"order": 9})])

    agent = ChatAgent(model.calls(("run", {})).says("Sorry."), tools=[replace(run, callees=[pay, refund])])
    agent.approve(agent.chat("Go").pending[0])
    assert paid == [1] and "did not make the same calls" in result_in(model)


@pytest.mark.parametrize("options", [{"safe_to_repeat": False}, {"timeout": 5}, {"once_per": "batches"}])
def test_a_tool_with_callees_must_be_free_to_run_again(pay, options):
    with pytest.raises(ToolDefinitionError, match="calls other tools"):
        replace(caller_of(pay), **options)


async def test_only_an_agent_can_run_a_tool_that_calls_others(pay):
    with pytest.raises(ToolError, match="ChatAgent"):
        await caller_of(pay).arun({"batches": [[("pay", {"order": 1})]]})
