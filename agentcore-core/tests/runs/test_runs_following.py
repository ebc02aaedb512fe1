"""Starting a run, and following it from its own process or from another."""

import asyncio

import pytest

from agentcore import ChatAgent, Reasoning, ToolCall, ToolResult
from agentcore._journal.log.inboxes import feed_of
from agentcore.runs import Restart, RunEnd, Runner, RunnerClosedError, RunNotFoundError, Step
from agentcore.testing import MockModel


async def events_of(runner, run, after=None):
    return [event async for event in runner.afollow(run, after=after)]


def text_of(events):
    return "".join(event.data for event in events if isinstance(event.data, str))


async def first_text(runner, run):
    async for event in runner.afollow(run):
        if isinstance(event.data, str):
            return event
    raise AssertionError("The run had no text.")


async def test_start_returns_before_the_answer_and_the_run_needs_no_follower(shop, runner):
    run = await runner.astart("slowly", thread="t", user="bob")
    await shop.model.gate.reached.wait()
    assert (await runner.aget("t", run.id)).status == "running"
    shop.model.gate.opened.set()
    assert (await runner.aresult(run)).text == "You said slowly"
    [listed] = await runner.aruns("t")
    assert (listed.id, listed.status, listed.user) == (run.id, "finished", "bob")


@pytest.mark.parametrize("reader", ["runner", "elsewhere"])
async def test_a_late_reader_gets_the_unfinished_message_in_one_piece(shop, runner, elsewhere, reader):
    run = await runner.astart("slowly", thread="t")
    await shop.model.gate.reached.wait()
    await asyncio.sleep(0.05)
    texts = []
    async for event in {"runner": runner, "elsewhere": elsewhere}[reader].afollow(run):
        if isinstance(event.data, str):
            texts.append(event.data)
            shop.model.gate.opened.set()
    assert texts == ["You said ", "slowly"]


async def test_what_was_relayed_to_another_process_is_erased(saver, shop, runner, elsewhere):
    run = await runner.astart("slowly", thread="t")
    await first_text(elsewhere, run)
    assert saver.last_record(feed_of("t"))
    await runner.aresult(await elsewhere.astop(run))
    await runner.aclose()
    assert saver.last_record(feed_of("t")) is None


@pytest.mark.parametrize("reader", ["runner", "elsewhere"])
async def test_a_reader_that_rejoins_in_mid_answer_gets_just_the_rest(shop, runner, elsewhere, reader):
    run = await runner.astart("slowly", thread="t")
    seen = await first_text(runner, run)
    rest = asyncio.ensure_future(events_of({"runner": runner, "elsewhere": elsewhere}[reader], run, seen.id))
    shop.model.gate.opened.set()
    assert seen.data + text_of(await rest) == "You said slowly"
    end = (await rest)[-1].data
    assert end.output.message.id == seen.message_id


async def test_every_event_can_be_rejoined_after_from_the_journal(saver, open_runner):
    def weather() -> str:
        """Look the weather up."""
        return "rain"

    call = ToolCall(id="1", name="weather")
    script = [[Reasoning("Let me "), Reasoning("see."), "One ", "moment.", call], "It will rain today."]
    agent = ChatAgent(MockModel(script, delay=0.002), tools=[weather], checkpointer=saver)
    runner = await open_runner(agent)
    elsewhere = await open_runner(agent, serve=False)
    run = await runner.astart("Weather?", thread="t")
    live = await events_of(runner, run)

    def summary(events):
        others = [each.data for each in events if isinstance(each.data, (ToolCall, ToolResult, Step))]
        thoughts = "".join(each.data.text for each in events if isinstance(each.data, Reasoning))
        return (
            text_of(events),
            thoughts,
            others,
            [each.data for each in events if isinstance(each.data, RunEnd)],
        )

    assert text_of(live) == "One moment.It will rain today."
    assert len({event.id for event in live}) == len(live)
    assert summary(await events_of(elsewhere, run)) == summary(live)
    for index, event in enumerate(live):
        assert summary(await events_of(elsewhere, run, event.id)) == summary(live[index + 1 :])
        assert summary(await events_of(runner, run, event.id)) == summary(live[index + 1 :])


async def test_an_old_run_is_followed_without_the_runs_around_it(runner, elsewhere):
    runs = [await runner.astart(word, thread="t") for word in ("one", "two", "three")]
    await runner.aresult(runs[-1])
    events = await events_of(elsewhere, runs[1])
    assert text_of(events) == "You said two"
    assert events[-1].data.output.text == "You said two"


async def test_a_reader_is_told_to_drop_an_answer_that_another_server_writes_anew(shop, runner, open_runner):
    run = await runner.astart("slowly", thread="t")
    seen = await first_text(runner, run)
    await runner.aclose()
    shop.model.gate.opened.set()
    events = await events_of(await open_runner(shop.agent), run, seen.id)
    assert events[0].data == Restart()
    assert text_of(events) == "You said slowly"
    assert shop.said() == ["slowly", "You said slowly"]


async def test_a_reader_that_falls_far_behind_holds_nothing_up_and_misses_no_text(saver, open_runner):
    answer = " ".join(map(str, range(25_000)))
    runner = await open_runner(ChatAgent(MockModel(answer), checkpointer=saver))
    run = await runner.astart("Count.", thread="t")
    events = runner.afollow(run)
    first = await anext(events)
    await runner.aresult(run)
    assert text_of([first, *[event async for event in events]]) == answer


async def test_a_failed_run_raises_its_error_in_any_process(runner, elsewhere):
    run = await runner.astart("fail", thread="t")
    for reader in (runner, elsewhere):
        with pytest.raises(Exception, match="The model is broken") as raised:
            await reader.aresult(run)
        assert type((await reader.aget("t", run.id)).error) is raised.type


async def test_a_paused_run_gives_its_approval_and_a_decision_is_a_run_too(shop, runner, elsewhere):
    shop.gate.opened.set()
    run = await runner.astart("refund", thread="t")
    [approval] = (await elsewhere.aresult(run)).pending
    assert [event.data for event in await events_of(runner, run)][-2] == approval
    assert (await runner.aget("t", run.id)).status == "paused"
    decided = await elsewhere.astart(approval.approved(by="ada"))
    assert text_of(await events_of(elsewhere, decided)) == "You said refunded"
    assert shop.paid == ["refund"]


async def test_a_timeout_leaves_the_run_going(shop, runner):
    run = await runner.astart("slowly", thread="t")
    with pytest.raises(TimeoutError, match="goes on"):
        await runner.aresult(run, timeout=0.01)
    shop.model.gate.opened.set()
    assert (await runner.aresult(run)).text == "You said slowly"


async def test_closing_ends_the_following_of_an_unfinished_run(shop, runner):
    run = await runner.astart("slowly", thread="t")
    following = asyncio.ensure_future(events_of(runner, run))
    await shop.model.gate.reached.wait()
    await runner.aclose()
    with pytest.raises(RunnerClosedError):
        await following
    with pytest.raises(RunnerClosedError):
        await runner.astart("Hi", thread="t")


async def test_a_wrong_id_is_refused(runner):
    run = await runner.astart("Hi", thread="t")
    with pytest.raises(ValueError, match="not the id of an event"):
        await events_of(runner, run, "1-2")
    with pytest.raises(RunNotFoundError):
        await runner.aget("t", "other")


async def test_a_clients_tool_with_a_taken_name_is_refused_before_the_run_is_stored(runner):
    with pytest.raises(ValueError, match="has a tool named 'pay'"):
        await runner.astart("Hi", thread="t", client_tools=[{"name": "pay"}])
    assert await runner.aruns("t") == []


async def test_sinks_get_the_events_of_a_background_turn(make_shop, open_runner):
    heard = []
    runner = await open_runner(make_shop(sinks=[heard.append]).agent)
    reply = await runner.aresult(await runner.astart("Hi"))
    assert heard[:3] == ["You ", "said ", "Hi"]
    assert heard[-1] == reply


async def test_a_runs_own_sink_can_stop_it_before_a_tool_starts(make_shop, open_runner):
    def refuse_calls(event):
        if getattr(event, "name", None) == "pay":
            raise PermissionError

    shop = make_shop()
    shop.gate.opened.set()
    runner = await open_runner(shop.agent)
    with pytest.raises(PermissionError):
        await runner.aresult(await runner.astart("pay", sinks=[refuse_calls]))
    assert not shop.gate.reached.is_set()
    await runner.aresult(await runner.astart("pay"))
    assert shop.paid == ["pay"]


def test_blocking_code_needs_no_event_loop(saver):
    with Runner(ChatAgent(MockModel("Hello there."), checkpointer=saver)) as runner:
        run = runner.start("Hi")
        assert text_of(runner.follow(run)) == "Hello there."
        assert runner.result(run).text == "Hello there."
        assert asyncio.run(runner.aget(run.thread, run.id)).status == "finished"


async def test_a_blocking_method_is_refused_on_the_runners_own_loop(runner):
    with pytest.raises(TypeError, match="async method"):
        runner.start("Hi")
