"""Follows docs/recipes/several-machines.md, on PostgreSQL and Temporal and with a worker process."""

import re
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from agentcore import ToolCall, workers
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel, MockServer

PAGE = Path(__file__).parent.parent / "docs/recipes/several-machines.md"


@pytest.mark.processes
def test_the_recipe_runs(run_page, postgres_url, temporal_address, monkeypatch):
    text = PAGE.read_text(encoding="utf-8")
    Path("invoices.py").write_text(re.search(r'title="invoices.py"\n(.*?)^```', text, re.M | re.S)[1])
    arguments = re.search(r"^agentcore (worker .*)", text, re.M)[1].split()
    model = MockModel([ToolCall(id="1", name="refund", args={"order_id": 17}), "Order 17 has been refunded."])

    with ExitStack() as stack:
        environment = {
            "OPENAI_BASE_URL": stack.enter_context(MockServer(model)).url,
            "OPENAI_API_KEY": "any",
            "no_proxy": "*",
            "DATABASE_URL": postgres_url,
            "TEMPORAL_ADDRESS": temporal_address,
            "AGENTCORE_TASK_QUEUE": uuid.uuid4().hex,
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        worker = stack.enter_context(
            subprocess.Popen([Path(sys.executable).with_name("agentcore"), *arguments])
        )
        stack.callback(worker.kill)

        page = run_page(PAGE)

        with page.agent, page.graph.checkpointer as saver:
            assert {thread.id for thread in saver.list_threads(status="finished")} == {"ada", "january"}


def test_the_runtime_that_the_workers_module_shows_runs_a_graph(tmp_path):
    example = {}
    exec(re.search(r"```python\n(.*?)```", workers.__doc__, re.S)[1], example)
    builder = StateGraph(dict).add_node("double", lambda state: {"n": 2 * state["n"]})
    graph = builder.add_edge(START, "double").compile(f"sqlite:{tmp_path / 'runs.db'}")

    remote = graph.with_runtime(example["Background"](graph))

    assert remote.invoke({"n": 21}, {"configurable": {"thread_id": "1"}}) == {"n": 42}
