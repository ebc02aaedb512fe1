"""Turns as runs: clients that leave, second messages, and each user's limits."""

import asyncio
import json

import openai
import pytest

from agentcore import ToolCall
from agentcore.testing import Delay, MockModel


def asked(shop):
    return [text for role, text in shop.heard if role == "user"]


async def has_statuses(served, *statuses):
    return await served.statuses() == list(statuses)


async def test_a_turn_on_a_named_thread_outlives_its_client(serve, shop, stream, until):
    served = await serve()
    asking = asyncio.create_task(served.say("wire 1", thread="t", stream=stream))
    await shop.started.wait()
    asking.cancel()
    assert await served.statuses() == ["running"]
    shop.released.set()

    await until(lambda: has_statuses(served, "finished"))
    thread = (await served.get("threads/t")).json()
    assert (thread["messages"][-1]["content"], thread["unknown"]) == ("Heard: Wired 1.", [])


async def test_a_stateless_turn_stops_with_its_client(serve, shop, stream, until):
    model = MockModel([["Hel", Delay(600), "lo"]])
    served = await serve(shop.agent(model=model))
    asking = asyncio.create_task(served.say("Hi", stream=stream))
    await until(lambda: model.requests)
    asking.cancel()
    await until(lambda: model.cancelled and not list(shop.saver.list_threads()))


@pytest.mark.parametrize("key", [None, "k"])
async def test_a_retry_of_a_stopped_turn_gets_a_whole_answer(serve, shop, until, key):
    model = MockModel([ToolCall(id="1", name="pay", args={"order": "1"}), ["It is ", Delay(600)], "Paid."])
    served = await serve(shop.agent(model=model))
    async with await served.chat("Pay", stream=True, key=key) as chunks:
        assert (await anext(chunks)).choices[0].delta.content == "It is "
    await until(lambda: model.cancelled)
    assert (await served.say("Pay", key=key), shop.effects) == ("Paid.", ["pay 1"])


@pytest.mark.parametrize("is_same_app", [True, False])
async def test_messages_queue_on_a_busy_thread(serve, shop, stream, is_same_app, until):
    served = await serve()
    other = served if is_same_app else await serve()
    first = asyncio.create_task(served.say("wire 1", thread="t"))
    await shop.started.wait()
    second = asyncio.create_task(other.say("wire 1", "", "a", thread="t", stream=stream))
    await until(lambda: has_statuses(served, "running", "queued"))
    third = asyncio.create_task(other.say("wire 1", "", "a", "", "b", thread="t", stream=stream))
    await until(lambda: has_statuses(served, "running", "queued", "queued"))
    assert await served.say("Hi", thread="t", user="bob") == "Heard: Hi"
    shop.released.set()

    assert await asyncio.gather(first, second, third) == ["Heard: Wired 1.", "Heard: a", "Heard: b"]
    assert asked(shop) == ["wire 1", "a", "b"]


@pytest.mark.parametrize("has_left", [False, True])
async def test_a_retry_is_known_although_a_queued_message_has_passed_it(serve, shop, until, has_left):
    served = await serve()
    first = asyncio.create_task(served.say("wire 1", thread="t"))
    await shop.started.wait()
    if has_left:
        first.cancel()
    retry = asyncio.create_task(served.say("wire 1", thread="t"))
    second = asyncio.create_task(served.say("a", thread="t"))
    await until(lambda: has_statuses(served, "running", "queued"))
    shop.released.set()

    assert await asyncio.gather(retry, second) == ["Heard: Wired 1.", "Heard: a"]
    assert shop.effects == ["wire 1"]


async def test_the_last_question_with_other_fields_is_not_queued_behind_itself(serve, shop):
    served = await serve()
    first = asyncio.create_task(served.say("wire 1", thread="t"))
    await shop.started.wait()
    with pytest.raises(openai.ConflictError, match="is busy"):
        await served.say("wire 1", thread="t", seed=1)
    shop.released.set()
    assert (await first, shop.effects) == ("Heard: Wired 1.", ["wire 1"])


async def test_a_client_can_have_a_second_message_rejected(serve, shop, stream):
    served = await serve()
    first = asyncio.create_task(served.say("wire 1", thread="t"))
    await shop.started.wait()
    with pytest.raises(openai.ConflictError, match="is busy"):
        await served.chat("Hi", stream=stream, extra_headers={"x-thread-id": "t", "x-if-busy": "reject"})
    shop.released.set()
    assert await first == "Heard: Wired 1."


async def test_a_second_message_can_steer_the_turn(serve, shop, stream, until):
    served = await serve()
    first = asyncio.create_task(served.say("wire 1", thread="t", stream=stream))
    await shop.started.wait()
    second = asyncio.create_task(served.say("Be brief", thread="t", extra_body={"if_busy": "steer"}))
    await until(lambda: has_statuses(served, "running", "queued"))
    shop.released.set()
    assert await asyncio.gather(first, second) == ["Heard: Be brief"] * 2
    assert await served.statuses() == ["steered", "finished"]


async def test_a_second_message_can_interrupt_the_turn(serve, shop, stream, until):
    model = MockModel([["Hel", Delay(600), "lo"], "Bye."])
    served = await serve(shop.agent(model=model))
    first = asyncio.create_task(served.say("Hi", thread="t", stream=stream))
    await until(lambda: model.requests)
    assert await served.say("Stop", thread="t", extra_body={"if_busy": "interrupt"}) == "Bye."
    with pytest.raises(openai.APIError, match="was stopped"):
        await first
    messages = (await served.get("threads/t")).json()["messages"]
    assert [message["content"] for message in messages] == ["Hi", "Hel", "Stop", "Bye."]


async def test_a_failed_run_is_listed_without_its_exceptions_text(serve, shop):
    shop.after_tools = RuntimeError("sk-hush")
    served = await serve()
    with pytest.raises(openai.InternalServerError):
        await served.say("pay 1", thread="t")
    thread = await served.get("threads/t")
    [run] = thread.json()["runs"]
    assert (run["status"], run["error"]["code"]) == ("failed", "server_error")
    assert "hush" not in thread.text


@pytest.mark.parametrize("kind", ["runs", "streams"])
async def test_a_user_past_a_limit_gets_429_and_runs_nothing(serve, shop, kind):
    served = await serve(**{f"max_{kind}_per_user": 1})
    first = asyncio.create_task(served.say("wire 1", thread="t", stream=True))
    await shop.started.wait()
    with pytest.raises(openai.RateLimitError, match="A user may have 1 ") as caught:
        await served.say("pay 2", stream=True)
    assert caught.value.code == f"too_many_{kind}"
    assert await served.say("Hi", user="bob", stream=True) == "Heard: Hi"

    shop.released.set()
    await first
    await served.get("models")
    assert await served.say("pay 3", stream=True) == "Heard: Paid 3."
    assert shop.effects == ["wire 1", "pay 3"]


async def test_a_client_that_leaves_gives_up_its_stream(serve, shop, until):
    served = await serve(max_streams_per_user=1)
    async with await served.chat("wire 1", thread="t", stream=True):
        await shop.started.wait()
    body = {"messages": [{"role": "user", "content": "Hi"}], "stream": True}

    async def may_stream():
        return (await served.post("chat/completions", **body)).status_code == 200

    await until(may_stream)


async def test_a_reader_that_reads_nothing_holds_up_no_run(serve, shop, until):
    more_than_a_socket_holds = ["x" * 1_000_000] * 12
    served = await serve(shop.agent(model=MockModel([more_than_a_socket_holds, "Next."])))
    body = json.dumps({"messages": [{"role": "user", "content": "Hi"}], "thread": "t", "stream": True})
    async with served.http.stream("POST", "chat/completions", content=body):
        await until(lambda: shop.saver.get_thread("serve/ada/t").status == "finished")
        assert await served.say("More", thread="t") == "Next."
