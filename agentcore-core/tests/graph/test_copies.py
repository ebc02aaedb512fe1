import pytest

from agentcore.graph import START, StateGraph


@pytest.fixture
def graph():
    return StateGraph(dict).add_node("count", lambda state: {"count": 1}).add_edge(START, "count").compile()


def test_a_copy_has_a_checkpointer_that_its_original_lacks(graph, saver, thread):
    saved = graph.copy({"checkpointer": saver})
    saved.invoke({}, thread)
    assert (saved.get_state(thread).values, graph.checkpointer) == ({"count": 1}, None)


def test_a_misspelt_attribute_is_refused(graph):
    with pytest.raises(AttributeError, match="no attribute 'checkpointers'"):
        graph.copy({"checkpointers": "memory:"})
