"""What requests ask of the checkpointer: how much, and never on the event loop."""

import asyncio
import threading

import openai
import pytest

from agentcore import ContextWindow
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.testing import MockModel

SAYS_RETRY = {"x-thread-id": "t", "x-stainless-retry-count": "1"}
STORAGE_METHODS = [
    "append_records",
    "replace_records",
    "last_record",
    "scan_records",
    "read_records",
    "put_thread",
    "get_thread",
    "find_threads",
    "try_lock",
    "unlock",
]


class RemoteSaver(InMemorySaver):
    """Stands for a database: it refuses calls on an event loop, keeps locks, and counts what is read."""

    def __init__(self):
        super().__init__()
        self.locked = set()
        self.records_read = 0
        self.calls_on_loop = []
        for name in STORAGE_METHODS:
            setattr(self, name, self._off_loop_only(getattr(self, name)))

    def _off_loop_only(self, method):
        def checked(*arguments, **keywords):
            try:
                asyncio.get_running_loop()
            except RuntimeError:
                return method(*arguments, **keywords)
            self.calls_on_loop.append(method.__name__)
            raise AssertionError(f"{method.__name__} was called on the event loop.")

        return checked

    def scan_records(self, *arguments):
        for record in super().scan_records(*arguments):
            self.records_read += 1
            yield record

    @property
    def is_in_use(self):
        """Whether a request or a run holds a lock. A Runner always holds one of its own."""
        return any("serve-lock/" in name or "serve/" in name for name in [*self.locked])

    def try_lock(self, thread):
        self.locked.add(thread)
        return True

    def unlock(self, thread):
        self.locked.remove(thread)


@pytest.fixture
def saver(shop):
    shop.saver = RemoteSaver()
    yield shop.saver
    assert shop.saver.calls_on_loop == []


async def talk(served, texts, **fields):
    """Hold a conversation on thread "t" as a front end does, and return its messages."""
    messages = []
    for text in texts:
        messages += [text, await served.say(*messages, text, thread="t", **fields)]
    return messages


@pytest.mark.parametrize("shape", [{}, {"thread": "t"}, {"key": "k"}], ids="".join)
async def test_no_route_calls_the_checkpointer_on_the_event_loop(serve, shop, saver, shape, until):
    served = await serve()
    system = {"role": "system", "content": "Be brief."}
    await served.say("Hi", **shape | {"key": None})
    await served.say(system, "Hi", "-", "pay 1", **shape)
    [approval] = (await served.chat("refund 2", **shape)).agentcore["pending"]
    assert (await served.get("approvals")).json()["data"] == [approval]
    assert (await served.get("unknown")).json()["data"] == []
    assert (await served.http.get(f"{served.url}/health")).status_code == 200
    assert (await served.get(f"threads/{approval['thread']}")).json()["pending"] == [approval]
    path = f"threads/{approval['thread']}/approvals/{approval['id']}"
    for _ in range(2):
        decided = await served.http.post(path, json={"approved": True}, headers={"idempotency-key": "d"})
        assert decided.status_code == 200

    brief = await serve(keep_seconds=1e-6)
    await brief.say("pay 3")
    await until(lambda: not saver.is_in_use)
    assert (await brief.get("models")).status_code == 200
    assert shop.effects == ["pay 1", "refund 2", "pay 3"]


async def test_a_client_that_leaves_while_its_lock_is_taken_leaves_no_lock(serve, shop, until):
    is_locking, may_lock = threading.Event(), threading.Event()

    class SlowToLock(RemoteSaver):
        def try_lock(self, thread):
            super().try_lock(thread)
            if "serve-lock/" not in thread:
                return True
            is_locking.set()
            return may_lock.wait(30)

    shop.saver = SlowToLock()
    served = await serve()
    asking = asyncio.create_task(served.say("pay 1", thread="t"))
    await until(is_locking.is_set)
    asking.cancel()
    assert (await served.get("models")).status_code == 200
    may_lock.set()

    await until(lambda: not shop.saver.is_in_use)
    assert await served.say("pay 1", thread="t") == "Heard: Paid 1."
    assert shop.effects == ["pay 1"]


@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be brief."}]])
async def test_the_next_message_is_taken_while_a_receipt_is_stored(serve, shop, until, system):
    is_labelling, may_label = threading.Event(), threading.Event()

    class SlowToLabel(RemoteSaver):
        def put_thread(self, info):
            if "agentcore_serve.receipt" in info.metadata:
                is_labelling.set()
                may_label.wait(30)
            super().put_thread(info)

    shop.saver = SlowToLabel()
    served = await serve()
    await served.say("a", thread="t")
    await until(is_labelling.is_set)
    asyncio.get_running_loop().call_later(0.1, may_label.set)
    assert await served.say(*system, "b", thread="t") == "Heard: b"


@pytest.mark.parametrize("resent", [[], ["before", "-"]], ids=["alone", "resent"])
@pytest.mark.parametrize("key", [None, "k"])
async def test_a_turn_does_not_read_what_the_window_has_dropped(serve, shop, saver, resent, key):
    agent = shop.agent(window=ContextWindow(200), model=MockModel(lambda request: "fine " * 20), tools=[])
    for index in range(60):
        await agent.achat(f"message {index}", thread="serve/ada/t")
    await agent.achat("before", thread="serve/ada/t")
    served = await serve(agent)

    saver.records_read = 0
    await served.say(*resent, "now", thread="t", key=key)
    assert saver.records_read < 20
    assert len(await agent.ahistory("serve/ada/t")) == 124


@pytest.fixture
async def forgetful(serve, shop):
    """A server whose window keeps little more than the last turn."""
    return await serve(shop.agent(window=ContextWindow(300, 2)))


async def test_a_resent_history_is_compared_with_what_the_window_has_dropped(forgetful, shop):
    long = "yes " * 60
    messages = await talk(forgetful, [f"a {long}", f"b {long}", long, long, long])
    await forgetful.say(*messages[:-1], thread="t")
    with pytest.raises(openai.ConflictError, match="cannot be edited"):
        await forgetful.say(*messages[:2], "edited", thread="t")

    assert len(shop.heard) < 5
    assert [message.text for message in shop.agent().history("serve/ada/t")] == messages


async def test_a_retry_of_a_turn_that_the_window_has_dropped_does_not_pay_again(forgetful, shop):
    await forgetful.say("pay 1", thread="t", key="k")
    await forgetful.say("pay 2", thread="t")
    for text in "abc":
        await forgetful.say(f"{text} " * 120, thread="t")
    assert not any("pay" in text for _, text in shop.heard)

    assert await forgetful.say("pay 1", thread="t", key="k") == "Heard: Paid 1."
    with pytest.raises(openai.UnprocessableEntityError):
        await forgetful.say("pay 3", thread="t", key="k")
    with pytest.raises(openai.ConflictError, match="has called tools"):
        await forgetful.say("pay 2", extra_headers=SAYS_RETRY)
    assert shop.effects == ["pay 1", "pay 2"]


async def test_instructions_that_the_window_has_dropped_are_stored_again(forgetful, shop):
    system = {"role": "system", "content": "Be brief."}
    for text in "abc":
        await forgetful.say(system, f"{text} " * 120, thread="t")
    for text in ("Hi", "More", "Bye"):
        await forgetful.say(system, text, thread="t")
    assert shop.heard.count(("user", "Be brief.")) == 1
