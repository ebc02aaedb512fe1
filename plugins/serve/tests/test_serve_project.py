"""Projects that a langgraph.json describes, loaded and served in this process."""

import asyncio
import json
import os
import sys
from contextlib import ExitStack
from unittest import mock

import pytest

from agentcore import Registry, SettingError, SpecError, default_registry
from agentcore_serve._project import load_graphs, open_store, prepare_process, read_project

GRAPHS = """
import contextlib
import dataclasses
from typing import TypedDict
from agentcore import ChatAgent
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.graph import START, StateGraph
from agentcore.store.memory import InMemoryStore
from agentcore.types import interrupt

events = []

class State(TypedDict, total=False):
    text: str

def saying(text):
    def say(state, runtime):
        events.append("run")
        runtime.store.put(("said",), "last", {"text": text})
        return {"text": text}
    return StateGraph(State).add_node(say).add_edge(START, "say")

builder = saying("fixed")
graph = builder.compile()
with_store = builder.compile(store=InMemoryStore())

def plain():
    return builder.compile(checkpointer=InMemorySaver(), store=InMemoryStore())

def chosen(config):
    return saying(config["configurable"].get("word", "default"))

async def awaited(tools=(), config=None):
    return chosen(config).compile()

@contextlib.contextmanager
def held(settings, /):
    events.append("open")
    yield chosen(settings)
    events.append("close")

@contextlib.asynccontextmanager
async def held_async(config):
    with held(config) as built:
        yield built

def asking(config):
    name = config["configurable"].get("word", "default")
    if name == "broken":
        raise RuntimeError("sk-secret")
    ask = lambda state: {"text": f"{name} {interrupt('Which?')}"}
    node = "other" if name == "reshaped" else "ask"
    return StateGraph(State).add_node(node, ask).add_edge(START, node)

@dataclasses.dataclass
class Options:
    word: str = "default"

@dataclasses.dataclass
class Customer:
    customer: str

class Loose(TypedDict, total=False):
    word: str

def reading(schema):
    def read(state, config, runtime):
        return {"text": f"{runtime.context} {config['configurable'].get('word')}"}
    return StateGraph(State, context_schema=schema).add_node(read).add_edge(START, "read")

options, customer, loose = map(reading, (Options, Customer, Loose))

def agent():
    return ChatAgent("mock:")

def agent_of(config):
    return agent()

def strict(config):
    return saying(config["configurable"]["word"])

def needy(config, model): ...

def of_runtime(given: "ServerRuntime"): ...

def embed(texts):
    return [[float("cat" in text), float("dog" in text)] for text in texts]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes a project and prepares this process for it. What it imports and sets is forgotten afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def project(files=None, **entries):
        settings = {"graphs": {"flow": "./flows.py:graph"}, **entries}
        for name, content in {
            "flows.py": GRAPHS,
            "langgraph.json": json.dumps(settings),
            **(files or {}),
        }.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        read = read_project(tmp_path / "langgraph.json")
        prepare_process(read)
        return read

    before = set(sys.modules)
    with mock.patch.dict(os.environ):
        yield project
    added = set(sys.modules) - before
    for name in [name for name in added if str(tmp_path) in repr(sys.modules[name])]:
        del sys.modules[name]


@pytest.fixture
def served(project, agent_server, tmp_path):
    """Serves such a project, and returns a real LangGraph client."""

    async def served(attribute="graph", **entries):
        read = project(**{"graphs": {"flow": f"./flows.py:{attribute}"}, **entries})
        store = stack.enter_context(open_store(read, f"sqlite:{tmp_path / 'store.db'}"))
        listings = await asyncio.to_thread(load_graphs, read, asyncio.run)
        return (await agent_server(listings, token="ada", store=store))()

    with ExitStack() as stack:
        yield served


async def run(client, word=None, **options):
    config = {"configurable": {"word": word}} if word else None
    return await client.runs.wait("t", "flow", config=config, if_not_exists="create", **options)


@pytest.mark.parametrize("attribute", ["graph", "builder", "plain"])
async def test_a_graph_gets_the_servers_checkpointer_and_store(served, attribute):
    client = await served(graphs={"flow": {"path": f"flows:{attribute}", "description": "Says a word."}})
    assert await run(client, input={}) == {"text": "fixed"}
    assert (await client.threads.get_state("t"))["values"] == {"text": "fixed"}
    assert (await client.store.get_item(["said"], "last"))["value"] == {"text": "fixed"}
    assert (await client.assistants.get("flow"))["description"] == "Says a word."


@pytest.mark.parametrize("attribute", ["chosen", "awaited", "held", "held_async"])
async def test_a_factory_gets_each_runs_config(served, attribute):
    client = await served(attribute)
    said = [(await run(client, word, input={}))["text"] for word in ("one", "two", None)]
    assert said == ["one", "two", "default"]
    if attribute.startswith("held"):
        assert sys.modules["flows"].events == ["open", "close", *["open", "run", "close"] * 3]


async def test_a_factorys_graph_pauses_and_resumes(served):
    client = await served("asking")
    await run(client, "custom", input={})
    state = await client.threads.get_state("t")
    assert (state["next"], state["interrupts"][0]["value"]) == (["ask"], "Which?")
    assert await run(client, "custom", command={"resume": "this"}) == {"text": "custom this"}


@pytest.mark.parametrize(("word", "logged"), [("broken", "RuntimeError"), ("reshaped", "state key 'other'")])
async def test_a_factory_that_raises_or_adds_a_node_fails_only_its_run(served, caplog, word, logged):
    client = await served("asking")
    with pytest.raises(Exception, match="server's log") as raised:
        await run(client, word, input={})
    assert logged in caplog.text
    assert "sk-secret" not in str(raised.value)
    assert "__interrupt__" in await run(client, input={})


@pytest.mark.parametrize(
    ("attribute", "sent", "read"),
    [
        ("options", {}, "Options(word='default') None"),
        ("options", {"word": "one"}, "Options(word='one') one"),
        ("options", {"context": {"word": "two"}}, "Options(word='two') two"),
        ("loose", {"word": "one"}, "{'word': 'one'} one"),
        ("customer", {"word": "one"}, "None one"),
        ("chosen", {"context": {"word": "two", "thread_id": "other"}}, "two"),
    ],
)
async def test_a_context_and_configurable_are_the_same_values(served, attribute, sent, read):
    client = await served(attribute)
    await run(client, input={}, **sent)
    assert (await client.threads.get_state("t"))["values"] == {"text": read}


async def test_a_factory_may_make_an_agent(served):
    reply = await run(await served("agent"), input={"messages": ["Hello"]})
    assert "Hello" in reply["messages"][-1]["content"]


async def test_the_store_searches_by_meaning(served):
    index = {"embed": "./flows.py:embed", "dims": 2, "fields": ["pet"]}
    client = await served(store={"index": index})
    await client.store.put_item(["pets"], "a", {"pet": "cat", "note": "no dog"})
    await client.store.put_item(["pets"], "b", {"pet": "dog"})
    found = await client.store.search_items(["pets"], query="a cat")
    assert [(item["key"], item["score"]) for item in found["items"]] == [("a", 1), ("b", 0)]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_stores_items_expire(project, tmp_path, request, database):
    db = (
        f"sqlite:{tmp_path / 'store.db'}" if database == "sqlite" else request.getfixturevalue("postgres_url")
    )
    with open_store(project(store={"ttl": {"default_ttl": 1e-9, "refresh_on_read": False}}), db) as store:
        store.put(("notes",), "brief", {"n": 1})
        store.put(("notes",), "lasting", {"n": 2}, ttl=None)
        assert [item.key for item in store.search(("notes",))] == ["lasting"]


def test_local_dependencies_and_files_of_one_name_are_imported(project):
    files = {
        "src/shop/__init__.py": "",
        "src/shop/words.py": "WORD = 'shop'",
        "src/shop/main.py": "from flows import saying\nfrom .words import WORD\ngraph = saying(WORD)",
        "lib/shared_words.py": "WORD = 'shared'",
        "first/job.py": "from flows import saying\nfrom shop.words import WORD\ngraph = saying(WORD + '1')",
        "second/job.py": "from flows import saying\nfrom shared_words import WORD\ngraph = saying(WORD)",
    }
    paths = ["./first/job.py:graph", "second/job.py:graph", "./src/shop/main.py:graph", "shop.main:graph"]
    read = project(
        files, dependencies=["langchain-openai", ".", "./lib"], graphs={path: path for path in paths}
    )
    graphs = [each.target.copy({"store": "memory:"}) for each in load_graphs(read, asyncio.run).values()]
    assert [graph.invoke({})["text"] for graph in graphs] == ["shop1", "shared", "shop", "shop"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_variables_come_from_a_file_unless_they_are_set(project, monkeypatch, capsys, encoding):
    monkeypatch.setenv("SHOP_PLAN", "set")
    project({".env": 'SHOP_NAME="Café Müller"\r\nSHOP_PLAN=file\r\n'.encode(encoding)}, env=".env")
    assert (os.environ["SHOP_NAME"], os.environ["SHOP_PLAN"]) == ("Café Müller", "set")
    assert capsys.readouterr() == ("", "")


def test_variables_come_from_an_object_and_entries_for_an_image_are_passed_over(project):
    unused = {"$schema": "s.json", "python_version": "3.12", "auth": None, "http": {"disable_mcp": True}}
    project(env={"SHOP_NAME": "Acme"}, **unused)
    assert os.environ["SHOP_NAME"] == "Acme"


def test_each_entry_that_cannot_be_honoured_is_named(project):
    entries = {
        "auth": {"path": "./auth.py:auth"},
        "http": {"app": "./web.py:app", "disable_store": True, "disable_runs": False},
        "checkpointer": {"ttl": {"default_ttl": 5}},
        "firewall": True,
    }
    with pytest.raises(SettingError, match="--identify") as raised:
        project(**entries)
    named = [line.split('"')[1] for line in str(raised.value).splitlines()[1:]]
    assert named == ["auth", "http.app", "http.disable_store", "checkpointer", "firewall"]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"files": {"langgraph.json": "{"}}, "is not JSON"),
        ({"graphs": []}, "names no graph"),
        ({"graphs": {"a": 7}}, "graphs.a.path"),
        ({"graphs": {"a": "./a.py:a"}}, "There is no file"),
        ({"graphs": {"a": "./a.ts:a"}}, "is JavaScript"),
        ({"graphs": {"a": "flows:events"}}, "is a list"),
        ({"graphs": {"a": "flows:strict"}}, "KeyError: 'word'.*empty config"),
        ({"graphs": {"a": "flows:needy"}}, "Give model a default"),
        ({"graphs": {"a": "flows:of_runtime"}}, "ServerRuntime"),
        ({"graphs": {"a": "flows:agent_of"}}, "made once"),
        ({"graphs": {"a": "flows:with_store"}, "store": {"ttl": {"default_ttl": 1}}}, "a store of its own"),
        ({"dependencies": ["./missing"]}, "there is no"),
        ({"env": {"KEY": ["sk-secret"]}}, "path of a file"),
        ({"env": {"KEY": "sk-secret\0"}}, "cannot hold"),
        ({"store": {"path": "./store.py:store"}}, "store.path"),
        ({"store": {"ttl": {"default_ttl": -1}}}, "store.ttl.default_ttl"),
    ],
)
def test_a_project_that_cannot_be_served_is_refused(project, entries, message):
    with pytest.raises(SettingError, match=message) as raised:
        load_graphs(project(**entries), asyncio.run)
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "There is no langgraph.json here"), (["."], "Cannot read"), ([".", "app:agent"], "served alone")],
)
def test_a_command_line_without_a_project_says_so(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingError, match=message):
        default_registry.commands.require("serve")(arguments)


def test_the_flag_names_the_package_that_it_needs(monkeypatch):
    serve = default_registry.commands.require("serve")
    monkeypatch.setattr("agentcore.default_registry", Registry(plugins=False))
    with pytest.raises(SpecError, match="needs the package agentcore-langgraph"):
        serve(["--langgraph", "app:graph"])
