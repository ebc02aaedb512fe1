"""What an inbox stores, and what becomes of its runs when a Runner closes."""

import asyncio
import shutil
from pathlib import Path

import pytest

from agentcore import ChatAgent, GuardrailError, InputCheck, ResumeError, ThreadBusyError
from agentcore.runs import Runner, RunNotFoundError
from agentcore.testing import MockModel


def stored_bytes(saver):
    names = [info.id for info in saver.find_threads() if info.status != "usage"]
    return b"".join(record.body for name in names for record in saver.read_records(name))


async def test_closing_waits_for_the_runs_under_way_and_leaves_the_queue(shop, open_runner):
    runner = await open_runner(shop.agent, drain_seconds=60)
    await runner.astart("slowly", thread="t")
    queued = await runner.astart("two", thread="t")
    closing = asyncio.ensure_future(runner.aclose())
    await asyncio.sleep(0.05)
    shop.model.gate.opened.set()
    await closing
    assert shop.said() == ["slowly", "You said slowly"]
    assert (await (await open_runner(shop.agent)).aresult(queued)).text == "You said two"


async def test_a_drain_that_runs_out_of_time_still_lets_a_payment_finish(shop, runner, open_runner):
    run = await runner.astart("pay", thread="t")
    await shop.gate.reached.wait()
    closing = asyncio.ensure_future(runner.aclose())
    await asyncio.sleep(0.05)
    shop.gate.opened.set()
    await closing
    assert (await (await open_runner(shop.agent)).aresult(run)).text == "You said paid"
    assert shop.paid == ["pay"]


async def test_an_inbox_is_no_thread(saver, runner):
    await runner.aresult(await runner.astart("Hi", thread="t"))
    assert [info.id for info in saver.list_threads()] == ["t"]
    saver.verify("t")


async def test_a_refused_message_does_not_stay_in_the_inbox(saver, make_shop, open_runner):
    check = InputCheck(lambda text: "4111" not in text)
    runner = await open_runner(make_shop(middleware=[check]).agent)
    run = await runner.astart("My card is 4111.", thread="t")
    with pytest.raises(GuardrailError):
        await runner.aresult(run)
    await runner.aclose()
    assert b"4111" not in stored_bytes(saver)


async def test_a_long_chat_keeps_its_inbox_small(saver, runner):
    for number in range(200):
        await runner.aresult(await runner.astart(f"message {number}", thread="t"))
    assert 100 <= len(await runner.aruns("t")) < 170


async def test_deleting_a_thread_deletes_its_runs_and_schedules(saver, runner):
    await runner.aresult(await runner.astart("Hi", thread="t"))
    later = await runner.astart("later", thread="t", delay=60)
    await runner.aschedule("tick", "0 9 * * *", thread="t")
    await saver.adelete_thread("t")
    assert stored_bytes(saver) == b""
    assert await runner.aschedules() == []
    with pytest.raises(RunNotFoundError):
        await runner.aresult(later)


def test_an_inbox_of_format_1_goes_on(tmp_path):
    path = shutil.copy(Path(__file__).parent / "fixtures/inbox-1.db", tmp_path)
    agent = ChatAgent(MockModel("Hello again."), checkpointer=f"sqlite:{path}", name="shop")
    with agent, Runner(agent) as runner:
        runner.result(runner.get("t", "queued"))
        runs = {run.id: run for run in runner.runs("t")}
        assert {id: run.status for id, run in runs.items()} == {
            "finished": "finished",
            "failed": "failed",
            "crashed": "finished",
            "queued": "finished",
            "later": "queued",
        }
        assert (runs["finished"].user, runs["finished"].details) == ("bob", {"from": "web"})
        assert runner.result(runs["finished"]).text == "Hello."
        assert "Broken." in str(runs["failed"].error)
        assert [each.text for each in agent.history("t")[-4:]] == [
            "slow",
            "Hello again.",
            "queued",
            "Hello again.",
        ]
        [schedule] = runner.schedules(user="bob")
        assert (schedule.cron, schedule.timezone) == ("0 9 1 1 *", "Europe/Paris")


async def test_a_thread_is_not_deleted_under_a_run_that_has_been_taken(saver, make_shop, open_runner, gate):
    async def context_for(user):
        await gate.wait()

    runner = await open_runner(make_shop(context_for=context_for).agent)
    run = await runner.astart("Hi", thread="t", user="bob")
    await gate.reached.wait()
    with pytest.raises(ThreadBusyError):
        await saver.adelete_thread("t")
    gate.opened.set()
    await runner.aresult(run)
    await saver.adelete_thread("t")


async def test_a_run_whose_thread_has_moved_on_does_not_take_another_turns_reply(shop, runner, open_runner):
    run = await runner.astart("slowly", thread="t")
    await shop.model.gate.reached.wait()
    await runner.aclose()
    await shop.agent.achat("other", thread="t")
    with pytest.raises(ResumeError, match="moved on"):
        await (await open_runner(shop.agent)).aresult(run)


async def test_an_input_is_erased_also_while_its_thread_has_a_timer(saver, make_shop, open_runner):
    runner = await open_runner(make_shop(middleware=[InputCheck(lambda text: "redacted")]).agent)
    await runner.astart("later", thread="t", delay=60)
    await runner.aresult(await runner.astart("My card is 4111.", thread="t"))
    await runner.aclose()
    assert b"4111" not in stored_bytes(saver)
    assert b"later" in stored_bytes(saver)


async def test_what_an_input_check_has_redacted_is_gone_once_its_run_has_ended(saver, open_runner):
    redact = InputCheck(lambda text: text.replace("4111-1111", "[card]"))
    runner = await open_runner(ChatAgent(MockModel("Noted."), middleware=[redact], checkpointer=saver))
    await runner.aresult(await runner.astart("My card is 4111-1111", thread="t"))
    assert b"[card]" in stored_bytes(saver) and b"4111-1111" not in stored_bytes(saver)
    await runner.astop(await runner.astart("It is 4111-1111", thread="t", delay=60))
    assert b"4111-1111" not in stored_bytes(saver)
