"""An unchanged LangGraph project, served by `agentcore serve` to the real langgraph-sdk."""

import json
import os
import subprocess
import sys

import httpx
import pytest
from langgraph_sdk.client import SyncLangGraphClient

from agentcore import ToolCall
from agentcore.testing import MockModel, MockServer

pytestmark = [
    pytest.mark.processes,
    pytest.mark.skipif(sys.version_info < (3, 11), reason="langchain needs Python 3.11."),
]

AGENT = '''
import asyncio
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime, tool

@tool
def refund(order: str, runtime: ToolRuntime) -> str:
    """Pay an order back."""
    paid = runtime.store.search(("refunds", order))
    runtime.store.put(("refunds", order), str(len(paid)), {"order": order})
    return f"Refunded {order}."

def build(prompt):
    review = HumanInTheLoopMiddleware({"refund": True})
    return create_agent("openai:mock", [refund], system_prompt=prompt, middleware=[review])

graph = build("Be brief.")
loops = set()

async def make(config):
    loops.add(asyncio.get_running_loop())
    assert len(loops) == 1, "What a factory keeps would not work on another loop."
    return build(f"Speak {config['configurable'].get('language', 'English')}.")

def embed(texts):
    return [[float("cat" in text), float("dog" in text)] for text in texts]
'''

SETTINGS = {
    "$schema": "https://langgra.ph/schema.json",
    "python_version": "3.12",
    "dependencies": ["."],
    "graphs": {"desk": "./src/desk/agent.py:graph", "made": "desk.agent:make"},
    "env": ".env",
    "store": {"index": {"embed": "./src/desk/agent.py:embed", "dims": 2}, "ttl": {"default_ttl": 60}},
}


def clerk(request):
    last = request.messages[-1]
    if last.text.startswith("refund"):
        return ToolCall(id="call_1", name="refund", args={"order": last.text.split()[-1]})
    return f"{request.messages[0].text} I heard: {last.text}"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (package := folder / "src" / "desk").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "agent.py").write_text(AGENT)
    (folder / "langgraph.json").write_text(json.dumps(SETTINGS))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OPENAI", "LANG"))}
    environment = inherited | {"no_proxy": "*", "AGENTCORE_SERVE_TOKEN": "secret"}
    command = [sys.executable, "-m", "agentcore_cli", "serve", folder.name, "--port", "0"]
    with MockServer(MockModel(clerk), key="sk-from-the-file") as provider:
        (folder / ".env").write_text(f"OPENAI_API_KEY=sk-from-the-file\nOPENAI_BASE_URL={provider.url}\n")
        with subprocess.Popen(
            command, cwd=folder.parent, env=environment, stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                kept, serving = server.stderr.readline(), server.stderr.readline()
                assert kept == f"The threads of desk, made are kept in {folder / 'agentcore-serve.db'}\n"
                url = serving.split()[-1]
                headers = {"x-api-key": "secret"}
                with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as http:
                    yield SyncLangGraphClient(http)
            finally:
                server.terminate()
            assert (server.stderr.read(), server.wait()) == ("", 0)


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


def test_a_reply_streams_and_its_thread_remembers(client):
    thread = client.threads.create()["thread_id"]
    parts = client.runs.stream(thread, "desk", input=saying("Hello there"), stream_mode="messages-tuple")
    chunks = [part.data for part in parts if part.event == "messages"]
    assert len(chunks) > 1
    assert "".join(message["content"] for message, _ in chunks) == "Be brief. I heard: Hello there"
    assert {metadata["langgraph_node"] for _, metadata in chunks} == {"model"}

    state = client.runs.wait(thread, "desk", input=saying("Again"))
    assert [message["type"] for message in state["messages"]] == ["human", "ai", "human", "ai"]


@pytest.mark.parametrize(
    ("assistant", "order", "decision", "refunded"),
    [
        ("desk", "17", {"type": "approve"}, ["17"]),
        (
            "made",
            "18",
            {"type": "edit", "edited_action": {"name": "refund", "args": {"order": "180"}}},
            ["180"],
        ),
        ("desk", "19", {"type": "reject", "message": "No."}, []),
    ],
)
def test_a_refund_waits_for_its_review(client, assistant, order, decision, refunded):
    def refunds():
        items = client.store.search_items(["refunds"])["items"]
        return [item["value"]["order"] for item in items if item["value"]["order"].startswith(order)]

    thread = client.threads.create()["thread_id"]
    paused = client.runs.wait(thread, assistant, input=saying(f"refund {order}"))
    [request] = paused["__interrupt__"][0]["value"]["action_requests"]
    assert (request["name"], request["args"]) == ("refund", {"order": order})
    assert (client.threads.get(thread)["status"], refunds()) == ("interrupted", [])

    state = client.runs.wait(thread, assistant, command={"resume": {"decisions": [decision]}})
    assert [message["type"] for message in state["messages"]] == ["human", "ai", "tool", "ai"]
    assert (client.threads.get(thread)["status"], refunds()) == ("idle", refunded)
    assert client.threads.get_history(thread)[0]["values"]["messages"] == state["messages"]


def test_a_factory_builds_the_agent_for_each_run(client):
    for language in ("French", "Thai"):
        config = {"configurable": {"language": language}}
        state = client.runs.wait(None, "made", input=saying("Hello"), config=config)
        assert state["messages"][-1]["content"] == f"Speak {language}. I heard: Hello"


def test_the_store_has_the_files_index(client):
    for pet in ("cat", "dog"):
        client.store.put_item(["pets"], pet, {"kind": pet})
    [found] = client.store.search_items(["pets"], query="a dog", limit=1)["items"]
    assert (found["key"], found["score"]) == ("dog", 1)


def test_an_assistant_shows_its_graph_and_schemas(client):
    assert {"model", "tools"} < {node["id"] for node in client.assistants.get_graph("desk")["nodes"]}
    assert "messages" in client.assistants.get_schemas("desk")["input_schema"]["properties"]
