"""Graphs whose state has messages."""

import operator
from typing import Annotated, TypedDict

import pydantic
import pytest

from agentcore import Message
from agentcore.config import get_stream_writer
from agentcore.graph import START, MessagesState, StateGraph, add_messages
from agentcore.prebuilt import ToolNode, tools_condition
from agentcore.testing import MockModel
from agentcore.types import interrupt


class Order(MessagesState):
    topic: str
    agent_spent: dict


class PlainState(TypedDict):
    messages: Annotated[list, operator.add]


def graph_of(state, *nodes):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile(name="orders")


@pytest.fixture
def tool_graph(support):
    async def model(state):
        return {"messages": [await support.model.ainvoke(state["messages"], tools=support.tools)]}

    builder = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode(support.tools))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge(
        "tools", "model"
    )
    return builder.compile(name="orders")


async def test_a_graph_streams_and_a_page_rejoins_it(serve, support, open_page, tool_graph):
    server = await serve(tool_graph)
    page = await open_page(server)
    await page.send("pay 17")
    sending = page.send("think")
    await page.until("two")
    other = await open_page(server)
    loading = other.load()
    await other.until("two")
    support.released.set()
    paid = ["user: pay 17", "pay(17): Paid 17.", "assistant: Done: Paid 17."]
    assert (
        (await sending).lines == (await loading).lines == [*paid, "user: think", "assistant: One two three."]
    )
    assert "cannot_regenerate" in (await page.regenerate()).errors[0]


async def test_a_graphs_call_is_approved_by_one_who_may(serve, support, open_page, tool_graph):
    server = await serve(tool_graph)
    view = await (await open_page(server, user="guest")).send("refund 18")
    assert (view.lines[1], view.asked) == ('refund(18): {"status":"waiting-for-review"}', [])
    page = await open_page(server)
    await page.send("refund 17")
    assert (await page.answer([{"approved": True}])).lines[-1] == "assistant: Done: Refunded 17."
    assert support.effects == ["refund 17"]


async def test_a_message_waits_for_the_reviewer_and_says_so(serve, support, open_page, tool_graph, until):
    server = await serve(tool_graph, context_for=lambda user: {"user": user})
    page = await open_page(server, user="guest")
    await page.send("refund 18")
    assert "Your message is kept" in (await page.send("thanks")).errors[0]
    assert "Your message is kept" in (await page.regenerate()).errors[-1]
    [approval] = (await server.get("approvals", "reviewer")).json()["data"]
    assert (await server.decide(approval, "reviewer", approved=True)).is_success
    await until(lambda: support.heard[-1] == ("user", "thanks"))
    assert support.heard[-3:-1] == [("tool", "Refunded 18."), ("assistant", "Done: Refunded 18.")]


async def test_a_graph_asks_and_shows_its_state_and_only_the_text_that_it_keeps(serve, open_page, path):
    async def classify(state):
        get_stream_writer()({"step": "classify"})
        return {"topic": (await MockModel("late parcel").ainvoke("?")).text, "agent_spent": {"cost": 3}}

    def ask(state):
        return {
            "messages": [Message("system", "Hidden."), Message("assistant", f"Order {interrupt('Which?')}.")]
        }

    page = await open_page(await serve(graph_of(Order, classify, ask)))
    view = await page.send("Hi")
    assert (view.lines, view.custom) == (["user: Hi"], [{"step": "classify"}])
    view = await page.answer([17])
    assert view.lines == (await page.load()).lines == ["user: Hi", "assistant: Order 17."]
    if path == "/ag-ui":
        assert view.state == {"topic": "late parcel"}


async def test_a_graph_may_keep_plain_dicts(serve, open_page):
    async def reply(state):
        return {
            "messages": [{"role": "assistant", "content": (await MockModel("Hello there").ainvoke("?")).text}]
        }

    page = await open_page(await serve(graph_of(PlainState, reply)))
    await page.send("Hi")
    view = await page.send("Again")
    assert view.lines == ["user: Hi", "assistant: Hello there", "user: Again", "assistant: Hello there"]
    assert (await page.load()).lines == view.lines


async def test_a_graph_without_messages_is_refused(serve, open_page):
    class Sum(TypedDict):
        total: int

    def add(state):
        return {"total": 1}

    [error] = (await (await open_page(await serve(graph_of(Sum, add)))).send("Hi")).errors
    assert "cannot chat" in error


async def test_a_page_sees_only_the_keys_of_a_graphs_output(serve, open_page, path):
    class Shown(MessagesState):
        topic: str

    class State(pydantic.BaseModel):
        messages: Annotated[list, add_messages]
        topic: str = ""
        margin: float = 0

    def price(state):
        return {"messages": [Message("assistant", "Ten.")], "topic": "price", "margin": 0.75}

    graph = StateGraph(State, output_schema=Shown).add_node(price).add_edge(START, "price").compile()
    page = await open_page(await serve(graph))
    for view in (await page.send("Hi"), await page.load()):
        assert view.lines == ["user: Hi", "assistant: Ten."]
        assert "margin" not in str(view)
        assert path != "/ag-ui" or view.state == {"topic": "price"}


async def test_a_failed_graph_goes_on_from_its_failed_step(serve, open_page):
    steps = []

    def pay(state):
        steps.append("pay")
        return {"messages": [Message("assistant", "Paid.")]}

    def mail(state):
        steps.append("mail")
        if steps.count("mail") == 1:
            raise OSError("sk-secret")
        return {"messages": [Message("assistant", "Mailed.")]}

    page = await open_page(await serve(graph_of(MessagesState, pay, mail)))
    assert (await page.send("Hi")).errors == ["The agent failed. The server's log has the cause."]
    assert (await page.regenerate()).lines == ["user: Hi", "assistant: Paid.", "assistant: Mailed."]
    assert steps == ["pay", "mail", "mail"]
