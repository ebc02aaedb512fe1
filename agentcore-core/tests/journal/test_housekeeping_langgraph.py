"""fixtures/langgraph.db is what `write_threads` makes with LangGraph 1.3.6."""

import collections
import dataclasses
import datetime
import decimal
import enum
import importlib
import operator
import re
import shutil
import sqlite3
import sys
import uuid
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

import msgpack
import pydantic
import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from agentcore.checkpoint import register_type
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError

FIXTURE = Path(__file__).parent / "fixtures" / "langgraph.db"


class Size(enum.Enum):
    LARGE = "l"


class Place(NamedTuple):
    city: str


class Line(pydantic.BaseModel):
    item_name: str = pydantic.Field("", alias="itemName")


class Order(pydantic.BaseModel):
    lines: list[Line]


@dataclasses.dataclass
class Parcel:
    size: Size
    to: Place


@dataclasses.dataclass
class Stranger:
    pass


for cls in (Size, Place, Line, Order, Parcel):
    cls.__module__ = "shop"
    register_type(cls)
Stranger.__module__ = "this"  # Importing it would print.

VALUES = [
    Parcel(Size.LARGE, Place("Oslo")),
    Order(lines=[Line(itemName="tea")]),
    datetime.datetime(2026, 1, 2, 3, tzinfo=datetime.timezone.utc),
    datetime.time(1, 2, tzinfo=datetime.timezone(datetime.timedelta(hours=1))),
    *(datetime.date(2026, 1, 2), decimal.Decimal("9.50"), uuid.UUID(int=7), Path("/a/b"), re.compile("a+")),
    *({1, 2}, frozenset("a"), collections.deque([1]), b"\0", {1: None}),
]
REPLIES = [
    AIMessage("", id="a", tool_calls=[{"id": "1", "name": "add", "args": {"x": 1}}]),
    ToolMessage("2", id="b", tool_call_id="1"),
]


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    value: Any


def programs(engine, saver):
    """By thread, a graph and its input."""
    graph, types, func = (importlib.import_module(f"{engine}.{name}") for name in ("graph", "types", "func"))

    def logging(*names):
        builder = graph.StateGraph(Log)
        for name in names:
            builder.add_node(name, lambda state, name=name: {"log": [name]})
        return builder

    def single(schema, node):
        return graph.StateGraph(schema).add_node("a", node).set_entry_point("a").compile(saver)

    @func.entrypoint(saver)
    def total(amount, previous=None):
        return amount + (previous or 0)

    join = logging("a", "b", "both").add_edge(["a", "b"], "both")
    join.add_conditional_edges(graph.START, lambda state: "b" if "a" in state["log"] else "a")
    send = logging("a").add_conditional_edges(graph.START, lambda _: [types.Send("a", {})])
    return {
        "chat": (
            single(graph.MessagesState, lambda _: {"messages": REPLIES}),
            {"messages": [HumanMessage("hi", id="h")]},
        ),
        "values": (single(Log, lambda state: {"log": [len(state["log"])]}), {"log": VALUES}),
        "dict": (single(dict, lambda state: {"n": state["n"] + 1}), {"n": 1}),
        "entrypoint": (total, 2),
        "half a join": (join.compile(saver), {"log": []}),
        "session": (single(Log, logging("x").set_entry_point("x").compile(True)), {"log": ["in"]}),
        "paused": (single(Log, lambda _: types.interrupt("?")), {}),
        "failed": (single(Log, lambda _: 1 / 0), {}),
        "breakpoint": (send.compile(saver, interrupt_before=["a"]), {}),
        "stranger": (single(Log, lambda _: {"value": Stranger()}), {}),
    }


def config(thread):
    return {"configurable": {"thread_id": thread, "user": "ada"}}


def write_threads(path):
    with pytest.importorskip("langgraph.checkpoint.sqlite").SqliteSaver.from_conn_string(str(path)) as saver:
        for thread, (graph, input) in programs("langgraph", saver).items():
            with suppress(ZeroDivisionError):
                graph.invoke(input, config(thread), durability="exit")
    return path


@pytest.fixture
def source(tmp_path):
    return Path(shutil.copy(FIXTURE, tmp_path))


@pytest.mark.parametrize("is_fixture", [True, False], ids=["fixture", "live"])
def test_finished_threads_go_on_under_the_same_graphs(source, tmp_path, is_fixture):
    source = source if is_fixture else write_threads(tmp_path / "live?.db")
    before = source.read_bytes()
    with SqliteSaver(tmp_path / "ours.db") as saver:
        reasons = saver.import_langgraph(source, metadata=["user"])
        left = {thread: reason for thread, reason in reasons.items() if reason}
        assert {thread: reason.partition(".")[0] for thread, reason in left.items()} == {
            "paused": "it is paused",
            "failed": "it has failed",
            "breakpoint": "it is mid-run, or at a breakpoint",
            "stranger": "its key 'value' cannot be taken: it holds the unknown class this:Stranger",
        }
        assert "this" not in sys.modules and source.read_bytes() == before
        assert len(list(saver.list_threads(status="finished", metadata={"user": "ada"}))) == 6

        graphs = programs("agentcore", saver)

        def go_on(thread):
            graph, input = graphs[thread]
            assert graph.get_state(config(thread)).next == ()
            result = graph.invoke(input, config(thread))
            assert saver.verify(thread).records > 1
            assert graph.replay(config(thread)).departure is None
            return result

        assert graphs["chat"][0].get_state(config("chat")).values["messages"] == [
            HumanMessage("hi", id="h"),
            *REPLIES,
        ]
        assert len(go_on("chat")["messages"]) == 3
        assert go_on("values")["log"] == [*VALUES, len(VALUES), *VALUES, 2 * len(VALUES) + 1]
        assert graphs["dict"][0].get_state(config("dict")).values == {"n": 2}
        assert go_on("entrypoint") == 4
        assert go_on("half a join") == {"log": ["a", "b", "both"]}
        outer = ["in", "in", "x", "in"]
        assert go_on("session") == {"log": [*outer, "in", "x", *outer, "x"]}


def test_a_second_import_changes_nothing(source):
    saver = InMemorySaver()
    assert saver.import_langgraph(source, threads=["chat", "nope"]) == {
        "chat": None,
        "nope": "it is not in the file",
    }
    before = saver.verify("chat")
    assert saver.import_langgraph(source)["chat"] == "it is already present"
    assert saver.verify("chat") == before


def holding(module, name, argument):
    call = msgpack.ExtType(0, msgpack.packb([module, name, argument]))
    return msgpack.packb({"v": 4, "channel_values": {"x": call}})


@pytest.mark.parametrize(
    ("form", "body", "reason"),
    [
        ("pickle", b"N.", "stored as 'pickle'"),
        ("msgpack", b"\xc1", "damaged"),
        ("msgpack", msgpack.packb({"v": 1}), "version 1"),
        ("msgpack", holding("os", "mkdir", "made"), "unknown class os:mkdir"),
        ("msgpack", holding("sqlite3", "Connection", "made"), "not of a kind"),
    ],
)
def test_a_thread_that_cannot_be_read_is_left_and_runs_nothing(source, monkeypatch, form, body, reason):
    monkeypatch.chdir(source.parent)
    with closing(sqlite3.connect(source)) as database, database:
        database.execute(
            "UPDATE checkpoints SET type = ?, checkpoint = ? WHERE thread_id = 'dict'", (form, body)
        )
    results = InMemorySaver().import_langgraph(source)
    assert reason in results["dict"] and results["chat"] is None
    assert not Path("made").exists()


def test_a_delta_channel_is_left_rather_than_emptied(tmp_path):
    sqlite = pytest.importorskip("langgraph.checkpoint.sqlite")
    from langgraph.channels import DeltaChannel
    from langgraph.graph import StateGraph

    class State(TypedDict):
        log: Annotated[list, DeltaChannel(lambda log, writes: sum(writes, log))]

    with sqlite.SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        builder = StateGraph(State).add_node("a", lambda _: {"log": [1]}).set_entry_point("a")
        builder.compile(saver).invoke({}, config("t"))
    assert "DeltaChannel" in InMemorySaver().import_langgraph(tmp_path / "db")["t"]


@pytest.mark.parametrize("content", [None, b"", b"some text"])
def test_another_kind_of_file_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "db").write_bytes(content)
    with pytest.raises(JournalError, match="Cannot read"):
        InMemorySaver().import_langgraph(tmp_path / "db")
    assert (tmp_path / "db").exists() == (content is not None)


def test_an_entry_of_the_config_is_not_taken_unless_it_is_named(source, tmp_path):
    with SqliteSaver(tmp_path / "ours.db") as saver:
        saver.import_langgraph(source)
        assert [info.metadata for info in saver.list_threads()] == [{}] * 6
