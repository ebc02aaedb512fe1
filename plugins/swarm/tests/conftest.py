import os

import pytest


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("KORCH_") or name == "AGENTCORE_MODEL"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture
def scripted():
    """Makes an agent whose `think` gives what a function of the state gives, or a fixed update."""
    from agentcore_swarm import Agent, StateUpdate

    class Scripted(Agent):
        async def think(self, state):
            return self.script(state)

    def make(id, script=None, *, hitl_threshold=None, **update):
        agent = Scripted(id, role=id, hitl_threshold=hitl_threshold)
        agent.script = script or (lambda state: StateUpdate(**{"content": id, **update}))
        return agent

    return make
