"""Fixtures for every package's tests: HTTP mocking, a scripted provider, a page's examples, servers."""

import asyncio
import gc
import importlib
import io
import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import types
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import httpx
import pytest
import respx

import agentcore

CODE_BLOCK = re.compile(
    r'^```(?P<language>\w*)(?: title="(?P<title>[^"]+)")?\n(?P<code>.*?)^```', re.M | re.S
)


def pytest_configure():
    """Keep the developer's shell from changing what these tests and their child processes do."""
    for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
        del os.environ[name]  # They would send every graph's run to LangSmith.
    # A background job ignores Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector off what the test modules import: a million objects, which all stay."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def own_user_folders(tmp_path_factory, monkeypatch):
    """Keeps each test out of the real folders of the user, where `agentcore chat` saves every chat."""
    folder = tmp_path_factory.getbasetemp() / "users" / os.urandom(8).hex()  # Made only if it is used.
    monkeypatch.setenv("XDG_DATA_HOME", str(folder / "data"))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    for name in ("AGENTCORE_HISTORY", "AGENTCORE_NO_SAVE"):
        monkeypatch.delenv(name, raising=False)


class BothCores(respx.mocks.HTTPCoreMocker):
    """Plain respx misses SDKs that are built on httpx2. Defining this class registers it."""

    name = "both"
    targets = tuple(
        target.replace("httpcore", core)
        for core in ("httpcore", "httpcore2")
        for target in respx.mocks.HTTPCoreMocker.targets
    )


class Provider:
    """A server of OpenAI's APIs that plays the replies that a test queues, in order.

    provider.calls("add", {"a": 2, "b": 3}).says("It is 5.")

    `says`, `calls` and `streams` speak Chat Completions. `replies` speaks the API that is asked.
    """

    base_url = "http://127.0.0.1:9/v1"  # Loopback, so that a request that the mock misses goes nowhere.
    key = "sk-test-0123456789abcdef"

    def __init__(self):
        self.requests = []
        """The JSON body of each request so far."""
        self.headers = []
        self.paths = []
        self._replies = []
        self._rules = []
        self._call_count = 0

    def decode_last_request(self):
        return decode_openai_request(self.requests[-1])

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

    def replies(self, *chunks):
        """Queue a reply of these chunks, as the conformance suite's `arrange` does."""
        if len(chunks) == 1 and isinstance(error := chunks[0], agentcore.ModelError):
            status, code = FAILURES[type(error)]
            wait = None if error.retry_after is None else {"retry-after": str(error.retry_after)}
            return self.fails(status, code=code, headers=wait)
        self._call_count += 1
        number = self._call_count
        return self.answers(
            lambda path: event_stream(
                responses_events(chunks, number) if path.endswith("responses") else chat_events(chunks)
            )
        )

    def sends(self, *events):
        """Queue a reply of raw server-sent events."""
        return self.answers(event_stream(events))

    def fails(self, status, message="It failed.", *, code=None, headers=None):
        """Queue an error response."""
        error = {"message": message, "type": "invalid_request_error", "code": code}
        return self.answers(httpx.Response(status, json={"error": error}, headers=headers))

    def answers(self, response):
        """Queue any `httpx.Response`, or a function that makes one for the request's path."""
        self._replies.append(response)
        return self

    def refuses(self, rule):
        """Judge each later request: `rule(body)` returns None, or the status and the message of an error."""
        self._rules.append(rule)
        return self

    def __call__(self, request):
        self.requests.append(json.loads(request.content))
        self.headers.append(request.headers)
        self.paths.append(request.url.path)
        for rule in self._rules:
            if refusal := rule(self.requests[-1]):
                status, message = refusal
                return httpx.Response(status, json={"error": {"message": message}})
        if not self._replies:
            pytest.fail(f"The provider has no reply queued for {self.requests[-1]}")
        reply = self._replies.pop(0)
        return reply(request.url.path) if callable(reply) else reply


FAILURES = {
    agentcore.AuthenticationError: (401, "invalid_api_key"),
    agentcore.ContextTooLongError: (400, "context_length_exceeded"),
    agentcore.QuotaError: (429, "insufficient_quota"),
    agentcore.RateLimitError: (429, "rate_limit_exceeded"),
    agentcore.RefusedError: (400, "content_filter"),
    agentcore.UnavailableError: (503, None),
}


def event_stream(events):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    return httpx.Response(200, text=body, headers={"content-type": "text/event-stream"})


def split_reply(chunks):
    """The whole message, and whether the stream is to end before its end mark."""
    is_cut = bool(chunks) and isinstance(chunks[-1], agentcore.CutShortError)
    return agentcore.join_chunks(chunks[:-1] if is_cut else chunks), is_cut


def halves(call):
    arguments = call.invalid_args or json.dumps(call.args)
    return arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]


def usage_counts(usage, input, output):
    return {
        f"{input}_tokens": usage.input_tokens,
        f"{output}_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        f"{input}_tokens_details": {"cached_tokens": usage.cached_tokens},
        f"{output}_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def chat_events(chunks):
    """Chat Completions, with the fragments of parallel calls interleaved."""
    reply, is_cut = split_reply(chunks)
    deltas = [{"reasoning_content": reply.reasoning}] if reply.reasoning else []
    deltas += [{"content": chunk} for chunk in chunks if isinstance(chunk, str)]
    deltas += [{"annotations": [{"type": "url_citation", "url_citation": {**s}}]} for s in reply.sources]
    for half in (0, 1):
        for index, call in enumerate(reply.tool_calls):
            fragment = {"index": index, "function": {"arguments": halves(call)[half]}}
            if not half:
                fragment["id"], fragment["function"]["name"] = call.id, call.name
            deltas.append({"tool_calls": [fragment]})
    yield from ({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    if not is_cut:
        finish = "length" if reply.status == "incomplete" else "tool_calls" if reply.tool_calls else "stop"
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
        yield {"choices": [], "usage": reply.usage and usage_counts(reply.usage, "prompt", "completion")}


def responses_events(chunks, number):
    """Responses, likewise. Reasoning comes with the encrypted content "sealed-NUMBER"."""
    reply, is_cut = split_reply(chunks)
    items, deltas = [], []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        sealed = {"summary": summary, "encrypted_content": f"sealed-{number}"}
        items.append({"type": "reasoning", "id": f"rs_{number}", **sealed})
        deltas.append(("reasoning_summary_text", f"rs_{number}", reply.reasoning))
    if reply.text:
        notes = [{"type": "url_citation", **s, "start_index": 0, "end_index": 1} for s in reply.sources]
        said = {
            "role": "assistant",
            "content": [{"type": "output_text", "text": reply.text, "annotations": notes}],
        }
        items.append({"type": "message", "id": f"msg_{number}", "status": "completed", **said})
        deltas += [("output_text", f"msg_{number}", chunk) for chunk in chunks if isinstance(chunk, str)]
    for call in reply.tool_calls:
        function = {"call_id": call.id, "name": call.name, "arguments": "".join(halves(call))}
        items.append({"type": "function_call", "id": f"fc_{call.id}", **function})
    deltas += [
        ("function_call_arguments", f"fc_{c.id}", halves(c)[h]) for h in (0, 1) for c in reply.tool_calls
    ]

    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    places = {item["id"]: {"output_index": index} for index, item in enumerate(items)}
    for item in items:
        begun = {key: item[key] for key in ("type", "id", "call_id", "name") if key in item}
        yield {"type": "response.output_item.added", "item": begun, **places[item["id"]]}
    for kind, id, text in deltas:
        yield {"type": f"response.{kind}.delta", "item_id": id, "delta": text, **places[id]}
    if not is_cut:
        yield from ({"type": "response.output_item.done", "item": item} for item in items)
        status = "incomplete" if reply.status == "incomplete" else "completed"
        response = {
            "status": status,
            "output": items,
            "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
            "usage": reply.usage and usage_counts(reply.usage, "input", "output"),
        }
        yield {"type": f"response.{status}", "response": response}


def decode_openai_request(body):
    """A request's body, of Chat Completions or of Responses, as the conformance suite wants it back."""
    from agentcore.testing._wire import decode_request

    _, request = decode_request(json.dumps(responses_as_chat(body) if "input" in body else body).encode())
    return request


def responses_as_chat(body):
    """A request of the Responses API in the words of Chat Completions."""

    def part(given):
        if given["type"] == "input_image":
            return {"type": "image_url", "image_url": {"url": given["image_url"]}}
        assert given["type"] in ("input_text", "output_text")
        return {"type": "text", "text": given["text"]}

    def message(item):
        if item.get("type") == "function_call":
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function}
            return {"role": "assistant", "content": "", "tool_calls": [call]}
        if item.get("type") == "function_call_output":
            return {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
        content = item["content"]
        return {
            "role": item["role"],
            "content": content if isinstance(content, str) else [*map(part, content)],
        }

    tools, choice = body.get("tools", ()), body.get("tool_choice")
    format = body.get("text", {}).get("format")
    return {
        "messages": [message(item) for item in body["input"]],
        "tools": [{"function": tool} for tool in tools if tool["type"] == "function"],
        "tool_choice": {"function": choice} if isinstance(choice, dict) else choice,
        "web_search_options": {} if any(tool["type"] == "web_search" for tool in tools) else None,
        "response_format": format and {"type": format["type"], "json_schema": format},
        "max_tokens": body.get("max_output_tokens"),
        "reasoning_effort": body.get("reasoning", {}).get("effort"),
        **{name: body.get(name) for name in ("temperature", "top_p", "parallel_tool_calls")},
    }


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
    for path in ("chat/completions", "responses", "embeddings"):
        http_mock.post(f"{Provider.base_url}/{path}").mock(side_effect=provider)
    return provider


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    """Runs a test twice: `invoke(model, prompt)` is once `model.invoke`, and once `model.ainvoke`."""

    def invoke(model, prompt="Hi", **settings):
        if request.param == "sync":
            return model.invoke(prompt, **settings)
        return asyncio.run(model.ainvoke(prompt, **settings))

    return invoke


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Follows a Markdown page in an empty folder, and returns the module of its Python blocks.

    The Python blocks run in order. A block with a `title` is saved as a file of that name, and does not run.
    An `output` block must be what the Python block before it has printed.
    """

    def run(page):
        module = types.ModuleType("example")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        text = page.read_text(encoding="utf-8")
        printed = None
        for block in CODE_BLOCK.finditer(text):
            if block["title"]:
                Path(block["title"]).parent.mkdir(parents=True, exist_ok=True)
                Path(block["title"]).write_text(block["code"], encoding="utf-8")
                importlib.invalidate_caches()
            elif block["language"] == "python":
                lines_before = "\n" * text.count("\n", 0, block.start("code"))
                with redirect_stdout(io.StringIO()) as output:
                    exec(compile(lines_before + block["code"], page, "exec"), vars(module))
                printed = output.getvalue()
                print(printed, end="")
            elif block["language"] == "output":
                assert printed.rstrip() == block["code"].rstrip()
        return module

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    yield run
    for file in tmp_path.glob("*.py"):  # Another page may have a file of the same name.
        sys.modules.pop(file.stem, None)


@pytest.fixture
def serve_as_openai(monkeypatch):
    """Serves a mock model over HTTP until the test ends, as the model that "openai:" specs reach."""
    from agentcore.testing import MockServer

    def serve(model):
        server = servers.enter_context(MockServer(model, key="test-key"))
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test-key")
        monkeypatch.setenv("no_proxy", "*")
        return model

    with ExitStack() as servers:
        yield serve


def lack(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="module")
def chromium():
    """A real browser, driven by Playwright. Its event loop rules out async tests in the same file."""
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        lack("Chromium is not on PATH. On Debian: apt-get install chromium")
    features = ["gpu", "quic", "background-networking", "component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=[f"--disable-{feature}" for feature in features]
        )
        expect.set_options(timeout=30_000)
        yield browser
        browser.close()


class PostgresServer:
    """A real server, on a Unix socket in a folder of its own."""

    password = "hunter2-secret"

    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder
        self.names = (f"test{n}" for n in itertools.count())

    def url(self, database):
        return f"postgresql://ann:{self.password}@/{database}?host={self.folder}&port=5432"

    def create(self):
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "nobody")
        self.run("initdb", "--no-sync", "--no-locale", "-EUTF8", "-Uann", "-Apassword", "--pwfile=password")
        with open(self.folder / "data" / "postgresql.conf", "a") as settings:
            settings.write(f"listen_addresses = ''\nunix_socket_directories = '{self.folder}'\nport = 5432\n")
            settings.write("max_connections = 30\nfsync = off\n")
            settings.write("wal_writer_delay = 10s\n")  # So that a crash loses what nobody has flushed.

    def control(self, action):
        self.run("pg_ctl", "--wait", "--mode=fast", "--log=log", action)

    def crash(self):
        """Kill the server's processes, and start it again."""
        self.run("pg_ctl", "--wait", "--mode=immediate", "--log=log", "restart")

    def run(self, program, *arguments):
        user = ["runuser", "-u", "nobody", "--"] if os.geteuid() == 0 else []  # The server refuses root.
        command = [*user, self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdin=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def postgres_server():
    found = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")
    if not found:
        lack("PostgreSQL's server is not installed. On Debian: apt-get install postgresql")
    yield from run_postgres(Path(found).resolve().parent)


@pytest.fixture(scope="session")
def pgvector_server():
    """A second server, which has pgvector."""
    prefix = Path(__file__).resolve().parent / ".tools" / "pgvector"
    if not (prefix / "bin" / "initdb").exists():
        lack("PostgreSQL with pgvector is not installed. Run .ci/install.")
    if os.geteuid() != 0 or all(folder.stat().st_mode & 1 for folder in prefix.parents):
        yield from run_postgres(prefix / "bin")
        return
    with tempfile.TemporaryDirectory() as folder:  # The server's user may not enter the checkout.
        shutil.copytree(prefix, folder, symlinks=True, dirs_exist_ok=True)
        yield from run_postgres(Path(folder) / "bin")


def run_postgres(programs):
    # Not under tmp_path, which only its owner may enter, and which can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="agentcore-pg-") as folder:
        server = PostgresServer(programs, Path(folder))
        server.create()
        server.control("start")
        yield server
        server.control("stop")


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database."""
    yield from new_database(postgres_server)


@pytest.fixture
def pgvector_url(pgvector_server):
    """An empty database, in which pgvector can be created."""
    yield from new_database(pgvector_server)


def new_database(server):
    import psycopg

    name = next(server.names)
    with psycopg.connect(server.url("postgres"), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    yield server.url(name)
    with psycopg.connect(server.url("postgres"), autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def pgbouncer_program():
    return (
        shutil.which("pgbouncer")
        or shutil.which("pgbouncer", path="/usr/sbin")
        or lack("PgBouncer is not installed. On Debian: apt-get install pgbouncer")
    )


@pytest.fixture(scope="session")
def bubblewrap_program():
    program = shutil.which("bwrap") or lack(
        "Bubblewrap is not installed. On Debian: apt-get install bubblewrap"
    )
    if subprocess.call([program, "--unshare-all", "--ro-bind", "/", "/", "true"]):
        lack("Bubblewrap cannot make a sandbox here. It needs user namespaces.")
    return program


@pytest.fixture(scope="session")
def strace_program():
    return shutil.which("strace") or lack("strace is not installed. On Debian: apt-get install strace")


@pytest.fixture(scope="session")
def node_program():
    """Node, with the npm packages that the server's tests use as clients."""
    checkout = Path(__file__).parent
    if not (checkout / "plugins/serve/tests/node_modules").is_dir():
        lack("The npm clients are not installed. Run: npm ci --prefix plugins/serve/tests")
    return (
        shutil.which("node", path=checkout / ".tools" / "node" / "bin")
        or shutil.which("node")
        or lack("Node is not installed. It is conda-forge's nodejs.")
    )


@pytest.fixture(scope="session")
def temporal_program():
    installed_by_ci = Path(__file__).parent / ".tools" / "temporal" / "bin"
    return (
        shutil.which("temporal")
        or shutil.which("temporal", path=installed_by_ci)
        or lack("Temporal's server is not installed. It is conda-forge's temporalio-cli.")
    )


@pytest.fixture(scope="session")
def temporal_address(temporal_program):
    """Of a real server, which keeps its data in memory."""
    for _ in range(3):  # Another process may take the port before the server does.
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        address, quiet = f"127.0.0.1:{port}", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        start = ["server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
        ask = ["operator", "namespace", "describe", "--namespace=default", f"--address={address}"]
        with subprocess.Popen([temporal_program, *start], **quiet) as server:
            try:
                while server.poll() is None and subprocess.call([temporal_program, *ask], **quiet):
                    time.sleep(0.1)
                if server.poll() is None:
                    yield address
                    return
            finally:
                server.kill()
    pytest.fail("Temporal's server did not start.")
