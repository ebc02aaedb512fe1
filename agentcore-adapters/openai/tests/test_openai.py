"""Connections, credentials and failures, through the real SDK. Most tests run sync and async."""

import asyncio
import json
import socket
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import openai
import pytest

import agentcore
from agentcore import Message, Usage, default_registry
from agentcore_openai import OpenAIModel


@pytest.fixture
def ask(invoke):
    def ask(prompt="Hi", model=None, **settings):
        return invoke(model or default_registry.models.build("openai:small"), prompt, **settings)

    return ask


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def test_a_reply_has_text_and_usage(provider, ask):
    provider.says("Hel", "lo")
    assert ask() == Message("assistant", "Hello", usage=Usage(10, 5))
    assert provider.headers[0]["authorization"] == f"Bearer {provider.key}"
    assert provider.requests == [
        {
            "model": "small",
            "messages": [{"role": "user", "content": "Hi"}],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
    ]


def test_a_tool_call_and_its_result_make_the_round_trip(provider, ask):
    provider.calls("add", {"a": 2, "b": 3}, text="One moment.").says("5")
    reply = ask("2 + 3?", tools=[add])
    [call] = reply.tool_calls
    assert (reply.text, call.name, call.args) == ("One moment.", "add", {"a": 2, "b": 3})
    assert provider.requests[0]["tools"][0]["function"]["parameters"]["required"] == ["a", "b"]

    assert ask(["2 + 3?", reply, Message("tool", "5", tool_call_id=call.id)]).text == "5"
    _, sent_call, sent_result = provider.requests[1]["messages"]
    assert json.loads(sent_call["tool_calls"][0]["function"]["arguments"]) == {"a": 2, "b": 3}
    assert sent_result == {"role": "tool", "content": "5", "tool_call_id": "call_1"}


def test_a_requests_settings_win_over_the_models(provider, ask):
    provider.says("ok")
    model = default_registry.models.build("openai:org/big:8b", temperature="0.5", max_tokens="99")
    ask(model=model, max_tokens=7)
    sent = provider.requests[0]
    assert (sent["model"], sent["temperature"], sent["max_tokens"]) == ("org/big:8b", 0.5, 7)


@pytest.mark.parametrize(
    ("status", "code", "kind", "advice"),
    [
        (401, "invalid_api_key", agentcore.AuthenticationError, "OPENAI_API_KEY"),
        (429, "insufficient_quota", agentcore.QuotaError, "billing"),
        (400, "context_length_exceeded", agentcore.ContextTooLongError, "Shorten"),
        (400, "content_filter", agentcore.RefusedError, "refused"),
        (404, "model_not_found", agentcore.ModelError, "model's name"),
    ],
)
def test_a_lasting_failure_is_one_line_without_the_key_and_is_not_retried(
    provider, ask, status, code, kind, advice
):
    provider.fails(status, f"Something about\n{provider.key} and \x1b[2J {provider.key[:12]}...", code=code)
    with pytest.raises(agentcore.ModelError, match=advice) as caught:
        ask()
    assert type(caught.value) is kind
    assert str(caught.value).isprintable()
    assert provider.key[:12] not in "".join(traceback.format_exception(caught.value))
    assert len(provider.requests) == 1


def test_rate_limits_and_outages_are_retried(provider, ask):
    provider.fails(429, headers={"retry-after-ms": "1"}).fails(503, headers={"retry-after": "0"}).says(
        "at last"
    )
    assert ask().text == "at last"


def test_a_long_rate_limit_is_handed_to_the_caller(provider, ask):
    provider.fails(429, headers={"Retry-After": "3600"})
    with pytest.raises(agentcore.RateLimitError, match="in 3600 s") as caught:
        ask()
    assert caught.value.retry_after == 3600


def test_a_stream_that_ends_early_is_an_error_that_keeps_the_text(provider, ask):
    provider.says("The answer is", finish=None)
    with pytest.raises(agentcore.CutShortError, match="without a finish_reason") as caught:
        ask()
    assert caught.value.partial.text == "The answer is"


def test_an_error_inside_the_stream_is_not_retried_after_text(provider, ask):
    error = {"error": {"type": "server_error", "message": f"Lost {provider.key}"}}
    provider.sends({"choices": [{"delta": {"content": "So"}}]}, error)
    with pytest.raises(agentcore.UnavailableError, match=r"Lost \*\*\*"):
        ask()
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ({"html": "<html>Sign in</html>"}, "base URL"),
        ({"json": {"models": []}}, "base URL"),
        ({"json": {"error": "no such model"}}, "no such model"),
        ({"text": "data: {oops\n\n"}, "OpenAI's format"),
        ({"text": "data: [1]\n\n"}, "not Chat Completions"),
    ],
)
def test_a_200_that_is_no_reply_is_an_error(provider, ask, response, message):
    provider.answers(httpx.Response(200, **response))
    with pytest.raises(agentcore.ModelError, match=message):
        ask()


@pytest.mark.parametrize("label", [None, "text/plain", "application/json", "text/event-stream"])
def test_a_whole_reply_needs_no_finish_reason_and_no_true_label(provider, ask, label):
    body = json.dumps({"choices": [{"message": {"content": "ok"}}]}, indent=1).encode("utf-8-sig")
    provider.answers(httpx.Response(200, content=body, headers={"content-type": label} if label else {}))
    assert ask().text == "ok"


class Trickle(httpx.SyncByteStream, httpx.AsyncByteStream):
    """A body that arrives byte by byte, and then perhaps fails."""

    def __init__(self, text, failure=None):
        self.body, self.failure = text.encode(), failure

    def __iter__(self):
        yield from (bytes([byte]) for byte in self.body)
        if self.failure:
            raise self.failure

    async def __aiter__(self):
        for piece in self:
            yield piece


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_stream_may_have_keep_alives_and_any_line_ends(provider, ask, newline):
    text = (
        '\ufeff: ping\n\ndata: \n\nid: 1\ndata:{"choices":\ndata: [{"delta": {"content": "é\u2028"}}]}\n\n'
        'data: {"choices": [{"finish_reason": "stop"}]}'
    )
    provider.answers(httpx.Response(200, stream=Trickle(text.replace("\n", newline))))
    assert ask().text == "é\u2028"


def test_a_stream_that_is_torn_before_any_text_is_retried(provider, ask):
    start = 'data: {"choices": [{"delta": {"role": "assistant"}}]}\n\n'
    provider.answers(httpx.Response(200, stream=Trickle(start, httpx.ReadError("torn")))).says("ok")
    assert ask().text == "ok"


@pytest.mark.parametrize("options", [{"stream_options": None}, {"stream": None}, {"stream": False}])
def test_options_can_remove_a_field_that_a_server_refuses(provider, ask, options):
    provider.says("ok")
    ask(options=options)
    assert "stream_options" not in provider.requests[0]
    assert None not in provider.requests[0].values()


def test_a_refusal_says_that_the_environments_key_was_withheld(provider, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:10/v1")
    provider.fails(401)
    with pytest.raises(agentcore.AuthenticationError, match="OPENAI_API_KEY was withheld"):
        ask(model=OpenAIModel("small", base_url=provider.base_url))


def test_a_keyless_server_needs_no_key(provider, ask, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    provider.says("ok")
    assert ask().text == "ok"


def test_openai_itself_needs_a_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(agentcore.MissingSettingError, match="OPENAI_API_KEY"):
        OpenAIModel("small")


def test_the_environments_credentials_go_only_to_its_address(provider, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:10/v1")
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-org")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "secret-admin")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: secret-token\nAuthorization: Bearer secret-bearer")
    provider.says("ok").says("ok")
    ask(model=OpenAIModel("small", base_url=provider.base_url))
    ask(model=OpenAIModel("small", base_url=provider.base_url, api_key="its-own"))
    sent = " ".join(value for headers in provider.headers for value in headers.values())
    assert "secret" not in sent
    assert provider.key not in sent
    assert provider.headers[1]["authorization"] == "Bearer its-own"


def test_the_callers_headers_win_over_withheld_ones(provider, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:10/v1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: secret")
    provider.says("ok")
    headers = {"x-token": "mine", "authorization": "Basic mine", "OpenAI-Project": "mine"}
    ask(model=OpenAIModel("small", base_url=provider.base_url, headers=headers))
    assert {name: provider.headers[0][name] for name in headers} == headers


@pytest.mark.parametrize("status", [302, 307])
def test_nothing_follows_a_redirect(provider, http_mock, ask, monkeypatch, status):
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-org")
    elsewhere = http_mock.route(host="127.0.0.1", port=10).respond(200)
    for model in (OpenAIModel("small"), OpenAIModel("small", client=(openai.OpenAI(), openai.AsyncOpenAI()))):
        provider.answers(httpx.Response(status, headers={"location": "http://127.0.0.1:10/v1"}))
        with pytest.raises(agentcore.ModelError, match="redirect"):
            ask(model=model)
    assert not elsewhere.called


def test_the_callers_clients_are_used_as_they_are_but_do_not_retry(provider, ask):
    settings = {"api_key": "sk-the-callers-own", "default_headers": {"x-mine": "1"}, "max_retries": 5}
    clients = openai.OpenAI(**settings), openai.AsyncOpenAI(**settings)
    provider.fails(500, "Lost sk-the-callers-own")
    with pytest.raises(agentcore.UnavailableError, match=r"Lost \*\*\*"):
        ask(model=OpenAIModel("small", client=clients, max_retries=0))
    [headers] = provider.headers
    assert (headers["authorization"], headers["x-mine"]) == ("Bearer sk-the-callers-own", "1")
    assert not any(client.is_closed() for client in clients)


def test_a_blocking_client_serves_async_calls_too(provider, ask):
    provider.says("ok")
    assert ask(model=OpenAIModel("small", client=openai.OpenAI(api_key=lambda: "renewed"))).text == "ok"
    assert provider.headers[0]["authorization"] == "Bearer renewed"


async def test_an_async_client_serves_only_async_calls(provider):
    provider.says("ok")
    model = OpenAIModel("small", client=openai.AsyncOpenAI())
    assert (await model.ainvoke("Hi")).text == "ok"
    with pytest.raises(agentcore.SettingError, match="blocking client"):
        model.invoke("Hi")


def test_a_key_from_a_crlf_file_works(provider, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{provider.key}\r\n")
    provider.says("ok")
    ask()
    assert provider.headers[0]["authorization"] == f"Bearer {provider.key}"


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("", {}, "openai:MODEL"),
        ("m", {"base_url": "localhost:8080"}, "must be a URL"),
        ("m", {"base_url": "http://localhost:port"}, "must be a URL"),
        ("m", {"api_key": "two\nlines"}, "Copy the key again"),
        ("m", {"headers": {"X-Token": "two\nlines"}}, "line break"),
        ("m", {"api": "completions"}, '"responses" or "chat"'),
        ("m", {"connect_timeout": 0}, "above 0"),
        ("m", {"client": "mine"}, "openai.AsyncOpenAI"),
        ("m", {"client": "mine", "api_key": "k"}, "Set them there"),
    ],
)
def test_a_bad_setting_is_named(provider, name, settings, message):
    with pytest.raises(agentcore.SettingError, match=message):
        OpenAIModel(name, **settings)


def test_printing_a_model_shows_no_secret(provider):
    model = OpenAIModel("m", base_url="http://me:hunter2@127.0.0.1:9/v1", api_key="hunter3")
    assert "hunter" not in f"{model!r} {vars(model)}"


@pytest.fixture
def idle_socket(monkeypatch):
    """A port of our own, which refuses connections until the test listens on it."""
    monkeypatch.setenv("no_proxy", "*")
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        yield idle


def model_at(address, **settings):
    return OpenAIModel("small", base_url="http://{}:{}/v1".format(*address), **settings)


def test_an_unreachable_server_is_named(idle_socket, ask):
    address = idle_socket.getsockname()
    with pytest.raises(agentcore.UnavailableError, match=f"127.0.0.1:{address[1]} cannot be reached"):
        ask(model=model_at(address, max_retries=0))


def test_a_silent_server_times_out(idle_socket, ask):
    idle_socket.listen()
    with pytest.raises(agentcore.UnavailableError, match="did not answer in time"):
        ask(model=model_at(idle_socket.getsockname(), timeout=0.05))


@pytest.fixture
def server(monkeypatch):
    """A real server that streams "Hi", then does what the test puts in `server.then`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.server.request_count += 1
            self.send_response(self.server.status)
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            self.send({"choices": [{"delta": {"content": "Hi"}}]})
            self.server.then(self)

        def send(self, event):
            data = f"data: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

        def log_message(self, *args):
            pass

    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.request_count, server.status = 0, 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_torn_connection_never_repeats_the_text(server, ask):
    server.then = lambda handler: setattr(handler, "close_connection", True)
    with pytest.raises(agentcore.CutShortError, match="hung up") as caught:
        ask(model=model_at(server.server_address))
    assert (caught.value.partial.text, server.request_count) == ("Hi", 1)


def test_a_torn_error_is_one_of_our_errors(server, ask):
    server.status = 500
    server.then = lambda handler: setattr(handler, "close_connection", True)
    with pytest.raises(agentcore.UnavailableError):
        ask(model=model_at(server.server_address, max_retries=0))


def test_one_model_serves_one_event_loop_after_another(server):
    def finish(handler):
        handler.send({"choices": [{"delta": {}, "finish_reason": "stop"}]})
        handler.wfile.write(b"0\r\n\r\n")

    server.then = finish
    model = model_at(server.server_address, max_retries=0)
    assert [asyncio.run(model.ainvoke("Hi")).text for _ in range(3)] == ["Hi"] * 3


async def test_a_stream_is_live_and_closing_it_hangs_up(server):
    hung_up = threading.Semaphore(0)
    server.then = lambda handler: handler.rfile.read(1) or hung_up.release()
    model = model_at(server.server_address)

    stream = model.stream("Hi")
    assert next(stream) == "Hi"
    stream.close()
    assert hung_up.acquire(timeout=30)

    stream = model.astream("Hi")
    assert await anext(stream) == "Hi"
    await stream.aclose()
    assert await asyncio.to_thread(hung_up.acquire, timeout=30)
