"""The adapters of hosted models keep their connections, as a real server on loopback counts them."""

import asyncio
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

import agentcore
from agentcore import ChatAgent, default_registry

SAID = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
EVENTS = {
    "completions": [{"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}, "[DONE]"],
    "responses": [{"type": "response.completed", "response": {"output": [SAID]}}, "[DONE]"],
    "alt=sse": [{"candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}]}],
}
MODELS = {
    "openai chat": ("openai:m", {"api": "chat"}),
    "openai responses": ("openai:m", {"api": "responses"}),
    "xai": ("xai:m", {"api": "responses"}),
    "gemini": ("gemini:m", {}),
}


class Handler(BaseHTTPRequestHandler):
    """Streams "Hi" in the format that the path asks for, and then lets `server.end` end the body."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.callers.append(self.client_address)
        self.send_response(200)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        [events] = (events for ending, events in EVENTS.items() if self.path.endswith(ending))
        for event in events:
            self.send_chunk(f"data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode())
        self.server.end(self)

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.callers = []
        server.end = lambda handler: handler.send_chunk(b"")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def model(request, server, monkeypatch):
    spec, settings = request.param
    if spec.startswith("gemini"):
        pytest.importorskip("google.genai", reason="Google's SDK needs Python 3.11.")
    monkeypatch.setattr("agentcore_openai._draining._PATIENCE_SECONDS", 30)  # This machine may be busy.
    url = f"http://127.0.0.1:{server.server_port}"
    return default_registry.models.build(spec, base_url=url, api_key="test-key", **settings)


def blocking(model):
    return [model.invoke("Hello").text for _ in range(3)]


def on_a_loop(model):
    async def ask():
        return [(await model.ainvoke("Hello")).text for _ in range(3)]

    return asyncio.run(ask())


def in_streamed_turns(model):
    agent = ChatAgent(model)
    return [list(agent.stream("Hello"))[-1].text for _ in range(3)]


@pytest.mark.parametrize("ask_thrice", [blocking, on_a_loop, in_streamed_turns])
def test_calls_share_one_connection(server, model, ask_thrice):
    assert ask_thrice(model) == ["Hi"] * 3
    assert (len(server.callers), len(set(server.callers))) == (3, 1)


def falls_silent(handler):
    handler.rfile.read(1)


def keeps_pinging(handler):
    with suppress(OSError):
        while True:
            handler.send_chunk(b": ping\n\n")
            threading.Event().wait(0.01)


def tears(handler):
    pass


@pytest.mark.parametrize("after_done", [falls_silent, keeps_pinging, tears])
def test_a_body_that_does_not_end_after_done_costs_only_its_connection(server, invoke, after_done):
    has_ended = threading.Event()

    def end(handler):
        after_done(handler)
        handler.close_connection = True
        has_ended.set()

    server.end = end
    model = default_registry.models.build("vllm:m", base_url=f"http://127.0.0.1:{server.server_port}")
    assert invoke(model).text == "Hi"
    assert has_ended.wait(30)


@pytest.mark.parametrize(("failure", "tries"), [(httpx2.ConnectTimeout, 2), (httpx2.ReadTimeout, 1)])
def test_a_timeout_is_retried_only_if_nothing_was_sent(model, http_mock, invoke, failure, tries):
    route = http_mock.route().mock(side_effect=failure("timed out"))
    model.max_retries = 1
    with pytest.raises(agentcore.UnavailableError, match="in time"):
        invoke(model)
    assert route.call_count == tries
