import asyncio
import pickle
import threading
import time

import pytest

import agentcore
from agentcore import Message, Model, ModelRequest, RateLimitError, ToolCall, UnavailableError, Usage


class Scripted(Model):
    """Plays one list of chunks and errors for each call."""

    def __init__(self, *attempts):
        self.attempts, self.requests = list(attempts), []

    def generate(self, request):
        self.requests.append(request)
        for step in self.attempts.pop(0):
            if isinstance(step, BaseException):
                raise step
            yield step


@pytest.fixture
def waits(monkeypatch):
    """The sleeps of this thread, cut to nothing. Other tests may have left threads that sleep too."""
    waits, ours = [], threading.current_thread()

    def skipping(real_sleep):
        def sleep(seconds):
            if threading.current_thread() is not ours:
                return real_sleep(seconds)
            waits.append(seconds)
            return real_sleep(0)

        return sleep

    monkeypatch.setattr(time, "sleep", skipping(time.sleep))
    monkeypatch.setattr(asyncio, "sleep", skipping(asyncio.sleep))
    return waits


def test_chunks_add_up_to_one_message(invoke):
    call = ToolCall(id="1", name="f")
    thought, data = agentcore.Reasoning("hm"), agentcore.ProviderData({"signature": "s"})
    model = Scripted([thought, "a", Usage(1, 1), call, "b", data, Usage(0, 2), agentcore.Incomplete()])
    assert invoke(model, "Hi") == Message(
        "assistant",
        "ab",
        tool_calls=[call],
        reasoning="hm",
        usage=Usage(1, 3),
        provider_data={"signature": "s"},
        status="incomplete",
    )


@pytest.mark.parametrize(
    "prompt",
    ["Hi", ("user", "Hi"), ["Hi"], {"role": "user", "content": "Hi"}, ModelRequest((Message("user", "Hi"),))],
)
def test_any_prompt_becomes_a_request(invoke, prompt):
    model = Scripted([])
    invoke(model, prompt, max_tokens=5)
    assert model.requests == [ModelRequest((Message("user", "Hi"),), max_tokens=5)]


def test_an_unknown_chunk_is_named(invoke):
    with pytest.raises(TypeError, match="yielded dict"):
        invoke(Scripted([{"text": "a"}]), "Hi")


def test_a_retry_waits_as_long_as_the_provider_asks(invoke, waits):
    assert invoke(Scripted(["", RateLimitError("slow", retry_after=7)], ["ok"]), "Hi").text == "ok"
    assert waits == [7]


def test_an_outage_fails_after_two_short_waits(invoke, waits):
    with pytest.raises(UnavailableError, match="third"):
        invoke(Scripted(*([UnavailableError(n)] for n in ("first", "second", "third"))), "Hi")
    assert len(waits) == 2
    assert sum(waits) < 1


@pytest.mark.parametrize(
    "error",
    [
        agentcore.QuotaError(),
        UnavailableError(retryable=False),
        RateLimitError(retry_after=61),
        KeyError("bug"),
    ],
)
def test_other_failures_are_not_retried(invoke, error):
    with pytest.raises(type(error)):
        invoke(Scripted([error], ["never"]), "Hi")


def test_nothing_is_retried_after_a_chunk(invoke):
    with pytest.raises(UnavailableError) as caught:
        invoke(Scripted(["Once", UnavailableError("lost")], ["Once upon"]), "Hi")
    partial = pickle.loads(pickle.dumps(caught.value)).partial
    assert partial == Message("assistant", "Once", status="incomplete")


async def test_a_blocking_model_streams_live_and_is_closed_when_cancelled():
    started, release, closed = asyncio.Event(), threading.Event(), threading.Event()

    class Endless(Model):
        def generate(self, request):
            try:
                while True:
                    yield "more"
                    release.wait()
            finally:
                closed.set()

    async def read():
        async for _ in Endless().astream("Hi"):
            started.set()

    reading = asyncio.create_task(read())
    await started.wait()
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading
    release.set()
    assert closed.wait(30)


def test_a_class_in_place_of_a_schema_says_what_to_give():
    with pytest.raises(agentcore.SettingError, match="model_json_schema"):
        Scripted().invoke("Hi", output_schema=Usage)
