"""Trust, pauses, edits, cancels, approvals and crashes."""

import asyncio
import shutil
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from pathlib import Path

import pytest

from agentcore import ChatAgent, OutcomeUnknownError, ToolCall, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import ResumeError, ThreadBusyError
from agentcore.testing import MockModel
from agentcore.types import Command, Reconciled, interrupt
from agentcore_swarm import (
    Agent,
    ConfigurationError,
    Korch,
    Middleware,
    RunStatus,
    Settings,
    StateUpdate,
    Swarm,
    ValidationError,
)

THREAD = {"configurable": {"thread_id": "r"}}


def chain(*agents, **collaborators):
    swarm = Swarm("Refund order 17 to its customer", **collaborators)
    agents = [Agent(each, role=each) if isinstance(each, str) else each for each in agents]
    for agent in agents:
        swarm.add(agent)
    return swarm.edges([(a.id, b.id) for a, b in pairwise(agents)])


def ran(result):
    return [each.agent_id for each in result.contributions]


def after_first_superstep(swarm, control):
    return swarm.on("superstep", lambda event: event.data["superstep"] or control(event.run_id))


def clerk(request):
    last = request.messages[-1]
    return ToolCall(id="1", name="pay") if request.tools and last.role == "user" else f"Heard: {last.text}"


@pytest.fixture
def payments():
    return []


@pytest.fixture
def paying(payments):
    def make(*, approve=False, fault=None, **collaborators):
        @tool(approve=approve)
        def pay() -> str:
            payments.append(1)
            if fault:
                raise fault
            return "Paid."

        payer = Agent("payer", role="payer", tools=("pay",))
        return chain(payer, "lead", model_gateway=MockModel(clerk), connectors=[pay], **collaborators)

    return make


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def repository(request, tmp_path):
    if request.param == "memory":
        return InMemorySaver()
    return (
        request.getfixturevalue("postgres_url") if request.param == "postgres" else f"sqlite:{tmp_path}/r.db"
    )


def test_trust_is_summed_over_a_superstep_and_then_clamped(scripted):
    swarm = Swarm("Weigh the evidence", settings=Settings(hitl_threshold=0))
    swarm.add(scripted("up", trust_delta=0.5)).add(scripted("down", trust_delta=-0.75))
    assert swarm.run().trust_score == 0.75
    assert swarm.add(scripted("far-down", trust_delta=-5)).run().trust_score == 0
    assert chain(scripted("up", trust_delta=3)).run().trust_score == 1


def test_trust_at_the_threshold_goes_on(scripted):
    result = chain(scripted("a", trust_delta=-0.3), scripted("b", trust_delta=-0.2)).run()
    assert (result.status, result.trust_score) == (RunStatus.COMPLETED, 0.5)


def test_low_trust_pauses_and_a_resume_holds_until_it_falls_further(scripted):
    swarm = chain(scripted("a", trust_delta=-0.6), scripted("b"), scripted("c", trust_delta=-0.1))
    result = swarm.run(run_id="r")
    assert (result.status, ran(result), result.final_answer) == (RunStatus.PAUSED, ["a"], "")
    assert result.reason == "The trust score is 0.4, below the threshold of 0.5."
    assert timedelta(hours=23) < result.expires_at - datetime.now(timezone.utc) <= timedelta(hours=24)
    result = swarm.resume("r")
    assert (result.status, ran(result)) == (RunStatus.PAUSED, ["a", "b", "c"])
    assert swarm.resume("r").final_answer == "c"
    with pytest.raises(ResumeError, match=r"has ended \(completed\)"):
        swarm.resume("r")


def test_an_agents_threshold_holds_before_and_after_its_turn(scripted):
    careful = scripted("careful", hitl_threshold=0.9, trust_delta=-0.1)
    swarm = chain(scripted("a", trust_delta=-0.6), scripted("b"), careful)
    assert ran(swarm.run(run_id="r")) == ["a"]
    result = swarm.resume("r")
    assert (ran(result), result.reason) == (["a", "b"], "The trust score is 0.4, below the threshold of 0.9.")
    result = swarm.edit_resume("r", trust_delta=0.5)
    assert (result.status, result.trust_score) == (RunStatus.PAUSED, 0.8)


def test_an_edit_goes_through_the_reducers_and_shows_in_the_history(scripted):
    reader = scripted("b", lambda state: StateUpdate(content=f"{dict(state.context)} {state.trust_score}"))
    swarm = chain(scripted("a", trust_delta=-0.9, updates={"limit": 900, "kept": 1}), reader)
    swarm.run(run_id="r")
    with pytest.raises(ValidationError, match="not JSON"):
        swarm.edit_resume("r", updates={"limit": object()})
    result = swarm.edit_resume("r", updates={"limit": 50}, trust_delta=4)
    assert result.final_answer == "{'limit': 50, 'kept': 1} 1.0"
    states = [each.values for each in swarm.graph.get_state_history(THREAD)][::-1]
    at = next(index for index, state in enumerate(states) if state.get("edits"))
    assert states[at]["edits"] == [{"superstep": 1, "updates": {"limit": 50}, "trust_delta": 4}]
    assert [(s["context"]["limit"], s["trust_score"]) for s in states[at - 1 : at + 1]] == [
        (900, 0.1),
        (50, 1),
    ]
    assert swarm.graph.replay(THREAD).departure is None


def test_an_edit_counts_once_when_the_run_fails_right_after_it(scripted):
    class Flaky(Middleware):
        def before_superstep(self, state):
            if state.superstep and faults:
                raise faults.pop()

    faults = [OSError("The disk is full.")]
    swarm = chain(scripted("a", trust_delta=-0.9), scripted("b"), middleware=[Flaky()])
    swarm.run(run_id="r")
    result = swarm.edit_resume("r", trust_delta=0.5)
    assert result.status is RunStatus.FAILED and "The disk is full." in result.reason
    with pytest.raises(ResumeError, match="failed, not paused"):
        swarm.edit_resume("r", trust_delta=0.5)
    result = swarm.resume("r")
    assert (result.status, result.trust_score) == (RunStatus.COMPLETED, 0.6)


async def test_a_caller_that_leaves_stops_the_run_and_a_finished_turn_is_kept(scripted):
    class Stuck(Agent):
        async def think(self, state):
            await gate.wait()
            return StateUpdate(content="Free.")

    gate, turns = asyncio.Event(), []
    swarm = Swarm("Wait at the gate").add(Stuck("stuck", role="r"))
    swarm.add(scripted("quick", lambda state: turns.append(1) or StateUpdate()))
    running = asyncio.ensure_future(
        swarm.on("agent_finished", lambda event: running.cancel()).arun(run_id="r")
    )
    await asyncio.wait([running])
    assert swarm.result("r").status is RunStatus.STOPPED
    gate.set()
    assert ((await swarm.aresume("r")).final_answer, turns) == ("Free.", [1])


def test_another_object_pauses_and_resumes_a_run(repository):
    with Korch(repository=repository) as other, chain("a", "b", "c", repository=repository) as swarm:
        result = after_first_superstep(swarm, other.pause).run(run_id="r")
        assert (result.status, ran(result), result.reason) == (
            RunStatus.PAUSED,
            ["a"],
            "A pause was requested.",
        )
        assert other.pause("r") == result
        assert ran(other.resume("r")) == ["a", "b", "c"]
        assert swarm.result("r").status is RunStatus.COMPLETED


def test_another_object_cancels_a_run_and_no_listing_shows_the_request(repository):
    def cancel(run_id):
        seen.extend([other.cancel(run_id).status, *(each.id for each in saver.list_threads())])

    with Korch(repository=repository) as other, chain("a", "b", repository=repository) as swarm:
        seen, saver = [], other.graph.checkpointer
        result = after_first_superstep(swarm, cancel).run(run_id="r")
        assert (result.status, ran(result), seen) == (RunStatus.CANCELLED, ["a"], [RunStatus.RUNNING, "r"])
        assert other.cancel("r") == other.pause("r") == result
        saver.delete_thread("r")
        assert ran(chain("a", "b", repository=saver).run(run_id="r")) == ["a", "b"]


def test_a_resumed_run_is_running_before_it_has_finished_anything(scripted, repository):
    def look(state):
        seen.append((other.result("r").status, other.graph.checkpointer.get_thread("r").status))
        if len(seen) == 1:
            raise OSError("The disk is full.")
        return StateUpdate()

    seen = []
    with Korch(repository=repository) as other, chain(scripted("a", look), repository=repository) as swarm:
        assert swarm.run(run_id="r").status is RunStatus.FAILED
        assert ran(swarm.resume("r")) == ["a"]
        assert seen == [(RunStatus.RUNNING, "running")] * 2
        assert swarm.graph.replay(THREAD).departure is None


def test_a_running_run_cannot_be_resumed():
    def resume(run_id):
        with pytest.raises(ThreadBusyError) as refusal:
            swarm.resume(run_id)
        refusals.append(refusal)

    refusals, swarm = [], chain("a", "b")
    assert ran(after_first_superstep(swarm, resume).run()) == ["a", "b"] and refusals


def test_a_paused_run_is_cancelled_at_once_and_without_its_code(scripted):
    saver = InMemorySaver()
    chain(scripted("a", trust_delta=-1), scripted("b"), repository=saver).run(run_id="r")
    other = Korch(repository=saver)
    with pytest.raises(ConfigurationError, match="the Scripted that is its agent 'a'"):
        other.resume("r")
    assert other.result("r").status is RunStatus.PAUSED
    result = other.cancel("r")
    assert (result.status, result.interrupts, result.expires_at) == (RunStatus.CANCELLED, (), None)
    thread = saver.read_thread("r")
    assert (thread.status, thread.next, thread.interrupts) == ("finished", (), ())


@pytest.mark.parametrize("approve", [False, True])
def test_a_pause_times_out(paying, payments, approve):
    swarm = paying(approve=approve, settings=Settings(pause_timeout_seconds=1e-6))
    assert after_first_superstep(swarm, swarm.pause).run(run_id="r").status is RunStatus.TIMED_OUT
    assert swarm.result("r").reason == "Nobody resumed it before its pause expired."
    with pytest.raises(ResumeError, match="timed_out"):
        swarm.resume("r")
    assert (swarm.graph.get_state(THREAD).next, len(payments)) == ((), 0 if approve else 1)


async def test_an_answer_that_goes_straight_to_the_graph_is_checked(scripted):
    swarm = chain(scripted("a", trust_delta=-1), scripted("b"))
    await swarm.arun(run_id="r")
    for answer in ("yes", True, ["resume"], {"trust_delta": "more"}):
        with pytest.raises(ResumeError, match="still waits"):
            await swarm.aresume("r", answer)
        [question] = (await swarm.graph.ainvoke(Command(resume=answer), THREAD))["__interrupt__"]
        assert "still waits" in question.value["refused"]
        assert swarm.result("r").status == swarm.graph.checkpointer.get_thread("r").status == "paused"
    assert (await swarm.graph.ainvoke(Command(resume="cancel"), THREAD))["outcome"] == "cancelled"

    assert (await swarm.graph.areplay(THREAD)).departure is None

    late = {"configurable": {"thread_id": "late"}}
    await swarm.graph.ainvoke({"pause_timeout_seconds": 1e-6}, late)
    assert (await swarm.graph.ainvoke(Command(resume="resume"), late))["outcome"] == "timed_out"


def test_an_approval_pauses_the_run_and_a_second_click_pays_nothing(paying, payments):
    swarm = paying(approve=True)
    result = swarm.run(run_id="r")
    [approval] = result.pending
    assert (result.status, result.reason) == (RunStatus.PAUSED, "A call to pay waits for approval.")
    for lift in (swarm.resume, swarm.edit_resume):
        with pytest.raises(ResumeError, match="Answer that first"):
            lift("r")
    assert not payments
    assert "Paid." in swarm.resume("r", approval.approved(by="ada")).final_answer
    with pytest.raises(ResumeError):
        swarm.resume("r", approval.approved())
    assert payments == [1]


async def test_two_clicks_at_once_pay_once(paying, payments):
    swarm = paying(approve=True)
    [approval] = (await swarm.arun(run_id="r")).pending
    clicks = [swarm.aresume("r", approval.approved()) for _ in range(2)]
    outcomes = await asyncio.gather(*clicks, return_exceptions=True)
    winner, loser = sorted(outcomes, key=lambda each: isinstance(each, Exception))  # Either may come first.
    assert (winner.status, type(loser), payments) == (RunStatus.COMPLETED, ThreadBusyError, [1])


def test_a_cancel_withdraws_an_approval(paying, payments):
    swarm = paying(approve=True)
    [approval] = swarm.run(run_id="r").pending
    assert swarm.cancel("r").pending == ()
    with pytest.raises(ResumeError):
        asyncio.run(swarm.graph.ainvoke(Command(resume={approval.id: approval.approved()}), THREAD))
    assert not payments


def test_a_subclass_asks_and_its_tools_run_once(payments):
    class Asker(Agent):
        async def think(self, state):
            receipt = await self.tool_invoker("pay", {})
            return StateUpdate(content=f"{receipt} {interrupt('Which colour?')}")

    @tool(approve=True)
    def pay() -> str:
        payments.append(1)
        return "Paid."

    swarm = chain(Asker("a", role="r", tools=("pay",)), connectors=[pay])
    result = swarm.resume("r", swarm.run(run_id="r").pending[0].approved())
    assert result.reason == "An agent asks: Which colour?"
    assert swarm.resume("r", {result.interrupts[0].id: "Red."}).final_answer == "Paid. Red."
    assert payments == [1]


def test_a_call_with_an_unknown_outcome_pauses_the_run(paying, payments):
    swarm = paying(fault=OutcomeUnknownError("The bank hung up."))
    result = swarm.run(run_id="r")
    assert result.reason == "The call of payer to pay may or may not have taken effect."
    assert [call.name for call in result.contributions[0].unknown] == ["pay"]
    assert (swarm.resume("r").status, payments) == (RunStatus.COMPLETED, [1])


CRASHING = """
import os, sys
from agentcore import ToolCall
from agentcore.testing import MockModel
from agentcore_swarm import Agent, Swarm

def pay() -> str:
    print("paid", flush=True)
    return os._exit(9) if sys.argv[2] == "in the tool" else "Paid."

model = MockModel([ToolCall(id="1", name="pay"), lambda request: os._exit(9)])
swarm = Swarm("Refund order 17", model_gateway=model, connectors=[pay], repository=sys.argv[1])
swarm.add(Agent("payer", role="payer", tools=("pay",))).run(run_id="r")
"""


@pytest.mark.processes
@pytest.mark.parametrize("moment", ["in the tool", "after the tool"])
def test_a_resume_after_a_crash_repeats_no_payment(tmp_path, payments, moment):
    def pay() -> str:
        payments.append(1)
        return "Paid again."

    repository = f"sqlite:{tmp_path}/r.db"
    crashed = subprocess.run([sys.executable, "-c", CRASHING, repository, moment], capture_output=True)
    assert (crashed.returncode, crashed.stdout) == (9, b"paid\n")
    with Korch(repository=repository) as bare, pytest.raises(ConfigurationError, match="the tool 'pay'"):
        bare.resume("r")
    with Korch(repository=repository, model_gateway=MockModel(clerk), connectors=[pay]) as korch:
        assert korch.result("r").status is RunStatus.STOPPED
        result = korch.resume("r")
        if moment == "in the tool":
            assert result.status is RunStatus.PAUSED and "was cut off" in result.reason
            result = korch.resume("r", {result.interrupts[0].id: Reconciled(done=True, result="Paid.")})
    assert (result.final_answer, payments) == ("Heard: Paid.", [])


def test_another_kind_of_thread_is_left_alone():
    saver = InMemorySaver()
    ChatAgent(MockModel(), checkpointer=saver).chat("Hello", thread="t")
    with pytest.raises(ValidationError, match="not a swarm's run"):
        Korch(repository=saver).cancel("t")


def test_runs_that_were_stored_in_format_1_go_on(tmp_path):
    class Judge(Middleware):
        pass

    stored = shutil.copy(Path(__file__).with_name("fixtures") / "runs-1.db", tmp_path)
    with Korch(repository=f"sqlite:{stored}", middleware=[Judge()]) as korch:
        assert korch.graph.get_state(THREAD).values["swarm_format"] == 1
        paused = korch.result("r")
        assert (paused.reason, ran(paused)) == ("A pause was requested.", ["analyst"])
        with Korch(repository=f"sqlite:{stored}") as bare, pytest.raises(ConfigurationError, match="Judge"):
            bare.resume("r")
        result = korch.edit_resume("r", updates={"tone": "dry"})
        assert (result.status, ran(result)) == (RunStatus.COMPLETED, ["analyst", "lead"])
        assert korch.result("asked-to-cancel").status is RunStatus.CANCELLED


def test_a_run_in_a_newer_format_is_refused():
    swarm = chain("a")
    swarm.run(run_id="r")
    swarm.graph.update_state(THREAD, {"swarm_format": 2})
    with pytest.raises(ValidationError, match="Upgrade agentcore-swarm"):
        swarm.result("r")
