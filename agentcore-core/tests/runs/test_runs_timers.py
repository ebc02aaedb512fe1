"""Runs for later, and schedules."""

import asyncio
import time
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from agentcore._runs.cron import next_tick
from agentcore.runs import RunLimitError, RunNotFoundError

EVERY_SECOND = "* * * * * *"


async def test_a_run_for_later_keeps_nobody_waiting(shop, runner):
    later = await runner.astart("later", thread="t", delay=timedelta(seconds=0.5))
    await runner.astart("now", thread="t", if_busy="reject")
    await runner.aresult(later)
    assert shop.said()[::2] == ["now", "later"]
    assert (await runner.aget("t", later.id)).started_at >= later.due_at


async def test_a_timer_outlives_its_runner(shop, runner, open_runner):
    later = await runner.astart("later", thread="t", at=datetime.now(timezone.utc) + timedelta(seconds=0.3))
    await runner.aclose()
    assert (await (await open_runner(shop.agent)).aresult(later)).text == "You said later"


async def test_a_timer_does_not_withdraw_a_waiting_approval(shop, runner, until):
    shop.gate.opened.set()
    [approval] = (await runner.aresult(await runner.astart("refund", thread="t"))).pending
    later = await runner.astart("later", thread="t", delay=0.01)
    while (await runner.aget("t", later.id)).due_at == later.due_at:
        await asyncio.sleep(0.02)
    await runner.astart(approval.approved())
    await runner.aresult(later)
    assert shop.said() == ["refund", "refunded", "You said refunded", "later", "You said later"]


async def test_each_tick_fires_once_among_several_servers(shop, runner, open_runner, until):
    others = [await open_runner(shop.agent) for _ in range(2)]
    schedule = await runner.aschedule("tick", EVERY_SECOND, thread="t", user="bob", details={"why": "test"})
    await until(lambda: len(shop.said()) >= 4)
    await others[0].aunschedule(schedule)
    runs = await runner.aruns("t")
    await runner.aresult(runs[0])
    assert len({run.due_at for run in runs}) == len(runs) == shop.said().count("tick")
    assert {(run.schedule_id, run.user, run.details["why"]) for run in runs} == {(schedule.id, "bob", "test")}
    assert await runner.aschedules() == []


async def test_missed_ticks_fire_as_one(shop, elsewhere, open_runner, until):
    end = datetime.now(timezone.utc) + timedelta(seconds=2.05)
    await elsewhere.aschedule("tick", EVERY_SECOND, thread="t", until=end)
    await until(lambda: time.time() > end.timestamp())
    runner = await open_runner(shop.agent)
    while await runner.aschedules(thread="t") or await runner.aopen_runs("t"):
        await asyncio.sleep(0.02)
    assert shop.said() == ["tick", "You said tick"]


async def test_ticks_may_each_have_a_new_thread(saver, runner, until):
    await runner.aschedule("tick", EVERY_SECOND, thread="t", user="bob", new_threads=True)
    await until(lambda: list(saver.list_threads(status="finished")))
    thread = next(saver.list_threads(status="finished"))
    assert (thread.id[:2], thread.user) == ("t.", "bob")


async def test_schedules_are_listed_and_limited_by_user(shop, open_runner):
    runner = await open_runner(shop.agent, max_schedules_per_user=1)
    bobs = await runner.aschedule("Hi", "0 9 * * *", user="bob", timezone="Europe/Paris")
    adas = await runner.aschedule("Hi", "0 9 * * *", user="ada")
    with pytest.raises(RunLimitError):
        await runner.aschedule("Hi", "0 9 * * *", user="bob")
    assert await runner.aschedules(user="bob") == [bobs]
    assert await runner.aschedules() == [bobs, adas]
    assert datetime.fromtimestamp(bobs.next_at, ZoneInfo("Europe/Paris")).hour == 9


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2027-03-27T12:00+01:00", ["2027-03-28T03:00+02:00", "2027-03-29T02:30+02:00"]),
        ("2027-10-30T12:00+02:00", ["2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"]),
        ("2027-10-31T02:10+01:00", ["2027-11-01T02:30+01:00"]),
    ],
)
def test_a_daily_tick_comes_once_when_the_clocks_change(start, expected):
    moment = datetime.fromisoformat(start).timestamp()
    for tick in expected:
        moment = next_tick("30 2 * * *", "Europe/Paris", moment)
        assert moment == datetime.fromisoformat(tick).timestamp()


@pytest.mark.parametrize(
    ("cron", "options", "problem"),
    [
        ("daily", {}, "not a cron expression"),
        ("0 9 * * *", {"timezone": "Paris"}, "not a time zone"),
        ("0 9 * * *", {"timezone": "../x"}, "not a time zone"),
        ("0 9 * * *", {"until": datetime(2020, 1, 1, tzinfo=timezone.utc)}, "no tick"),
        ("0 9 * * *", {"until": datetime(2999, 1, 1)}, "needs a time zone"),
        ("0 9 * * *", {"context": {"key": "secret"}}, "never stored"),
        ("0 9 * * *", {"request_id": "1"}, "no id"),
    ],
)
async def test_a_wrong_schedule_is_refused(runner, cron, options, problem):
    with pytest.raises(ValueError, match=problem):
        await runner.aschedule("Hi", cron, **options)


async def test_the_input_of_a_waiting_run_can_be_read_until_its_thread_is_deleted(runner):
    later = await runner.astart("later", thread="t", delay=timedelta(days=1))
    assert (await runner.ainput_of(later)).text == "later"
    await runner.checkpointer.adelete_thread("t")
    with pytest.raises(RunNotFoundError):
        await runner.ainput_of(later)
