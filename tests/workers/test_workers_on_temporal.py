"""A real Temporal server, PostgreSQL, and two worker processes."""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer

from agentcore import ToolResult
from agentcore.errors import JobCancelledError, NodeTimeoutError, ResumeError, ThreadBusyError, WorkerError
from agentcore.types import Command, Reconciled, UnknownEffect
from agentcore_swarm import Korch, RunStatus
from agentcore_temporal import TemporalRuntime, ThreadWorkflow

from . import app
from .meeting import Folder, eventually

pytestmark = pytest.mark.processes
ROOT, HISTORY = Path(__file__).parents[2], Path(__file__).parent / "fixtures/history-v1.json"
SLOTS = 2


class Cluster:
    def __init__(self, address, journal):
        self.address, self.journal, self.workers = address, journal, {}
        self.runtime = self.runtime_with()
        self.agent = app.agent(journal, self.runtime)
        self.saver = self.agent.graph.checkpointer
        self._graphs = app.graphs(self.saver)

    def runtime_with(self, **settings):
        return TemporalRuntime(self.address, **{"task_queue": "tests", "heartbeat_timeout": 60, **settings})

    def graph(self, name, **settings):
        return self._graphs[name].with_runtime(self.runtime_with(**settings) if settings else self.runtime)

    def fill(self):
        command = [Path(sys.executable).with_name("agentcore"), "worker", "tests.workers.app:served"]
        command += [f"--address={self.address}", "--task-queue=tests", f"--concurrency={SLOTS}", "--grace=0"]
        options = {"cwd": ROOT, "env": {**os.environ, "JOURNAL": self.journal}, "stderr": subprocess.PIPE}
        started = [subprocess.Popen(command, text=True, **options) for _ in range(2 - len(self.workers))]
        self.workers.update((worker.pid, worker) for worker in started)
        for worker in started:
            assert any("Working on the task queue tests" in line for line in worker.stderr)

    def end(self, pid, number=signal.SIGKILL):
        worker = self.workers.pop(int(pid))
        worker.send_signal(number)
        worker.communicate()
        return worker.returncode

    def has_closed(self, graph, thread):
        return (
            self.histories(graph, thread)[-1]
            .events[-1]
            .HasField("workflow_execution_completed_event_attributes")
        )

    def histories(self, graph, thread):
        """Of each execution, oldest first."""

        async def fetch():
            client, run_id, found = await Client.connect(self.address), None, []
            while run_id != "":
                handle = client.get_workflow_handle(self.runtime.workflow_id(graph, thread), run_id=run_id)
                found.insert(0, await handle.fetch_history())
                run_id = (
                    found[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
                )
            return found

        return asyncio.run(fetch())


@pytest.fixture(scope="module")
def _cluster(temporal_address, postgres_server):
    import psycopg

    with psycopg.connect(postgres_server.url("postgres"), autocommit=True) as admin:
        admin.execute("CREATE DATABASE cluster")
    cluster = Cluster(temporal_address, postgres_server.url("cluster"))
    with cluster.agent:
        yield cluster
    for pid in [*cluster.workers]:
        cluster.end(pid)


@pytest.fixture
def cluster(_cluster):
    _cluster.fill()
    return _cluster


@pytest.fixture
def folder(tmp_path):
    yield (folder := Folder(tmp_path))
    folder.note("go")


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture
def thread(name):
    return {"configurable": {"thread_id": name}}


@pytest.fixture
def meanwhile():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def replay(history):
    asyncio.run(Replayer(workflows=[ThreadWorkflow]).replay_workflow(history))


def test_random_graphs_give_what_they_give_locally(cluster):
    pytest.importorskip("langgraph", reason="The comparison is that of the differential test.")
    from .likeness import compare

    compared = 0
    for seed in app.SEEDS:

        def dispatch(graph, seed=seed):
            graph.checkpointer, graph.name = cluster.saver, f"random_{seed}"
            return graph.with_runtime(cluster.runtime)

        cluster.saver.delete_thread("t")
        compared += compare(seed, dispatch, shares_memory=False)
    assert compared > 40


def test_a_steps_tasks_spread_over_the_workers(cluster, folder, thread):
    state = cluster.graph("branches").invoke({"count": 2 * SLOTS}, thread, context=str(folder.path))
    assert sorted(state["log"]) == sorted([*cluster.workers] * SLOTS)


def test_a_worker_killed_after_a_payment_loses_nothing_and_repeats_nothing(
    cluster, folder, thread, meanwhile
):
    graph = cluster.graph("payment", heartbeat_timeout=3)
    run = meanwhile(graph.invoke, {"hang": "after"}, thread, context=str(folder.path))
    cluster.end(*folder.wait_for("hung"))
    assert run.result()["log"] == ["quoted", "receipt"]
    assert len(folder.lines("payments")) == len(folder.lines("quotes")) == 1


def test_a_worker_killed_inside_a_payment_leaves_it_to_a_person(cluster, folder, thread, meanwhile):
    graph = cluster.graph("payment", heartbeat_timeout=3)
    run = meanwhile(graph.invoke, {"hang": "inside"}, thread, context=str(folder.path))
    cluster.end(*folder.wait_for("hung"))
    (question,) = run.result()["__interrupt__"]
    assert question.value == UnknownEffect("transfer", "pay", *folder.lines("payments"))
    state = graph.invoke(Command(resume=Reconciled(True, "found")), thread, context=str(folder.path))
    assert state["log"] == ["quoted", "found"]
    assert len(folder.lines("payments")) == 1


def test_a_worker_that_was_given_up_on_cannot_pay_when_it_wakes(cluster, folder, thread, name, meanwhile):
    graph = cluster.graph("payment", heartbeat_timeout=3)
    run = meanwhile(graph.invoke, {"hang": "before"}, thread, context=str(folder.path))
    (pid,) = folder.wait_for("hung")
    cluster.workers[int(pid)].send_signal(signal.SIGSTOP)
    try:
        assert run.result()["log"] == ["quoted", "receipt"]
        folder.note("go")
    finally:
        cluster.workers[int(pid)].send_signal(signal.SIGCONT)
    eventually(lambda: pid in folder.lines("left"))
    assert len(folder.lines("payments")) == 1
    assert cluster.saver.verify(name)


def test_a_pause_survives_a_restart_of_every_worker(cluster, thread, name):
    graph = cluster.graph("question")
    assert graph.invoke({"count": 0}, thread)["__interrupt__"][0].value == "Ship it?"
    first, second = cluster.workers
    assert (cluster.end(first), cluster.end(second, signal.SIGTERM)) == (-signal.SIGKILL, 0)
    cluster.fill()
    eventually(lambda: cluster.runtime.status("question", name).status == "paused")
    assert graph.invoke(Command(resume="yes"), thread) == {"count": 1, "log": ["yes"]}
    with pytest.raises(ResumeError, match="no open question"):
        graph.invoke(Command(resume="yes"), thread)


def test_temporals_own_command_answers_a_question(cluster, thread, name, temporal_program):
    graph = cluster.graph("question")
    cluster.runtime.start(graph, {"count": 0}, thread)
    eventually(lambda: cluster.runtime.status("question", name).status == "paused")
    command = [temporal_program, "workflow", "update", "execute", "--name=resume", '--input="by hand"']
    command += [
        f"--address={cluster.address}",
        f"--workflow-id={cluster.runtime.workflow_id('question', name)}",
    ]
    subprocess.run(command, check=True)
    eventually(lambda: cluster.saver.get_thread(name).status == "finished")
    assert graph.get_state(thread).values["log"] == ["by hand"]
    assert subprocess.run(command, capture_output=True).returncode


def test_a_thread_goes_on_after_its_workflow_has_tired_of_waiting(cluster, thread, name):
    graph = cluster.graph("question", pause_timeout=1)
    graph.invoke({"count": 0}, thread)
    eventually(lambda: cluster.has_closed("question", name))
    assert graph.invoke(Command(resume="late"), thread)["log"] == ["late"]


def test_a_state_of_five_megabytes_stays_out_of_the_history(cluster, thread, name):
    blob = random.Random(0).randbytes(2_500_000).hex()
    states = [*cluster.graph("large").stream({"blob": blob}, thread, stream_mode="values")]
    assert states[-1] == {"blob": f"{blob}!!!", "log": [5_000_000, 5_000_001, 5_000_002]}
    (history,) = cluster.histories("large", name)
    assert sum(event.ByteSize() for event in history.events) < 50_000


def test_a_long_run_continues_as_new_and_its_histories_replay(cluster, thread, name):
    assert cluster.graph("long", max_history=30).invoke({"count": 0, "until": 20}, thread)["count"] == 20
    eventually(lambda: cluster.has_closed("long", name))
    histories = cluster.histories("long", name)
    assert len(histories) >= 4
    for history in histories:
        replay(history)


def test_the_recorded_history_replays():
    replay(WorkflowHistory.from_json("recorded", json.loads(HISTORY.read_text())))


def test_the_graphs_policy_retries_and_temporal_does_not(cluster, folder, thread):
    graph = cluster.graph("retried")
    with pytest.raises(ConnectionError, match="out of reach") as raised:
        graph.invoke({"until": 5}, thread, context=str(folder.path))
    assert len(folder.lines("tries")) == 3
    assert "in flaky" in str(raised.value.__cause__)
    assert graph.invoke(None, thread, context=str(folder.path))["log"] == ["reached"]
    assert len(folder.lines("tries")) == 5


def test_a_nodes_timeout_holds(cluster, folder, thread):
    with pytest.raises(NodeTimeoutError) as raised:
        cluster.graph("limited").invoke({}, thread, context=str(folder.path))
    assert (raised.value.node, raised.value.run_timeout) == ("sleep", 0.2)


def test_cancel_reaches_a_running_node(cluster, folder, thread, name, meanwhile):
    run = meanwhile(cluster.graph("sleepy").invoke, {}, thread, context=str(folder.path))
    folder.wait_for("sleeping")
    status = cluster.runtime.status("sleepy", name)
    assert (status.status, status.nodes) == ("running", ["sleep"])
    cluster.runtime.cancel("sleepy", name)
    with pytest.raises(JobCancelledError):
        run.result()
    folder.wait_for("woken")
    assert cluster.saver.get_thread(name).status == "stopped"


async def test_cancelling_the_caller_cancels_the_node(cluster, folder, thread, name):
    run = asyncio.ensure_future(cluster.graph("sleepy").ainvoke({}, thread, context=str(folder.path)))
    await asyncio.to_thread(folder.wait_for, "sleeping")
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert cluster.saver.get_thread(name).status == "stopped"
    folder.wait_for("woken")


def test_pause_holds_a_run_between_steps(cluster, thread, name):
    graph = cluster.graph("long")
    cluster.runtime.start(graph, {"count": 0, "until": 10**6}, thread)
    with pytest.raises(ThreadBusyError, match="Workers are running"):
        graph.invoke({"count": 0, "until": 1}, thread)
    cluster.runtime.pause("long", name)
    eventually(
        lambda: cluster.saver.get_thread(name).status == "paused" and not cluster.saver.is_locked(name)
    )
    reached = graph.get_state(thread).values["count"]
    assert graph.invoke(Command(update={"until": reached + 2}), thread)["count"] == reached + 2


def test_a_chunk_arrives_while_its_node_runs(cluster, folder, thread):
    chunks = cluster.graph("narrated").stream(
        {}, thread, context=str(folder.path), stream_mode=["custom", "updates"]
    )
    assert next(chunks) == ("custom", "halfway")
    folder.note("heard")
    assert [*chunks] == [("updates", {"narrate": {"log": ["told"]}})]


def test_an_agent_asks_for_approval_and_pays_once(cluster, folder, name):
    agent, options = cluster.agent, {"thread": name, "context": str(folder.path)}
    (waiting,) = agent.chat("refund", **options).pending
    *events, reply = agent.stream(waiting.approved(), **options)
    assert reply.text == "Done: refunded"
    assert events[:3] == [ToolResult(call_id="1", name="refund", text="refunded"), "Done: ", "refunded"]
    with pytest.raises(ResumeError):
        agent.approve(waiting, **options)
    assert int(*folder.lines("payments")) in cluster.workers


def test_a_swarm_pauses_for_a_person_and_takes_an_edit_from_another_caller(cluster, name):
    steps = []
    swarm = app.swarm(cluster.saver, cluster.runtime).on("superstep", lambda event: steps.append(event.data))
    paused = swarm.run(run_id=name)
    assert (paused.status, [step["trust_score"] for step in steps]) == (RunStatus.PAUSED, [0.4])
    assert int(paused.contributions[0].content) in cluster.workers
    stranger = Korch(repository=cluster.saver, runtime=cluster.runtime)
    result = stranger.edit_resume(name, updates={"amount": 95}, trust_delta=0.5)
    assert (result.status, result.context, result.trust_score) == (RunStatus.COMPLETED, {"amount": 95}, 0.9)


def test_a_graph_that_the_workers_lack_is_named(cluster, thread, name):
    graph = cluster.graph("question")
    graph.name = "stranger"
    with pytest.raises(WorkerError, match="has no graph 'stranger', only 'clerk'"):
        graph.invoke({"count": 0}, thread)
    assert cluster.saver.get_thread(name).status == "stopped"


def test_workers_on_another_database_are_suspected(cluster, thread, tmp_path):
    graph = app.graphs(f"sqlite:{tmp_path / 'other.db'}")["question"].with_runtime(cluster.runtime)
    with pytest.raises(WorkerError, match="same database"):
        graph.invoke({"count": 0}, thread)
