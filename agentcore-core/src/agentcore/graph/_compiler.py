"""Turns the description of a graph into the blueprint that the kernel reads."""

from __future__ import annotations

from functools import partial
from typing import Any, NoReturn

from agentcore._runtime.blueprint import KNOWLEDGE_KEY, Blueprint, Callee, Node, Router, View
from agentcore._runtime.tasks.handled_errors import handled, handling
from agentcore._types.policies import first_covering
from agentcore.constants import END, START
from agentcore.graph import _caching, _calls
from agentcore.graph._extensions.joins import Joins
from agentcore.graph._results import ResultReader, resolve_route
from agentcore.graph._specs import DEFAULT_HANDLER, SUBGRAPH, BranchSpec, GraphSpec, NodeSpec, Policies


def make_blueprint(graph: GraphSpec) -> Blueprint:
    """Compile a graph that `check_graph` has passed."""
    return _Compiler(graph).blueprint()


def with_policies(node: Node, action: Any, policies: Policies) -> Node:
    """The node with its retries, cache and timeout. `action` is what the user gave for it to run."""
    assert node.action is not None
    call = node.action
    if policies.cache:
        call = _caching.cached(call, _caching.namespace_of(action, node.name), policies.cache)
    if policies.limits and not _calls.is_async(action):
        if not hasattr(action, "ainvoke"):
            raise ValueError(
                f"{node.name!r} is sync, and a timeout is only supported for async nodes, since an OS thread "
                "cannot be stopped. Make it async."
            )
        call = call._replace(function=partial(_refuse_timeout, node.name))
    retries = policies.retry_policies
    find_retry = partial(first_covering, retries) if retries else None
    return node._replace(action=call, retry_policies=retries, find_retry=find_retry, limits=policies.limits)


def _refuse_timeout(name: str, *arguments: object) -> NoReturn:
    raise ValueError(f"{name!r} has a timeout, which only an async run can keep. Use ainvoke or astream.")


def _single_session(input: object) -> str:
    """The session of a subgraph whose state lasts. It has just one, so its calls take turns."""
    return ""


class _Compiler:
    """Numbers one graph's keys, views and nodes, since the kernel knows each by its index."""

    def __init__(self, graph: GraphSpec) -> None:
        self._graph = graph
        self._layout = graph.layout
        self._joins = Joins(graph)
        self._keys = [*self._layout.keys.values(), *self._joins.hidden_keys, KNOWLEDGE_KEY]
        self._key_ids = {key.name: index for index, key in enumerate(self._keys)}
        self._node_ids = {name: index for index, name in enumerate((START, *graph.nodes))}
        self._all_targets: dict[Any, int | None] = {END: None}
        """The one table that serves all of the routers without a path map."""
        self._all_targets.update((name, self._node_ids[name]) for name in graph.nodes)
        self._view_ids: dict[View, int] = {}
        self._view_ids_by_schema: dict[Any, int] = {}
        self._error_handlers: list[Node] = []
        self._waiting_edges = sorted(
            (sources, target) for sources, target in graph.waiting_edges if target != END
        )
        self._join_triggers: dict[str, list[str]] = {}
        for sources, target in self._waiting_edges:
            self._join_triggers.setdefault(target, []).append(f"join:{'+'.join(sources)}:{target}")

    def blueprint(self) -> Blueprint:
        """Compile every node. START comes first, and the error handlers last."""
        graph = self._graph
        layout = self._layout
        ids = self._node_ids
        start = self._bare_node(START, None, graph.state_schema)._replace(triggers=(START,), drop=None)
        nodes = [self._node(name, spec) for name, spec in graph.nodes.items()]
        edges = sorted((ids[source], ids[target]) for source, target in graph.edges if target != END)
        waiting_edges = [
            (tuple(ids[source] for source in sources), ids[target]) for sources, target in self._waiting_edges
        ]
        state = View(
            keys=tuple(range(len(layout.keys))),
            is_open=layout.is_open,
            is_root=layout.is_root,
            build=layout.view(graph.state_schema, self._key_ids).build,
        )
        input_view = self._view_id_of(graph.input_schema)
        output_view = self._view_id_of(graph.output_schema)
        state_view = self._view_id(state)
        stored_view = self._view_id(state._replace(keys=tuple(range(len(self._keys)))))
        return Blueprint(
            self._keys,
            self._view_ids,
            [start, *nodes, *self._error_handlers],
            edges,
            waiting_edges,
            input_view=input_view,
            output_view=output_view,
            state_view=state_view,
            stored_view=stored_view,
            last_nodes=[ids[source] for source in self._sources_of_end()],
        )

    def _sources_of_end(self) -> list[str]:
        plain = [source for source, target in self._graph.edges if target == END]
        joined = (sources for sources, target in self._graph.waiting_edges if target == END)
        return plain + [source for sources in joined for source in sources]

    def _view_id(self, view: View) -> int:
        """The index of a view, which is added if it is new."""
        return self._view_ids.setdefault(view, len(self._view_ids))

    def _view_id_of(self, schema: Any) -> int:
        """The index of the view that a schema shows."""
        if schema not in self._view_ids_by_schema:
            self._view_ids_by_schema[schema] = self._view_id(self._layout.view(schema, self._key_ids))
        return self._view_ids_by_schema[schema]

    def _bare_node(self, name: str, action: Callee | None, schema: Any) -> Node:
        """A node with its routers, and no policies yet."""
        reader = ResultReader(name, None if self._layout.is_open else self._layout.keys)
        routers = self._graph.branches.get(name, {}).items()
        return Node(
            name=name,
            action=action,
            view=self._view_id_of(schema),
            routers=tuple(self._router(router_name, router, schema) for router_name, router in routers),
            interpret=reader.interpret,
            drop=reader.drop,
            triggers=(f"branch:to:{name}", *self._join_triggers.get(name, ())),
            path=("__pregel_pull", name),
        )

    def _node(self, name: str, spec: NodeSpec) -> Node:
        """A node of the user's, with its policies, its error handler and its part in a join."""
        action = spec.runnable
        policies = spec.policies.over(self._graph.defaults)
        call = _calls.read_call(action, name)
        if spec.memo:
            call = _caching.memoized(call, name, spec.memo)
        node = with_policies(self._bare_node(name, call, spec.input_schema), action, policies)
        node = node._replace(
            metadata=spec.metadata,
            deferral=self._joins.last_tier + 1 if spec.defer else 0,
            error_handler=self._error_handler_id(name, spec, policies.error_handler),
            session=spec.session,
            kind=spec.kind,
            aliases=spec.aliases,
            label=spec.label,
            subscriptions=spec.subscriptions,
            trace_policy=spec.trace_policy,
            find_subgraph=partial(_calls.find_subgraph, action),
        )
        if hasattr(action, "_blueprint"):
            session = _single_session if action.checkpointer is True else None
            # A subgraph's output has its own keys too, so dropping those deserves no warning.
            node = node._replace(kind=SUBGRAPH, drop=None, session=session)
        return self._joins.fit(node if node.error_handler is None else handled(node))

    def _error_handler_id(self, node_name: str, spec: NodeSpec, action: Any) -> int | None:
        """The index of the hidden node that runs a node's error handler. The default one is shared."""
        if action is None:
            return None
        if spec.policies.error_handler is None:
            name = DEFAULT_HANDLER
            schema = self._graph.state_schema
            aliases: tuple[str, ...] = ()
        else:
            name = f"__error_handler__{node_name}"
            schema = spec.input_schema
            aliases = tuple(f"__error_handler__{alias}" for alias in spec.aliases)
        if name not in self._node_ids:
            self._node_ids[name] = len(self._node_ids)
            call = _calls.read_call(action, name, ("error", *_calls.NODE_PARAMETERS))
            node = self._bare_node(name, call, schema)._replace(aliases=aliases)
            defaults = self._graph.defaults
            policies = Policies(retry=defaults.retry, limits=defaults.limits)
            self._error_handlers.append(handling(with_policies(node, action, policies)))
        return self._node_ids[name]

    def _router(self, name: str, router: BranchSpec, node_schema: Any) -> Router:
        if router.ends is None:
            targets = self._all_targets
        else:
            targets = {answer: self._node_ids.get(end) for answer, end in router.ends.items()}
        return Router(
            call=_calls.read_call(router.path, name, is_router=True),
            view=self._view_id_of(router.input_schema or node_schema),
            sees_undeclared=router.input_schema is None and not self._layout.is_root,
            targets=targets,
            resolve=partial(resolve_route, name, router.ends, self._graph.nodes),
            name=name,
            is_runnable=hasattr(router.path, "invoke"),
        )
