"""Which agents run in which superstep."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence


class Topology:
    """A team's agents and edges. Each list that it returns is in the order that the agents were added."""

    def __init__(self, agents: Iterable[str], edges: Iterable[Sequence[str]]) -> None:
        self._next: dict[str, set[str]] = {agent: set() for agent in agents}
        self._previous: dict[str, set[str]] = {agent: set() for agent in self._next}
        for source, target in edges:
            self._next[source].add(target)
            self._previous[target].add(source)

    def first(self) -> list[str]:
        """Return the agents that nothing leads to, and the first of each cycle that nothing leads into."""
        return self._foremost(self._next, one_of_a_cycle=True)

    def last(self) -> list[str]:
        """Return the agents that lead to no other."""
        return [agent for agent, targets in self._next.items() if targets <= {agent}]

    def before(self, agent: str) -> set[str]:
        """Return the agents with an edge to this one."""
        return self._previous[agent]

    def advance(
        self, ran: Iterable[str], waiting: Iterable[str], halted: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """Return who runs next and who waits. An agent waits for those upstream, so it hears them all."""
        woken = set(waiting)
        for agent in ran:
            woken |= self._next[agent]
        woken.difference_update(halted)
        active = self._foremost(woken, one_of_a_cycle=False)
        return active, [agent for agent in self._next if agent in woken and agent not in active]

    def _foremost(self, among: Collection[str], *, one_of_a_cycle: bool) -> list[str]:
        """Return those of these agents that have none of the others upstream.

        The agents of one cycle do not hold each other up. With `one_of_a_cycle`, only the first of them is
        chosen.
        """
        chosen: list[str] = []
        behind: set[str] = set()
        for agent in self._next:
            if agent in among and agent not in behind:
                upstream = _reach(agent, self._previous)
                downstream = _reach(agent, self._next)
                if not any(other in among for other in upstream - downstream):
                    chosen.append(agent)
                    behind |= downstream if one_of_a_cycle else downstream - upstream
        return chosen


def _reach(start: str, neighbours: dict[str, set[str]]) -> set[str]:
    """Return the agents that can be reached from `start`, itself included."""
    reached = {start}
    frontier = [start]
    while frontier:
        new = neighbours[frontier.pop()] - reached
        reached |= new
        frontier += new
    return reached
