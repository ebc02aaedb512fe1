"""`add_join`: a deferred node, and rules for the keys that its branches share.

Branches write to the one state, step by step. A strategy that adds up is applied to each write as it
commits. One that chooses needs all of the branches' values, so those are also listed in a hidden key, which
the join reads and clears.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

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


def check_strategies(merge: Mapping[str, str]) -> None:
    for key, strategy in merge.items():
        if strategy not in _ADDING and strategy not in _CHOOSING:
            raise ValueError(
                f"{strategy!r} is no way to merge {key!r}. {suggest(strategy, (*_CHOOSING, *_ADDING))}"
            )


class Joins:
    """Finds the nodes between each join and its fan-out."""

    def __init__(self, graph: GraphSpec) -> None:
        self._graph = graph
        joins = [name for name, spec in graph.nodes.items() if spec.kind == JOIN]
        self._sources = _sources_by_node(graph) if joins else {}
        self._order = {name: index for index, name in enumerate(graph.nodes)}
        self._tiers: dict[str, int] = {}
        """Inner joins have lower tiers, so the kernel releases them first."""
        self._fanouts: dict[str, set[str]] = {}
        self._places: dict[str, tuple[str, str]] = {}
        """For a node in a branch: the join, and the node that the branch starts with."""
        for join in joins:
            self._explore(join)
        self.last_tier = max(self._tiers.values(), default=0)
        self.hidden_keys = [Key(_ledger_of(join), operator.add, list) for join in joins]

    def _explore(self, join: str) -> set[str]:
        """Walk back from a join, and return the fan-outs where its branches start."""
        if join in self._fanouts:
            return self._fanouts[join]
        nodes, fanouts = self._graph.nodes, self._fanouts.setdefault(join, set())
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
                        s for fanout in self._explore(name) for s in self._sources.get(fanout, ())
                    ]
                    self._tiers[join] = max(self._tiers[join], self._tiers[name] + 1)
                waiting += before[name]
        for name, first in _first_nodes(before).items():
            self._places.setdefault(name, (join, first))
        return fanouts

    def fit(self, node: Node) -> Node:
        """The node with its part in a join, if it has one."""
        if node.name in self._tiers:
            node = self._as_join(node)
        return self._as_branch(node, *self._places[node.name]) if node.name in self._places else node

    def _as_branch(self, node: Node, join: str, branch: str) -> Node:
        strategies, keys = self._graph.nodes[join].merge, self._graph.layout.keys
        is_open, ledger = self._graph.layout.is_open, _ledger_of(join)

        def merge(key: str, current: Any, update: Any) -> Any:
            add = _ADDING.get(strategies.get(key, ""))
            return add(current, update) if add else update

        def needs_choice(key: str) -> bool:
            is_plain = (
                keys[key].reducer is None if key in keys else is_open and not key.startswith(_ledger_of(""))
            )
            return is_plain and strategies.get(key) not in _ADDING

        def list_choices(result: Any) -> Outcome:
            outcome = node.interpret(result)
            choices = [[key, branch, value] for key, value in outcome.writes if needs_choice(key)]
            return Outcome([*outcome.writes, (ledger, choices)], *outcome[1:]) if choices else outcome

        return _around(node, lambda input: list_choices)._replace(merge=merge)

    def _as_join(self, node: Node) -> Node:
        strategies, ledger = self._graph.nodes[node.name].merge, _ledger_of(node.name)
        order = self._order

        def choosing(input: Any) -> Callable[[Any], Outcome]:
            run, by_key = running_task("A join").run, dict[str, dict[str, Any]]()
            choices = run.machine.read(run.graph._blueprint.stored_view, False)[ledger]
            for key, branch, value in sorted(choices, key=lambda choice: order[choice[1]]):
                by_key.setdefault(key, {})[branch] = value
            chosen = {key: _choose(node.name, key, strategies.get(key), each) for key, each in by_key.items()}
            view = input if isinstance(input, dict) else getattr(input, "__dict__", {})
            view.update((key, value) for key, value in chosen.items() if key in view)

            def amend(result: Any) -> Outcome:
                outcome = node.interpret(result)
                own = {key for key, _ in outcome.writes}
                kept = [(key, value) for key, value in chosen.items() if key not in own]
                return outcome._replace(writes=[*kept, *outcome.writes, (ledger, Overwrite([]))])

            return amend

        return _around(node, choosing)._replace(deferral=self._tiers[node.name])


def _first_nodes(before: Mapping[str, list[str]]) -> dict[str, str]:
    """For each node, the one that its branch starts with."""
    firsts: dict[str, str] = {}
    settled: dict[str, str] = {}  # Where no loop is on the way, the answer holds for all of the walk.
    for name in before:
        first, passed, meets_loop = name, {name}, False
        while first not in settled:
            sources = [source for source in before[first] if source in before]
            meets_loop |= bool(sources) and sources[0] in passed
            if not (earlier := [source for source in sources if source not in passed]):
                break
            passed.add(first := earlier[0])
        firsts[name] = settled.get(first, first)
        if not meets_loop:
            settled.update(dict.fromkeys(passed, firsts[name]))
    return firsts


def _choose(join: str, key: str, strategy: str | None, by_branch: dict[str, Any]) -> Any:
    first, *others = by_branch.values()
    if strategy == "last_writer_wins":
        return [first, *others][-1]
    if strategy != "first_writer_wins" and any(
        strategy == "require_single_writer" or other != first for other in others
    ):
        raise InvalidUpdateError(
            f"At the join {join!r}, the branches {' and '.join(map(repr, by_branch))} each wrote {key!r}, "
            f"against {strategy or 'require_equal'}. Say how they combine, as in "
            f"add_join({join!r}, merge={{{key!r}: 'last_writer_wins'}})."
        )
    return first


def _around(node: Node, before: Callable[[Any], Callable[[Any], Any]]) -> Node:
    """`before` sees the node's input first, and gives a function that amends its result."""
    call = node.action
    assert call is not None and call.coroutine_function is not None
    start = call.coroutine_function

    def function(input: Any, *arguments: Any, **keywords: Any) -> Any:
        return before(input)(call.function(input, *arguments, **keywords))

    async def coroutine_function(input: Any, *arguments: Any, **keywords: Any) -> Any:
        return before(input)(await start(input, *arguments, **keywords))

    return node._replace(action=call._replace(function=function, coroutine_function=coroutine_function))


def _ledger_of(join: str) -> str:
    return f"__branches__:{join}"


def _sources_by_node(graph: GraphSpec) -> dict[str, list[str]]:
    edges = [
        *graph.edges,
        *((source, target) for sources, target in graph.waiting_edges for source in sources),
    ]
    edges += ((name, end) for name, spec in graph.nodes.items() for end in spec.ends)
    for name, routers in graph.branches.items():
        edges += ((name, end) for router in routers.values() for end in (router.ends or {}).values())
    sources: dict[str, list[str]] = {}
    for source, target in sorted(edges):
        sources.setdefault(target, []).append(source)
    return sources
