"""A graph does on workers what it does in one process."""

import pytest

pytest.importorskip("langgraph", reason="The random graphs are those of the differential test.")

from agentcore.checkpoint.sqlite import SqliteSaver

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
