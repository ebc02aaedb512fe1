"""A value comes back equal and of the same type, or saving it raises."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import ipaddress
import pathlib
import re
import sys
import types
import uuid
import zoneinfo
from typing import NamedTuple

import msgpack
import numpy
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from agentcore import Message, ToolCall
from agentcore._journal.values.codec import MAX_CONTAINER_DEPTH, MAX_OBJECT_DEPTH, decode, encode
from agentcore.checkpoint import register_type
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import JournalError, UnstorableValueError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Send


class Shop:
    class Size(enum.Enum):
        SMALL = "s"


class Access(enum.Flag):
    READ, WRITE = 1, 2


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclasses.dataclass(frozen=True)
class Price:
    cents: int

    def __post_init__(self):
        object.__setattr__(self, "cents", self.cents * 100)


class Order(pydantic.BaseModel):
    item: str
    size: Shop.Size = Shop.Size.SMALL


class Opaque:
    def __init__(self, secret=0):
        self.secret = secret


VALUES = [
    (1, [2.5, (None,)], {b"k": True}),
    {(1, 2): {3}, frozenset("ab"): -(2**90)},
    [bytearray(b"x"), "\ud800", 1j, range(1, 9, 2)],
    collections.Counter("aab"),
    collections.OrderedDict(b=1, a=2),
    collections.defaultdict(list, a=[1]),
    collections.deque([1], maxlen=3),
    dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
    [dt.date.min, dt.time(1, tzinfo=dt.timezone(dt.timedelta(hours=2), "X")), dt.timedelta(-1)],
    [decimal.Decimal("1.10"), fractions.Fraction(1, 3), uuid.UUID(int=7), re.compile("a", re.I)],
    [pathlib.Path("a/b"), pathlib.PureWindowsPath("C:/a"), ipaddress.ip_network("127.0.0.0/8")],
    [Shop.Size.SMALL, Access.READ | Access.WRITE, Point(1), Price(2), types.SimpleNamespace(a=1)],
    Order(item="tea"),
    AIMessage("", tool_calls=[{"id": "1", "name": "add", "args": {"a": 1}}]),
    Message("assistant", tool_calls=[ToolCall(id="1", name="add", args={"a": [1]})]),
    Command(goto=Send("a", 1), update={"b": 2}),
    numpy.float32(1.5),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_as_itself(value):
    copy = decode(encode(value))
    assert copy == value and type(copy) is type(value) and encode(copy) == encode(value)


def test_behaviour_comes_back_too():
    counts, order, array = decode(encode([collections.defaultdict(int), Order(item="tea"), numpy.eye(2)]))
    array[0, 1] = counts["new"] + 5
    assert array.tolist() == [[1, 5], [0, 1]] and order.model_dump(exclude_unset=True) == {"item": "tea"}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats()
        | st.text()
        | st.binary()
        | st.binary().map(bytearray),
        lambda inner: (
            st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text() | st.integers(), inner)
        ),
        max_leaves=12,
    )
)
def test_nested_data_comes_back_exactly(value):
    assert repr(decode(encode(value))) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        Opaque(),
        len,
        pydantic.SecretStr("sk-1"),
        collections.defaultdict(lambda: 1),
        memoryview(b""),
        msgpack.Timestamp(1),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("as_input", [False, True])
def test_anything_else_is_refused_by_its_key_and_the_thread_goes_on(value, as_input):
    results, thread = (
        [{"count": 1}, {"count": 2, "odd": [value]}][: 2 - as_input],
        {"configurable": {"thread_id": "t"}},
    )
    graph = (
        StateGraph(dict).add_node("a", lambda _: results.pop()).add_edge(START, "a").compile(InMemorySaver())
    )
    with pytest.raises(UnstorableValueError, match="key 'odd'"):
        graph.invoke({"odd": value} if as_input else {}, thread)
    assert graph.invoke({}, thread) == {"count": 1}


@pytest.mark.parametrize(
    ("wrap", "limit"), [(lambda v: [v], MAX_CONTAINER_DEPTH), (lambda v: (v,), MAX_OBJECT_DEPTH)]
)
def test_nesting_is_refused_past_its_limit(wrap, limit):
    value = 0
    for _ in range(limit):
        value = wrap(value)
    assert decode(encode(value)) == value
    with pytest.raises(UnstorableValueError, match=f"more than {limit}"):
        encode(wrap(value))


def test_a_cycle_is_refused():
    plain, through_object = [], []
    plain += [plain, plain]
    through_object += [(through_object,)] * 2
    for value in (plain, through_object):
        with pytest.raises(UnstorableValueError, match="contains itself"):
            encode(value)


def stored(name, data):
    return msgpack.packb(msgpack.ExtType(1, msgpack.packb([name, data])))


def test_a_type_can_be_registered_under_its_old_names_too():
    class Key(Opaque):
        pass

    register_type(Key, dump=lambda key: key.secret, load=Key, aliases=["old.module:Key"])
    assert decode(encode(Key(1))).secret == 1 and decode(stored("old.module:Key", 2)).secret == 2


def test_a_field_added_later_gets_its_default():
    name = f"{__name__}:Order"
    encode(Order(item=""))
    assert decode(stored(name, [{"item": "tea"}, [], None, None])) == Order(item="tea")
    with pytest.raises(JournalError, match="'item'"):
        decode(stored(name, [{}, [], None, None]))


@pytest.mark.parametrize("name", ["this:Zen", "builtins:print", "subprocess:Popen", "os:getcwd"])
def test_a_stored_name_imports_and_calls_nothing(name):
    with pytest.raises(JournalError, match=name):
        decode(stored(name, []))
    assert "this" not in sys.modules
