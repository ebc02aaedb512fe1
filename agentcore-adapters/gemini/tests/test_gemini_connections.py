"""Where requests go, with which credentials, and what becomes of their connections."""

import asyncio
import json
import subprocess
import sys
import threading
import types
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import httpx2
import pytest

import agentcore
from agentcore import MissingSettingError, SettingError
from agentcore_gemini import GeminiModel, _endpoint

ELSEWHERE = "http://127.0.0.1:10"
STREAM = "gemini-3.8-flash:streamGenerateContent?alt=sse"


@pytest.fixture
def credentials(sdk):
    """Explicit ones, so that no test sets off Google's search for the default ones."""
    from google.oauth2.credentials import Credentials

    return Credentials("ya29.test-token-0123456789")


@pytest.fixture
def sent(gemini, build):
    def sent(*name, **settings):
        gemini.says("Fine")
        build(*name, **settings).invoke("Hi")
        return gemini.requests[-1]

    return sent


def test_by_default_the_key_goes_to_google(gemini, sent, monkeypatch):
    monkeypatch.delenv("GOOGLE_GEMINI_BASE_URL")
    monkeypatch.setenv("GEMINI_API_KEY", f" {gemini.key}\r\n")
    monkeypatch.setenv("GOOGLE_API_KEY", "for-maps")
    request = sent()
    assert request.url == f"https://generativelanguage.googleapis.com/v1beta/models/{STREAM}"
    assert request.headers["x-goog-api-key"] == gemini.key

    monkeypatch.delenv("GEMINI_API_KEY")
    assert sent().headers["x-goog-api-key"] == "for-maps"
    monkeypatch.delenv("GOOGLE_API_KEY")
    with pytest.raises(MissingSettingError, match="set GEMINI_API_KEY"):
        sent()


def test_the_environments_key_goes_to_no_other_address(gemini, sent):
    assert gemini.key not in sent(base_url=ELSEWHERE).headers.values()
    assert sent(base_url=ELSEWHERE, api_key="its-own").headers["x-goog-api-key"] == "its-own"
    assert sent(base_url=f"{gemini.base_url}/proxy").headers["x-goog-api-key"] == gemini.key


def test_the_key_follows_no_redirect(gemini, ask):
    gemini.answers(httpx.Response(307, headers={"location": ELSEWHERE}))
    with pytest.raises(agentcore.ModelError, match="no redirect"):
        ask()
    assert len(gemini.requests) == 1


def test_the_api_version_comes_from_the_setting_or_else_the_environment(sent, monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_API_VERSION", "v1")
    assert sent().url.path.startswith("/v1/")
    assert sent(api_version="v1alpha").url.path.startswith("/v1alpha/")


@pytest.mark.parametrize(
    ("location", "host"),
    [(None, "aiplatform.googleapis.com"), ("europe-west4", "europe-west4-aiplatform.googleapis.com")],
)
def test_vertex_gets_the_credentials_and_not_the_gemini_key(gemini, ask, build, credentials, location, host):
    gemini.says("Hello")
    model = build(project="acme", location=location, credentials=credentials)
    assert ask(model=model, search=True, tools=[agentcore.Tool(print, name="say")]).text == "Hello"
    [request] = gemini.requests
    path = f"projects/acme/locations/{location or 'global'}/publishers/google/models/{STREAM}"
    assert request.url == f"https://{host}/v1beta1/{path}"
    assert request.headers["authorization"] == f"Bearer {credentials.token}"
    assert "x-goog-api-key" not in request.headers
    assert model.provider == "gcp.vertex_ai"


def test_vertex_takes_its_place_from_the_environment_or_a_key_alone(sent, credentials, monkeypatch):
    with pytest.raises(MissingSettingError, match="GOOGLE_CLOUD_PROJECT"):
        sent(credentials=credentials)
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "True")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "acme")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "us-east1")
    assert "/projects/acme/locations/us-east1/" in sent(credentials=credentials).url.path
    express = sent(api_key="express")
    assert express.url == f"https://aiplatform.googleapis.com/v1beta1/publishers/google/models/{STREAM}"
    assert express.headers["x-goog-api-key"] == "express"
    assert sent(vertex="false", api_key="plain").url.path.startswith("/v1beta/models/")


def test_refused_or_stale_credentials_are_an_authentication_error(gemini, ask, build, credentials):
    model = build(project="acme", credentials=credentials)
    gemini.fails(403, f"Not for {credentials.token}")
    with pytest.raises(agentcore.AuthenticationError, match=r"Not for \*\*\*.*roles"):
        ask(model=model)
    credentials.token = None  # With no refresh token either, renewing fails without a request.
    with pytest.raises(agentcore.AuthenticationError, match="could not be renewed"):
        ask(model=model)


def test_the_callers_client_keeps_its_settings_and_stays_open(gemini, sdk, ask, build):
    options = {
        "base_url": ELSEWHERE,
        "headers": {"x-team": "a"},
        "timeout": 7000,
        "async_client_args": {"transport": httpx2.AsyncHTTPTransport()},  # Never aiohttp.
    }
    model = build(client=sdk.Client(api_key="callers-key", http_options=options))
    gemini.says("Hello").fails(401, "Not for callers-key")
    assert ask(model=model).text == "Hello"
    with pytest.raises(agentcore.AuthenticationError, match=r"Not for \*\*\*"):
        ask(model=model, timeout=3)
    assert [request.extensions["timeout"]["read"] for request in gemini.requests] == [7, 3]
    assert (gemini.requests[1].url.port, gemini.requests[1].headers["x-team"]) == (10, "a")


def test_the_timeout_bounds_a_silence_and_not_the_whole_reply(gemini, ask, build):
    gemini.says("Hello")
    ask(model=build(connect_timeout=2), timeout=30)
    [request] = gemini.requests
    assert (request.extensions["timeout"]["read"], request.extensions["timeout"]["connect"]) == (30, 2)
    assert "x-server-timeout" not in request.headers


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("", {}, "Name the model"),
        ("../files", {}, "Name the model"),
        ("m", {"api_key": "sec ret"}, "api_key holds a space"),
        ("m", {"base_url": "sec:ret@localhost"}, "base_url must be a URL"),
        ("m", {"base_url": f"{ELSEWHERE}/v1beta/"}, "api_version"),
        ("m", {"api_key": "k", "project": "p", "location": "example.com/"}, "location must be a name"),
        ("m", {"api_key": "k", "project": "p", "vertex": False}, "are for Vertex AI"),
        ("m", {"credentials": "key.json"}, "GOOGLE_APPLICATION_CREDENTIALS"),
        ("m", {"client": object()}, "google.genai.Client"),
        ("m", {"client": object(), "api_key": "k"}, "not both"),
        ("m", {"safety_settings": {"rudeness": "off"}}, "harassment, hate_speech"),
        ("m", {"safety_settings": {"harassment": "some"}}, "block_only_high"),
    ],
)
def test_a_bad_setting_is_named_but_not_quoted(sdk, name, settings, cause):
    with pytest.raises(SettingError, match=cause) as caught:
        GeminiModel(name, **settings)
    assert "sec" not in str(caught.value)


def test_without_the_sdk_an_old_python_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.genai", None)
    monkeypatch.setattr(_endpoint, "sys", types.SimpleNamespace(version_info=(3, 10)))
    with pytest.raises(agentcore.PluginError, match=r"Python 3\.11"):
        agentcore.default_registry.models.build("gemini:gemini-3.8-flash")


@pytest.mark.processes
def test_loading_the_plugin_imports_no_sdk():
    code = "import sys, agentcore_gemini; sys.exit(bool({'google.genai', 'httpx2'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


class Handler(BaseHTTPRequestHandler):
    """Sends one piece of text. Unless asked to finish, it then waits for the caller to hang up."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        finishes = b"Finish" in self.rfile.read(int(self.headers["content-length"]))
        candidate = {"content": {"parts": [{"text": "Hel"}]}, "finishReason": "STOP" if finishes else None}
        body = f"data: {json.dumps({'candidates': [candidate]})}\n\n".encode()
        self.server.callers.append(self.client_address)
        self.send_response(200)
        self.send_header("content-length", len(body) + (not finishes))
        self.end_headers()
        self.wfile.write(body)
        if not finishes:
            self.rfile.read(1)
            self.server.hung_up.set()

    def log_message(self, *args):
        pass


@pytest.fixture
def server(build):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.callers, server.hung_up = [], threading.Event()
        server.model = build(base_url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_closing_a_stream_hangs_up(server):
    stream = server.model.stream("Hi")
    assert next(stream) == "Hel"
    stream.close()
    assert server.hung_up.wait(30)


def test_closing_an_async_stream_hangs_up_at_once(server, caplog):
    async def leave():
        stream = server.model.astream("Hi")
        assert await anext(stream) == "Hel"
        await stream.aclose()
        return server.hung_up.wait(30)  # It blocks the loop, so no finalizer can do the closing.

    assert asyncio.run(leave())
    assert not caplog.records


def test_a_silence_times_out_and_is_not_retried(server, ask):
    with pytest.raises(agentcore.UnavailableError, match="did not answer in time") as caught:
        ask(model=server.model, timeout=0.1)
    assert not caught.value.retryable


def test_each_event_loop_reuses_a_connection_of_its_own(server):
    async def ask_twice():
        return [(await server.model.ainvoke("Finish")).text for _ in range(2)]

    assert asyncio.run(ask_twice()) == asyncio.run(ask_twice()) == ["Hel", "Hel"]
    first, second, third, fourth = server.callers
    assert first == second != third == fourth
