"""The core and any one adapter or plugin install into an empty environment, and need nothing else."""

import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from importlib.util import find_spec
from pathlib import Path
from socketserver import TCPServer

import pytest

from agentcore.testing import MockModel, MockServer

pytestmark = pytest.mark.processes

ADAPTERS = Path(__file__).parent.parent / "agentcore-adapters"
PLUGINS = ADAPTERS.with_name("plugins")

# The distribution and the module of each adapter's SDK. httpx is none: most SDKs are built on it.
SDKS = {
    "anthropic": ("anthropic", "anthropic"),
    "gemini": ("google-genai", "google.genai"),
    "local": ("xllamacpp", "xllamacpp"),
    "mcp": ("mcp", "mcp"),
    "openai": ("openai", "openai"),
    "sqlite": ("sqlite-utils", "sqlite_utils"),
}
BUILT_ON = {"xai": ["openai"]}
NEED_PYTHON_3_11 = ("gemini", "mcp")

START = """
import sys
from agentcore import ChatAgent, ToolCall, default_registry
from agentcore.testing import MockModel

chat_url, api_url = sys.argv[1:]

def chat(spec, **settings):
    print(ChatAgent(default_registry.models.build(spec, api_key="test-key", **settings)).chat("ping").text)

def call(spec, name, **args):
    model = MockModel([ToolCall(id="1", name=name, args=args), lambda request: request.messages[-1].text])
    with ChatAgent(model, tools=[default_registry.tools.build(spec).override(approve=False)]) as agent:
        print(agent.chat("ping").text)
"""
USES = {
    "anthropic": "chat('anthropic:m', base_url=api_url)",
    "gemini": "chat('gemini:m', base_url=api_url)",
    "http": "call(f'{api_url}/openapi.json', 'ping')",
    "local": "import xllamacpp; print(default_registry.models.build('local:pong/pong').name)",
    "mcp": "call(f'mcp:\"{sys.executable}\" server.py', 'ping')",
    "openai": "chat('openai:m', base_url=chat_url)",
    "sqlite": "call('sqlite:shop.db', 'sqlite_query', sql='select word from words')",
    "xai": "chat('xai:m', base_url=chat_url, api='chat')",
}
"""Each prints "pong"."""

MCP_SERVER = """
from agentcore_mcp import serve

def ping() -> str:
    return "pong"

serve([ping])
"""


class Api(BaseHTTPRequestHandler):
    """An OpenAPI service with one operation, Claude's reply and Gemini's stream."""

    def do_GET(self):
        operation = {"operationId": "ping", "responses": {"200": {"description": "A word."}}}
        document = {"openapi": "3.1.0", "servers": [{"url": "/"}], "paths": {"/ping": {"get": operation}}}
        self.answer("application/json", json.dumps({"/openapi.json": document, "/ping": "pong"}[self.path]))

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/v1/messages":
            reply = {
                "type": "message",
                "content": [{"type": "text", "text": "pong"}],
                "stop_reason": "end_turn",
            }
            self.answer("application/json", json.dumps(reply))
            return
        candidate = {"content": {"role": "model", "parts": [{"text": "pong"}]}, "finishReason": "STOP"}
        self.answer("text/event-stream", f"data: {json.dumps({'candidates': [candidate]})}\n\n")

    def answer(self, media_type, text):
        self.send_response(200)
        self.send_header("content-type", media_type)
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def urls():
    with (
        MockServer(MockModel({"ping": "pong"}), key="test-key") as chat,
        TCPServer(("127.0.0.1", 0), Api) as api,
    ):
        threading.Thread(target=api.serve_forever, args=(0.01,), daemon=True).start()
        yield chat.url, f"http://127.0.0.1:{api.server_address[1]}"
        api.shutdown()


@pytest.mark.parametrize("adapter", sorted(path.parent.name for path in ADAPTERS.glob("*/pyproject.toml")))
def test_the_core_and_one_adapter_are_enough(adapter, environment, core_wheel, urls):
    if adapter in NEED_PYTHON_3_11 and sys.version_info < (3, 11):
        pytest.skip("Its SDK needs Python 3.11.")
    ours = [adapter, *BUILT_ON.get(adapter, ())]
    environment.run("pip", "install", core_wheel, *(ADAPTERS / name for name in ours))

    installed = {each["name"] for each in json.loads(environment.run("pip", "list", "-q", "--format=json"))}
    assert {name for name, (sdk, _) in SDKS.items() if sdk in installed} == SDKS.keys() & ours
    assert {name for name in installed if "agentcore" in name} == {f"agentcore-{n}" for n in ("core", *ours)}

    (environment.folder / "server.py").write_text(MCP_SERVER)
    with closing(sqlite3.connect(environment.folder / "shop.db")) as shop:
        shop.execute("CREATE TABLE words AS SELECT 'pong' AS word")
    environment.variables["no_proxy"] = "*"
    assert "pong" in environment.run("python", "-c", START + USES[adapter], *urls).splitlines()[-1]


@pytest.mark.parametrize("plugin", sorted(path.parent.name for path in PLUGINS.glob("*/pyproject.toml")))
def test_a_plugin_declares_all_that_it_imports(plugin, environment, core_wheel):
    if plugin == "code" and sys.version_info < (3, 11):
        pytest.skip("Code mode needs Python 3.11.")
    prompts = [ADAPTERS.with_name("agentcore-prompts")] if plugin == "cli" else []
    extras = "[documents]" if plugin == "kits" else ""
    environment.run("pip", "install", core_wheel, *prompts, f"{PLUGINS / plugin}{extras}")
    program = f"""
import importlib, pkgutil
import agentcore_{plugin} as plugin
for module in pkgutil.walk_packages(plugin.__path__, "agentcore_{plugin}."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""
    environment.run("python", "-c", program)


def test_with_everything_installed_the_core_loads_no_adapter_and_no_sdk():
    program = """
import sys
import agentcore
agentcore.ChatAgent("mock:").chat("Hi")
print(*sys.modules)
assert not [plugin for plugin in agentcore.default_registry.plugins() if plugin.error]
print(*sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.PIPE, text=True)
    after_a_chat, after_listing_plugins = (set(line.split()) for line in output.stdout.splitlines())
    adapters, sdks = {f"agentcore_{name}" for name in USES}, {module for _, module in SDKS.values()}
    assert sys.version_info < (3, 11) or all(map(find_spec, sdks))
    assert after_a_chat & (adapters | sdks | {"httpx"}) == set()
    assert after_listing_plugins & (adapters | sdks) == adapters
