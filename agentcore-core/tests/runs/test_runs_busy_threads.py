"""What a second message does to a thread that is busy, and what a stop leaves."""

import asyncio

import pytest

from agentcore import GuardrailError, InputCheck
from agentcore.errors import ThreadBusyError, ThreadOwnerError
from agentcore.runs import RunLimitError


@pytest.fixture(params=["runner", "elsewhere"])
def sender(request, runner, elsewhere):
    return runner if request.param == "runner" else elsewhere


async def test_queued_messages_run_in_order(shop, runner, sender):
    await runner.astart("slowly", thread="t")
    queued = [await sender.astart(word, thread="t") for word in ("two", "three")]
    assert [run.status for run in await sender.aopen_runs("t")] == ["running", "queued", "queued"]
    shop.model.gate.opened.set()
    await sender.aresult(queued[-1])
    assert shop.said()[::2] == ["slowly", "two", "three"]


async def test_reject_stores_nothing_and_is_over_as_soon_as_the_result_is_known(shop, runner, sender):
    first = await runner.astart("slowly", thread="t")
    with pytest.raises(ThreadBusyError):
        await sender.astart("two", thread="t", if_busy="reject")
    shop.model.gate.opened.set()
    await sender.aresult(first)
    await sender.aresult(await sender.astart("three", thread="t", if_busy="reject"))
    assert shop.said()[::2] == ["slowly", "three"]


async def test_of_equal_starts_at_once_only_one_is_accepted(shop, runner, open_runner):
    other = await open_runner(shop.agent)
    starts = (each.astart("slowly", thread="t", if_busy="reject") for each in [runner, other] * 4)
    outcomes = await asyncio.gather(*starts, return_exceptions=True)
    assert sum(isinstance(each, ThreadBusyError) for each in outcomes) == 7


async def test_a_run_id_makes_a_start_safe_to_repeat(shop, runner, sender):
    first = await runner.astart("Hi", thread="t", run_id="r1")
    await sender.astart("Hi", thread="t", run_id="r1")
    await runner.aresult(first)
    assert (await sender.astart("Hi", thread="t", run_id="r1")).status == "finished"
    assert shop.said() == ["Hi", "You said Hi"]


async def test_steering_reaches_the_model_after_the_running_tool(shop, runner):
    first = await runner.astart("pay", thread="t")
    await shop.gate.reached.wait()
    second = await runner.astart("by card", thread="t", if_busy="steer")
    shop.gate.opened.set()
    assert (await runner.aresult(first)).text == "You said by card"
    assert shop.said() == ["pay", "paid", "by card", "You said by card"]
    steered = await runner.aget("t", first.id)
    assert (steered.status, steered.steered_by) == ("steered", second.id)


async def test_steering_that_comes_too_late_is_the_next_turn(shop, runner):
    await runner.astart("slowly", thread="t")
    await shop.model.gate.reached.wait()
    second = await runner.astart("two", thread="t", if_busy="steer")
    shop.model.gate.opened.set()
    await runner.aresult(second)
    assert shop.said() == ["slowly", "You said slowly", "two", "You said two"]


async def test_an_interruption_keeps_the_partial_reply_and_passes_the_queue(shop, runner, sender):
    await runner.astart("slowly", thread="t")
    await shop.model.gate.reached.wait()
    queued = await runner.astart("two", thread="t")
    await sender.astart("three", thread="t", if_busy="interrupt")
    await runner.aresult(queued)
    assert shop.said() == ["slowly", "You said ", "three", "You said three", "two", "You said two"]


async def test_an_interruption_at_once_loses_no_message(shop, runner):
    await runner.astart("slowly", thread="t")
    await runner.aresult(await runner.astart("two", thread="t", if_busy="interrupt"))
    assert [each.text for each in shop.agent.history("t") if each.role == "user"] == ["slowly", "two"]


async def test_an_interruption_does_not_cut_a_decision_short(shop, runner):
    [approval] = (await runner.aresult(await runner.astart("refund", thread="t"))).pending
    decision = await runner.astart(approval.approved())
    await runner.astart("thanks", thread="t", if_busy="interrupt")
    shop.gate.opened.set()
    assert (await runner.aresult(decision)).text == "You said refunded"


async def test_a_rollback_forgets_the_interrupted_turn(shop, runner):
    await runner.aresult(await runner.astart("one", thread="t"))
    await runner.astart("slowly", thread="t")
    await shop.model.gate.reached.wait()
    await runner.aresult(await runner.astart("two", thread="t", if_busy="rollback"))
    assert shop.said() == ["one", "You said one", "two", "You said two"]


async def test_a_rollback_of_the_first_turn_leaves_an_empty_thread(shop, runner):
    run = await runner.astart("slowly", thread="t")
    await shop.model.gate.reached.wait()
    await runner.aresult(await runner.astop(run, rollback=True))
    assert shop.said() == []


async def test_a_rollback_never_forgets_a_payment(shop, runner):
    await runner.astart("pay", thread="t")
    await shop.gate.reached.wait()
    second = await runner.astart("two", thread="t", if_busy="rollback")
    shop.gate.opened.set()
    await runner.aresult(second)
    assert shop.said() == ["pay", "paid", "two", "You said two"]


async def test_a_stop_marks_the_partial_reply(shop, runner, sender):
    run = await runner.astart("slowly", thread="t")
    await shop.model.gate.reached.wait()
    await sender.astop(run)
    reply = await sender.aresult(run)
    assert (reply.text, reply.message.status) == ("You said ", "incomplete")
    assert (await sender.aget("t", run.id)).status == "stopped"


async def test_a_stop_lets_an_unsafe_tool_finish(shop, runner):
    run = await runner.astart("pay", thread="t")
    await shop.gate.reached.wait()
    await runner.astop(run)
    await asyncio.sleep(0.05)
    shop.gate.opened.set()
    await runner.aresult(run)
    assert shop.said() == ["pay", "paid"]
    assert shop.agent.unknown("t") == ()
    assert len(shop.model.requests) == 1


async def test_a_stop_cancels_a_tool_that_is_safe_to_repeat(shop, runner):
    run = await runner.astart("look", thread="t")
    await shop.gate.reached.wait()
    await runner.aresult(await runner.astop(run))
    assert shop.said() == ["look", "Error: The call was stopped before it had a result."]


async def test_a_queued_run_that_is_stopped_never_runs(shop, runner, sender):
    first = await runner.astart("slowly", thread="t")
    queued = await runner.astart("two", thread="t")
    assert (await sender.astop(queued)).status == "stopped"
    shop.model.gate.opened.set()
    await runner.aresult(first)
    assert await runner.aresult(queued) is None
    assert shop.said() == ["slowly", "You said slowly"]


async def test_a_run_waits_for_a_call_that_has_the_thread_directly(shop, runner):
    direct = asyncio.ensure_future(shop.agent.achat("slowly", thread="t"))
    await shop.model.gate.reached.wait()
    run = await runner.astart("two", thread="t")
    await asyncio.sleep(0.05)
    shop.model.gate.opened.set()
    await asyncio.gather(direct, runner.aresult(run))
    assert shop.said()[::2] == ["slowly", "two"]


async def test_a_thread_refuses_another_user_and_another_agent(runner, make_shop, open_runner):
    await runner.astart("Hi", thread="t", user="bob", delay=60)
    with pytest.raises(ThreadOwnerError):
        await runner.astart("Hi", thread="t", user="eve")
    with pytest.raises(ThreadOwnerError):
        await (await open_runner(make_shop(name="other").agent)).astart("Hi", thread="t")


async def test_a_users_runs_are_limited_across_threads_and_processes(shop, open_runner):
    first, second = [await open_runner(shop.agent, max_runs_per_user=3, serve=each) for each in (True, False)]
    starts = (first.astart("Hi", user="bob", delay=60) for _ in range(10))
    runs = [each for each in await asyncio.gather(*starts, return_exceptions=True) if hasattr(each, "id")]
    assert len(runs) == 3
    with pytest.raises(RunLimitError):
        await second.astart("Hi", user="bob")
    await first.astart("Hi", user="ada")
    await second.astop(runs[0])
    await first.astart("Hi", user="bob")


async def test_a_threads_queue_is_limited(runner):
    for _ in range(100):
        await runner.astart("Hi", thread="t", delay=60)
    with pytest.raises(RunLimitError):
        await runner.astart("Hi", thread="t")


async def test_a_server_that_is_full_leaves_runs_for_later(shop, open_runner):
    runner = await open_runner(shop.agent, max_running=1)
    await runner.astart("slowly", thread="a")
    second = await runner.astart("Hi", thread="b")
    assert second.status == "queued"
    shop.model.gate.opened.set()
    assert (await runner.aresult(second)).text == "You said Hi"


async def test_a_turn_is_finished_if_the_message_that_steered_it_is_refused(make_shop, open_runner, until):
    shop = make_shop(middleware=[InputCheck(lambda text: text != "rude")])
    runner = await open_runner(shop.agent)
    await runner.astart("pay", thread="t")
    await shop.gate.reached.wait()
    refused = await runner.astart("rude", thread="t", if_busy="steer")
    shop.gate.opened.set()
    with pytest.raises(GuardrailError):
        await runner.aresult(refused)
    await until(lambda: shop.said() == ["pay", "paid", "You said paid"])


async def test_a_request_that_is_sent_again_has_its_first_reply_in_any_process(runner, sender):
    await runner.astart("one", thread="t", request_id="1")
    await runner.astart("two", thread="t")
    again = await runner.astart("one", thread="t", request_id="1")
    assert (await sender.aresult(again)).text == "You said one"
