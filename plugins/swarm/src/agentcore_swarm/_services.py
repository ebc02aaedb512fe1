"""The two entry points: a team that an architect plans, and one that you declare."""

from __future__ import annotations

import json
from collections.abc import Iterable
from hashlib import sha256
from typing import TYPE_CHECKING

from agentcore import run_blocking

from ._agent import Agent
from ._equipment import member_of
from ._errors import ValidationError
from ._results import RunResult
from ._runs import Collaborators, Runs
from ._state import Opening

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Korch(Runs):
    """Plans a team for each objective, and runs it. With no settings, it is offline and in memory."""

    def run(self, objective: str, *, max_supersteps: int = 10, run_id: str | None = None) -> RunResult:
        """Classify the objective, plan a team, and run that until it ends, fails or pauses."""
        return run_blocking(self.arun(objective, max_supersteps=max_supersteps, run_id=run_id))

    async def arun(self, objective: str, *, max_supersteps: int = 10, run_id: str | None = None) -> RunResult:
        """`run` for asyncio."""
        return await self._start({"objective": objective, "max_supersteps": max_supersteps}, run_id)

    def _describe(self) -> tuple[str, Opening]:
        return "korch", {}


class Swarm(Runs):
    """A team that you build with `add` and `edges`. It takes the keywords of `Korch`."""

    def __init__(self, objective: str, **collaborators: Unpack[Collaborators]) -> None:
        super().__init__(**collaborators)
        self._objective = objective
        self._edges: list[list[str]] = []

    @property
    def size(self) -> int:
        """How many agents it has."""
        return len(self._equipment.agents)

    def add(self, agent: Agent) -> Self:
        """Add an agent, under an id that no other has."""
        if not isinstance(agent, Agent):
            raise ValidationError(f"add takes an Agent, such as Agent('lead', role='lead'), not {agent!r}.")
        if agent.id in self._equipment.agents:
            raise ValidationError(f"The swarm has an agent {agent.id!r} already. Give each an id of its own.")
        self._equipment.agents[agent.id] = agent
        self._graph = None
        return self

    def edges(self, edges: Iterable[tuple[str, str]]) -> Self:
        """Add edges `(from_id, to_id)`. An agent reads, and is woken by, those that lead to it."""
        pairs = [*edges] if isinstance(edges, Iterable) else [edges]
        for pair in pairs:
            if not (isinstance(pair, (tuple, list)) and [*map(type, pair)] == [str, str]):
                raise ValidationError(f"edges takes a list of pairs such as [('a', 'b')], and got {pair!r}.")
        self._edges = self._edges + [list(pair) for pair in pairs]
        self._graph = None
        return self

    def run(self, *, max_supersteps: int = 10, run_id: str | None = None) -> RunResult:
        """Run the team until it ends, fails or pauses."""
        return run_blocking(self.arun(max_supersteps=max_supersteps, run_id=run_id))

    async def arun(self, *, max_supersteps: int = 10, run_id: str | None = None) -> RunResult:
        """`run` for asyncio."""
        return await self._start({"max_supersteps": max_supersteps}, run_id)

    def _describe(self) -> tuple[str, Opening]:
        team = {id: member_of(agent) for id, agent in self._equipment.agents.items()}
        if not team:
            raise ValidationError("The swarm has no agents. Add one, or let Korch().run(...) plan a team.")
        if unknown := [id for edge in self._edges for id in edge if id not in team]:
            raise ValidationError(
                f"An edge names the unknown agent {unknown[0]!r}. The agents are {', '.join(team)}."
            )
        own: Opening = {"objective": self._objective, "team": team, "edges": self._edges}
        return f"swarm-{sha256(json.dumps(own, default=repr).encode()).hexdigest()[:12]}", own
