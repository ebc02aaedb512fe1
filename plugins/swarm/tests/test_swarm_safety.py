"""No call runs late, twice or for someone else, whichever kind of agent makes it."""

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Annotated

import pytest

from agentcore import FromContext, ToolCall, tool
from agentcore.errors import ResumeError
from agentcore.testing import MockModel
from agentcore.types import Command, Reconciled
from agentcore_swarm import Agent, RunStatus, StateUpdate, Swarm

THREAD = {"configurable": {"thread_id": "r"}}


class Payer(Agent):
    async def think(self, state):
        return StateUpdate(content=await self.tool_invoker("pay", {}))


def clerk(request):
    last = request.messages[-1]
    return ToolCall(id="1", name="pay") if last.role == "user" else last.text


def team(pay, *kinds):
    swarm = Swarm("Refund order 17", model_gateway=MockModel(clerk), connectors=[pay])
    for number, kind in enumerate(kinds):
        swarm.add(kind(f"a{number}", role="payer", tools=("pay",)))
    return swarm


def approving(*approvals):
    return Command(resume={each.id: each.approved() for each in approvals})


@pytest.fixture
def wait(monkeypatch):
    """Lets hours pass for the turns."""
    hours = []
    monkeypatch.setattr(
        "agentcore_swarm._graph.expiry._now", lambda: datetime.now(timezone.utc) + timedelta(hours=sum(hours))
    )
    return hours.append


@pytest.mark.parametrize("kind", [Agent, Payer])
async def test_an_approval_that_reaches_the_graph_too_late_runs_nothing(kind, wait):
    paid = []
    swarm = team(tool(lambda: paid.append(1), name="pay", approve=True), kind, kind)
    first, _ = (await swarm.arun(run_id="r")).pending
    wait(25)
    await swarm.graph.ainvoke(approving(first), THREAD)
    result = swarm.result("r")
    assert (result.status, result.pending, paid) == (RunStatus.TIMED_OUT, (), [])
    assert (await swarm.graph.areplay(THREAD)).departure is None


async def test_each_pause_has_its_own_time_and_one_lifted_in_time_stays_lifted(wait):
    class Twice(Agent):
        async def think(self, state):
            await self.tool_invoker("pay", {})
            await self.tool_invoker("pay", {})
            if faults:
                raise faults.pop()
            return StateUpdate()

    paid, faults = [], [OSError("The disk is full.")]
    swarm = team(tool(lambda: paid.append(1), name="pay", approve=True), Twice)
    result = await swarm.arun(run_id="r")
    for _ in range(2):
        wait(23)
        result = await swarm.aresume("r", result.pending[0].approved())
    assert result.status is RunStatus.FAILED
    wait(100)
    assert ((await swarm.aresume("r")).status, paid) == (RunStatus.COMPLETED, [1, 1])
    assert (await swarm.graph.areplay(THREAD)).departure is None


@pytest.mark.parametrize("kind", [Agent, Payer])
async def test_an_approval_holds_for_its_customer(kind):
    @tool(approve=True)
    def pay(customer: Annotated[str, FromContext("customer")]) -> None:
        paid.append(customer)

    paid, swarm = [], team(pay, kind)
    await swarm.graph.ainvoke({}, THREAD, context={"customer": "ada"})
    command = approving(*swarm.result("r").pending)
    with pytest.raises(ResumeError, match="another 'customer'"):
        await swarm.graph.ainvoke(command, THREAD, context={"customer": "bob"})
    await swarm.graph.ainvoke(command, THREAD, context={"customer": "ada"})
    assert paid == ["ada"]


def test_an_action_happens_once_for_the_whole_team():
    paid = []
    pay = tool(lambda: paid.append(1), name="pay", once_per=lambda args: "order 17")
    assert (team(pay, Agent, Agent, Payer, Payer).run().status, paid) == (RunStatus.COMPLETED, [1])


@pytest.mark.parametrize("tries", [1, 3])
def test_a_subclass_cannot_retry_or_pass_over_a_lost_answer(tries):
    class Stubborn(Agent):
        async def think(self, state):
            for _ in range(tries):
                with suppress(TimeoutError):
                    return StateUpdate(content=await self.tool_invoker("pay", {}))
            return StateUpdate(content="It was not paid.")

    def pay() -> str:
        paid.append(1)
        raise TimeoutError

    paid, swarm = [], team(pay, Stubborn)
    assert (swarm.run(run_id="r").status, paid) == (RunStatus.FAILED, [1])
    [question] = swarm.resume("r").interrupts
    result = swarm.resume("r", {question.id: Reconciled(done=True, result="Paid.")})
    assert (result.final_answer, paid) == ("Paid.", [1])
    assert swarm.graph.replay(THREAD).departure is None


@pytest.mark.parametrize("kind", [Agent, Payer])
async def test_a_call_that_a_failing_sibling_cut_off_is_not_repeated(kind):
    class Failing(Agent):
        async def think(self, state):
            await began.wait()
            if faults:
                raise faults.pop()
            return StateUpdate()

    async def pay() -> str:
        paid.append(1)
        began.set()
        await asyncio.Event().wait()

    paid, began, faults = [], asyncio.Event(), [OSError("The disk is full.")]
    swarm = team(pay, kind, Failing)
    assert (await swarm.arun(run_id="r")).status is RunStatus.FAILED
    [question] = (await swarm.aresume("r")).interrupts
    result = await swarm.aresume("r", {question.id: Reconciled(done=True, result="Paid.")})
    assert (result.final_answer, paid) == ("Paid.", [1])
