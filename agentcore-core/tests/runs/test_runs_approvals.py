"""Approvals that someone else gives, approvals that expire, and an agent that speaks first."""

import asyncio

import pytest

from agentcore import Command, Middleware, Notice, ResumeError, ToolCall, tool
from agentcore.chat_state import is_notice
from agentcore.prebuilt import create_react_agent
from agentcore.testing import MockModel


async def test_a_reviewer_in_another_process_decides_while_the_chat_goes_on(shop, runner, elsewhere):
    shop.gate.opened.set()
    await runner.astart("refund", thread="t", user="bob", may_approve=False)
    [approval] = (await runner.aresult(await runner.astart("thanks", thread="t", may_approve=False))).pending
    first, second = [await elsewhere.astart(approval.approved(by=name)) for name in ("ada", "eve")]
    assert (await elsewhere.aresult(first)).text == "You said refunded"
    with pytest.raises(ResumeError, match="settled"):
        await elsewhere.aresult(second)
    assert shop.paid == ["refund"]


@pytest.mark.parametrize("may_approve", [True, False])
async def test_an_approval_expires_and_the_model_is_told(make_shop, open_runner, until, may_approve):
    shop = make_shop(expires=0.3)
    runner = await open_runner(shop.agent)
    await runner.aresult(await runner.astart("refund", thread="t", may_approve=may_approve))
    [timer] = await runner.aopen_runs("t")
    reply = await runner.aresult(timer)
    assert "Nobody decided in time" in reply.text
    assert (reply.pending, shop.paid, await runner.aopen_runs("t")) == ((), [], [])


async def test_a_decision_in_time_removes_the_timer(make_shop, open_runner):
    shop = make_shop(expires=60)
    shop.gate.opened.set()
    runner = await open_runner(shop.agent)
    [approval] = (await runner.aresult(await runner.astart("refund", thread="t", may_approve=False))).pending
    await runner.aresult(await runner.astart(approval.approved()))
    assert await runner.aopen_runs("t") == []


async def test_a_decision_that_must_wait_for_a_pause_lets_the_answer_pass(shop, runner):
    shop.gate.opened.set()
    [aside] = (await runner.aresult(await runner.astart("refund", thread="t", may_approve=False))).pending
    paused = await runner.aresult(await runner.astart("ask", thread="t"))
    decision = await runner.astart(aside.approved())
    await runner.astart(Command(resume={paused.interrupts[0].id: "blue"}), thread="t")
    await runner.aresult(decision)
    assert shop.said()[-5:-3] == ["blue", "You said blue"]
    assert shop.paid == ["refund"]


async def test_the_agent_speaks_first(shop, runner):
    reply = await runner.aresult(await runner.astart(Notice("The parcel is late."), thread="t", delay=0.05))
    assert "The parcel is late." in reply.text
    assert is_notice(shop.agent.history("t")[0])


async def test_a_stopped_turn_still_lists_what_waits_for_a_reviewer(shop, runner):
    await runner.aresult(await runner.astart("refund", thread="t", may_approve=False))
    run = await runner.astart("slowly", thread="t", may_approve=False)
    await shop.model.gate.reached.wait()
    assert len((await runner.aresult(await runner.astop(run))).pending) == 1


async def test_a_decision_in_time_holds_though_the_thread_is_busy_past_the_expiry(
    make_shop, open_runner, until
):
    shop = make_shop(expires=1.5)
    shop.gate.opened.set()
    runner = await open_runner(shop.agent)
    [approval] = (await runner.aresult(await runner.astart("refund", thread="t", may_approve=False))).pending
    await runner.astart("slowly", thread="t", may_approve=False)
    decision = await runner.astart(approval.approved())
    await until(approval.has_expired)
    shop.model.gate.opened.set()
    assert (await runner.aresult(decision)).text == "You said refunded"


async def test_a_stopped_turn_sets_the_timer_of_what_it_has_set_aside(make_shop, open_runner):
    class Slow(Middleware):
        async def around_model(self, request, proceed, turn):
            if request.messages[-1].role == "tool":
                await shop.gate.wait()
            return await proceed(request)

    shop = make_shop(expires=60, middleware=[Slow()])
    runner = await open_runner(shop.agent)
    run = await runner.astart("refund", thread="t", may_approve=False)
    await shop.gate.reached.wait()
    [approval] = (await runner.aresult(await runner.astop(run))).pending
    assert [timer.due_at for timer in await runner.aopen_runs("t")] == [approval.expires_at]


async def test_of_two_decisions_that_wait_for_a_pause_the_first_stands(shop, runner):
    shop.gate.opened.set()
    [aside] = (await runner.aresult(await runner.astart("refund", thread="t", may_approve=False))).pending
    paused = await runner.aresult(await runner.astart("ask", thread="t"))
    for decision in (aside.rejected(), aside.approved()):
        last = await runner.astart(decision)
        while (await runner.aget("t", last.id)).due_at == last.due_at:
            await asyncio.sleep(0.01)
    await runner.astart(Command(resume={paused.interrupts[0].id: "blue"}), thread="t")
    with pytest.raises(ResumeError, match="settled"):
        await runner.aresult(last)
    assert shop.paid == []


async def test_a_user_can_neither_crowd_out_nor_steer_a_decision(shop, open_runner):
    runner = await open_runner(shop.agent, max_runs_per_user=2)
    reply = await runner.aresult(await runner.astart("refund", thread="t", user="bob", may_approve=False))
    for _ in range(2):
        await runner.astart("later", thread="t", user="bob", delay=60)
    decision = await runner.astart(reply.pending[0].approved(), user="bob")
    await runner.astart("news", thread="t", if_busy="steer")
    shop.gate.opened.set()
    assert (await runner.aresult(decision)).text == "You said refunded"


async def test_a_graphs_approval_expires_too(saver, open_runner, paid):
    @tool(approve=True, approval_expires=0.2)
    def refund() -> str:
        """Refund."""
        paid.append("refund")

    model = MockModel([ToolCall(id="1", name="refund"), "Nobody has approved it."])
    runner = await open_runner(create_react_agent(model, [refund], checkpointer=saver, name="shop"))
    run = await runner.astart({"messages": ["Refund"]}, thread="t")
    await runner.aresult(run)
    timer = next(each for each in await runner.aruns("t") if each.id != run.id)
    assert "Nobody decided in time" in (await runner.aresult(timer))["messages"][-2].text
    assert paid == []
