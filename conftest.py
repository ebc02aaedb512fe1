"""Fixtures for every package's tests: HTTP mocking, a scripted provider, and running a page's examples."""

import json
import os
import re
import sys
import types

import httpx
import pytest
import respx


class BothCores(respx.mocks.HTTPCoreMocker):
    """Plain respx misses SDKs that are built on httpx2. Defining this class registers it."""

    name = "both"
    targets = tuple(
        target.replace("httpcore", core)
        for core in ("httpcore", "httpcore2")
        for target in respx.mocks.HTTPCoreMocker.targets
    )


class Provider:
    """A Chat Completions server that plays the replies that a test queues, in order.

    provider.calls("add", {"a": 2, "b": 3}).says("It is 5.")
    """

    base_url = "http://127.0.0.1:9/v1"  # Loopback, so that a request that the mock misses goes nowhere.
    key = "sk-test-0123456789abcdef"

    def __init__(self):
        self.requests = []
        """The JSON body of each request so far."""
        self.headers = []
        self._replies = []
        self._call_count = 0

    def says(self, *pieces, finish="stop"):
        """Queue a text reply, streamed in these pieces."""
        return self.streams(*({"content": piece} for piece in pieces), finish=finish)

    def calls(self, name, args, *, id=None, text=None):
        """Queue a tool call, perhaps after some text. `args` is a dict, or the raw text of the arguments."""
        self._call_count += 1
        arguments = args if isinstance(args, str) else json.dumps(args)
        half = len(arguments) // 2
        fragments = [
            {"index": 0, "id": id or f"call_{self._call_count}", "function": {"name": name, "arguments": ""}},
            {"index": 0, "function": {"arguments": arguments[:half]}},
            {"index": 0, "function": {"arguments": arguments[half:]}},
        ]
        deltas = [{"tool_calls": [fragment]} for fragment in fragments]
        return self.streams({"content": text}, *deltas, finish="tool_calls")

    def streams(self, *deltas, finish="stop"):
        """Queue a reply of raw deltas, which costs 10 + 5 tokens. With `finish=None`, it ends early."""
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        if finish:
            usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
            events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
            events.append({"choices": [], "usage": usage})
        return self.sends(*events)

    def sends(self, *events):
        """Queue a reply of raw server-sent events."""
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
        return self.answers(httpx.Response(200, text=body, headers={"content-type": "text/event-stream"}))

    def fails(self, status, message="It failed.", *, code=None, headers=None):
        """Queue an error response."""
        error = {"message": message, "type": "invalid_request_error", "code": code}
        return self.answers(httpx.Response(status, json={"error": error}, headers=headers))

    def answers(self, response):
        """Queue any `httpx.Response`."""
        self._replies.append(response)
        return self

    def __call__(self, request):
        self.requests.append(json.loads(request.content))
        self.headers.append(request.headers)
        if not self._replies:
            pytest.fail(f"The provider has no reply queued for {self.requests[-1]}")
        return self._replies.pop(0)


@pytest.fixture
def http_mock(monkeypatch):
    """A respx router that catches the requests of httpx and httpx2, sync and async."""
    monkeypatch.setenv("no_proxy", "*")
    with respx.mock(using="both", assert_all_called=False) as router:
        yield router


@pytest.fixture
def provider(http_mock, monkeypatch):
    """A scripted provider, which "openai:MODEL" reaches through the real SDK."""
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_BASE_URL", Provider.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", Provider.key)
    provider = Provider()
    http_mock.post(f"{Provider.base_url}/chat/completions").mock(side_effect=provider)
    return provider


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Runs a Markdown page's Python blocks in order, in an empty folder, and returns their module."""

    def run(page):
        module, text = types.ModuleType("example"), page.read_text(encoding="utf-8")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        for block in re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S):
            lines_before = "\n" * text.count("\n", 0, block.start(1))
            exec(compile(lines_before + block[1], page, "exec"), vars(module))
        return module

    monkeypatch.chdir(tmp_path)
    return run
