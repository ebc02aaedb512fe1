"""A shop's agent on each kind of checkpointer, and the index of its threads."""

import pytest

from agentcore import Budget, ChatAgent, OutcomeUnknownError, Prices, ToolCall, ToolError, Usage, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.testing import MockModel
from agentcore.thread_index import ThreadIndex
from agentcore_postgres import PostgresSaver


def look_up(order: int) -> str:
    return f"Order {order} was delivered."


def track(order: int) -> str:
    raise ToolError("The carrier's service is down.")


def wire(order: int) -> str:
    raise OutcomeUnknownError("The bank hung up.")


@tool(approve=True)
def refund(order: int) -> str:
    return "Refunded."


def clerk(request):
    """Calls the tool that a message names, as in "/refund 17", and always with the same id."""
    last = request.messages[-1]
    if last.role != "user" or not last.text.startswith("/"):
        return ["Noted.", Usage(100, 20)]
    name, order = last.text[1:].split()
    if name == "fail":
        raise RuntimeError("The provider is down.")
    return [
        ToolCall(id="1", name=name, args={"order": int(order) if order.isdigit() else order}),
        Usage(100, 20),
    ]


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def saver(request, tmp_path):
    if request.param == "postgres":
        opened = PostgresSaver(request.getfixturevalue("postgres_url"))
    else:
        opened = SqliteSaver(tmp_path / "shop.db") if request.param == "sqlite" else InMemorySaver()
    with opened:
        yield opened


@pytest.fixture
def shop():
    """Makes the agent. Each of its model calls costs a cent."""

    def shop(saver, **settings):
        settings.setdefault("tools", [look_up, track, wire, refund])
        settings.setdefault("budget", Budget(prices=Prices(input=80, output=100)))
        return ChatAgent(MockModel(clerk), checkpointer=saver, **settings)

    return shop


@pytest.fixture
def index(saver):
    return ThreadIndex(saver)


@pytest.fixture
def found():
    """The names of the threads that a search finds."""
    return lambda index, text="", **filters: [
        each.thread.info.id for each in index.search(text, **filters).threads
    ]
