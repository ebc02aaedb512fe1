"""A graph does on workers what it does in one process."""

import pytest

pytest.importorskip("langgraph", reason="The random graphs are those of the differential test.")

from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, StateGraph
from agentcore.types import Command, interrupt

from .likeness import compare
from .threads import ThreadRuntime


@pytest.mark.parametrize("stutters", [False, True])
def test_random_graphs_and_scripts(tmp_path, stutters):
    compared = 0
    for seed in range(30 * stutters, 30 * stutters + 30):
        with SqliteSaver(tmp_path / f"{seed}.db") as saver:
            runtime = ThreadRuntime(stutters=stutters)

            def dispatch(graph, saver=saver, runtime=runtime):
                graph.checkpointer = saver
                return runtime.serve(graph)

            compared += compare(seed, dispatch, shares_memory=True)
            runtime.join()
    assert compared > 60


def test_workers_go_back_to_a_subgraphs_checkpoint(tmp_path):
    paid = []
    child = StateGraph(dict).add_sequence(
        [
            ("pay", lambda state, runtime: runtime.effect("pay", lambda: paid.append(17))),
            ("ask", lambda state: {"answer": interrupt("Go on?")}),
        ]
    )
    builder = StateGraph(dict).add_node("child", child.add_edge(START, "pay").compile())
    thread = {"configurable": {"thread_id": "1"}}
    with SqliteSaver(tmp_path / "threads.db") as saver:
        runtime = ThreadRuntime()
        graph = runtime.serve(builder.add_edge(START, "child").compile(saver))
        graph.invoke({}, thread)
        asked = graph.get_state(thread, subgraphs=True).tasks[0].state.config
        graph.invoke(Command(resume="first"), thread)

        assert [question.value for question in graph.invoke(None, asked)["__interrupt__"]] == ["Go on?"]
        assert graph.invoke(Command(resume="second"), thread) == {"answer": "second"}
        runtime.join()
    assert paid == [17]


def test_workers_go_on_with_an_error_handler_that_has_taken_over(tmp_path):
    tries = []

    def pay(state):
        tries.append(17)
        raise ConnectionError("No route to the bank.")

    def ask(state, error):
        return {"answer": interrupt("Go on?"), "reason": str(error.error)}

    builder = StateGraph(dict).add_node(pay, error_handler=ask).add_edge(START, "pay")
    thread = {"configurable": {"thread_id": "1"}}
    with SqliteSaver(tmp_path / "threads.db") as saver:
        runtime = ThreadRuntime()
        graph = runtime.serve(builder.compile(saver))
        graph.invoke({}, thread)
        result = graph.invoke(Command(resume="yes"), thread)
        runtime.join()
    assert (result, tries) == ({"answer": "yes", "reason": "No route to the bank."}, [17])
