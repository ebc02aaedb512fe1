"""Small records that a plugin keeps beside a thread."""

import pytest

from agentcore.errors import JournalError
from agentcore.graph import START, StateGraph

STOP = "shop/1/stop"


def run(saver, thread, node=lambda state: {"done": True}):
    graph = StateGraph(dict).add_node("work", node).add_edge(START, "work").compile(saver)
    return graph.invoke({}, {"configurable": {"thread_id": thread}})


def test_the_first_record_of_a_key_stays_until_it_is_deleted(saver):
    assert [saver.add_side_record("t", STOP, body) for body in (b"", b"second")] == [True, False]
    assert saver.get_side_record("t", STOP) == b""
    assert saver.get_side_record("t", "shop/1/go") is saver.get_side_record("u", STOP) is None

    saver.delete_side_record("t", STOP)
    saver.delete_side_record("t", STOP)
    assert saver.get_side_record("t", STOP) is None
    assert saver.add_side_record("t", STOP, b"third")


def test_it_is_written_while_a_run_holds_the_thread_and_no_listing_shows_it(saver):
    assert run(saver, "t", lambda state: {"added": saver.add_side_record("t", STOP, b"now")})["added"]
    assert saver.get_side_record("t", STOP) == b"now"
    assert [info.id for info in saver.list_threads()] == ["t"]


def test_a_thread_whose_id_looks_like_one_is_left_whole(saver):
    run(saver, f"{STOP}/t")
    before = saver.verify(f"{STOP}/t")

    assert saver.get_side_record("t", STOP) is None
    saver.delete_side_record("t", STOP)
    with pytest.raises(JournalError, match="Use another key"):
        saver.add_side_record("t", STOP, b"now")
    assert saver.verify(f"{STOP}/t") == before


@pytest.mark.parametrize("key", ["", "stop", "shop/stop", "shop/one/stop", "shop/1/stop/t"])
def test_a_key_needs_a_package_a_version_and_a_name(saver, key):
    with pytest.raises(ValueError, match="PACKAGE/VERSION/NAME"):
        saver.add_side_record("t", key, b"now")


def test_text_is_refused_as_a_body(saver):
    with pytest.raises(TypeError, match="Encode it"):
        saver.add_side_record("t", STOP, "now")
