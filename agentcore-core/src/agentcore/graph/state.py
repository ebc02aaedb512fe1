"""The graph builder. The compiler and the runtime are imported when a graph first needs them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn

from agentcore._runtime.blueprint import unknown_node
from agentcore._types.old_spellings import refuse_keywords
from agentcore._types.policies import CachePolicy, RetryPolicy, TracePolicy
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
    """Builds a graph of nodes that read a shared state and return updates to it.

    Add the nodes and the edges, and then call `compile`. Each `add_` and `set_` method returns the builder.

    ```python
    class State(TypedDict):
        log: Annotated[list[str], operator.add]

    builder = StateGraph(State)
    builder.add_node("greet", lambda state: {"log": ["Hello"]})
    builder.add_edge(START, "greet")
    assert builder.compile().invoke({"log": ["Hi"]}) == {"log": ["Hi", "Hello"]}
    ```

    Args:
        state_schema: A TypedDict, a dataclass or a pydantic model, whose fields are the state's keys;
            `dict`, the default, which takes any key; or another type, for a state that is one value.
            `Annotated[T, reducer]` folds updates into a key instead of replacing it.
        context_schema: The type of a run's `context=`, which nodes read as `runtime.context`.
        input_schema: The keys that a run takes. By default they are the state's.
        output_schema: The keys that a run returns. By default they are the state's.
        name: The compiled graph's name, unless `compile` gives another.
        worker_count: The most tasks that run at once, unless `compile` gives another number.

    Raises:
        ValueError: A schema cannot be read, a reducer does not take two arguments, or two schemas give
            one key different reducers.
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
        **unknown: NoReturn,
    ) -> None:
        if unknown:
            refuse_keywords("StateGraph", unknown)
        self.state_schema: Any = dict if state_schema is None else state_schema
        self.input_schema: Any = input_schema or self.state_schema
        self.output_schema: Any = output_schema or self.state_schema
        self.context_schema = context_schema
        self.name = name
        self.worker_count = worker_count
        self.nodes: dict[str, NodeSpec] = {}
        self.edges: set[tuple[str, str]] = set()
        self.waiting_edges: set[tuple[tuple[str, ...], str]] = set()
        self.branches: dict[str, dict[str, BranchSpec]] = {}
        self._aliases: set[str] = set()
        self._defaults = Policies()
        self._is_traced_unasked = True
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
        trace_policy: TracePolicy | None = None,
        deterministic: bool = False,
        read_keys: Sequence[str] | None = None,
        cache_size: int = 16,
        aliases: Sequence[str] = (),
        intelligence_subscriptions: Sequence[IntelligenceSubscription | Mapping[str, Any]] | None = None,
        knowledge_subscriptions: Sequence[KnowledgeSubscription | Mapping[str, Any]] | None = None,
        **unknown: NoReturn,
    ) -> Self:
        """Add a function, a compiled graph or a langchain-core runnable as a node.

        A function gets the state, and `config`, `runtime`, `writer` and `store` if it names them. It returns
        a dict of updates, a `Command` or None.

        A returned key that the state lacks is dropped with a warning. Return only the keys that change. A run
        does no work for a large `str`, `bytes` or list of messages that it leaves alone.

        ```python
        def look_up(state):
            return {"status": f"Order {state['order']} has shipped."}

        builder = StateGraph(dict).add_node(look_up, retry_policy=RetryPolicy(max_attempts=5))
        builder.add_node("shout", lambda state: {"status": state["status"].upper()})
        ```

        Args:
            node: The node's name or else its action, whose own name it then takes.
            action: What the node runs. A node without one only has edges.
            input_schema: The keys that the node sees. By default its first parameter's annotation picks
                them, or else they are the state's.
            metadata: Joins the "metadata" of the node's config.
            destinations: The nodes that its Commands may go to, or `{node: label}`. They are checked and
                drawn. By default they come from a return type of `Command[Literal[...]]`.
            defer: Wait until nothing else can run.
            retry_policy: When to try a failed node again. Of several, the first that covers an error applies.
            cache_policy: Reuse the result for an equal input. It needs `compile(cache=...)`.
            timeout: The seconds that each attempt at an async node may take, or a TimeoutPolicy.
            error_handler: A function of `(state, error)` that runs in the node's place once its retries are
                spent.
            trace_policy: What tracers record of the node's input and result.
            deterministic: Keep the node's last results, and reuse them within a thread.
            read_keys: The keys on which a deterministic node's result depends. By default it is all of them.
            cache_size: How many results a deterministic node keeps.
            aliases: The node's earlier names, oldest first, which saved threads may still use.
            intelligence_subscriptions: Run the node in the step after one that changes a matching record.
                It then needs no edge.
            knowledge_subscriptions: The same for entities and triples.

        Raises:
            ValueError: The name or an alias is taken, is reserved, or has "|" or ":" in it; the timeout is
                not above 0; or the input schema does not fit the state.
        """
        if unknown:
            refuse_keywords("add_node", unknown)
        if not isinstance(node, str):
            action = node
            node = _calls.name_of(action)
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
            trace_policy=trace_policy,
            memo=MemoSpec(read_keys, cache_size) if deterministic else None,
            subscriptions=_filters_of(intelligence_subscriptions, knowledge_subscriptions),
        )
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add several nodes, with an edge from each to the next.

        Args:
            nodes: Actions, or `(name, action)` pairs, in the order in which they run.

        Raises:
            ValueError: There are none, or `add_node` refuses one.
        """
        if not nodes:
            raise ValueError("A sequence needs at least one node.")
        named = [each if isinstance(each, tuple) else (_calls.name_of(each), each) for each in nodes]
        for name, action in named:
            self.add_node(name, action)
        for (source, _), (target, _) in pairwise(named):
            self.add_edge(source, target)
        return self

    def add_fanout(self, name: str, action: Any = None) -> Self:
        """Add a node whose edges start parallel branches, which an `add_join` node brings together.

        Args:
            name: The node's name.
            action: What it runs before the branches start, if anything.

        Raises:
            ValueError: `add_node` refuses the name.
        """
        return self.add_node(name, action)._amend(name, kind=FANOUT)

    def add_join(self, name: str, action: Any = None, *, merge: Mapping[str, str] | None = None) -> Self:
        """Add a node that runs once, after all of the branches that lead to it.

        Branches are found through edges, path maps and `destinations`, so give those to any router or Command
        inside one. They commit at each step, and so see each other's earlier writes. The strategies are:

        - "require_equal" and "require_single_writer", which raise InvalidUpdateError at the join if they are
          not met;
        - "first_writer_wins" and "last_writer_wins", by the order in which the branches were added;
        - "sum_int64", "max_int64", "min_int64", "logical_or", "logical_and", "concat_sequence" and
          "merge_messages", which fold each write into the value from before the fan-out.

        ```python
        builder = StateGraph(dict).add_fanout("split").add_join("total", merge={"cost": "sum_int64"})
        builder.add_node("flight", lambda state: {"cost": 300})
        builder.add_node("hotel", lambda state: {"cost": 200})
        for branch in ("flight", "hotel"):
            builder.add_edge("split", branch).add_edge(branch, "total")
        assert builder.add_edge(START, "split").compile().invoke({"cost": 0}) == {"cost": 500}
        ```

        Args:
            name: The node's name.
            action: What it runs, if anything.
            merge: For each key without a reducer, how the branches' writes combine, such as "sum_int64" or
                "last_writer_wins". By default they must be equal.

        Raises:
            ValueError: `merge` has an unknown strategy, or `add_node` refuses the name.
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
        """Add a graph as a node, and say which keys pass in and out of it.

        To share all of the keys that the two graphs have in common, use `add_node`.

        A session belongs to one node and one thread, and survives a restart if the graph has a checkpointer.
        A call without a thread has sessions for that run only.

        Args:
            name: The node's name.
            graph: The child. A builder is compiled now.
            inputs: The keys that go in, as `{this graph's key: the child's}`.
            outputs: The keys that come back, also as `{this graph's key: the child's}`.
            namespace: What the child's events call the node, if not by its name.
            propagate_knowledge_graph: Start each call by copying this graph's entities and triples in.
                None come back.
            session_mode: With "persistent", a session keeps the child's whole state from call to call on a
                thread. Different sessions run at once, and the calls of one take turns.
            session_id_from: The key of this graph's state that holds a persistent session's id.

        Raises:
            ValueError: Only one of `session_mode="persistent"` and `session_id_from` is given, the mode is
                unknown, or `add_node` refuses the name.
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
        """Add an edge, so that one node runs in the step after another.

        Args:
            start_key: A node or START. Given a list of nodes, the edge waits until all of them have run.
            end_key: The node that runs next, or END.

        Raises:
            ValueError: The edge leaves END or leads to START.
            UnknownNodeError: An edge from a list names a node that has not been added yet.
        """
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
        """Add a router, which chooses what runs after a node.

        ```python
        builder = StateGraph(dict).add_node("count", lambda state: {"n": state["n"] + 1})
        builder.add_edge(START, "count")
        builder.add_conditional_edges("count", lambda state: "count" if state["n"] < 3 else END)
        assert builder.compile().invoke({"n": 0}) == {"n": 3}
        ```

        Args:
            source: The node after which the router runs, or START.
            path: The router: a function of the state that returns a node, END, a Send, or a list of those.
                It sees the writes of `source`, and not those of other nodes in that step.
            path_map: The node for each of the router's answers, or a list of the nodes that it may name.
                By default they come from a `Literal` return type.

        Raises:
            ValueError: The node already has a router of the same name.
        """
        routers = self.branches.setdefault(source, {})
        name = _calls.name_of(path)
        if name == "<lambda>":
            name = "condition"
        if name in routers:
            raise ValueError(f"Node {source!r} already has a router named {name!r}. Rename one of the two.")
        first_parameter, result = _calls.hints_of(path)
        if path_map is None:
            path_map = _calls.literal_values(result) or getattr(path, "_destinations", None)
        ends = dict(path_map) if isinstance(path_map, Mapping) else {end: end for end in path_map or ()}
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
        """Set policies for the nodes that have none of their own. Subgraphs do not inherit them.

        Each argument means what it does in `add_node`. One that is left out keeps its earlier default.

        Raises:
            ValueError: The timeout is not above 0.
        """
        given = Policies(
            retry=retry_policy, cache=cache_policy, limits=Limits.of(timeout), error_handler=error_handler
        )
        self._defaults = given.over(self._defaults)
        return self

    def validate(self, interrupt: Sequence[str] | None = None) -> Self:
        """Check the graph's shape. `compile` does this too.

        Args:
            interrupt: The names of breakpoints, each of which must be a node.

        Raises:
            UnknownNodeError: An edge, a router, a Command or a breakpoint names a node that the graph lacks.
            ValueError: No edge leaves START, or `read_keys` or `merge` names a key that the state lacks.
        """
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

        Args:
            checkpointer: What keeps threads, or its spec such as "sqlite:chats.db". A subgraph uses its
                caller's: with True its state lasts from call to call, and with False nothing of it is saved.
            store: The memory that all threads share, or its spec. Nodes get it as `store`.
            cache: Where nodes with a `cache_policy` keep their results.
            interrupt_before: The nodes before which a run pauses, or "*" for all.
            interrupt_after: The nodes after which a run pauses, or "*" for all.
            name: The graph's name in streams, traces and drawings.
            worker_count: The most tasks that run at once.
            debug: Print each step's updates and values.
            runtime: Workers in other processes that run the nodes, or their spec such as "temporal:".

        Raises:
            ValueError: `validate` finds a mistake, nothing can fill a node's parameter, or a sync node has
                a timeout.
            TypeError: A node or a router cannot be called, or the checkpointer or the runtime is not one.
        """
        from agentcore.graph._compiled import CompiledStateGraph, GraphParts
        from agentcore.graph._compiler import make_blueprint

        self.validate([*_named_nodes(interrupt_before), *_named_nodes(interrupt_after)])
        workers = worker_count or self.worker_count
        spec = self._spec()
        parts = GraphParts(
            make_blueprint(spec),
            name or self.name or "LangGraph",
            checkpointer,
            store,
            cache,
            self.context_schema,
            nodes=self.nodes,
            input_schema=self.input_schema,
            output_schema=self.output_schema,
            builder=self,
            spec=spec,
            interrupt_before=interrupt_before or (),
            interrupt_after=interrupt_after or (),
            config={"max_concurrency": workers} if workers else None,
            debug=debug,
        )
        graph: CompiledStateGraph[StateT, ContextT, InputT, OutputT] = CompiledStateGraph(parts)
        graph._is_traced_unasked = self._is_traced_unasked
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
        """The schema that a node or a router asks for, if any. Its keys join the state's."""
        schema = given or (annotation if self._layout.is_schema(annotation) else None)
        if schema is not None:
            self._layout.add(schema)
        return schema

    def _amend(self, name: str, **changes: Any) -> Self:
        """Set the fields of a node's spec that `add_node` has no argument for."""
        self.nodes[name] = self.nodes[name]._replace(**changes)
        return self


def _named_nodes(breakpoints: Sequence[str] | str | None) -> list[str]:
    """The names in `interrupt_before` or `interrupt_after`, without the "*" that stands for all."""
    if isinstance(breakpoints, str):
        breakpoints = [breakpoints]
    return [name for name in breakpoints or () if name != "*"]


def _filters_of(
    intelligence: Sequence[IntelligenceSubscription | Mapping[str, Any]] | None,
    knowledge: Sequence[KnowledgeSubscription | Mapping[str, Any]] | None,
) -> tuple[KnowledgeFilter, ...]:
    """A node's subscriptions, in the form that the kernel matches."""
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
