import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from agentcore import ContextTooLongError, Message, ModelError, Registry, SettingError, ToolCall
from agentcore_local import LocalModel

CAPITAL = "What is the capital of France?"
STORY = "Tell me a very long story about a dragon."


@pytest.fixture(scope="module")
def model(gguf_file):
    return LocalModel(gguf_file, threads=1, temperature=0, context_size=1024)


def get_weather(city: str) -> str:
    """Get the weather in a city."""


def weather_turn(city):
    return [
        Message("user", f"What is the weather in {city}?"),
        Message("assistant", "", tool_calls=[ToolCall(id=city, name="get_weather", args={"city": city})]),
        Message("tool", "18 degrees", tool_call_id=city),
        Message("assistant", "It is 18 degrees."),
    ]


def test_the_bare_spec_names_the_default_and_loads_nothing(cache):
    assert Registry().models.build("local:").name == "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    assert not cache.exists()


def test_a_reply_streams_a_token_at_a_time(model):
    pieces = [chunk for chunk in model.stream(CAPITAL) if isinstance(chunk, str)]
    assert "Paris" in "".join(pieces)
    assert len(pieces) > 3


async def test_a_reply_can_be_awaited(model):
    reply = await model.ainvoke(CAPITAL)
    assert "Paris" in reply.content
    assert reply.status == "success"
    assert reply.usage.input_tokens == 37


def test_threads_each_get_their_own_reply(model):
    questions = [f"What is the capital of {country}?" for country in ("France", "Japan", "Italy")]
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(model.invoke, questions))
    for city, reply in zip(("Paris", "Tokyo", "Rome"), replies, strict=True):
        assert city in reply.content


def test_a_reply_is_capped_unless_the_request_says_otherwise(gguf_file):
    model = Registry().models.build(f"local:{gguf_file}", max_tokens="5", temperature="0")
    reply = model.invoke(STORY)
    assert (reply.status, reply.usage.output_tokens) == ("incomplete", 5)
    assert model.invoke(STORY, max_tokens=8).usage.output_tokens == 8


def test_closing_a_stream_stops_the_engine(model, monkeypatch):
    model.load()
    server, produced = model._engine._server, []

    class Counting:
        def handle_chat_completions(self, body, deliver):
            endless = {**body, "ignore_eos": True}
            server.handle_chat_completions(endless, lambda chunk: produced.append(chunk) or deliver(chunk))

    monkeypatch.setattr(model._engine, "_server", Counting())
    with closing(model.stream(STORY, max_tokens=900)) as stream:
        next(stream)
    for thread in threading.enumerate():
        if thread.name == "agentcore-local":
            thread.join()
    assert 0 < len(produced) < 300


def test_a_conversation_too_long_is_an_error_and_the_model_goes_on(model):
    with pytest.raises(ContextTooLongError, match="1024 tokens"):
        model.invoke("word " * 2000)
    assert "Paris" in model.invoke(CAPITAL).content


def test_a_request_that_the_engine_rejects_is_a_model_error(model):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    with pytest.raises(ModelError, match="image input is not supported"):
        model.invoke(Message("user", [image]))


def test_tools_reach_a_model_whose_template_lacks_them(gguf_file):
    model = LocalModel(gguf_file, temperature=0)
    plain = model.invoke(CAPITAL, max_tokens=6)
    assert model.invoke(CAPITAL, tools=[get_weather], max_tokens=1).usage.input_tokens > 100

    examples = [message for city in ("Oslo", "Lima", "Cairo") for message in weather_turn(city)]
    [call] = model.invoke([*examples, weather_turn("Rome")[0]], tools=[get_weather]).tool_calls
    assert (call.name, call.args) == ("get_weather", {"city": "Rome"})

    again = model.invoke(CAPITAL, max_tokens=6)
    assert (again.content, again.usage.input_tokens) == (plain.content, plain.usage.input_tokens)


def test_the_engines_listener_turns_others_away(model):
    model.load()
    host, port = model._engine._server.listening_address.removeprefix("http://").split(":")
    assert host == "127.0.0.1"
    for method, path in (("POST", "/v1/chat/completions"), ("GET", "/slots"), ("GET", "/props")):
        with closing(HTTPConnection(host, int(port))) as connection:
            connection.request(method, path)
            assert connection.getresponse().status == 401


@pytest.mark.parametrize(
    "ending",
    [
        "stream = model.stream(story); next(stream)",
        "started = threading.Event()\n"
        "threading.Thread(target=lambda: [started.set() for _ in model.stream(story)], daemon=True).start()\n"
        "started.wait()",
        "try:\n"
        "    for _ in model.stream(story): signal.raise_signal(signal.SIGINT)\n"
        "    print('not interrupted')\n"
        "except KeyboardInterrupt: pass",
    ],
    ids=["suspended", "on a daemon thread", "Ctrl-C"],
)
def test_a_process_exits_cleanly_and_silently_in_the_middle_of_a_reply(gguf_file, run_python, ending):
    start = (
        "import signal, threading; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "model, story = LocalModel(sys.argv[1], temperature=0), sys.argv[2]\n"
    )
    result = run_python(start + ending, gguf_file, STORY)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("setting", ["context_size", "max_tokens", "threads"])
def test_a_count_must_be_positive(setting):
    with pytest.raises(SettingError, match=setting):
        LocalModel(**{setting: 0})


def test_a_bad_thread_count_names_its_variable(monkeypatch):
    monkeypatch.setenv("AGENTCORE_LOCAL_THREADS", "many")
    with pytest.raises(SettingError, match="AGENTCORE_LOCAL_THREADS"):
        LocalModel()
