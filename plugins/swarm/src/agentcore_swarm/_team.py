"""The team that a `Swarm` declares."""

from __future__ import annotations

import json
from collections.abc import Iterable
from hashlib import sha256

from ._agent import Agent
from ._dependencies.process import member_of
from ._errors import ValidationError
from ._state import RunInput


class Team:
    """An objective, the agents that work on it, and the edges between them."""

    def __init__(self, objective: str) -> None:
        self.agents: dict[str, Agent] = {}
        self._objective = objective
        self._edges: list[list[str]] = []

    def add_agent(self, agent: Agent) -> None:
        """Add an agent, and refuse one whose id is taken."""
        if not isinstance(agent, Agent):
            raise ValidationError(f"add takes an Agent, such as Agent('lead', role='lead'), not {agent!r}.")
        if agent.id in self.agents:
            raise ValidationError(f"The swarm has an agent {agent.id!r} already. Give each an id of its own.")
        self.agents[agent.id] = agent

    def add_edges(self, edges: Iterable[tuple[str, str]]) -> None:
        """Add all of the edges, or none if one is malformed. Their agents may be added later."""
        pairs = list(edges) if isinstance(edges, Iterable) else [edges]
        for pair in pairs:
            if not isinstance(pair, (tuple, list)) or [type(end) for end in pair] != [str, str]:
                raise ValidationError(f"edges takes a list of pairs such as [('a', 'b')], and got {pair!r}.")
        # A new list, since a graph that was built earlier still holds the old one.
        self._edges = self._edges + [list(pair) for pair in pairs]

    def to_input(self) -> RunInput:
        """Return the team as a part of a run's input. Raise if it is empty, or an edge leads nowhere."""
        members = {id: member_of(agent) for id, agent in self.agents.items()}
        if not members:
            raise ValidationError("The swarm has no agents. Add one, or let Korch().run(...) plan a team.")
        unknown = [id for edge in self._edges for id in edge if id not in members]
        if unknown:
            raise ValidationError(
                f"An edge names the unknown agent {unknown[0]!r}. The agents are {', '.join(members)}."
            )
        return {"objective": self._objective, "team": members, "edges": self._edges}

    def graph_name(self) -> str:
        """Return a name that every process derives alike from the same team."""
        encoded = json.dumps(self.to_input(), default=repr).encode()
        return f"swarm-{sha256(encoded).hexdigest()[:12]}"
