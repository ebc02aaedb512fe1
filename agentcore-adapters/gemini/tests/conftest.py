"""A scripted Gemini, which the adapter reaches through the real SDK."""

import asyncio
import json
import os

import httpx
import pytest

from agentcore import default_registry


class Gemini:
    """Plays the replies that a test queues, in order, at any address."""

    base_url = "http://127.0.0.1:9"  # Loopback, so that a request that the mock misses goes nowhere.
    key = "AIza-test-0123456789abcdef"

    def __init__(self):
        self.requests = []
        self._replies = []

    @property
    def body(self):
        """Of the last request."""
        return json.loads(self.requests[-1].content)

    @staticmethod
    def event(*parts, **candidate):
        parts = [{"text": part} if isinstance(part, str) else part for part in parts]
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **candidate}]}

    @staticmethod
    def encode(*events):
        return "".join(f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n" for event in events).encode()

    def says(self, *parts, finish="STOP", **ending):
        """Queue a reply with an event for each part, which costs 10 + 5 tokens."""
        usage = {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5}}
        return self.sends(*map(self.event, parts), self.event("", finishReason=finish, **ending) | usage)

    def sends(self, *events):
        return self.trickles(self.encode(*events))

    def trickles(self, *pieces):
        """Queue a body that arrives in these pieces. One that is an exception is raised."""
        headers = {"content-type": "text/event-stream"}
        return self.answers(httpx.Response(200, stream=Pieces(pieces), headers=headers))

    def fails(self, status, message="It failed.", *details, headers=None):
        error = {"code": status, "message": message, "details": details}
        return self.answers(httpx.Response(status, json={"error": error}, headers=headers))

    def answers(self, response):
        self._replies.append(response)
        return self

    def __call__(self, request):
        self.requests.append(request)
        if not self._replies:
            pytest.fail(f"Gemini has no reply queued for {self.body}")
        return self._replies.pop(0)


class Pieces(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, pieces):
        self._pieces = pieces

    def __iter__(self):
        for piece in self._pieces:
            if isinstance(piece, Exception):
                raise piece
            yield piece

    async def __aiter__(self):
        for piece in self:
            yield piece


@pytest.fixture
def sdk(monkeypatch):
    """Google's SDK, in an environment that holds only the test's key and address."""
    for name in [name for name in os.environ if name.startswith(("GOOGLE_", "GEMINI_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", Gemini.base_url)
    monkeypatch.setenv("GEMINI_API_KEY", Gemini.key)
    return pytest.importorskip("google.genai", reason="Google's SDK needs Python 3.11.")


@pytest.fixture
def gemini(sdk, http_mock):
    gemini = Gemini()
    http_mock.route().mock(side_effect=gemini)
    return gemini


@pytest.fixture
def build(sdk):
    def build(name="gemini-3.8-flash", **settings):
        return default_registry.models.build(f"gemini:{name}", **{"max_retries": 0, **settings})

    return build


@pytest.fixture(params=["sync", "async"])
def ask(request, build):
    def ask(prompt="Hi", model=None, **settings):
        model = model or build()
        if request.param == "sync":
            return model.invoke(prompt, **settings)
        return asyncio.run(model.ainvoke(prompt, **settings))

    return ask
