"""Which agents run in which superstep."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence


class Topology:
    """Every list that it gives is in the order in which the agents were added."""

    def __init__(self, agents: Iterable[str], edges: Iterable[Sequence[str]]) -> None:
        self._next: dict[str, set[str]] = {agent: set() for agent in agents}
        self._previous: dict[str, set[str]] = {agent: set() for agent in self._next}
        for source, target in edges:
            self._next[source].add(target)
            self._previous[target].add(source)

    def first(self) -> list[str]:
        """The agents that nothing leads to, and the first of each cycle that nothing leads into."""
        return self._foremost(self._next, one_of_a_cycle=True)

    def last(self) -> list[str]:
        """The agents that lead to no other."""
        return [agent for agent, targets in self._next.items() if targets <= {agent}]

    def before(self, agent: str) -> set[str]:
        """The agents with an edge to this one."""
        return self._previous[agent]

    def advance(
        self, ran: Iterable[str], waiting: Iterable[str], halted: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """Who runs next and who waits. An agent waits for those upstream, so that it hears them all."""
        woken = {*waiting, *(target for agent in ran for target in self._next[agent])}.difference(halted)
        active = self._foremost(woken, one_of_a_cycle=False)
        return active, [agent for agent in self._next if agent in woken.difference(active)]

    def _foremost(self, among: Collection[str], *, one_of_a_cycle: bool) -> list[str]:
        chosen: list[str] = []
        behind: set[str] = set()
        for agent in self._next:
            if agent in among and agent not in behind:
                above, below = _reach(agent, self._previous), _reach(agent, self._next)
                if not any(other in among for other in above - below):
                    chosen.append(agent)
                    behind |= below if one_of_a_cycle else below - above
        return chosen


def _reach(start: str, neighbours: dict[str, set[str]]) -> set[str]:
    reached, frontier = {start}, [start]
    while frontier:
        new = neighbours[frontier.pop()] - reached
        reached |= new
        frontier += new
    return reached
