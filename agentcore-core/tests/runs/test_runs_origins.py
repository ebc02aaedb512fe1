"""A Runner with an origin does only its own runs, and a Backlog reaches those of all."""

import asyncio

import pytest

from agentcore import Notice, SettingError, ToolContext
from agentcore.graph import START, StateGraph
from agentcore.runs import Backlog, Runner


async def test_it_does_its_own_runs_and_those_ahead_of_them_and_no_others(shop, elsewhere, open_runner):
    await elsewhere.astart("apart", thread="other")
    await elsewhere.astart("ahead", thread="t")
    desk = await open_runner(shop.agent, origin="desk")
    own = await desk.astart("slowly", thread="t")
    behind = await elsewhere.astart("behind", thread="t")
    shop.model.gate.opened.set()

    await desk.aresult(own)
    await desk.aresult(await desk.astart("later", thread="u", delay=0.3))  # By then it has looked around.
    assert own.origin == "desk" and behind.origin is None
    assert shop.said() == ["ahead", "You said ahead", "slowly", "You said slowly"]
    assert shop.said("other") == []
    await open_runner(shop.agent)
    assert (await elsewhere.aresult(behind)).text == "You said behind"


async def test_the_next_runner_of_an_origin_continues_its_runs_with_their_context(shop, open_runner):
    def whoami(call: ToolContext[str]) -> str:
        """Say who asks."""
        return call.context

    agent = shop.agent.variant(tools=[whoami])
    first = await open_runner(agent, origin="desk")
    await first.astart("slowly", thread="t")
    queued = await first.astart("whoami", thread="t", context="staff")
    await shop.model.gate.reached.wait()
    await first.aclose()
    shop.model.gate.opened.set()

    second = await open_runner(agent, origin="desk", restore_context=lambda run: "staff again")
    assert (await second.aresult(queued)).text == "You said staff again"


async def test_a_run_with_anothers_details_does_not_take_its_origin(shop, elsewhere, open_runner):
    desk = await open_runner(shop.agent, origin="desk")
    first = await desk.astart("Hello", thread="t", details={"topic": "lids"})
    again = await elsewhere.astart("Hello", thread="u", details=first.details)
    assert (again.origin, again.details) == (None, {"topic": "lids"})


async def test_another_runners_lost_context_is_not_restored(saver, gate, open_runner):
    async def work(state, runtime):
        await gate.wait()
        return {"seen": runtime.context}

    graph = StateGraph(dict).add_node(work).add_edge(START, "work").compile(saver, name="job")
    server = await open_runner(graph)
    customers = await server.astart({}, thread="t", context="customer")
    await gate.reached.wait()
    await server.aclose()
    gate.opened.set()

    desk = await open_runner(graph, origin="desk", restore_context=lambda run: "staff")
    await desk.aresult(await desk.astart({}, thread="t"))
    assert "context is never stored" in str((await desk.aget("t", customers.id)).error)


async def test_the_timer_of_an_approval_keeps_the_origin(make_shop, open_runner, until):
    shop = make_shop(expires=0.2)
    desk = await open_runner(shop.agent, origin="desk")
    await desk.astart("refund", thread="t")
    await until(lambda: any("expired" in text for text in shop.said()))


@pytest.mark.parametrize("settings", [{"origin": "two words"}, {"origin": ""}, {"restore_context": print}])
def test_a_wrong_origin_is_refused(shop, settings):
    with pytest.raises(SettingError, match="origin="):
        Runner(shop.agent, **settings)


async def test_a_backlog_lists_and_stops_the_work_of_any_runner(saver, shop, runner):
    running = await runner.astart("slowly", thread="t", user="bob")
    queued = await runner.astart("next", thread="t")
    schedule = await runner.aschedule(Notice("Sum up."), "0 9 * * *", thread="u")
    await shop.model.gate.reached.wait()
    backlog = Backlog(saver)

    work = backlog.read("t")
    assert (list(backlog.threads()), list(backlog.threads(user="bob"))) == (["u", "t"], ["t"])
    assert [run.id for run in work.runs] == [running.id, queued.id]
    assert work.is_served and not work.is_stopping
    assert backlog.input_of(queued).text == "next"

    await asyncio.to_thread(backlog.stop, queued)
    await asyncio.to_thread(backlog.stop, running)
    await asyncio.to_thread(backlog.unschedule, schedule)
    await runner.aresult(running)
    assert [run.status for run in backlog.runs("t")] == ["stopped", "stopped"]
    assert backlog.input_of(queued) is None and backlog.read("t").version != work.version
    assert list(backlog.threads()) == []
