"""Temporal does a Runner's waiting. No Runner serves in these tests, so only a worker can fire anything."""

import asyncio
import socket
from datetime import datetime, timedelta, timezone
from itertools import takewhile
from pathlib import Path

import pytest
from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import WorkflowExecutionStatus, WorkflowHistory
from temporalio.service import RPCError
from temporalio.worker import Replayer

from agentcore import Notice
from agentcore._runs.cron import next_tick
from agentcore._runs.inbox.store import Inbox
from agentcore.errors import WorkerError
from agentcore_temporal import InboxWorkflow, TemporalRuntime, serve

from .deployment import Deployment
from .meeting import Folder, eventually
from .shop import Shop

pytestmark = pytest.mark.processes
HISTORY = Path(__file__).parent / "fixtures/inbox-history-v1.json"


class Site(Deployment):
    """A deployment, and what Temporal itself says of it."""

    def alarm(self, thread):
        id = self.runtime.inbox_workflow_id("shop", thread)
        return lambda client: client.get_workflow_handle(id)

    def has_alarm(self, thread):
        description = self.ask(lambda client: self.alarm(thread)(client).describe())
        return description.status == WorkflowExecutionStatus.RUNNING

    def history(self, thread):
        return self.ask(lambda client: self.alarm(thread)(client).fetch_history())

    def describe(self, schedule):
        id = self.runtime.schedule_id("shop", schedule.id)
        try:
            return self.ask(lambda client: client.get_schedule_handle(id).describe())
        except RPCError:
            return None


@pytest.fixture(scope="module")
def site(temporal_address, tmp_path_factory):
    with Site(temporal_address, tmp_path_factory.mktemp("shop")) as site:
        site.start_worker()
        yield site


@pytest.fixture
def runner(site):
    with site.shop.runner(serve=False) as runner:
        yield runner


def test_a_run_for_later_fires_and_temporal_sees_none_of_its_text(site, runner):
    run = runner.start(Notice("parcel"), thread="later", user="bobby", delay=1.5, details={"why": "parcel"})
    assert runner.result(run).text.startswith("You said")
    assert runner.get("later", run.id).started_at >= run.due_at
    history = site.history("later")
    asyncio.run(Replayer(workflows=[InboxWorkflow]).replay_workflow(history))
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert [word in stored for word in (b"later", b"parcel", b"bobby")] == [True, False, False]


def test_a_graphs_run_fires_under_any_name_with_the_context_of_its_user(site):
    (site.shop.root / "ada").mkdir()
    Folder(site.shop.root / "ada").note("go")
    with site.shop.runner("graph", serve=False, name="renamed") as runner:
        run = runner.start({"log": []}, user="ada", delay=0.1)
        assert runner.result(run)["log"] == ["quoted", "paid", "shipped"]


def test_an_approval_expires(site, runner):
    assert runner.result(runner.start("refund", thread="expiry")).pending
    eventually(lambda: any("Nobody decided in time" in text for text in site.shop.said("expiry")))


def test_a_run_that_a_worker_serves_can_be_stopped(site, runner):
    (site.shop.root / "eve").mkdir()
    run = runner.start("slowly eve", thread="stopped")
    Folder(site.shop.root / "eve").wait_for("speaking")
    assert runner.result(runner.stop(run)).text == "You said "


def test_a_temporal_schedule_fires_each_tick_once_and_goes_with_its_schedule(site, runner):
    schedule = runner.schedule("tick", "* * * * * *", thread="ticks", timezone="Asia/Tokyo")
    assert eventually(lambda: site.describe(schedule)).schedule.spec.time_zone_name == "Asia/Tokyo"
    # Without the inbox's workflow and its timers, only the Schedule can wake a worker.
    site.ask(lambda client: site.alarm("ticks")(client).terminate())
    earlier = len(runner.runs("ticks"))
    eventually(lambda: len(runner.runs("ticks")) >= earlier + 2)
    runner.unschedule(schedule)
    eventually(lambda: site.describe(schedule) is None and not runner.open_runs("ticks"))
    runs = runner.runs("ticks")
    assert len({run.due_at for run in runs}) == len(runs) == site.shop.said("ticks").count("tick")


def test_a_tick_that_temporals_schedule_misses_still_fires(site, runner):
    soon = datetime.now(timezone.utc) + timedelta(seconds=2)
    schedule = runner.schedule("tick", f"{soon.second} {soon.minute} * * * *", thread="missed")
    id = site.runtime.schedule_id("shop", schedule.id)
    eventually(lambda: site.describe(schedule))
    site.ask(lambda client: client.get_schedule_handle(id).delete())
    eventually(lambda: site.shop.said("missed") == ["tick", "You said tick"])


def test_temporals_calendar_has_our_ticks(site, runner):
    exact = ["0 9 * * MON-FRI", "0 9 13 * 5", "0 9 */2 * 1", "15 0 9 * jan,jul 7", "5/20 12 1 * *"]
    wider = ["0 9 L * *", "0 9 LW * *", "0 9 * * 5L", "0 9 * * MON#2"]
    start, end = (int(datetime(year, 1, 1, tzinfo=timezone.utc).timestamp()) for year in (2040, 2041))
    schedules = [
        runner.schedule("Hi", cron, thread="days", timezone="Europe/Paris") for cron in exact + wider
    ]

    def our_ticks(schedule):
        moment = start
        while moment := next_tick(schedule.cron, schedule.timezone, moment):
            yield moment

    def temporals_ticks(schedule):
        request = ListScheduleMatchingTimesRequest(
            namespace="default",
            schedule_id=site.runtime.schedule_id("shop", schedule.id),
            start_time=Timestamp(seconds=start),
            end_time=Timestamp(seconds=end),
        )
        found = site.ask(lambda client: client.workflow_service.list_schedule_matching_times(request))
        return {moment.seconds for moment in found.start_time}

    eventually(lambda: site.describe(schedules[-1]))
    for schedule in schedules:
        ours = set(takewhile(lambda moment: moment <= end, our_ticks(schedule)))
        theirs = temporals_ticks(schedule)
        assert ours == theirs if schedule.cron in exact else ours < theirs, schedule.cron


def test_a_stopped_timer_leaves_no_workflow(site, runner):
    run = runner.start("Hi", thread="dropped", delay=timedelta(days=30))
    eventually(lambda: "seconds: 259" in str(site.history("dropped").events[-1]))
    runner.stop(run)
    eventually(lambda: not site.has_alarm("dropped"))


def test_an_alarm_whose_run_was_never_stored_ends(site, runner, monkeypatch):
    def crash(inbox):
        raise OSError("The power is gone.")

    monkeypatch.setattr(Inbox, "write", crash)
    with pytest.raises(OSError, match="power"):
        runner.start("Hi", thread="crashed", delay=timedelta(days=30))
    eventually(lambda: not site.has_alarm("crashed"))
    assert runner.runs("crashed") == []


def test_a_sweep_ends_a_deleted_threads_waiting_and_sets_a_lost_alarm(site, runner):
    schedule = runner.schedule("Hi", "0 9 1 1 *", thread="deleted")
    lost = runner.start("Hi", thread="lost", delay=timedelta(days=30))
    eventually(lambda: site.describe(schedule))
    site.shop.saver.delete_thread("deleted")
    site.ask(lambda client: site.alarm(lost.thread)(client).terminate())

    async def sweep_until_done():
        async with serve(site.shop.agent, site.shop.runner("graph")):
            done = lambda: site.has_alarm("lost") and not site.has_alarm("deleted")  # noqa: E731
            await asyncio.to_thread(eventually, done)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("agentcore_temporal._inboxes._SWEEP_SECONDS", 0.2)
        asyncio.run(sweep_until_done())
    assert site.describe(schedule) is None


def test_nothing_is_accepted_while_temporal_is_away(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        shop = Shop(tmp_path, f"temporal:127.0.0.1:{closed.getsockname()[1]}")
        with shop.agent, shop.runner() as runner:
            with pytest.raises(WorkerError, match="No Temporal server"):
                runner.start("Hi", thread="t")
            with pytest.raises(WorkerError, match="No Temporal server"):
                runner.schedule("Hi", "0 9 * * *", thread="t")
            assert (runner.runs("t"), runner.schedules()) == ([], [])


async def test_a_worker_without_the_context_for_leaves_the_run_to_a_runner(
    tmp_path, temporal_address, caplog
):
    shop = Shop(tmp_path, TemporalRuntime(temporal_address, task_queue="bare"))
    Folder(tmp_path).note("go")
    with shop.agent:
        async with serve(shop.graph), shop.runner("graph", serve=False) as sender:
            run = await sender.astart({"log": []}, user=".")
            await asyncio.to_thread(eventually, lambda: "Give the workers the Runner" in caplog.text)
            async with shop.runner("graph") as runner:
                assert (await runner.aresult(run))["log"] == ["quoted", "paid", "shipped"]


def test_the_recorded_history_replays():
    recorded = WorkflowHistory.from_json("recorded", HISTORY.read_text())
    asyncio.run(Replayer(workflows=[InboxWorkflow]).replay_workflow(recorded))
