"""`add_join`: a deferred node, and rules for the keys that its branches share.

Branches write to the one state, step by step. A strategy that adds up is applied to each write as it
commits. One that chooses needs all of the branches' values, so those are also listed in a hidden key, which
the join reads and clears.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from agentcore._journal.log.entries import Outcome
from agentcore._runtime.blueprint import Key, Node
from agentcore._runtime.tasks.scope import running_task
from agentcore._types.controls import Overwrite
from agentcore._types.suggestions import suggest
from agentcore.constants import START
from agentcore.errors import InvalidUpdateError
from agentcore.graph._specs import FANOUT, JOIN, GraphSpec


def _merge_messages(left: Any, right: Any) -> Any:
    from agentcore.graph.message import add_messages

    return add_messages(left, right)


_ADDING: Mapping[str, Callable[[Any, Any], Any]] = {
    "sum_int64": operator.add,
    "max_int64": max,
    "min_int64": min,
    "logical_or": lambda left, right: bool(left or right),
    "logical_and": lambda left, right: bool(left and right),
    "concat_sequence": lambda left, right: [*left, *right],
    "merge_messages": _merge_messages,
}
_CHOOSING = ("require_equal", "require_single_writer", "first_writer_wins", "last_writer_wins")
_CHOICES_PREFIX = "__branches__:"
"""With a join's name, the hidden key that lists `[key, branch, value]` for each write to choose among."""


def check_strategies(merge: Mapping[str, str]) -> None:
    """Raise ValueError for a strategy that does not exist."""
    for key, strategy in merge.items():
        if strategy not in _ADDING and strategy not in _CHOOSING:
            raise ValueError(
                f"{strategy!r} is no way to merge {key!r}. {suggest(strategy, (*_CHOOSING, *_ADDING))}"
            )


class _JoinBranch(NamedTuple):
    """One of the parallel paths that lead to a join."""

    join: str
    first_node: str


class Joins:
    """Finds the nodes between each join and its fan-out, and gives each its part in the merge."""

    def __init__(self, graph: GraphSpec) -> None:
        self._graph = graph
        joins = [name for name, spec in graph.nodes.items() if spec.kind == JOIN]
        self._sources = _sources_by_node(graph) if joins else {}
        self._order = {name: index for index, name in enumerate(graph.nodes)}
        self._tiers: dict[str, int] = {}
        """How long each join is deferred. Inner joins have lower tiers, so the kernel releases them first."""
        self._fanouts: dict[str, set[str]] = {}
        self._branches: dict[str, _JoinBranch] = {}
        """The branch of each node that is in one."""
        for join in joins:
            self._explore(join)
        self.last_tier = max(self._tiers.values(), default=0)
        self.hidden_keys = [Key(_CHOICES_PREFIX + join, operator.add, list) for join in joins]

    def _explore(self, join: str) -> set[str]:
        """Walk back from a join, and return the fan-outs where its branches start."""
        if join in self._fanouts:
            return self._fanouts[join]
        nodes = self._graph.nodes
        fanouts = self._fanouts.setdefault(join, set())
        self._tiers[join] = 1
        before: dict[str, list[str]] = {}
        waiting = list(self._sources.get(join, ()))
        while waiting:
            name = waiting.pop()
            if name == START or nodes[name].kind == FANOUT:
                fanouts.add(name)
            elif name != join and name not in before:
                before[name] = self._sources.get(name, [])
                if nodes[name].kind == JOIN:  # An inner one. The branch goes on above its fan-out.
                    before[name] = [
                        source for fanout in self._explore(name) for source in self._sources.get(fanout, ())
                    ]
                    self._tiers[join] = max(self._tiers[join], self._tiers[name] + 1)
                waiting += before[name]
        for name, first in _first_nodes(before).items():
            self._branches.setdefault(name, _JoinBranch(join, first))
        return fanouts

    def fit(self, node: Node) -> Node:
        """The node with its part in a join, if it has one. An inner join is also in an outer one's branch."""
        if node.name in self._tiers:
            node = self._as_join(node)
        if node.name in self._branches:
            node = self._in_branch(node, self._branches[node.name])
        return node

    def _in_branch(self, node: Node, branch: _JoinBranch) -> Node:
        """The node, changed to add its writes up, and to list those among which the join must choose."""
        strategies = self._graph.nodes[branch.join].merge
        layout = self._graph.layout
        choices_key = _CHOICES_PREFIX + branch.join

        def merge(key: str, current: Any, update: Any) -> Any:
            add = _ADDING.get(strategies.get(key, ""))
            return add(current, update) if add else update

        def needs_choice(key: str) -> bool:
            if strategies.get(key) in _ADDING:
                return False
            if key in layout.keys:
                return layout.keys[key].reducer is None
            return layout.is_open and not key.startswith(_CHOICES_PREFIX)

        def list_choices(result: Any) -> Outcome:
            outcome = node.interpret(result)
            choices = [[key, branch.first_node, value] for key, value in outcome.writes if needs_choice(key)]
            if not choices:
                return outcome
            return outcome._replace(writes=[*outcome.writes, (choices_key, choices)])

        return _around(node, lambda input: list_choices)._replace(merge=merge)

    def _as_join(self, node: Node) -> Node:
        """The node, changed to choose among its branches' writes, and to see and write what it chose."""
        strategies = self._graph.nodes[node.name].merge
        choices_key = _CHOICES_PREFIX + node.name
        order = self._order

        def position_of(choice: list[Any]) -> int:
            _, branch, _ = choice
            return order[branch]

        def choose(input: Any) -> Callable[[Any], Outcome]:
            run = running_task("A join").run
            choices = run.machine.read(run.graph._blueprint.stored_view, False)[choices_key]
            by_key: dict[str, dict[str, Any]] = {}
            for key, branch, value in sorted(choices, key=position_of):
                by_key.setdefault(key, {})[branch] = value
            chosen = {key: _choose(node.name, key, strategies.get(key), each) for key, each in by_key.items()}
            view = input if isinstance(input, dict) else getattr(input, "__dict__", {})
            view.update((key, value) for key, value in chosen.items() if key in view)

            def amend(result: Any) -> Outcome:
                outcome = node.interpret(result)
                own = {key for key, _ in outcome.writes}
                kept = [(key, value) for key, value in chosen.items() if key not in own]
                return outcome._replace(writes=[*kept, *outcome.writes, (choices_key, Overwrite([]))])

            return amend

        return _around(node, choose)._replace(deferral=self._tiers[node.name])


def _first_nodes(before: Mapping[str, list[str]]) -> dict[str, str]:
    """For each node, the one that its branch starts with. `before` has the nodes that lead to each."""
    firsts: dict[str, str] = {}
    settled: dict[str, str] = {}  # Where no loop is on the way, the answer holds for all of the walk.
    for name in before:
        first = name
        passed = {name}
        meets_loop = False
        while first not in settled:
            sources = [source for source in before[first] if source in before]
            if sources and sources[0] in passed:
                meets_loop = True
            earlier = [source for source in sources if source not in passed]
            if not earlier:
                break
            first = earlier[0]
            passed.add(first)
        firsts[name] = settled.get(first, first)
        if not meets_loop:
            settled.update(dict.fromkeys(passed, firsts[name]))
    return firsts


def _choose(join: str, key: str, strategy: str | None, by_branch: dict[str, Any]) -> Any:
    """The value that a key keeps, of those that the branches wrote. Raises InvalidUpdateError."""
    first, *others = by_branch.values()
    if not others or strategy == "first_writer_wins":
        return first
    if strategy == "last_writer_wins":
        return others[-1]
    if strategy == "require_single_writer" or any(other != first for other in others):
        raise InvalidUpdateError(
            f"At the join {join!r}, the branches {' and '.join(map(repr, by_branch))} each wrote {key!r}, "
            f"against {strategy or 'require_equal'}. Say how they combine, as in "
            f"add_join({join!r}, merge={{{key!r}: 'last_writer_wins'}})."
        )
    return first


def _around(node: Node, before: Callable[[Any], Callable[[Any], Outcome]]) -> Node:
    """The node with its action wrapped: `before` sees the input, and gives what amends the result."""
    call = node.action
    assert call is not None and call.coroutine_function is not None
    start = call.coroutine_function

    def function(input: Any, *arguments: Any, **keywords: Any) -> Outcome:
        amend = before(input)
        return amend(call.function(input, *arguments, **keywords))

    async def coroutine_function(input: Any, *arguments: Any, **keywords: Any) -> Outcome:
        amend = before(input)
        return amend(await start(input, *arguments, **keywords))

    return node._replace(action=call._replace(function=function, coroutine_function=coroutine_function))


def _sources_by_node(graph: GraphSpec) -> dict[str, list[str]]:
    """For each node, those that are declared to lead to it, by an edge, a Command or a router."""
    edges = list(graph.edges)
    for waited_for, target in graph.waiting_edges:
        edges += ((source, target) for source in waited_for)
    for name, spec in graph.nodes.items():
        edges += ((name, end) for end in spec.ends)
    for name, routers in graph.branches.items():
        edges += ((name, end) for router in routers.values() for end in (router.ends or {}).values())
    sources: dict[str, list[str]] = {}
    for source, target in sorted(edges):
        sources.setdefault(target, []).append(source)
    return sources
