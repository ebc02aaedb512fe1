"""Swarms on a real model."""

import os

import pytest

from agentcore import UnavailableError
from agentcore_local import LocalModel
from agentcore_swarm import Agent, Korch, RunStatus, Swarm

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
OBJECTIVE = "Name the capital of France."


@pytest.fixture
def local(tmp_path_factory, monkeypatch):
    own = tmp_path_factory.getbasetemp()  # The local adapter's tests convert the model to the same place.
    run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    monkeypatch.setenv("AGENTCORE_CACHE", str(run / "chat-model"))

    def local(max_tokens):
        model = LocalModel(REPOSITORY, threads=1, temperature=0, context_size=1024, max_tokens=max_tokens)
        try:
            model.load()
        except UnavailableError as error:
            if os.environ.get("CI") == "true":
                raise
            pytest.skip(str(error))
        return model

    return local


def test_a_declared_team_answers(local):
    swarm = Swarm(OBJECTIVE, model_gateway=local(24)).edges([("geographer", "lead")])
    result = swarm.add(Agent("geographer", role="geographer")).add(Agent("lead", role="lead")).run()
    assert (result.status, result.is_mock, result.supersteps) == (RunStatus.COMPLETED, False, 2)
    assert "Paris" in result.final_answer


def test_it_classifies_and_plans(local):
    planner = local(400)
    korch = Korch(model_gateway=local(16), router={"classifier": planner, "architect": planner})
    result = korch.run(OBJECTIVE, max_supersteps=1)  # The smallest team, which keeps the plan short.
    assert (result.status, result.is_mock, len(result.agents)) == (RunStatus.COMPLETED, False, 1)
    assert result.final_answer
