"""LangSmith's own client sends a graph's runs to a mock of its service."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import langsmith
import pytest

from agentcore import ChatAgent
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel


class Service(BaseHTTPRequestHandler):
    """Takes runs one by one or in batches of JSON, and keeps them in its server's `runs`."""

    def do_GET(self):
        self.reply({"version": "0.10.0", "batch_ingest_config": BATCHES})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for run in [*body.get("post", ()), *body.get("patch", ())] if "batch" in self.path else [body]:
            given = {key: value for key, value in run.items() if value is not None}
            self.server.runs.setdefault(run["id"], {}).update(given)
        self.reply({})

    do_PATCH = do_POST

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


BATCHES = {
    "use_multipart_endpoint": False,
    "size_limit": 100,
    "size_limit_bytes": 20_000_000,
    "scale_up_nthreads_limit": 1,
    "scale_up_qsize_trigger": 1000,
    "scale_down_nempty_trigger": 4,
}


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.runs = {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def paths(runs):
    """Each ended run's name, after those of its parents."""

    def path(run):
        parent = runs.get(run.get("parent_run_id"))
        return f"{path(parent)}/{run['name']}" if parent else run["name"]

    return sorted(path(run) for run in runs.values() if run.get("end_time"))


def test_a_graph_nests_in_traced_functions_and_they_in_its_nodes(service, driver):
    @langsmith.traceable
    def look_up(order):
        return "shipped"

    builder = StateGraph(dict).add_node("track", lambda state: {"status": look_up(state["order"])})
    graph = builder.add_edge(START, "track").compile("memory:", name="desk")

    @langsmith.traceable
    def handle():
        configurable = {"thread_id": "1", "api_key": "sk-secret", "database": "postgres://me:sk-secret@db"}
        return driver.invoke(graph, {"order": 17}, {"configurable": configurable})

    client = langsmith.Client(api_url=service.url, api_key="test")
    with langsmith.tracing_context(enabled=True, client=client):
        handle()
    client.flush()
    assert paths(service.runs) == ["handle", "handle/desk", "handle/desk/track", "handle/desk/track/look_up"]
    (node,) = (run for run in service.runs.values() if run["name"] == "track")
    assert (node["inputs"], node["outputs"]) == ({"order": 17}, {"status": "shipped"})
    assert node["extra"]["metadata"]["thread_id"] == "1"
    assert "sk-secret" not in json.dumps(service.runs)


def test_an_agents_conversation_is_not_sent_unasked(service):
    graph = (
        StateGraph(dict).add_node("greet", lambda state: None).add_edge(START, "greet").compile(name="desk")
    )
    client = langsmith.Client(api_url=service.url, api_key="test")
    with langsmith.tracing_context(enabled=True, client=client):
        ChatAgent(MockModel(["Hello"])).chat("Hi")
        graph.invoke({})
    client.flush()
    assert paths(service.runs) == ["desk", "desk/greet"]


PROGRAM = """
import os, sys
from agentcore.graph import START, StateGraph

builder = StateGraph(dict).add_node("greet", lambda state: {"text": "Hello"}).add_edge(START, "greet")
builder.compile(name="unheard").invoke({})
assert "langchain_core" not in sys.modules and "langsmith" not in sys.modules

graph = builder.compile(name="desk")
os.environ["LANGSMITH_TRACING"] = "true"  # As load_dotenv() would.
graph.invoke({})

from langchain_core.runnables import Runnable
from langchain_core.tracers.langchain import wait_for_all_tracers

assert isinstance(graph, Runnable)
wait_for_all_tracers()
"""


@pytest.mark.processes
def test_the_environment_turns_tracing_on_and_only_then_is_anything_imported(service):
    environment = {**os.environ, "LANGSMITH_ENDPOINT": service.url, "LANGSMITH_API_KEY": "test"}
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True, timeout=120)
    assert paths(service.runs) == ["desk", "desk/greet"]
