"""A request that is sent again, to its own server or to another on the same threads."""

import asyncio
import json
import time

import openai
import pytest

from agentcore import OutcomeUnknownError, UnavailableError
from agentcore.testing import Delay, MockModel
from agentcore_serve import Caller, create_app

SAYS_RETRY = {"x-stainless-retry-count": "1"}
SHAPES = pytest.mark.parametrize(
    "shape",
    [{}, {"thread": "t"}, {"key": "k"}, {"thread": "t", "key": "k"}],
    ids=lambda shape: "+".join(shape),
)
THREADS = pytest.mark.parametrize("thread", [None, "t"])


async def lose_the_reply(shop, path, body):
    """Send a request to a server whose connection breaks as it answers."""
    app = create_app(
        shop.agent(), identify=lambda request: Caller("ada", context={"user": "ada"}, may_approve=True)
    )
    scope = {"type": "http", "method": "POST", "path": f"/v1/{path}", "query_string": b""}
    scope["headers"] = [(b"host", b"localhost")]
    incoming = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": json.dumps(body).encode()})

    async def send(message):
        raise ConnectionResetError

    async with app.lifespan():
        with pytest.raises(ConnectionResetError):
            await app(scope, incoming.get, send)


def text_of(response):
    return response.json()["choices"][0]["message"]["content"]


@SHAPES
async def test_equal_requests_at_once_have_one_effect_one_history_and_one_reply(serve, shop, shape, stream):
    servers = [await serve(), await serve()]
    tries = [
        asyncio.create_task(each.say("a", "b", "wire 1", stream=stream, **shape)) for each in servers * 2
    ]
    await shop.started.wait()
    await asyncio.sleep(0.2)
    shop.released.set()

    assert await asyncio.gather(*tries) == ["Heard: Wired 1."] * 4
    [thread] = shop.threads
    asked = [message.text for message in shop.agent().history(thread) if message.role == "user"]
    assert asked == (["wire 1"] if shape == {"key": "k"} else ["a", "wire 1"])
    assert [text for role, text in shop.heard if role == "user"] == ["a", "wire 1"]
    assert (shop.effects, len(shop.model.requests)) == (["wire 1"], 2)


@SHAPES
async def test_equal_requests_at_once_leave_their_one_approval_waiting(serve, shop, shape):
    servers = [await serve(), await serve()]
    replies = await asyncio.gather(*(each.chat("a", "b", "refund 1", **shape) for each in servers * 2))

    [approval] = (await servers[0].get("approvals")).json()["data"]
    assert [reply.agentcore["pending"] for reply in replies] == [[approval]] * 4
    assert text_of(await servers[1].decide(approval, approved=True)) == "Heard: Refunded 1."


async def test_equal_requests_that_call_no_tool_do_not_run_one_after_another(serve, shop):
    model = MockModel([[Delay(0.3), "Hello."]])
    served = await serve(shop.agent(model=model))
    assert await asyncio.gather(*(served.say("Hi") for _ in range(5))) == ["Hello."] * 5
    assert (len(model.requests), shop.threads) == (1, [])


async def test_other_users_and_other_fields_make_other_requests(serve, shop):
    served = await serve()
    variations = [{}, {"user": "bob"}, {"seed": 1}, {"extra_body": {"user": "guest-7"}}, {"key": "k"}]
    tries = [asyncio.create_task(served.say("wire 1", **each)) for each in variations]
    for _ in range(6000):
        if len(shop.effects) == len(variations):
            break
        await asyncio.sleep(0.005)
    shop.released.set()
    await asyncio.gather(*tries)
    assert len(shop.effects) == len(variations)


@SHAPES
async def test_a_retry_after_a_client_has_left_gets_the_tools_result(serve, shop, shape, stream):
    first, second = await serve(), await serve()
    asking = asyncio.create_task(first.say("wire 1", stream=stream, **shape))
    await shop.started.wait()
    asking.cancel()
    await first.get("models")
    shop.released.set()

    reply = await second.chat("wire 1", **shape)
    assert (reply.choices[0].message.content, reply.agentcore["unknown"]) == ("Heard: Wired 1.", [])
    assert shop.effects == ["wire 1"]


@THREADS
async def test_a_retry_after_a_failure_goes_on_with_the_tools_result(serve, shop, thread):
    shop.after_tools = UnavailableError()
    with pytest.raises(openai.InternalServerError):
        await (await serve()).say("pay 1", thread=thread)
    shop.after_tools = None
    assert await (await serve()).say("pay 1", thread=thread) == "Heard: Paid 1."
    assert shop.effects == ["pay 1"]


@THREADS
async def test_a_reply_that_was_never_sent_goes_to_the_next_equal_request_only(serve, shop, thread, stream):
    served = await serve()
    await served.say("Hi", thread=thread)
    messages = [{"role": "user", "content": "pay 1"}]
    await lose_the_reply(shop, "chat/completions", {"messages": messages, "thread": thread})

    assert await served.say("pay 1", thread=thread, stream=stream) == "Heard: Paid 1."
    assert (shop.effects, len(shop.model.requests)) == (["pay 1"], 3)
    await served.say("pay 1", thread=thread, stream=stream)
    assert shop.effects == ["pay 1", "pay 1"]


@THREADS
async def test_after_an_answer_only_a_declared_retry_gets_it_again(serve, shop, thread, stream):
    first, second = await serve(), await serve()
    await first.say("Hi", thread=thread)
    headers = {"x-thread-id": thread} if thread else {}
    for count in (1, 2):
        await first.say("pay 1", thread=thread, stream=stream)
        assert (
            await second.say("pay 1", stream=stream, extra_headers=headers | SAYS_RETRY) == "Heard: Paid 1."
        )
        assert shop.effects == ["pay 1"] * count


async def test_asking_again_gives_a_tool_another_idempotency_key(serve, shop):
    served = await serve()
    for _ in range(2):
        await served.say("pay 1")
    effects = [effect for thread in shop.threads for effect in shop.saver.read_effects(thread)]
    assert len({effect.idempotency_key for effect in effects if effect.stage == "tool"}) == 2


async def test_a_declared_retry_is_refused_once_its_thread_has_moved_on(serve, shop):
    served, headers = await serve(), {"x-thread-id": "t", **SAYS_RETRY}
    await served.say("pay 1", thread="t")
    assert await served.say("Hi", extra_headers=headers) == "Heard: Hi"
    with pytest.raises(openai.ConflictError, match="has called tools"):
        await served.say("pay 1", extra_headers=headers)
    assert shop.effects == ["pay 1"]


async def test_a_retried_request_for_a_new_answer_gets_that_answer(serve, shop):
    served = await serve(shop.agent(model=MockModel(["One.", "Two.", "Three."])))
    await served.say("Hi", thread="t")
    await served.say("Hi", "One.", "More", thread="t")
    assert [await served.say("Hi", "One.", "More", thread="t", key="k") for _ in range(2)] == ["Three."] * 2


async def test_without_a_checkpointer_an_unknown_retry_calls_no_tool(serve, shop, stream):
    first, restarted = [await serve(shop.agent(checkpointer=None)) for _ in range(2)]
    await first.say("pay 1")
    assert await first.say("pay 1", extra_headers=SAYS_RETRY) == "Heard: Paid 1."
    assert await restarted.say("Hi", extra_headers=SAYS_RETRY) == "Heard: Hi"
    with pytest.raises(openai.APIError, match="cannot tell"):
        await restarted.say("pay 1", stream=stream, extra_headers=SAYS_RETRY)
    assert shop.effects == ["pay 1"]


async def test_a_retry_waits_within_a_bound_and_may_then_try_again(serve, shop, monkeypatch):
    monkeypatch.setattr("agentcore_serve._completions.exchanges.WAIT_SECONDS", 0)
    served = await serve()
    first = asyncio.create_task(served.say("wire 1"))
    await shop.started.wait()
    late = await served.http.post(
        "chat/completions", json={"messages": [{"role": "user", "content": "wire 1"}]}
    )
    assert (late.status_code, late.headers["x-should-retry"]) == (409, "true")
    shop.released.set()
    assert (await first, shop.effects) == ("Heard: Wired 1.", ["wire 1"])


@THREADS
async def test_a_retried_approval_gets_the_first_reply(serve, shop, thread):
    served = await serve()
    [approval] = (await served.chat("refund 17", thread=thread)).agentcore["pending"]
    path = f"threads/{approval['thread']}/approvals/{approval['id']}"
    await lose_the_reply(shop, path, {"approved": True})

    assert (await served.decide(approval, approved=False)).status_code == 404
    assert (await served.decide({**approval, "id": "other"}, approved=True)).status_code == 404
    assert text_of(await served.decide(approval, approved=True)) == "Heard: Refunded 17."
    assert (await served.decide(approval, approved=True)).status_code == 404
    for headers in (SAYS_RETRY, {"idempotency-key": "k"}):
        retried = await served.http.post(path, json={"approved": True}, headers=headers)
        assert text_of(retried) == "Heard: Refunded 17."
    assert shop.effects == ["refund 17"]


async def test_a_retried_approval_never_gets_a_later_turns_reply(serve, shop):
    served = await serve()
    [approval] = (await served.chat("refund 17", thread="t")).agentcore["pending"]
    await served.decide(approval, approved=True)
    await served.say("refund 18", thread="t")
    assert (await served.decide(approval, approved=True)).status_code == 404
    assert shop.effects == ["refund 17"]


async def test_an_answered_request_with_a_key_keeps_only_its_own_turn(serve, shop, monkeypatch):
    messages = [{"role": "system", "content": "resent"}, "resent", "resent", "pay 1"]
    first = await (await serve()).chat(*messages, key="k")

    retried = await (await serve()).chat(*messages, key="k")
    [thread] = shop.threads
    assert not any(b"resent" in record.body for record in shop.saver.read_records(thread))
    assert (retried.choices, retried.usage) == (first.choices, first.usage)
    assert (shop.effects, len(shop.model.requests)) == (["pay 1"], 2)

    tomorrow = time.time() + 25 * 60 * 60
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    await (await serve()).get("models")
    assert shop.threads == []


async def test_a_request_with_a_key_and_its_approval_can_both_be_retried(serve, shop):
    served = await serve()
    [approval] = (await served.chat("a", "b", "refund 17", key="k")).agentcore["pending"]
    path = f"threads/{approval['thread']}/approvals/{approval['id']}"
    for _ in range(2):
        decided = await served.http.post(path, json={"approved": True}, headers={"idempotency-key": "d"})
        assert text_of(decided) == await served.say("a", "b", "refund 17", key="k") == "Heard: Refunded 17."
    assert shop.effects == ["refund 17"]


async def test_a_thread_that_serves_only_retries_goes_after_half_an_hour(serve, shop, monkeypatch):
    served, now = await serve(), time.time()
    await served.say("pay 1")
    waiting = (await served.chat("refund 1")).agentcore["thread"]
    monkeypatch.setattr(time, "time", lambda: now + 31 * 60)
    await (await serve()).get("models")
    assert shop.threads == [f"serve/ada/{waiting}"]


async def test_a_temporary_thread_stays_until_its_unknown_outcome_is_reconciled(serve, shop, until):
    def pay(order: str) -> str:
        """Pay through a bank that hangs up."""
        raise OutcomeUnknownError

    served = await serve(shop.agent(tools=[pay]), keep_seconds=1e-6)
    [call] = (await served.chat("pay 1")).agentcore["unknown"]
    assert (await served.get("unknown")).json()["data"] == [call]
    assert (await served.reconcile(call, done=True)).status_code == 200

    async def is_swept():
        await served.get("models")
        return not shop.threads

    await until(is_swept)
