"""Values for the journal to keep, and a way to tell whether they came back as themselves."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import functools
import ipaddress
import json
import pathlib
import re
import types
import uuid
import zoneinfo
from typing import Generic, NamedTuple, TypeVar

import numpy
import pydantic
from langchain_core import messages as langchain
from langchain_core.documents import Document

from agentcore import Message, ToolCall
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError

T = TypeVar("T")


class Shop:
    class Shelf:
        class Size(enum.Enum):
            SMALL = TINY = "s"
            PAIR = (1, 2)


class Level(enum.IntEnum):
    LOW = 1


class Colour(str, enum.Enum):
    RED = "red"


class Access(enum.IntFlag):
    READ, WRITE = 1, 2


class Point(NamedTuple):
    x: int
    y: tuple = ()


Pair = collections.namedtuple("Pair", "left class", rename=True)


@dataclasses.dataclass(frozen=True)
class Price:
    cents: int

    def __post_init__(self):
        object.__setattr__(self, "cents", self.cents * 100)


@dataclasses.dataclass(slots=True)
class Slotted:
    name: str


@dataclasses.dataclass
class Box(Generic[T]):
    content: T
    hidden: int = dataclasses.field(default=0, compare=False, repr=False)


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Tags(pydantic.RootModel[list[str]]):
    pass


class Order(pydantic.BaseModel, extra="allow"):
    item_name: str = pydantic.Field(alias="itemName")
    at: dt.datetime | None = None
    _token: str = pydantic.PrivateAttr(default="none")

    @pydantic.field_validator("item_name")
    @classmethod
    def mark(cls, name):
        return f"{name}!"

    @functools.cached_property
    def shout(self):
        return self.item_name.upper()


@pydantic.dataclasses.dataclass
class Checked:
    count: int = pydantic.Field(default=1, gt=0)


class DeclinedError(Exception):
    def __init__(self, card, *, code):
        super().__init__(f"{card} was declined")
        self.code = code


def having(value, **attributes):
    for name, item in attributes.items():
        setattr(value, name, item)
    return value


def after(value, action):
    action(value)
    return value


STORABLE = {
    "plain": [None, True, -(2**63), 2**64, 10**5000, -0.0, float("nan"), "\ud800", b"\0", {1: 1, None: 2}],
    "sets": [{"a", "b", "c", (1, "d")}, frozenset({frozenset("xy"), "z"}), {frozenset("abc"): 1}],
    "built in": [bytearray(b"x"), complex(-0.0, 1), range(1, 2**70, 2), ((), [()])],
    "collections": [
        collections.Counter("aab"),
        after(collections.OrderedDict(a=1, b=2), lambda value: value.move_to_end("a")),
        collections.defaultdict(list, a=[1]),
        collections.defaultdict(None),
        collections.deque([1], maxlen=3),
        types.SimpleNamespace(a=(1,)),
    ],
    "times": [
        dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
        dt.datetime.max.replace(tzinfo=dt.timezone.utc),
        dt.time(1, tzinfo=dt.timezone(dt.timedelta(hours=2), "X")),
        dt.date.min,
        dt.timedelta(-1, 0, 1),
    ],
    "numbers": [decimal.Decimal("1.10"), decimal.Decimal("-NaN"), fractions.Fraction(1, 3**90)],
    "names": [uuid.UUID(int=7), re.compile(b"a", re.I), pathlib.Path("a/b"), pathlib.PureWindowsPath("C:/a")],
    "addresses": [ipaddress.ip_network("127.0.0.0/8"), ipaddress.ip_interface("::1/64")],
    "numpy": [numpy.eye(2).T, numpy.array(["a"]), numpy.zeros((0, 3), ">i2"), numpy.float64(1), numpy.True_],
    "enums": [Shop.Shelf.Size.TINY, Shop.Shelf.Size.PAIR, Level.LOW, {Colour.RED: Access(3)}, Access(0)],
    "standard enums": [re.I | re.M, uuid.SafeUUID.safe],
    "named tuples": [Point(1, (Point(2),)), Pair(1, 2)],
    "dataclasses": [{Price(2)}, Slotted("a"), having(Box[int](1, hidden=2), more=3), Checked(2)],
    "model": after(having(Order(itemName="tea", colour=(1,)), _token="set"), lambda order: order.shout),
    "model with a parsed time": Order(itemName="tea", at="2026-01-02T03:04:05+02:00"),
    "generic model": [Page[int](items=[1]), Page[Page[str]](items=[{"items": ["a"]}]), Page(items=[()])],
    "root model": Tags(["a"]),
    "generic root model": pydantic.RootModel[list[int]]([1]),
    "exceptions": [ValueError("a", 1), KeyError("k"), OSError(2, "gone"), DeclinedError("visa", code=51)],
    "messages": [Message("assistant", tool_calls=[ToolCall(id="1", name="add", args={"a": [1]})])],
    "langchain": [
        langchain.HumanMessage([{"type": "text", "text": "hi"}], id="1"),
        langchain.AIMessage("", id="2", tool_calls=[{"id": "1", "name": "add", "args": {"a": 1}}]),
        langchain.AIMessageChunk("a", id="3"),
        langchain.ToolMessage("2", id="4", tool_call_id="1", artifact=Point(1)),
        langchain.RemoveMessage("1"),
        Document("text", metadata={"page": 1}),
    ],
}


class WithSlot(Slotted):
    __slots__ = ("extra",)


class Labelled(Point):
    pass


class Doubling(collections.namedtuple("Doubling", "x")):
    def __new__(cls, x):
        return super().__new__(cls, 2 * x)


@dataclasses.dataclass
class Queue(collections.deque):
    name: str


@dataclasses.dataclass(frozen=True)
class Amount(decimal.Decimal):
    pass


@dataclasses.dataclass(frozen=True)
class FrozenError(Exception):
    code: int


class SlottedError(Exception):
    __slots__ = ("code",)


class GoneError(FileNotFoundError):
    pass


class Doubled:
    def __get__(self, instance, owner):
        return 0 if instance is None else instance.stored

    def __set__(self, instance, value):
        instance.stored = 2 * value


@dataclasses.dataclass
class Described:
    amount: int = Doubled()


class Cached(pydantic.BaseModel):
    __slots__ = ("cache",)


class Counted(pydantic.RootModel[int]):
    _reads: int = 0


def caught(function):
    try:
        function()
    except Exception as error:
        return error


AWKWARD = {
    "a dataclass's subclass with a slot": having(WithSlot("a"), extra=1),
    "a named tuple's subclass with an attribute": having(Labelled(1), label="a"),
    "a named tuple whose constructor changes it": Doubling(1),
    "a dataclass that is a deque": after(Queue("a"), lambda queue: queue.append(1)),
    "a dataclass that is a Decimal": decimal.Decimal.__new__(Amount, "1.5"),
    "a dataclass with a descriptor": Described(1),
    "a dataclass with a dunder attribute": having(Box(1), __version__=2),
    "a dataclass with a deleted field": after(Box(1), lambda box: delattr(box, "content")),
    "a frozen exception": FrozenError(1),
    "an exception with a slot": having(SlottedError(), code=1),
    "an OSError with a file name": FileNotFoundError(2, "gone", "a.txt"),
    "an OSError's subclass": GoneError(2, "gone"),
    "an ImportError with a name": ImportError("no", name="x"),
    "a JSONDecodeError": caught(lambda: json.loads("{")),
    "a UnicodeDecodeError": caught(lambda: b"\xff".decode()),
    "a model with a slot": after(Cached(), lambda model: object.__setattr__(model, "cache", 1)),
    "a root model with a private attribute": having(Counted(1), _reads=2),
    "a model that lacks a field": Order.model_construct(),
    "a Counter with an attribute": having(collections.Counter("a"), label="a"),
    "a masked array": numpy.ma.array([1], mask=[True]),
    "a struct_time": dt.date.min.timetuple(),
    "a secret": pydantic.SecretStr("a"),
    "a message with a tuple": Message("assistant", tool_calls=[ToolCall(id="1", name="a", args={"a": (1,)})]),
}
"""Saving one of these may raise instead."""

_FIELDS_IN_C = ("args", "errno", "filename", "name", "maxlen", "default_factory", "fold", "tzinfo", "flags")


def portrait(value):
    """All that can be seen of a value, without trusting its `==` or its `repr`."""
    cls = type(value)
    if isinstance(value, (type, enum.Enum)):
        return id(value)
    if isinstance(value, dict):
        content = [(portrait(key), portrait(item)) for key, item in value.items()]
    elif isinstance(value, (set, frozenset)):
        content = sorted(map(portrait, value), key=repr)
    elif isinstance(value, (list, tuple, collections.deque)):
        content = [*map(portrait, value)]
    elif isinstance(value, (Exception, decimal.Decimal)):
        content = str(value) if isinstance(value, Exception) else value.as_tuple()
    else:
        content = hex(value) if cls is int else repr(value)
    names = {name for name in _FIELDS_IN_C if not isinstance(value, (numpy.ndarray, numpy.generic))}
    if not cls.__module__.startswith(("pathlib", "ipaddress", "fractions")):  # Theirs are caches.
        names.update(
            getattr(value, "__dict__", ()), *(vars(base).get("__slots__", ()) for base in cls.__mro__)
        )
    names -= {"__dict__", "__weakref__", "__orig_class__", "_hash"}
    return (
        id(cls),
        content,
        {name: portrait(getattr(value, name)) for name in sorted(names) if hasattr(value, name)},
    )


def compare(saver, name):
    """What is wrong with the specimen that the thread of that name holds, if anything."""
    try:
        copy = saver.get({"configurable": {"thread_id": name}})["channel_values"]["value"]
    except JournalError as error:
        return str(error)
    return None if portrait(copy) == portrait((STORABLE | AWKWARD)[name]) else "It came back different."


def report(path):
    with SqliteSaver(path) as saver:
        print(
            json.dumps({info.id: compare(saver, info.id) for info in saver.find_threads(status="finished")})
        )
