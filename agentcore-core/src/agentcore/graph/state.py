"""The graph builder. The compiler and the runtime are imported when a graph first needs them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic, Literal

from agentcore._runtime.blueprint import unknown_node
from agentcore._types.policies import CachePolicy, RetryPolicy
from agentcore._types.timeouts import Limits
from agentcore.constants import END, START
from agentcore.graph import _calls
from agentcore.graph._schemas import Layout
from agentcore.graph._specs import FANOUT, JOIN, SUBGRAPH, BranchSpec, GraphSpec, MemoSpec, NodeSpec, Policies
from agentcore.graph._typing import ContextT, InputT, LooselyGeneric, OutputT, StateT

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore._kernel import KnowledgeFilter
    from agentcore._knowledge.rules import IntelligenceSubscription, KnowledgeSubscription
    from agentcore._types.timeouts import Timeout
    from agentcore._workers.runtime import GraphRuntime
    from agentcore.cache.base import BaseCache
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.graph._compiled import CompiledStateGraph
    from agentcore.store.base import BaseStore

__all__ = ["END", "START", "CompiledStateGraph", "StateGraph"]


class StateGraph(LooselyGeneric, Generic[StateT, ContextT, InputT, OutputT]):
    """Nodes that read a shared state and return updates to it. Each `add_` method returns the builder.

    A schema is a TypedDict, a dataclass or a pydantic model, whose fields are the state's keys; `dict`,
    which takes any key; or another type, for a state that is one value. `Annotated[T, reducer]` folds
    updates into a key instead of replacing it. `worker_count` caps the tasks that run at once.
    """

    def __init__(
        self,
        state_schema: type[StateT] | Any = None,
        context_schema: type[ContextT] | None = None,
        *,
        input_schema: type[InputT] | None = None,
        output_schema: type[OutputT] | None = None,
        name: str | None = None,
        worker_count: int | None = None,
    ) -> None:
        self.state_schema: Any = dict if state_schema is None else state_schema
        self.input_schema: Any = input_schema or self.state_schema
        self.output_schema: Any = output_schema or self.state_schema
        self.context_schema, self.name, self.worker_count = context_schema, name, worker_count
        self.nodes: dict[str, NodeSpec] = {}
        self.edges: set[tuple[str, str]] = set()
        self.waiting_edges: set[tuple[tuple[str, ...], str]] = set()
        self.branches: dict[str, dict[str, BranchSpec]] = {}
        self._aliases: set[str] = set()
        self._defaults = Policies()
        self._layout = Layout(self.state_schema)
        for schema in filter(None, (input_schema, output_schema)):
            self._layout.add(schema, is_boundary=schema is not self.state_schema)

    def add_node(
        self,
        node: str | Any,
        action: Any = None,
        *,
        input_schema: type[Any] | None = None,
        metadata: dict[str, Any] | None = None,
        destinations: Mapping[str, str] | Sequence[str] | None = None,
        defer: bool = False,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        cache_policy: CachePolicy | None = None,
        timeout: Timeout | None = None,
        error_handler: Any = None,
        deterministic: bool = False,
        read_keys: Sequence[str] | None = None,
        cache_size: int = 16,
        aliases: Sequence[str] = (),
        intelligence_subscriptions: Sequence[IntelligenceSubscription | Mapping[str, Any]] | None = None,
        knowledge_subscriptions: Sequence[KnowledgeSubscription | Mapping[str, Any]] | None = None,
    ) -> Self:
        """Add a function, a compiled graph or a langchain-core runnable, under a name or its own.

        A function gets the state, and `config`, `runtime`, `writer` and `store` if it names them.
        `input_schema`, or the first parameter's annotation, picks the keys that it sees. A node with `defer`
        waits until nothing else can run. `error_handler(state, error)` runs in its place once retries are
        spent. A `deterministic` node keeps its last `cache_size` results, by the values of `read_keys`.
        `aliases` are the node's earlier names, oldest first, which saved threads may still use. A node with
        subscriptions needs no edge: it runs in the step after one that changes a record that they match.
        """
        if not isinstance(node, str):
            node, action = _calls.name_of(node), node
        aliases = (aliases,) if isinstance(aliases, str) else tuple(aliases)
        for name in (node, *aliases):
            self._check_name(name)
        self._aliases.update(aliases)
        if action is None:
            action = _do_nothing
        first_parameter, result = _calls.hints_of(action)
        ends = _calls.command_targets(result) if destinations is None else destinations
        self.nodes[node] = NodeSpec(
            runnable=action,
            input_schema=self._learn_schema(input_schema, first_parameter) or self.state_schema,
            metadata=metadata,
            ends=dict(ends) if isinstance(ends, Mapping) else dict.fromkeys(ends),
            defer=defer,
            aliases=aliases,
            policies=Policies(
                retry=retry_policy, cache=cache_policy, limits=Limits.of(timeout), error_handler=error_handler
            ),
            memo=MemoSpec(read_keys, cache_size) if deterministic else None,
            subscriptions=_filters_of(intelligence_subscriptions, knowledge_subscriptions),
        )
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add actions, or `(name, action)` pairs, with an edge from each to the next."""
        if not nodes:
            raise ValueError("A sequence needs at least one node.")
        named = [each if isinstance(each, tuple) else (_calls.name_of(each), each) for each in nodes]
        for name, action in named:
            self.add_node(name, action)
        for (source, _), (target, _) in pairwise(named):
            self.add_edge(source, target)
        return self

    def add_fanout(self, name: str, action: Any = None) -> Self:
        """Add a node whose edges start parallel branches, which an `add_join` node brings together."""
        return self.add_node(name, action)._amend(name, kind=FANOUT)

    def add_join(self, name: str, action: Any = None, *, merge: Mapping[str, str] | None = None) -> Self:
        """Add a node that runs once, after all of the branches that lead to it.

        `merge` says how the branches' writes to a key without a reducer combine. By default they must agree.
        """
        from agentcore.graph._extensions.joins import check_strategies

        check_strategies(merge or {})
        return self.add_node(name, action)._amend(name, kind=JOIN, merge=dict(merge or {}))

    def add_subgraph(
        self,
        name: str,
        graph: StateGraph[Any, Any, Any, Any] | CompiledStateGraph[Any, Any, Any, Any],
        *,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
        namespace: str | None = None,
        propagate_knowledge_graph: bool = False,
        session_mode: Literal["ephemeral", "persistent"] = "ephemeral",
        session_id_from: str | None = None,
    ) -> Self:
        """Add a graph as a node. `inputs` and `outputs` both map this graph's keys to the child's.

        Only mapped keys pass; to share all that the two have in common, use `add_node`.

        A persistent session keeps the child's whole state from call to call on a thread, under the id in the
        key `session_id_from`. Different sessions run at once, and the calls of one take turns. `namespace`
        names the node in the child's events. With `propagate_knowledge_graph`, each call starts by copying
        this graph's entities and triples in; none come back.
        """
        from agentcore.graph._extensions.sessions import MappedSubgraph

        child = graph.compile() if isinstance(graph, StateGraph) else graph
        action = MappedSubgraph(
            child, inputs or {}, outputs or {}, session_mode, session_id_from, propagate_knowledge_graph
        )
        return self.add_node(name, action)._amend(
            name, kind=SUBGRAPH, label=namespace, session=action.session
        )

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run `end_key` after `start_key` or, given a list, once all of those have run."""
        sources = (start_key,) if isinstance(start_key, str) else tuple(dict.fromkeys(start_key))
        if END in sources:
            raise ValueError("An edge cannot leave END: nothing runs after it.")
        if end_key == START:
            raise ValueError("An edge cannot lead to START. To loop, go to the first node by its name.")
        if not isinstance(end_key, str) or not sources:
            raise ValueError(f"An edge goes from one or more names of nodes to one name, not to {end_key!r}.")
        if isinstance(start_key, str):
            self.edges.add((start_key, end_key))
            return self
        for name in (*sources, end_key):
            if name not in self.nodes and name != END:
                raise unknown_node(name, self.nodes, "Add nodes before the edge that joins them: it")
        self.waiting_edges.add((sources, end_key))
        return self

    def add_conditional_edges(
        self,
        source: str,
        path: Any,
        path_map: Mapping[Hashable, str] | Mapping[Any, str] | Sequence[str] | None = None,
    ) -> Self:
        """After `source`, run what the router `path` returns: a node, END, a Send, or a list of those.

        With a `path_map`, or a `Literal` return type, its answers are looked up there.
        """
        name, routers = _calls.name_of(path), self.branches.setdefault(source, {})
        name = "condition" if name == "<lambda>" else name
        if name in routers:
            raise ValueError(f"Node {source!r} already has a router named {name!r}. Rename one of the two.")
        first_parameter, result = _calls.hints_of(path)
        if path_map is None:
            path_map = _calls.literal_values(result) or getattr(path, "_destinations", None)
        ends = (
            dict(path_map) if isinstance(path_map, Mapping) else path_map and {end: end for end in path_map}
        )
        routers[name] = BranchSpec(path, ends or None, self._learn_schema(None, first_parameter))
        return self

    def set_entry_point(self, key: str) -> Self:
        """The same as `add_edge(START, key)`."""
        return self.add_edge(START, key)

    def set_conditional_entry_point(
        self, path: Any, path_map: Mapping[Any, str] | Sequence[str] | None = None
    ) -> Self:
        """The same as `add_conditional_edges(START, path, path_map)`."""
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        """The same as `add_edge(key, END)`."""
        return self.add_edge(key, END)

    def set_node_defaults(
        self,
        *,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        cache_policy: CachePolicy | None = None,
        timeout: Timeout | None = None,
        error_handler: Any = None,
    ) -> Self:
        """Policies for the nodes that have none of their own. Subgraphs do not inherit them."""
        given = Policies(
            retry=retry_policy, cache=cache_policy, limits=Limits.of(timeout), error_handler=error_handler
        )
        self._defaults = given.over(self._defaults)
        return self

    def validate(self, interrupt: Sequence[str] | None = None) -> Self:
        """Raise ValueError for the first mistake in the graph's shape. `compile` does this too."""
        from agentcore.graph._validation import check_graph

        check_graph(self._spec(), interrupt or ())
        return self

    def compile(
        self,
        checkpointer: BaseCheckpointSaver | str | bool | None = None,
        *,
        store: BaseStore | str | None = None,
        cache: BaseCache | None = None,
        interrupt_before: Sequence[str] | Literal["*"] | None = None,
        interrupt_after: Sequence[str] | Literal["*"] | None = None,
        name: str | None = None,
        worker_count: int | None = None,
        debug: bool = False,
        runtime: GraphRuntime | str | None = None,
    ) -> CompiledStateGraph[StateT, ContextT, InputT, OutputT]:
        """Check the graph, and make it runnable. Later changes to the builder do not reach the result.

        A `checkpointer`, or its spec such as "sqlite:chats.db", keeps threads. A subgraph uses its caller's:
        with True its state lasts from call to call, and with False nothing of it is saved.
        With a `runtime`, such as "temporal:", workers in other processes run the nodes.
        """
        stops = [
            [names] if isinstance(names, str) else names or []
            for names in (interrupt_before, interrupt_after)
        ]
        self.validate([name for names in stops for name in names if name != "*"])
        from agentcore.graph._compiled import CompiledStateGraph, GraphParts
        from agentcore.graph._compiler import make_blueprint

        workers = worker_count or self.worker_count
        parts = GraphParts(
            make_blueprint(self._spec()),
            name or self.name or "LangGraph",
            checkpointer,
            store,
            cache,
            self.context_schema,
            nodes=self.nodes,
            input_schema=self.input_schema,
            output_schema=self.output_schema,
            builder=self,
            interrupt_before=interrupt_before or (),
            interrupt_after=interrupt_after or (),
            config={"max_concurrency": workers} if workers else None,
            debug=debug,
        )
        graph: CompiledStateGraph[StateT, ContextT, InputT, OutputT] = CompiledStateGraph(parts)
        return graph if runtime is None else graph.with_runtime(runtime)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            from agentcore.graph._compiled import CompiledStateGraph

            advice = " Call compile() first." if hasattr(CompiledStateGraph, name) else ""
            raise AttributeError(f"A StateGraph has no {name!r}.{advice}")

    def _spec(self) -> GraphSpec:
        """The graph as it stands, for the compiler."""
        return GraphSpec(
            nodes=dict(self.nodes),
            edges=frozenset(self.edges),
            waiting_edges=frozenset(self.waiting_edges),
            branches={source: dict(routers) for source, routers in self.branches.items()},
            state_schema=self.state_schema,
            input_schema=self.input_schema,
            output_schema=self.output_schema,
            layout=self._layout.copy(),
            defaults=self._defaults,
        )

    def _check_name(self, name: str) -> None:
        if name in self.nodes or name in self._aliases:
            raise ValueError(f"There is a node {name!r} already. Give each node a name of its own.")
        if name in (START, END):
            raise ValueError(f"The name {name!r} is reserved. Choose another name.")
        for character in "|:":
            if character in name:
                raise ValueError(
                    f"The node name {name!r} has a {character!r}, which namespaces use. Choose another."
                )

    def _learn_schema(self, given: Any, annotation: Any) -> Any:
        schema = given or (annotation if self._layout.is_schema(annotation) else None)
        if schema is not None:
            self._layout.add(schema)
        return schema

    def _amend(self, name: str, **changes: Any) -> Self:
        self.nodes[name] = self.nodes[name]._replace(**changes)
        return self


def _filters_of(intelligence: Any, knowledge: Any) -> tuple[KnowledgeFilter, ...]:
    if not (intelligence or knowledge):
        return ()
    from agentcore._knowledge.rules import IntelligenceSubscription, KnowledgeSubscription, each_as

    return (
        *(each._filter for each in each_as(IntelligenceSubscription, intelligence or ())),
        *(each._filter for each in each_as(KnowledgeSubscription, knowledge or ())),
    )


def _do_nothing(state: object) -> None:
    """The action of a node that only has edges."""


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name != "CompiledStateGraph":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from agentcore.graph._compiled import CompiledStateGraph

        return CompiledStateGraph
