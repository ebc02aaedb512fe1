"""What a caller was told outlasts a crash of the server."""

import pytest

from agentcore import ChatAgent, ToolCall, tool
from agentcore.errors import OutcomeUnknownError
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel
from agentcore_postgres import PostgresSaver, PostgresStore

THREAD = {"configurable": {"thread_id": "t"}}


@tool(approve=True)
def refund() -> str:
    """Refund the order."""
    raise AssertionError("It was rejected.")


def graph_of(url, node):
    return StateGraph(dict).add_node("node", node).add_edge(START, "node").compile(url)


def test_a_pause_and_its_rejection_are_kept(url, server):
    model = MockModel(
        lambda request: ToolCall(id="c", name="refund") if len(request.messages) == 1 else "Sorry."
    )
    agent = ChatAgent(model, tools=[refund], checkpointer=url)
    [call] = agent.chat("Refund me", thread="t").pending
    server.crash()
    assert [info.id for info in agent.graph.checkpointer.list_threads(status="paused")] == ["t"]

    agent.reject(call, "Fraud.")
    server.crash()
    assert not agent.pending("t")
    assert agent.history("t")[-1].text == "Sorry."


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_finished_run_is_kept(url, server, durability):
    graph = graph_of(url, lambda state: {"done": True})
    graph.invoke({}, THREAD, durability=durability)
    server.crash()
    assert graph.get_state(THREAD).values == {"done": True}
    assert graph.checkpointer.read_thread("t").status == "finished"


def test_an_edit_a_verdict_and_an_item_are_kept(url, server):
    def hang_up():
        raise OutcomeUnknownError("The bank hung up.")

    graph = graph_of(url, lambda state, runtime: runtime.effect("pay", hang_up))
    with pytest.raises(OutcomeUnknownError):
        graph.invoke({}, THREAD)
    graph.checkpointer.reconcile("t", "pay", done=True)
    server.crash()
    thread = graph.checkpointer.read_thread("t")
    assert (thread.status, thread.unknown_effects) == ("stopped", ())

    graph.update_state(THREAD, {"note": "gift"}, "node")
    server.crash()
    assert graph.get_state(THREAD).values == {"note": "gift"}

    store = PostgresStore(url)
    store.put(("users",), "ada", {"likes": "tea"})
    server.crash()
    assert store.get(("users",), "ada").value == {"likes": "tea"}


def test_a_run_waits_for_the_disk_once(url, sql):
    builder = StateGraph(dict).add_node("add", lambda state: {"n": state["n"] + 1}).add_edge(START, "add")
    builder.add_conditional_edges("add", lambda state: "add" if state["n"] < 10 else "__end__")
    graph = builder.compile(PostgresSaver(url))
    sql("""
        CREATE TABLE commits (id xid8 PRIMARY KEY, level text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN INSERT INTO commits VALUES (pg_current_xact_id(), current_setting('synchronous_commit'))
                ON CONFLICT DO NOTHING; RETURN NULL; END $$
    """)
    for table in ("agentcore_records", "agentcore_threads"):
        sql(f"""CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON {table} INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note()""")
    graph.invoke({"n": 0}, THREAD)
    *steps, last = sql("SELECT level FROM commits ORDER BY id")
    assert (set(steps), last) == ({"off"}, "on")
