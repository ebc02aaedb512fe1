"""A run in other hands than its caller's: a resumer's, a worker's, and Temporal's own controls."""

import asyncio
import uuid
from contextlib import asynccontextmanager

import pytest

from agentcore import OutputCheck, Registry, default_registry
from agentcore.errors import ResumeError, WorkerError
from agentcore.testing import MockModel
from agentcore_swarm import (
    Agent,
    ConfigurationError,
    Korch,
    Middleware,
    RunStatus,
    Settings,
    StateUpdate,
    Swarm,
)
from agentcore_temporal import TemporalRuntime, serve

OBJECTIVE = "Summarize durable agent execution"


class Judge(Middleware):
    def after_superstep(self, state):
        return StateUpdate(updates={"judged": True})


def route(config):
    return None


def look_up() -> str:
    return "Found."


OBJECTS = {
    "the middleware Judge": {"middleware": [Judge()]},
    "the middleware OutputCheck": {"middleware": [OutputCheck(str.upper)]},
    "the model_gateway MockModel": {"model_gateway": MockModel(lambda request: "Mine.")},
    "the model_gateway <lambda>": {"model_gateway": lambda name: MockModel()},
    "the router route": {"router": route},
    "for the role 'b'": {"router": {"b": MockModel()}},
}


@pytest.fixture
def shared(tmp_path):
    """One repository, and a model "say:X" that says X."""
    registry = Registry(default_registry)
    registry.models.add("say", lambda name: MockModel(name))
    with registry.checkpointers.build(f"sqlite:{tmp_path}/r.db") as saver:
        yield {"repository": saver, "registry": registry}


@pytest.fixture
def remote(shared, temporal_address):
    return {**shared, "runtime": TemporalRuntime(temporal_address, task_queue=uuid.uuid4().hex)}


def two_agents(first=Agent, **collaborators):
    swarm = Swarm(OBJECTIVE, name="korch", **collaborators).edges([("a", "b")])
    return swarm.add(first("a", role="a")).add(Agent("b", role="b"))


def pause_halfway(swarm, run_id="r"):
    swarm.on("superstep", lambda event: event.data["superstep"] or swarm.pause(run_id)).run(run_id=run_id)


@pytest.mark.parametrize("part", OBJECTS)
def test_a_resumer_needs_the_runs_objects(shared, part):
    pause_halfway(two_agents(**shared, **OBJECTS[part]))
    stranger = Korch(**shared, settings=Settings(model="say:Another."))
    paused = stranger.result("r")
    with pytest.raises(ConfigurationError, match=f"{part}.*--app app:swarm"):
        stranger.resume("r")
    assert stranger.result("r") == paused
    assert Korch(**shared, **OBJECTS[part]).resume("r").status is RunStatus.COMPLETED


def test_a_run_keeps_its_specs_unless_the_resumer_passes_a_model(shared):
    for run_id in "rs":
        pause_halfway(two_agents(**shared, model_gateway="say:Its own."), run_id)
    assert Korch(**shared, settings=Settings(model="say:Set.")).resume("r").final_answer == "Its own."
    assert Korch(**shared, model_gateway="say:Passed.").resume("s").final_answer == "Passed."


def test_a_subclass_runs_under_the_arguments_that_the_run_began_with(shared):
    class Teller(Agent):
        async def think(self, state):
            return StateUpdate(content=self.persona.goal)

    def swarm(goal):
        return Swarm(OBJECTIVE, **shared).add(Agent("a", role="a")).add(Teller("b", role="b", goal=goal))

    pause_halfway(swarm("First.").edges([("a", "b")]))
    assert swarm("Second.").resume("r").final_answer == "First."


async def test_a_worker_needs_the_callers_objects_and_uses_its_specs(shared, remote):
    async with serve(Korch(**remote, model_gateway="say:The worker's.")):
        with pytest.raises(ConfigurationError, match=r"the middleware Judge.*agentcore worker app:swarm"):
            await two_agents(**remote, middleware=[Judge()]).arun(run_id="r")
        with pytest.raises(ConfigurationError, match="the model_gateway MockModel"):
            await two_agents(**remote, model_gateway=MockModel()).arun()
        with pytest.raises(ConfigurationError, match="the tool 'look_up'"):
            await Korch(**remote, connectors=[look_up]).arun(OBJECTIVE)
        assert (await two_agents(**remote, model_gateway="say:Mine.").arun()).final_answer == "Mine."
    assert "the middleware Judge" in Korch(**remote).result("r").reason
    assert (await Korch(**shared, middleware=[Judge()]).aresume("r")).context == {"judged": True}


async def test_a_worker_needs_the_resumers_objects(shared, remote):
    pause_halfway(two_agents(**shared))
    async with serve(Korch(**remote)):
        with pytest.raises(ConfigurationError, match="the middleware Judge"):
            await Korch(**remote, middleware=[Judge()]).aresume("r")
        assert (await Korch(**remote, model_gateway="say:Passed.").aresume("r")).final_answer == "Passed."


async def test_a_name_that_no_worker_has_loaded_is_reported(remote):
    async with serve(Korch(**remote)):
        with pytest.raises(WorkerError, match=r"no graph 'sales'.*resume\('r'\)"):
            await Korch(**remote, name="sales").arun(OBJECTIVE, run_id="r")


async def test_a_run_tells_its_id_before_any_worker_has_come(remote):
    korch, started = Korch(**remote), asyncio.Queue()
    running = asyncio.ensure_future(korch.on("started", started.put).arun(OBJECTIVE))
    run_id = (await asyncio.wait_for(started.get(), 60)).run_id
    assert korch.result(run_id).status is RunStatus.RUNNING
    async with serve(korch):
        assert ((await running).run_id, started.qsize()) == (run_id, 0)


@asynccontextmanager
async def steered(remote, control):
    """A swarm with a worker. Its first agent's first turn uses one of Temporal's controls."""

    class Steering(Agent):
        async def think(self, state):
            if controls:
                await asyncio.to_thread(controls.pop(), "korch", state.run_id)
                if control == "cancel":
                    await asyncio.Event().wait()
            return StateUpdate(updates={"amount": 950})

    controls = [getattr(remote["runtime"], control)]
    swarm = two_agents(Steering, **remote, model_gateway=MockModel(lambda request: request.messages[-1].text))
    async with serve(swarm, grace=0):
        yield swarm


async def test_temporals_pause_shows_as_one_and_takes_an_edit(remote):
    async with steered(remote, "pause") as swarm:
        result = await swarm.arun(run_id="r")
        assert result.status is RunStatus.PAUSED and "its runtime" in result.reason and result.expires_at
        result = await swarm.aedit_resume("r", updates={"amount": 95}, trust_delta=-0.25)
    assert (result.status, result.trust_score) == (RunStatus.COMPLETED, 0.75)
    assert '{"amount": 95}' in result.final_answer


async def test_temporals_cancel_stops_a_run_which_can_go_on(remote):
    async with steered(remote, "cancel") as swarm:
        result = await swarm.arun(run_id="r")
        assert result.status is RunStatus.STOPPED and "runtime cancelled" in result.reason
        assert (await swarm.aresume("r")).status is RunStatus.COMPLETED


async def test_a_pause_just_before_the_agents_takes_no_edit_that_they_would_miss():
    swarm = two_agents()
    await swarm.graph.ainvoke({}, {"configurable": {"thread_id": "r"}}, interrupt_before=["agent"])
    with pytest.raises(ResumeError, match="would miss the edit"):
        await swarm.aedit_resume("r", updates={"amount": 95})
    assert (await swarm.aresume("r")).status is RunStatus.COMPLETED
