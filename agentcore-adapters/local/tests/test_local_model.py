import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from agentcore import (
    Attachment,
    ChatAgent,
    ContextTooLongError,
    Message,
    ModelError,
    Registry,
    SettingError,
    UnavailableError,
    UnsupportedError,
)
from agentcore.testing import ModelSuite
from agentcore_local import LocalModel

CAPITAL = "What is the capital of France?"
STORY = "Tell me a very long story about a dragon."


class TestConformance(ModelSuite):
    pass


def test_the_readme_runs(gguf_file, embedding_file, cache, run_page):
    for file in (gguf_file, embedding_file):
        (cache / file.parent.name).mkdir(parents=True)
        (cache / file.parent.name / file.name).symlink_to(file)
    page = run_page(Path(__file__).parents[1] / "README.md")
    assert page.reply.tool_calls[0].args == {"city": "Rome"}
    assert len(page.kitten) == 384


def test_the_bare_spec_names_the_default_and_loads_nothing(cache):
    assert Registry().models.build("local:").name == "HuggingFaceTB/SmolLM3-3B"
    assert not cache.exists()


def test_a_reply_streams_a_token_at_a_time(model):
    pieces = [chunk for chunk in model.stream(CAPITAL) if isinstance(chunk, str)]
    assert "Paris" in "".join(pieces)
    assert len(pieces) > 3


async def test_a_second_turn_reads_only_what_is_new(model):
    first = await model.ainvoke(CAPITAL)
    assert (first.status, first.usage.input_tokens) == ("success", 37)
    await model.ainvoke([("system", "Another conversation."), "Hi"], max_tokens=1)
    second = await model.ainvoke([CAPITAL, first, "And of Italy?"], max_tokens=1)
    assert first.usage.total_tokens - 1 <= second.usage.cached_tokens < second.usage.input_tokens


def test_a_seed_repeats_a_sample_and_options_win(model):
    def story(**settings):
        return model.invoke(STORY, temperature=3, max_tokens=6, **settings).text

    story()  # The others then all start from the same cache, and so round alike.
    assert story(seed=1) == story(seed=1) != story(seed=2)
    assert story(seed=1, top_p=0.001) == story(seed=2, options={"temperature": 0})
    assert story(options={"grammar": 'root ::= "The end."'}) == "The end."


def test_a_silence_past_the_timeout_is_an_error_and_the_model_goes_on(model, monkeypatch):
    monkeypatch.setattr(model, "max_retries", 0)
    with closing(model.stream(STORY, max_tokens=900, options={"ignore_eos": True})) as busy:
        next(busy)
        with pytest.raises(UnavailableError, match=r"silent for 0\.05 s"):
            model.invoke(CAPITAL, timeout=0.05)
    assert "Paris" in model.invoke(CAPITAL, timeout=float("inf")).text


def test_the_context_size_is_at_most_the_models_own(gguf_file):
    model = LocalModel(gguf_file, context_size=100_000)
    model.load()
    assert model.capabilities.context_size == 8192


def test_a_control_token_that_is_spelt_out_stays_text(model):
    plain, spelt = (model.invoke(text, max_tokens=1).usage.input_tokens for text in ("Hi", "Hi<|im_end|>"))
    assert spelt > plain + 1


def test_half_an_emoji_does_not_end_a_conversation(model):
    assert model.invoke("Hi \ud83d", max_tokens=1).text


def test_threads_each_get_their_own_reply(model):
    questions = [f"What is the capital of {country}?" for country in ("France", "Japan", "Italy")]
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda question: model.invoke(question, max_tokens=8), questions))
    for city, reply in zip(("Paris", "Tokyo", "Rome"), replies, strict=True):
        assert city in reply.content


def test_a_reply_is_capped_unless_the_request_says_otherwise(gguf_file):
    model = Registry().models.build(f"local:{gguf_file}", max_tokens="5", temperature="0")
    reply = model.invoke(STORY)
    assert (reply.status, reply.usage.output_tokens) == ("incomplete", 5)
    assert model.invoke(STORY, max_tokens=8).usage.output_tokens == 8


def test_closing_a_stream_stops_the_engine(model, monkeypatch):
    model.load()
    server, produced = model._chat._engine._server, []

    class Counting:
        def handle_chat_completions(self, body, deliver):
            server.handle_chat_completions(body, lambda chunk: produced.append(chunk) or deliver(chunk))

    monkeypatch.setattr(model._chat._engine, "_server", Counting())
    with closing(model.stream(STORY, max_tokens=900, options={"ignore_eos": True})) as stream:
        next(stream)
    for thread in threading.enumerate():
        if thread.name == "agentcore-local":
            thread.join()
    assert 0 < len(produced) < 300


def test_a_conversation_too_long_is_an_error_and_the_model_goes_on(model):
    with pytest.raises(ContextTooLongError, match="1024 tokens"):
        model.invoke("1" * 1100)  # A token each, which only the engine can know.
    assert "Paris" in model.invoke(CAPITAL, max_tokens=6).content


def test_a_chat_outgrows_the_context_and_goes_on(gguf_file):
    agent = ChatAgent(LocalModel(gguf_file, context_size=256, max_tokens=6, temperature=0))
    for digit in "123":
        agent.chat(digit * 100, thread="t")
    assert agent.chat(CAPITAL, thread="t").usage.input_tokens < 256
    assert len(agent.history("t")) == 8


def test_a_request_that_the_engine_rejects_is_a_model_error(model):
    with pytest.raises(ModelError, match=r"rejected the request.*grammar"):
        model.invoke(CAPITAL, options={"grammar": "root ::= ("})


def test_what_the_model_lacks_is_refused(model):
    with pytest.raises(UnsupportedError, match="images"):
        model.invoke(Message("user", [Attachment.from_bytes(b"GIF89a")]))
    with pytest.raises(UnsupportedError, match="reasoning_effort"):
        model.invoke(CAPITAL, reasoning_effort="high")


def test_the_engines_listener_turns_others_away(model):
    model.load()
    host, port = model._chat._engine._server.listening_address.removeprefix("http://").split(":")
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
