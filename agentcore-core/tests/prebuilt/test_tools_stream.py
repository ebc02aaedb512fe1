"""`stream_mode="tools"` follows each call of a tool."""

import asyncio
import threading

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool as langchain_tool

from agentcore import tool as own_tool
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.prebuilt import ToolNode, ToolRuntime
from agentcore.types import Command, interrupt

either_kind = pytest.mark.parametrize("tool", [own_tool, langchain_tool], ids=["own", "langchain"])


def graph_of(tool):
    node = ToolNode([tool], handle_tool_errors=True)
    return StateGraph(MessagesState).add_node(node).add_edge(START, "tools").compile()


def calling(*orders):
    calls = [{"name": "track", "args": {"order": order}, "id": f"call-{order}"} for order in orders]
    return {"messages": [AIMessage("", tool_calls=calls)]}


@either_kind
@pytest.mark.parametrize("is_async", [False, True])
def test_parallel_calls_each_get_their_own_deltas(tool, is_async):
    together = threading.Barrier(2, timeout=30)

    @tool
    def track(order: int, runtime: ToolRuntime) -> str:
        """Track an order."""
        together.wait()
        runtime.emit_output_delta(order)
        return "shipped"

    async def collect():
        return [chunk async for chunk in graph.astream(calling(1, 2), stream_mode="tools")]

    graph = graph_of(track)
    chunks = asyncio.run(collect()) if is_async else list(graph.stream(calling(1, 2), stream_mode="tools"))
    for order in (1, 2):
        started, delta, finished = (each for each in chunks if each["tool_call_id"] == f"call-{order}")
        assert (started["event"], started["tool_name"]) == ("tool-started", "track")
        assert started["input"] == {"order": order}
        assert (delta["event"], delta["delta"]) == ("tool-output-delta", order)
        assert finished["event"] == "tool-finished"
        assert getattr(finished["output"], "content", finished["output"]) == "shipped"
    assert graph.invoke(calling(1, 2))["messages"][-1].content == "shipped"


@either_kind
@pytest.mark.parametrize(("order", "rest"), [(0, [("tool-error", "No such order.")]), (1, [])])
def test_an_error_is_reported_and_a_pause_is_not(tool, order, rest):
    @tool
    def track(order: int) -> str:
        """Track an order."""
        if not order:
            raise LookupError("No such order.")
        return interrupt("Which carrier?")

    chunks = graph_of(track).stream(calling(order), stream_mode="tools")
    assert [(each["event"], each.get("message")) for each in chunks] == [("tool-started", None), *rest]


def test_a_tools_command_is_reported_as_one():
    @langchain_tool
    def track(order: int, runtime: ToolRuntime) -> Command:
        """Track an order."""
        return Command(update={"messages": [ToolMessage("shipped", tool_call_id=runtime.tool_call_id)]})

    _, finished = graph_of(track).stream(calling(1), stream_mode="tools")
    assert isinstance(finished["output"], Command)
    assert finished["output"].update["messages"][0].content == "shipped"


@pytest.mark.parametrize("config", [None, {"configurable": {"thread_id": "its own"}}])
@pytest.mark.parametrize("subgraphs", [False, True])
def test_an_inner_graphs_tools_show_only_with_subgraphs(config, subgraphs):
    @langchain_tool
    def track(order: int) -> str:
        """Track an order."""
        return "shipped"

    builder = StateGraph(MessagesState).add_node("outer", lambda state: graph_of(track).invoke(state, config))
    graph = builder.add_edge(START, "outer").compile()
    parts = graph.stream(calling(1), stream_mode="tools", subgraphs=subgraphs, version="v2")
    assert [part["data"]["event"] for part in parts] == ["tool-started", "tool-finished"] * subgraphs


def test_two_streams_each_hear_of_a_call_once():
    @langchain_tool
    def track(order: int) -> str:
        """Track an order."""
        return "shipped"

    inner = []

    def outer(state):
        inner.extend(graph_of(track).stream(state, stream_mode="tools"))

    graph = StateGraph(MessagesState).add_node(outer).add_edge(START, "outer").compile()
    chunks = [chunk for _, chunk in graph.stream(calling(1), stream_mode="tools", subgraphs=True)]
    assert chunks == inner
    assert [chunk["event"] for chunk in chunks] == ["tool-started", "tool-finished"]
