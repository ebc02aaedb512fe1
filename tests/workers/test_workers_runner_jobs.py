"""A Runner follows, stops, steers and takes over runs whose tasks a Temporal worker does."""

import asyncio
import time

import pytest

from agentcore import ToolProgress
from agentcore._journal.log.storage import relay_of
from agentcore.errors import WorkerError
from agentcore.runs import Chunk, RunEnd, Step
from agentcore_temporal import TemporalRuntime

from .deployment import Deployment
from .meeting import Folder, eventually
from .shop import Shop

pytestmark = pytest.mark.processes


@pytest.fixture(scope="module")
def deployment(temporal_address, tmp_path_factory):
    with Deployment(temporal_address, tmp_path_factory.mktemp("shop")) as deployment:
        deployment.start_worker()
        yield deployment


@pytest.fixture
def shop(deployment):
    return deployment.shop


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture
def own(name):
    return {"thread": name, "user": name}


@pytest.fixture
def folder(shop, name):
    (shop.root / name).mkdir()
    yield (folder := Folder(shop.root / name))
    folder.note("go")


@pytest.fixture
def runner(shop):
    with shop.runner() as runner:
        yield runner


@pytest.fixture
def orders(shop):
    with shop.runner("graph") as runner:
        yield runner


@pytest.fixture
def wait_for_halt(shop, name):
    """Wait until the workers have been asked to halt, and have had time to cut a tool off."""

    def wait():
        records = lambda: shop.saver.read_records(relay_of(name))  # noqa: E731
        eventually(lambda: any(record.namespace.endswith("halt") for record in records()))
        time.sleep(0.3)

    return wait


def story(events):
    """What a follower has had, without what differs from one thread to another."""
    told = []
    for data in (event.data for event in events):
        if isinstance(data, str) and isinstance(told[-1], str):
            told[-1] += data
        elif isinstance(data, Step):
            nodes = [node for node, _ in data.updates]
            told.append((nodes, [message.text for message in data.messages], data.values.get("log")))
        elif isinstance(data, RunEnd):
            told.append((data.run.status, getattr(data.output, "text", data.output)))
        else:
            told.append(data if isinstance(data, (str, Chunk)) else type(data))
    return told


@pytest.mark.parametrize(("kind", "input"), [("agent", "look"), ("graph", {"log": []})])
def test_following_gives_the_events_of_one_process(shop, folder, name, kind, input):
    folder.note("go")
    local = Shop(shop.root)
    with local.agent, local.runner(kind) as runner:
        expected = story(runner.follow(runner.start(input, user=name)))
    with shop.runner(kind) as runner:
        assert story(runner.follow(runner.start(input, user=name))) == expected
    assert len(set(folder.lines("looking" if kind == "agent" else "paying"))) == 2


def test_a_stop_keeps_the_partial_reply(runner, folder, own, name):
    run = runner.start(f"slowly {name}", **own)
    assert next(each.data for each in runner.follow(run) if isinstance(each.data, str)) == "You said "
    reply = runner.result(runner.stop(run))
    assert (reply.text, reply.message.status) == ("You said ", "incomplete")
    assert runner.get(name, run.id).status == "stopped"


def test_a_stop_lets_a_payment_finish_and_cancels_a_safe_tool(shop, runner, folder, own, name, wait_for_halt):
    run = runner.start("look pay", **own)
    folder.wait_for("looking")
    folder.wait_for("paying")
    runner.stop(run)
    folder.wait_for("left")
    wait_for_halt()
    folder.note("go")
    runner.result(run)
    assert shop.said(name) == ["look pay", "Error: The call was stopped before it had a result.", "paid"]
    assert shop.agent.unknown(name) == ()


def test_a_stopped_graph_goes_on_without_paying_again(orders, folder, own, name, wait_for_halt):
    run = orders.start({"log": []}, **own)
    folder.wait_for("paying")
    orders.stop(run)
    wait_for_halt()
    folder.note("go")
    assert "shipped" not in orders.result(run)["log"]
    assert orders.result(orders.start(None, **own))["log"] == ["quoted", "paid", "shipped"]
    assert len(folder.lines("paying")) == 1


@pytest.mark.parametrize("if_busy", ["interrupt", "rollback"])
def test_a_second_message_cuts_a_reply_short(shop, runner, folder, own, name, if_busy):
    runner.start(f"slowly {name}", **own)
    folder.wait_for("speaking")
    runner.result(runner.start("two", if_busy=if_busy, **own))
    kept = [f"slowly {name}", "You said "] if if_busy == "interrupt" else []
    assert shop.said(name) == [*kept, "two", "You said two"]


@pytest.mark.parametrize(("if_busy", "status"), [("steer", "steered"), ("rollback", "stopped")])
def test_a_second_message_waits_for_a_payment(
    shop, runner, folder, own, name, wait_for_halt, if_busy, status
):
    first = runner.start("pay", **own)
    folder.wait_for("paying")
    second = runner.start("two", if_busy=if_busy, **own)
    wait_for_halt()
    folder.note("go")
    runner.result(second)
    assert shop.said(name) == ["pay", "paid", "two", "You said two"]
    assert runner.get(name, first.id).status == status


def test_steering_that_comes_early_waits_for_the_tools_result(shop, runner, folder, own, name, wait_for_halt):
    first = runner.start("pay", **own)
    runner.start("two", if_busy="steer", **own)
    folder.wait_for("paying")
    wait_for_halt()
    folder.note("go")
    assert runner.result(first).text == "You said two"
    assert shop.said(name) == ["pay", "paid", "two", "You said two"]


def test_a_graph_is_steered_between_two_steps(orders, folder, own, wait_for_halt):
    first = orders.start({"log": []}, **own)
    folder.wait_for("paying")
    orders.start({"log": ["by air"]}, if_busy="steer", **own)
    wait_for_halt()
    folder.note("go")
    assert orders.result(first)["log"] == ["quoted", "paid", "by air", "shipped"]


def test_a_sink_that_raises_cuts_no_payment_off(deployment, folder, own, name, wait_for_halt):
    def sink(event):
        if isinstance(event, ToolProgress):
            folder.wait_for("paying")
            raise ValueError("The sink is full.")

    shop = Shop(deployment.shop.root, deployment.runtime, [sink])
    with shop.agent, shop.runner() as runner:
        run = runner.start("look pay", **own)
        wait_for_halt()
        folder.note("go")
        with pytest.raises(ValueError, match="full"):
            runner.result(run)
        assert shop.agent.unknown(name) == ()


def test_a_drain_in_the_middle_of_a_chunk_leaves_the_job_too(deployment, folder, own, name):
    async def sink(event):
        folder.note("sinking")
        await asyncio.Event().wait()

    shop = Shop(deployment.shop.root, deployment.runtime, [sink])
    with shop.agent, shop.runner() as runner:
        runner.start(f"slowly {name}", **own)
        folder.wait_for("sinking")
    folder.note("go")
    eventually(lambda: deployment.shop.said(name)[1:] == ["You said slowly"])
    assert len(folder.lines("speaking")) == 1


def test_a_drain_leaves_the_job_and_the_next_runner_gets_its_result(shop, folder, own, name):
    with shop.runner() as first:
        run = first.start("pay", **own)
        folder.wait_for("paying")
    assert shop.saver.get_thread(name).status == "dispatched"
    with shop.runner() as second:
        folder.note("go")
        assert story(second.follow(run))[-1] == ("finished", "You said paid")
    assert shop.said(name) == ["pay", "paid", "You said paid"]
    assert len(folder.lines("paying")) == 1


def test_with_no_runner_up_a_worker_ends_the_run_and_begins_the_next(shop, folder, own, name):
    with shop.runner("graph") as first:
        run = first.start({"log": ["broken"]}, **own)
        queued = first.start({"log": []}, **own)
        folder.wait_for("paying")
    folder.note("go")
    with shop.runner("graph", serve=False) as reader:
        for each in (run, queued):
            with pytest.raises((ValueError, WorkerError), match="The van is broken"):
                reader.result(each)
    assert len(folder.lines("paying")) == 2


def test_the_next_runner_follows_and_stops_the_job_of_a_killed_one(deployment, shop, folder, name):
    server = deployment.start_server(f"slowly {name}", name)
    folder.wait_for("speaking")
    server.kill()
    with shop.runner() as runner:
        run = runner.get(name, "first")
        assert next(each.data for each in runner.follow(run) if isinstance(each.data, str)) == "You said "
        reply = runner.result(runner.stop(run))
    assert (reply.text, reply.message.status) == ("You said ", "incomplete")
    assert len(folder.lines("speaking")) == 1


@pytest.mark.parametrize("does_arrive", [False, True])
def test_a_run_outlasts_a_submission_that_fails(deployment, folder, own, does_arrive):
    class Flaky(TemporalRuntime):
        has_failed = False

        def submit(self, job):
            if does_arrive or self.has_failed:
                super().submit(job)
            if not self.has_failed:
                self.has_failed = True
                raise WorkerError("Temporal does not answer.")

    folder.note("go")
    shop = Shop(
        deployment.shop.root, Flaky(deployment.runtime.address, task_queue=deployment.runtime.task_queue)
    )
    with shop.agent, shop.runner() as runner:
        assert runner.result(runner.start("pay", **own)).text == "You said paid"
    assert len(folder.lines("paying")) == 1
