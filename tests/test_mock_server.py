"""The mock server, as the openai adapter and its SDK see it."""

import socket
import threading
import time
from urllib.parse import urlsplit

import httpx
import openai
import pytest

from agentcore import (
    AuthenticationError,
    ChatAgent,
    ModelRequest,
    QuotaError,
    RateLimitError,
    Reasoning,
    SettingError,
    Source,
    ToolCall,
    UnavailableError,
    Usage,
    default_registry,
)
from agentcore.testing import Delay, MockModel, MockServer, ModelSuite

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def replies():
    return []


@pytest.fixture
def server(replies, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with MockServer(MockModel(lambda request: replies.pop(0)), key="test-key") as server:
        yield server


@pytest.fixture
def model(server):
    return default_registry.models.build("openai:m", base_url=server.url, api_key="test-key")


@pytest.fixture
def post(server):
    with httpx.Client(base_url=server.url, headers={"authorization": "Bearer test-key"}) as client:
        yield lambda path="chat/completions", **options: client.post(path, **options)


class TestTheOpenAIAdapterOnIt(ModelSuite):
    @pytest.fixture
    def arrange(self, replies):
        return lambda *chunks: replies.append(chunks)


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def wait_until(condition):
    while not condition():  # The test's timeout ends a wait that is in vain.
        time.sleep(0.01)


def test_an_agent_calls_a_tool_and_outlasts_a_rate_limit(model, server, replies):
    replies += [
        ToolCall(id="1", name="add", args={"a": 2, "b": 3}),
        RateLimitError(retry_after=0),
        "It is 5.",
    ]
    assert ChatAgent(model, tools=[add]).chat("2 + 3?").text == "It is 5."
    assert [request.messages[-1].text for request in server.model.requests] == ["2 + 3?", "5", "5"]


def test_the_model_gets_the_request_that_was_sent(model, server, replies):
    replies.append("Hi")
    model.capabilities = MockModel.capabilities
    settings = {"max_tokens": 9, "temperature": 0.5, "top_p": 0.9, "stop": ["x"], "seed": 0}
    settings |= {"tool_choice": "add", "parallel_tool_calls": False, "reasoning_effort": "low"}
    model.invoke("Hello", tools=[add], output_schema={"type": "string"}, options={"user": "u"}, **settings)
    [got] = server.model.requests
    assert got == ModelRequest(
        got.messages, got.tools, output_schema={"type": "string"}, options={"user": "u"}, **settings
    )
    assert [(tool.name, tool.parameters["required"]) for tool in got.tools] == [("add", ["a", "b"])]


def test_the_sdk_reads_a_whole_reply_and_the_list_of_models(server, replies):
    call = ToolCall.from_json('{"a":', id="1", name="add")
    replies.append([Reasoning("hm"), "Hi", call, Source("https://example.com/"), Usage(3, 2)])
    with openai.OpenAI(base_url=server.url, api_key="test-key") as client:
        completion = client.chat.completions.create(model="m", messages=HELLO)
        assert [each.id for each in client.models.list()] == ["mock"]
    [choice] = openai.types.chat.ChatCompletion.model_validate(completion.to_dict()).choices
    assert (choice.message.content, choice.finish_reason) == ("Hi", "tool_calls")
    assert choice.message.tool_calls[0].function.arguments == '{"a":'
    assert choice.message.annotations[0].url_citation.url == "https://example.com/"
    assert completion.usage.total_tokens == 5


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (AuthenticationError, 401),
        (RateLimitError, 429),
        (QuotaError, 429),
        (UnavailableError, 503),
        (KeyError, 500),
    ],
)
def test_an_error_before_any_text_is_a_status(post, replies, error, status):
    replies.append([Delay(0.01), Usage(1), error])
    assert post(json={"messages": HELLO, "stream": True}).status_code == status


def test_an_error_after_some_text_is_an_event(model, replies):
    replies.append(["Hel", QuotaError()])
    with pytest.raises(QuotaError) as caught:
        model.invoke("Hello")
    assert caught.value.partial.text == "Hel"


def test_another_key_is_refused(server):
    with pytest.raises(AuthenticationError):
        default_registry.models.build("openai:m", base_url=server.url, api_key="other").invoke("Hello")
    assert server.model.requests == []


def test_a_client_that_leaves_cancels_even_a_silent_reply(model, server, replies):
    replies.append(["Hel", Delay(3600)])
    stream = model.stream("Hello")
    assert next(stream) == "Hel"
    stream.close()
    wait_until(lambda: server.model.cancelled == 1)


def test_closing_the_server_cancels_its_replies(post, server, replies):
    replies.append(Delay(3600))
    threading.Thread(target=lambda: (wait_until(lambda: server.model.requests), server.close())).start()
    with pytest.raises(httpx.TransportError):
        post(json={"messages": HELLO}, timeout=None)
    assert server.model.cancelled == 1


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"path": "responses"}, 404, "/v1/chat/completions"),
        ({"content": b"{"}, 400, "Invalid JSON"),
        ({"content": b"[" * 100_000}, 400, "Invalid JSON"),
        ({"json": {"messages": []}}, 400, "messages"),
        ({"json": {"messages": [{"role": "robot"}]}}, 400, "Unknown role"),
        ({"json": {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}}, 400, "image_url"),
        ({"json": {"messages": HELLO, "tools": [{}]}}, 400, "'function' is missing"),
        ({"json": {"messages": HELLO, "tool_choice": "required"}}, 400, "tool_choice"),
        ({"json": {"messages": HELLO, "n": 2}}, 400, "n: "),
        ({"content": [b"{}"]}, 411, "Content-Length"),
        ({"content": b" " * (16 * 2**20 + 1)}, 413, "16 MiB"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(post, server, options, status, cause):
    response = post(**options)
    assert (response.status_code, server.model.requests) == (status, [])
    assert cause in response.json()["error"]["message"]


def test_a_request_that_is_too_large_is_refused_before_it_is_read(server):
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as connection:
        head = "POST /v1/chat/completions HTTP/1.1\r\nAuthorization: Bearer test-key\r\n"
        connection.sendall(f"{head}Content-Length: 99999999999\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)


def test_a_port_that_is_taken_is_named(server):
    port = urlsplit(server.url).port
    with pytest.raises(SettingError, match=f"port {port}: Address already in use"):
        MockServer(port=port)
