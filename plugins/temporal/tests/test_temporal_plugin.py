"""Settings, errors and the README. The checkout's tests/workers has the tests with worker processes."""

import asyncio
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import agentcore
from agentcore.errors import WorkerError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, interrupt
from agentcore_temporal import TemporalRuntime, serve

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def graph(tmp_path):
    builder = StateGraph(dict, name="echo").add_node("echo", lambda state: state).add_edge(START, "echo")
    graph = builder.compile(f"sqlite:{tmp_path / 'db'}")
    with graph.checkpointer:
        yield graph


def test_the_readmes_examples_run(run_page, temporal_address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_address)
    run_page(Path(__file__).parent.parent / "README.md")


def test_a_spec_and_the_environment_say_where_to_run(monkeypatch):
    for name, value in {
        "TEMPORAL_ADDRESS": "a:1",
        "TEMPORAL_NAMESPACE": "n",
        "AGENTCORE_TASK_QUEUE": "q",
    }.items():
        monkeypatch.setenv(name, value)
    build = agentcore.Registry().runtimes.build
    assert repr(build("temporal:")) == "<TemporalRuntime a:1 n q>"
    assert repr(build("temporal:b:2", task_queue="r")) == "<TemporalRuntime b:2 n r>"


@pytest.mark.parametrize(
    "settings", [{"address": "me:secret@host:7233"}, {"heartbeat_timeout": 0}, {"max_history": 1}]
)
def test_a_wrong_setting_is_refused(settings):
    with pytest.raises(agentcore.SettingError) as raised:
        TemporalRuntime(**settings)
    assert "secret" not in str(raised.value)


def test_two_graphs_threads_never_share_a_workflow():
    runtime = TemporalRuntime(task_queue="q")
    assert runtime.workflow_id("shop", "eu/17") == "q/shop/eu/17" != runtime.workflow_id("shop/eu", "17")


def test_a_missing_server_says_how_to_start_one_and_stores_nothing(graph):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        remote = graph.with_runtime(f"temporal:127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(WorkerError, match="temporal server start-dev"):
            remote.invoke({}, THREAD)
    assert graph.checkpointer.get_thread("t") is None


def test_a_missing_namespace_is_named(graph, temporal_address):
    with pytest.raises(WorkerError, match="nowhere"):
        graph.with_runtime(TemporalRuntime(temporal_address, namespace="nowhere")).invoke({}, THREAD)


def test_a_workflow_that_temporal_lacks_is_explained(graph, temporal_address):
    runtime = TemporalRuntime(temporal_address)
    assert (runtime.is_running("echo", "never"), runtime.status("echo", "never")) == (False, None)
    assert "lost its workflow" in runtime.explain("echo", "never")
    with pytest.raises(TypeError, match="graph's name"):
        runtime.cancel(graph, "never")


def test_a_missing_package_says_how_to_install_it():
    with pytest.raises(agentcore.SpecError, match=r"pip install .*plugins/temporal"):
        agentcore.Registry(plugins=False).runtimes.build("temporal:")


async def test_a_run_waits_for_a_worker_and_says_so(graph, temporal_address, caplog, monkeypatch):
    monkeypatch.setattr("agentcore_temporal._runtime._PATIENCE_SECONDS", 0)
    runtime, thread = TemporalRuntime(temporal_address, task_queue="late"), "an odd\0name " * 100
    runtime.start(graph, {"word": "hi"}, {"configurable": {"thread_id": thread}})
    assert runtime.is_running("echo", thread)
    assert "agentcore worker" in caplog.text
    async with serve(graph, runtime=runtime):
        assert await graph.with_runtime(runtime).ainvoke({"word": "ho"}, THREAD) == {"word": "ho"}


async def test_a_worker_refuses_what_it_cannot_serve(graph):
    for targets, message in [
        ((), "at least one"),
        ((7,), "given a int"),
        ((graph, graph.with_config()), "Two graphs"),
    ]:
        with pytest.raises(agentcore.SettingError, match=message):
            async with serve(*targets):
                pass


@pytest.mark.processes
def test_listing_the_plugins_loads_no_sdk():
    code = "import agentcore, sys; agentcore.Registry().plugins(); assert 'temporalio' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_a_paused_thread_goes_on_after_a_caller_died_before_its_submit(tmp_path, temporal_address):
    class Dying(TemporalRuntime):
        def submit(self, job):
            """Temporal never hears of it."""

    builder = StateGraph(dict, name="asking").add_node("ask", lambda state: {"answer": interrupt("Go?")})
    runtime = TemporalRuntime(temporal_address, task_queue="dying")
    graph = builder.add_edge(START, "ask").compile(f"sqlite:{tmp_path / 'db'}", runtime=runtime)
    with graph.checkpointer:
        async with serve(graph):
            await graph.ainvoke({}, THREAD)
            while (await asyncio.to_thread(runtime.status, "asking", "t")).status != "paused":
                pass
            Dying(temporal_address, task_queue="dying").start(graph, Command(resume="yes"), THREAD)
            assert await graph.ainvoke(None, THREAD) == {"answer": "yes"}
