"""The parts of a node's Runtime that come from its caller."""

import pytest

from agentcore.graph import START, StateGraph
from agentcore.runtime import Runtime, ServerInfo
from agentcore.store.memory import InMemoryStore


@pytest.mark.parametrize(
    ("configurable", "expected"),
    [({}, None), ({"assistant_id": "a1", "graph_id": "shop"}, ServerInfo("a1", "shop"))],
)
def test_server_info_is_what_the_config_says(configurable, expected):
    builder = StateGraph(dict).add_node("look", lambda state, runtime: {"info": runtime.server_info})
    graph = builder.add_edge(START, "look").compile()
    assert graph.invoke({}, {"configurable": configurable}) == {"info": expected}


def test_a_merge_takes_only_what_the_other_runtime_has():
    store = InMemoryStore()
    merged = Runtime(context="old", store=store).merge(Runtime(context="new"))
    assert (merged.context, merged.store) == ("new", store)
