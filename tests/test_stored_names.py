"""Our own classes are stored under names that outlast their files.

fixtures/classes-v1.db is what `fill` wrote with the first release, which stored them under module paths.
"""

import asyncio
import dataclasses
import enum
import importlib
import pkgutil
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import msgpack
import pytest

from agentcore import Attachment, ChatAgent, RateLimitError, Source, ToolCall, tool
from agentcore._journal.values import class_search, kinds
from agentcore._journal.values.canonical import canonical
from agentcore._journal.values.codec import decode, encode
from agentcore.checkpoint import StoredObject
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.func import task
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel
from agentcore.types import Command, interrupt

CHECKOUT = Path(__file__).parent.parent
PACKAGES = [
    marker.parent.name for folder in ("*", "*/*") for marker in CHECKOUT.glob(f"{folder}/src/*/py.typed")
]
INVOICE = Attachment.from_url("https://shop.example/invoice.png")
SOURCES = {Source("https://a.example"), Source("https://b.example", "B")}


def on(thread):
    return {"configurable": {"thread_id": thread}}


def shop(saver, paid):
    """Pauses after a payment. Its arguments, its questions, its errors and its state hold classes of ours."""

    @task
    async def pay(invoice, sources):
        paid.append(invoice)
        return "receipt"

    def look_up():
        raise RateLimitError("Slow down.")

    async def ask(source):
        return interrupt(source)

    async def settle(state, runtime):
        with suppress(RateLimitError):
            runtime.effect("look up", look_up)
        receipt = await pay(state["invoice"], SOURCES)
        [answer] = await asyncio.gather(ask(min(SOURCES, key=str)))
        return {"receipt": receipt, "answer": answer}

    builder = StateGraph(dict).add_node("file", lambda state: {**state, "sources": SOURCES}).add_node(settle)
    return builder.add_edge(START, "file").add_edge("file", "settle").compile(saver)


def desk(saver, paid):
    @tool(approve=True)
    def refund() -> str:
        """Refund the invoice."""
        paid.append("refund")
        return "Refunded."

    def answer(request):
        return ToolCall(id="1", name="refund") if request.messages[-1].text == "Refund it" else "OK"

    return ChatAgent(MockModel(answer), tools=[refund], checkpointer=saver)


def specimen_of(cls):
    """An instance in which each field holds its own name, and those names."""
    if issubclass(cls, enum.Enum):
        return next(iter(cls)), []
    if issubclass(cls, Exception):
        return cls.__new__(cls, "text"), []
    if issubclass(cls, tuple):
        return cls._make(cls._fields), list(cls._fields)
    if not dataclasses.is_dataclass(cls):
        return cls.model_construct(**{name: name for name in cls.model_fields}), list(cls.model_fields)
    value, names = object.__new__(cls), [field.name for field in dataclasses.fields(cls)]
    for name in names:
        object.__setattr__(value, name, name)
    return value, names


def fill(path, classes):
    """`classes` has each class that can reach the disk, by the name that it is to keep."""
    with SqliteSaver(path) as saver:
        specimens = {name: specimen_of(cls) for name, cls in classes.items()}
        keeper = StateGraph(dict).add_node("keep", lambda state: state).add_edge(START, "keep")
        keeper.compile(saver).invoke(specimens, on("specimens"), durability="exit")
        asyncio.run(shop(saver, []).ainvoke({"invoice": INVOICE}, on("shop")))
        agent = desk(saver, [])
        agent.chat("Here it is", thread="chat", attachments=[INVOICE])
        agent.regenerate("chat")
        agent.chat("Refund it", thread="chat")


@pytest.fixture
def path(tmp_path):
    return shutil.copy(Path(__file__).parent / "fixtures" / "classes-v1.db", tmp_path)


@pytest.fixture
def saver(path):
    with SqliteSaver(path) as saver:
        yield saver


@pytest.fixture(scope="module")
def storable_classes():
    classes = []
    for package in map(importlib.import_module, PACKAGES):
        names = [module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
        for name in (package.__name__, *names):
            with suppress(
                ImportError
            ):  # Some of LangGraph's modules are here only to say what replaces them.
                if not name.endswith("__main__"):
                    classes += class_search._classes_in(importlib.import_module(name), name)
    # A subclass of a built-in type comes back even where its name is unknown.
    return [cls for cls in classes if (form := kinds._form(cls)) and form.name != "subclass"]


def name_in(encoded):
    return msgpack.unpackb(msgpack.unpackb(encoded).data, strict_map_key=False)[0]


def test_no_class_of_ours_is_stored_under_a_module_path(storable_classes):
    names = [kinds._form(cls).name for cls in storable_classes]
    assert {"Message", "agentcore:Attachment", "agentcore_kits:Question"} <= set(names)
    assert [name for name in names if "." in name.partition(":")[0]] == [], "Add its package to OUR_PACKAGES."


def test_no_two_classes_of_ours_share_a_stored_name(storable_classes):
    classes = defaultdict(list)
    for cls in storable_classes:
        classes[kinds._form(cls).name].append(cls)
    namesakes = [group for group in classes.values() if len(group) > 1]
    assert namesakes == [], "Rename the newer class, or give it a __stored_name__."


def test_every_class_that_was_stored_opens_whole_and_keeps_its_name(storable_classes, saver):
    specimens = saver.read_thread("specimens").values
    lost = [name for name, (value, _) in specimens.items() if isinstance(value, StoredObject)]
    assert lost == [], "A class that is renamed keeps its old name as its __stored_name__."
    assert len(specimens) == 168
    for name, (value, fields) in specimens.items():
        assert [getattr(value, field) for field in fields] == fields
        assert not isinstance(value, Exception) or value.args == ("text",)
        assert name_in(encode(value)) == name
        assert type(decode(encode(value))) is type(value)


def test_a_digest_names_each_class_as_the_first_release_did(storable_classes, saver):
    stored = b"".join(record.body for record in saver.read_records("specimens"))
    for name, (value, _) in saver.read_thread("specimens").values.items():
        in_digest = name_in(canonical(value))
        assert msgpack.packb(in_digest) in stored, name


def test_a_class_is_found_after_it_has_moved_and_been_renamed(monkeypatch):
    moved = type(sys)("agentcore_kits._elsewhere")
    monkeypatch.setitem(sys.modules, moved.__name__, moved)
    source = (
        "import enum\nclass Verdict(enum.Enum):\n    __stored_name__ = 'agentcore_kits:Ruling'\n    YES = 1"
    )
    importlib.import_module("agentcore_kits")
    exec(source, vars(moved))
    stored = encode(StoredObject("agentcore_kits:Ruling", "YES"))
    assert decode(stored) is moved.Verdict.YES
    assert encode(moved.Verdict.YES) == stored


def test_another_authors_plugin_keeps_its_module_paths():
    forecast = dataclasses.make_dataclass("Forecast", [])
    forecast.__module__ = "agentcore_weather.models"
    assert name_in(encode(forecast())) == "agentcore_weather.models:Forecast"


@pytest.mark.parametrize("is_exported", [False, True])
async def test_a_thread_that_paused_after_a_payment_goes_on_and_replays(saver, tmp_path, is_exported):
    if is_exported:
        saver.export_thread("shop", str(tmp_path / "shop.jsonl"))
        saver = InMemorySaver()
        saver.import_thread(str(tmp_path / "shop.jsonl"))
    paid = []
    graph = shop(saver, paid)
    [question] = graph.get_state(on("shop")).interrupts
    state = await graph.ainvoke(Command(resume={question.id: "yes"}), on("shop"))
    assert (state["receipt"], state["answer"], paid) == ("receipt", "yes", [])
    assert (await graph.areplay(on("shop"))).departure is None


def test_a_chat_that_waits_for_approval_goes_on_and_replays(saver):
    paid = []
    agent = desk(saver, paid)
    assert agent.approve(agent.pending("chat")[0]).text == "OK"
    assert paid == ["refund"] and agent.history("chat")[0].parts[1] == INVOICE
    assert agent.graph.replay(on("chat")).departure is None


def test_a_stored_error_is_read_under_either_name(saver):
    asyncio.run(shop(saver, []).ainvoke({"invoice": INVOICE}, on("new")))
    for thread in ("shop", "new"):
        assert saver.read_effects(thread)[0].errors == ("RateLimitError: Slow down.",)
    written = b"".join(record.body for record in saver.read_records("new"))
    assert b"agentcore:RateLimitError" in written and b"agentcore._" not in written


@pytest.mark.processes
def test_a_reader_imports_the_cores_classes_and_shows_a_plugins_by_their_fixed_names(path):
    script = f"""
import sys
from agentcore.checkpoint.sqlite import SqliteSaver
specimens = SqliteSaver({path!r}).read_thread("specimens").values
print(type(specimens["agentcore:Budget"][0]).__name__, specimens["agentcore_kits:Question"][0].name)
print("agentcore_kits" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert output.split() == ["Budget", "agentcore_kits:Question", "False"]
