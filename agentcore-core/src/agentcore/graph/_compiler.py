"""Checks a builder's graph, and turns it into a blueprint."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from agentcore._runtime.blueprint import KNOWLEDGE_KEY, Blueprint, Callee, Node, Router, View, unknown_node
from agentcore._types.policies import RetryPolicy, first_covering
from agentcore._types.suggestions import suggest
from agentcore.constants import END, START
from agentcore.graph import _caching, _calls
from agentcore.graph._extensions.joins import Joins
from agentcore.graph._results import ResultReader, resolve_route
from agentcore.graph._specs import BranchSpec, NodeSpec, Policies

if TYPE_CHECKING:
    from agentcore.graph.state import StateGraph


def check_targets(graph: StateGraph, breakpoints: Iterable[str]) -> None:
    def require(name: str, referrer: str, other: str | None) -> None:
        if name != other and name not in graph.nodes:
            raise unknown_node(name, graph.nodes, referrer)

    for source, target in sorted(graph.edges):
        require(source, f"The edge to {target!r}", START)
        require(target, f"The edge from {source!r}", END)
    for source, routers in graph.branches.items():
        for name, router in routers.items():
            require(source, f"The conditional edge {name!r}", START)
            for target in (router.ends or {}).values():
                require(target, f"The router {name!r} of {source!r}", END)
    for name, spec in graph.nodes.items():
        for target in spec.ends:
            require(target, f"A Command of {name!r}", END)
        for key in (spec.memo and spec.memo[0]) or spec.merge:
            if key not in graph._layout.keys and not graph._layout.is_open:
                raise ValueError(
                    f"Node {name!r} names the unknown key {key!r}. {suggest(key, graph._layout.keys)}"
                )
    for name in breakpoints:
        require(name, "interrupt_before or interrupt_after", None)
    if not graph.branches.get(START) and not any(source == START for source, _ in graph.edges):
        first = next(iter(graph.nodes), "first_node")
        raise ValueError(
            f"The graph has no entrypoint: add an edge from START, as in add_edge(START, {first!r})."
        )


def make_blueprint(graph: StateGraph) -> Blueprint:
    return _Compiler(graph).blueprint()


def with_policies(node: Node, action: Any, policies: Policies) -> Node:
    """The node with its retries, cache and timeout."""
    assert node.action is not None
    retries = (policies.retry,) if isinstance(policies.retry, RetryPolicy) else tuple(policies.retry or ())
    if policies.limits and not (_calls.is_async(action) or hasattr(action, "ainvoke")):
        raise ValueError(
            f"{node.name!r} can have no timeout: it is sync, and a thread cannot be stopped. Make it async."
        )
    call = node.action
    if policies.cache:
        call = _caching.cached(call, _caching.namespace_of(action, node.name), policies.cache)
    if policies.limits and not _calls.is_async(action):
        call = call._replace(function=partial(_refuse_timeout, node.name))
    find_retry = partial(first_covering, retries) if retries else None
    return node._replace(action=call, retry_policies=retries, find_retry=find_retry, limits=policies.limits)


def _refuse_timeout(name: str, *arguments: object) -> None:
    raise ValueError(f"{name!r} has a timeout, which only an async run can keep. Use ainvoke or astream.")


class _Compiler:
    def __init__(self, graph: StateGraph) -> None:
        self._graph, self._layout = graph, graph._layout
        self._joins = Joins(graph)
        self._keys = [*self._layout.keys.values(), *self._joins.hidden_keys, KNOWLEDGE_KEY]
        self._key_ids = {key.name: index for index, key in enumerate(self._keys)}
        self._node_ids = {name: index for index, name in enumerate((START, *graph.nodes))}
        self._node_names = dict.fromkeys(graph.nodes)
        # One table serves all of the routers that have no path map.
        self._any_node: dict[Any, int | None] = {
            END: None,
            **{name: self._node_ids[name] for name in graph.nodes},
        }
        self._views: dict[View, int] = {}
        self._view_of = cache(lambda schema: self._intern(self._layout.view(schema, self._key_ids)))
        self._handlers: list[Node] = []
        self._waiting_edges = sorted(edge for edge in graph.waiting_edges if edge[1] != END)
        self._join_triggers: dict[str, list[str]] = {}
        for sources, target in self._waiting_edges:
            self._join_triggers.setdefault(target, []).append(f"join:{'+'.join(sources)}:{target}")

    def blueprint(self) -> Blueprint:
        graph, ids, layout = self._graph, self._node_ids, self._layout
        start = self._bare_node(START, None, graph.state_schema)._replace(triggers=(START,), drop=None)
        nodes = [start, *(self._node(name, spec) for name, spec in graph.nodes.items()), *self._handlers]
        state = View(tuple(range(len(layout.keys))), layout.is_open, layout.is_root)
        state = state._replace(build=layout.view(graph.state_schema, self._key_ids).build)
        places = {
            "input_view": self._view_of(graph.input_schema),
            "output_view": self._view_of(graph.output_schema),
            "state_view": self._intern(state),
            "stored_view": self._intern(state._replace(keys=tuple(range(len(self._keys))))),
        }
        return Blueprint(
            self._keys,
            self._views,
            nodes,
            sorted((ids[source], ids[target]) for source, target in graph.edges if target != END),
            (
                (tuple(ids[source] for source in sources), ids[target])
                for sources, target in self._waiting_edges
            ),
            **places,
        )

    def _intern(self, view: View) -> int:
        return self._views.setdefault(view, len(self._views))

    def _bare_node(self, name: str, action: Callee | None, schema: Any) -> Node:
        reader = ResultReader(name, None if self._layout.is_open else self._layout.keys)
        routers = self._graph.branches.get(name, {}).items()
        return Node(
            name=name,
            action=action,
            view=self._view_of(schema),
            routers=tuple(self._router(router_name, router, schema) for router_name, router in routers),
            interpret=reader.interpret,
            drop=reader.drop,
            triggers=(f"branch:to:{name}", *self._join_triggers.get(name, ())),
            path=("__pregel_pull", name),
        )

    def _node(self, name: str, spec: NodeSpec) -> Node:
        action, policies = spec.runnable, spec.policies.over(self._graph._defaults)
        call = _calls.read_call(action, name)
        if spec.memo:
            call = _caching.memoized(call, name, *spec.memo)
        node = with_policies(self._bare_node(name, call, spec.input_schema), action, policies)
        node = node._replace(
            metadata=spec.metadata,
            deferral=self._joins.last_tier + 1 if spec.defer else 0,
            error_handler=self._handler(name, spec, policies),
            session=spec.session,
            kind=spec.kind,
            aliases=spec.aliases,
            label=spec.label,
            subscriptions=spec.subscriptions,
            find_subgraph=partial(_calls.find_subgraph, action),
        )
        if hasattr(action, "_blueprint"):  # A subgraph's output has its own keys too, which is no mistake.
            takes_turns = action.checkpointer is True
            node = node._replace(
                kind="subgraph", drop=None, session=(lambda input: "") if takes_turns else None
            )
        return self._joins.fit(node)

    def _handler(self, name: str, spec: NodeSpec, policies: Policies) -> int | None:
        if (action := policies.error_handler) is None:
            return None
        is_own, defaults = spec.policies.error_handler is not None, self._graph._defaults
        name = f"__error_handler__{name}" if is_own else "__default_error_handler__"
        if name not in self._node_ids:
            self._node_ids[name] = len(self._node_ids)
            call = _calls.read_call(action, name, ("error", *_calls.NODE_PARAMETERS))
            node = self._bare_node(name, call, spec.input_schema if is_own else self._graph.state_schema)
            node = node._replace(aliases=tuple(f"__error_handler__{old}" for old in spec.aliases if is_own))
            self._handlers.append(
                with_policies(node, action, Policies(retry=defaults.retry, limits=defaults.limits))
            )
        return self._node_ids[name]

    def _router(self, name: str, router: BranchSpec, node_schema: Any) -> Router:
        ends = router.ends.items() if router.ends is not None else None
        return Router(
            _calls.read_call(router.path, name, is_router=True),
            self._view_of(router.input_schema or node_schema),
            router.input_schema is None and not self._layout.is_root,
            self._any_node if ends is None else {answer: self._node_ids.get(end) for answer, end in ends},
            partial(resolve_route, name, router.ends, self._node_names),
        )
