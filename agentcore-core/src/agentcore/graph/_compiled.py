"""The compiled graph: every public method, each of which leaves its work to another module."""

from __future__ import annotations

import copy
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Mapping, Sequence
from contextlib import aclosing
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, cast

from agentcore._concurrency.event_loops import wait_for
from agentcore._concurrency.os_threads import in_thread
from agentcore._kernel import Program
from agentcore._runtime.blueprint import Blueprint
from agentcore._runtime.callbacks.detection import may_be_traced
from agentcore._runtime.drivers import blocking
from agentcore._runtime.executable import Executable
from agentcore._runtime.own_threads import OwnThreads
from agentcore._runtime.place import place_of
from agentcore._runtime.recording.choosing import choose_journal
from agentcore._runtime.run import Run
from agentcore._runtime.settings import Config, merge
from agentcore.graph import _batches
from agentcore.graph._caching import namespace_of
from agentcore.graph._extensions import details
from agentcore.graph._runnable import AsRunnable
from agentcore.graph._starting import GraphCall, RunOptions, result_of
from agentcore.graph._typing import ContextT, InputT, OutputT, StateT

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from agentcore._contract.observing import Observer
    from agentcore._types.snapshots import Replay, StateSnapshot
    from agentcore._workers.runtime import GraphRuntime
    from agentcore.cache.base import BaseCache, Namespace
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.graph._drawing import Drawing
    from agentcore.graph._extensions.handlers import GraphModels, GraphTools
    from agentcore.graph._specs import GraphSpec, NodeSpec
    from agentcore.graph.state import StateGraph
    from agentcore.store.base import BaseStore

NO_INPUT: Any = {}
"""What an omitted input is. Nothing writes to an input, so all calls can share it."""


class GraphParts(NamedTuple):
    """What a builder, an entrypoint or a task makes a compiled graph from."""

    blueprint: Blueprint
    name: str
    checkpointer: BaseCheckpointSaver | str | bool | None = None
    store: BaseStore | str | None = None
    cache: BaseCache | None = None
    context_schema: type[Any] | None = None
    nodes: Mapping[str, NodeSpec] = {}
    input_schema: Any = Any
    output_schema: Any = Any
    builder: StateGraph | None = None
    spec: GraphSpec | None = None
    interrupt_before: Sequence[str] | str = ()
    interrupt_after: Sequence[str] | str = ()
    config: Config | None = None
    debug: bool = False
    is_function: bool = False
    is_inline: bool = False


class CompiledStateGraph(AsRunnable, Generic[StateT, ContextT, InputT, OutputT]):
    """A graph that is ready to run, as `StateGraph.compile` and `@entrypoint` make it.

    Many OS threads and asyncio tasks may run it at once. Each method that waits has a twin for asyncio,
    whose name starts with "a".

    ```python
    graph = builder.compile(checkpointer="sqlite:orders.db")
    config = {"configurable": {"thread_id": "order-17"}}
    state = graph.invoke({"order": 17}, config)
    graph.get_state(config).next  # The nodes that are left, if it paused.
    ```
    """

    builder: StateGraph[StateT, ContextT, InputT, OutputT]
    """What it was compiled from. An entrypoint has none."""
    runtime: GraphRuntime | None = None
    """Where its tasks run, if not in the caller's process. As a subgraph, it runs where its caller does."""

    def __init__(self, _parts: GraphParts) -> None:
        self.name = _parts.name
        self.checkpointer = _as_checkpointer(_parts.checkpointer)
        self.store = _as_store(_parts.store)
        self.cache: BaseCache | None = _parts.cache
        self.context_schema = _parts.context_schema
        self.config = _parts.config
        self.debug = _parts.debug
        self.interrupt_before_nodes = _parts.interrupt_before or []
        self.interrupt_after_nodes = _parts.interrupt_after or []
        self.nodes = dict(_parts.nodes)
        if _parts.builder is not None:
            self.builder = _parts.builder
        self._spec = _parts.spec
        self._blueprint = _parts.blueprint
        self._program = Program(_parts.blueprint)
        self._own_threads = OwnThreads()
        self._has_sessions = any(map(_has_sessions, self.nodes.values()))
        self._is_function = _parts.is_function
        self._is_inline = _parts.is_inline
        self._input_schema = _parts.input_schema
        self._output_schema = _parts.output_schema
        if self.checkpointer and "langgraph.pregel" in sys.modules:
            from agentcore.graph._foreign_nodes import refuse_foreign_nodes

            refuse_foreign_nodes(self.nodes)

    def __class_getitem__(cls, arguments: object) -> Any:
        """Take any number of type arguments at run time, as in `CompiledStateGraph[State]`."""
        return cls

    # Running it.

    def invoke(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions[ContextT]]
    ) -> Any:
        """Run until the graph ends or pauses, and return its state.

        If the thread's last run is unfinished, an equal input continues it. To start over instead, first call
        `update_state(config, None, as_node=END)`. A breakpoint is passed only once the thread has paused
        there.

        Args:
            input: The first update of the state. None, or a Command, continues the thread in `config`.
            config: The call's settings, such as `{"configurable": {"thread_id": "1"}}`.
            options: `context`, `durability`, `interrupt_before`, `interrupt_after`, `wait_if_busy`,
                `observers`, and those of `stream`.

        Returns:
            The state. A paused run's also has "__interrupt__", its questions. In a `stream_mode` other than
            "values", the list of the chunks.

        Raises:
            ThreadBusyError: Another run has the thread.
            ResumeError: A Command answers a question that is not open.
            GraphRecursionError: The run needs more steps than the config's `recursion_limit`.
        """
        if not (options or self.debug or self.runtime or may_be_traced(self, config)):
            place = place_of(self, input, config)
            run = Run(self, place, choose_journal(self, place, input))
            run.open(input)
            blocking.complete(run)
            return result_of(run, options) if run.interrupts else run.output()
        driver = GraphCall(self, input, config, options, is_invoke=True).open()
        if stream := driver.stream:
            chunks = list(driver.follow())
            return chunks if stream.is_wanted else result_of(driver.run, options)
        driver.complete()
        return result_of(driver.run, options)

    async def ainvoke(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions[ContextT]]
    ) -> Any:
        """`invoke` for asyncio. Blocking nodes run on OS threads."""
        from agentcore._runtime.drivers import asynchronous, storing

        if not (options or self.debug or self.runtime or may_be_traced(self, config)):
            place = place_of(self, input, config)
            run = Run(self, place, choose_journal(self, place, input))
            if run.journal.saver is None:
                run.open(input)
            else:
                await storing.open_run(run, input)
            await asynchronous.complete(run)
            return result_of(run, options)
        driver = await GraphCall(self, input, config, options, is_invoke=True).aopen()
        if stream := driver.stream:
            chunks = [chunk async for chunk in driver.afollow()]
            return chunks if stream.is_wanted else result_of(driver.run, options)
        await driver.acomplete()
        return result_of(driver.run, options)

    def stream(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions[ContextT]]
    ) -> Generator[Any, None, None]:
        """Run, and yield chunks as they happen: by default `{node: update}` for each task that ends.

        It takes and raises what `invoke` does. `stream_mode` chooses the chunks, and a list of modes gives
        `(mode, chunk)`. No step starts before the consumer asks for more.

        A chunk of the mode "events" has `sequence`, `run_id`, `graph_name`, `node_name`, `node_kind`,
        `result`, `checkpoint_id`, `ts_start_ns`, `ts_end_ns`, `duration_ns`, `patch_count`, `session_id`,
        `session_revision` and `namespaces`. One of "tools" has a `tool_call_id`, and an `event`:
        "tool-started", "tool-output-delta", "tool-finished" or "tool-error".
        """
        driver = GraphCall(self, input, config, options, is_invoke=False).open()
        yield from driver.follow()

    async def astream(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions[ContextT]]
    ) -> AsyncGenerator[Any, None]:
        """`stream` for asyncio."""
        driver = await GraphCall(self, input, config, options, is_invoke=False).aopen()
        async with aclosing(driver.afollow()) as chunks:
            async for chunk in chunks:
                yield chunk

    def batch(
        self,
        inputs: Sequence[Any],
        config: Config | Sequence[Config] | None = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[RunOptions[ContextT]],
    ) -> list[Any]:
        """`invoke` each input, several at once, and return the results in the inputs' order.

        Args:
            inputs: One for each run.
            config: One for all of the runs, or one each. Its `max_concurrency`, or else 32, run at once.
            return_exceptions: Put a failed run's error in the list, instead of raising it.
            options: Those of `invoke`.

        Raises:
            ValueError: There are several configs, but not as many as inputs.
        """
        invoke = partial(self.invoke, **options)
        return _batches.run_batch(invoke, inputs, config, return_exceptions=return_exceptions)

    async def abatch(
        self,
        inputs: Sequence[Any],
        config: Config | Sequence[Config] | None = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[RunOptions[ContextT]],
    ) -> list[Any]:
        """`batch` for asyncio. Without `max_concurrency`, all run at once."""
        invoke = partial(self.ainvoke, **options)
        return await _batches.arun_batch(invoke, inputs, config, return_exceptions=return_exceptions)

    # Running it for its details.

    def invoke_with_metadata(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions[ContextT]]
    ) -> dict[str, Any]:
        """`invoke`, returning `{state, trace, intelligence, summary, proof}`. The trace is of `events`.

        The summary has `status` ("completed" or "paused"), `steps_executed`, `run_id`, `checkpoint_id` and
        `interrupts`. The proof has the SHA-256 digests `snapshot_digest`, `trace_digest` and
        `combined_digest`, which are None if a value cannot be stored. `include_subgraphs=False` leaves
        subgraphs out of the trace.
        """
        call = GraphCall(self, input, config, details.traced(options), is_invoke=False)
        return details.collect(call.open())

    async def ainvoke_with_metadata(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions[ContextT]]
    ) -> dict[str, Any]:
        """`invoke_with_metadata` for asyncio."""
        call = GraphCall(self, input, config, details.traced(options), is_invoke=False)
        return await details.acollect(await call.aopen())

    invoke_until_pause_with_metadata = invoke_with_metadata
    ainvoke_until_pause_with_metadata = ainvoke_with_metadata

    def resume_with_metadata(
        self, checkpoint_id: str, config: Config | None = None, **options: Unpack[RunOptions[ContextT]]
    ) -> dict[str, Any]:
        """Continue a paused run, and return what `invoke_with_metadata` does.

        Args:
            checkpoint_id: That of the paused run's summary.
            config: Without a thread in it, the pause is looked for among all of the checkpointer's.
            options: Those of `invoke`.

        Raises:
            EmptyInputError: No run is paused at that checkpoint.
        """
        config = details.config_to_resume(self, checkpoint_id, config)
        return self.invoke_with_metadata(None, config, **options)

    async def aresume_with_metadata(
        self, checkpoint_id: str, config: Config | None = None, **options: Unpack[RunOptions[ContextT]]
    ) -> dict[str, Any]:
        """`resume_with_metadata` for asyncio."""
        config = await in_thread(details.config_to_resume, self, checkpoint_id, config)
        return await self.ainvoke_with_metadata(None, config, **options)

    # Reading and editing its threads. The journal's code is imported when one of these first needs it.

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """Read a thread's values, next nodes and open questions. An unknown thread is empty.

        Args:
            config: Names the thread, and perhaps a `checkpoint_id` other than its newest.
            subgraphs: Give each task that is a subgraph its own snapshot, as its `state`.
        """
        from agentcore._runtime.threads import inspection

        return inspection.get_state(inspection.Address(self, config), subgraphs=subgraphs)

    def get_state_history(
        self,
        config: Config,
        *,
        filter: Config | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        """Yield a thread's checkpoints on all of its branches, newest first.

        Args:
            config: Names the thread.
            filter: Keep the checkpoints whose metadata has these items.
            before: The config of a checkpoint. Keep those that are older.
            limit: The most to yield.
        """
        from agentcore._runtime.threads import inspection

        return inspection.get_history(inspection.Address(self, config), filter, before, limit)

    def update_state(self, config: Config, values: Any, as_node: str | None = None) -> dict[str, Any]:
        """Edit a thread: save a checkpoint as if a node had returned `values`.

        Args:
            config: Names the thread. If it names an older checkpoint, the edit forks the thread there.
            values: The update, which goes through the keys' reducers.
            as_node: The node whose edges and routers decide afresh what is next. By default it is the one
                that ran last. "__copy__" forks the checkpoint as it is, and "__input__" saves a new input.

        Returns:
            The config of the new checkpoint.

        Raises:
            InvalidUpdateError: The update cannot be applied.
            ThreadBusyError: Another run has the thread.
        """
        return self.bulk_update_state(config, [[(values, as_node)]])

    def bulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[Sequence[Any]]]
    ) -> dict[str, Any]:
        """`update_state` for several steps, each a list of `(values, as_node)` that commit together."""
        from agentcore._runtime.threads import editing

        for updates in editing.checked(supersteps):
            run = editing.new_edit(self, config)
            run.open(updates)
            blocking.complete(run)
            config = editing.config_after(run)
        return dict(config)

    def replay(self, config: Config, *, context: Any = None, store: BaseStore | None = None) -> Replay:
        """Run a thread's recorded steps again with today's code, up to the first that comes out differently.

        Effects give their recorded results, and nothing is saved. What nodes do outside effects does happen
        again, so they get no store unless one is passed.

        Pass the `context` and the `configurable` entries that the run had. For an agent's graph, a changed
        prompt, model, setting or set of tools is a departure too.
        """
        return wait_for(self.areplay(config, context=context, store=store))

    async def areplay(self, config: Config, *, context: Any = None, store: BaseStore | None = None) -> Replay:
        """`replay` for asyncio."""
        from agentcore._runtime.threads import inspection, replaying

        return await replaying.replay(inspection.Address(self, config), context, store)

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """`get_state` for asyncio."""
        from agentcore._journal.log.queues import off_loop
        from agentcore._runtime.threads import inspection

        address = inspection.Address(self, config)
        return await off_loop(address.saver, partial(inspection.get_state, address, subgraphs=subgraphs))

    async def aget_state_history(
        self,
        config: Config,
        *,
        filter: Config | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        """`get_state_history` for asyncio."""
        from agentcore._journal.log.queues import iterate_off_loop
        from agentcore._runtime.threads import inspection

        address = inspection.Address(self, config)
        history = partial(inspection.get_history, address, filter, before, limit)
        async for snapshot in iterate_off_loop(address.saver, history):
            yield snapshot

    async def aupdate_state(self, config: Config, values: Any, as_node: str | None = None) -> dict[str, Any]:
        """`update_state` for asyncio."""
        return await self.abulk_update_state(config, [[(values, as_node)]])

    async def abulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[Sequence[Any]]]
    ) -> dict[str, Any]:
        """`bulk_update_state` for asyncio."""
        from agentcore._runtime.drivers import asynchronous, storing
        from agentcore._runtime.threads import editing

        for updates in editing.checked(supersteps):
            run = editing.new_edit(self, config)
            await storing.open_run(run, updates)
            await asynchronous.complete(run)
            config = editing.config_after(run)
        return dict(config)

    # Its variants, its parts and its schemas.

    def with_config(self, config: Config | None = None, **keys: Any) -> Self:
        """The same graph, with defaults for each call's config."""
        graph = self._twin()
        graph.config = merge(self.config or {}, {**(config or {}), **keys})
        return graph

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        """The same graph with other attributes, as in `graph.copy({"checkpointer": saver})`."""
        graph = self._twin()
        for name, value in (update or {}).items():
            if name.startswith("_") or not hasattr(self, name):
                raise AttributeError(f"A compiled graph has no attribute {name!r} to change.")
            setattr(graph, name, value)
        graph.checkpointer = _as_checkpointer(graph.checkpointer)
        graph.store = _as_store(graph.store)
        return graph

    def with_runtime(self, runtime: GraphRuntime | str | None) -> Self:
        """The same graph, run by a runtime's workers, such as "temporal:", or with None in the caller."""
        from agentcore._contract.registry import default_registry
        from agentcore._workers.jobs import shared_saver_of
        from agentcore._workers.runtime import GraphRuntime

        graph = self._twin()
        graph.runtime = default_registry.runtimes.build(runtime) if isinstance(runtime, str) else runtime
        if graph.runtime is not None:
            if not isinstance(graph.runtime, GraphRuntime):
                raise TypeError(
                    f"A runtime is a GraphRuntime or a spec such as 'temporal:', not {runtime!r}."
                )
            shared_saver_of(graph)
        return graph

    def get_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Drawing:
        """Its nodes and edges, to draw as Mermaid or SVG. `xray` opens subgraphs, to that depth."""
        from agentcore.graph._drawing import draw

        return draw(self, xray)

    async def aget_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Drawing:
        """`get_graph` for asyncio."""
        return self.get_graph(config, xray=xray)

    def _repr_mimebundle_(self, **options: object) -> dict[str, str | bytes]:
        return self.get_graph()._repr_mimebundle_(**options)

    def __call__(self, input: Any, config: Config | None = None) -> Any:
        """The same as `invoke`."""
        return self.invoke(input, config)

    @cached_property
    def models(self) -> GraphModels:
        """The models that its nodes can call by name: its own, over those of the installed plugins."""
        from agentcore.graph._extensions.handlers import GraphModels

        return GraphModels()

    @cached_property
    def tools(self) -> GraphTools:
        """The tools that its nodes can call by name."""
        from agentcore.graph._extensions.handlers import GraphTools

        return GraphTools()

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, Any]]:
        """The graphs that its nodes are or call, by the node's name, or by a path such as "outer|inner"."""
        for node in self._blueprint.nodes:
            inner = node.find_subgraph()
            if not isinstance(inner, CompiledStateGraph) or inner is self:
                continue
            found = [(node.name, inner)]
            if recurse:
                found += [(f"{node.name}|{path}", graph) for path, graph in inner.get_subgraphs(recurse=True)]
            yield from ((path, graph) for path, graph in found if namespace in (None, path))

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncIterator[tuple[str, Any]]:
        """`get_subgraphs` for asyncio."""
        for found in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield found

    def get_input_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        """The JSON Schema of what `invoke` takes."""
        return {"title": "LangGraphInput", **_json_schema(self._input_schema)}

    def get_output_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        """The JSON Schema of what `invoke` returns."""
        return {"title": "LangGraphOutput", **_json_schema(self._output_schema)}

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        """The JSON Schema of `context=`, if the graph has one."""
        return _json_schema(self.context_schema) if self.context_schema else None

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """Forget the cached results of those nodes, or of all."""
        cache, namespaces = self._cached(nodes)
        cache.clear(namespaces)

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """`clear_cache` for asyncio."""
        cache, namespaces = self._cached(nodes)
        await cache.aclear(namespaces)

    def _cached(self, nodes: Sequence[str] | None) -> tuple[BaseCache, list[Namespace]]:
        if self.cache is None:
            raise ValueError(
                "No cache is set for this graph. Give it one with compile(cache=InMemoryCache())."
            )
        chosen = ((name, spec) for name, spec in self.nodes.items() if nodes is None or name in nodes)
        return self.cache, [namespace_of(spec.runnable, name) for name, spec in chosen]

    def _serve_agents(self, names: Sequence[str]) -> None:
        """Make this a ChatAgent's graph, whose threads record the first name and may have any of them."""
        self._agent_names = names

    def _observe_on_workers(self, observers: Sequence[Observer]) -> None:
        self._worker_observers = observers

    def _twin(self) -> Self:
        graph = copy.copy(self)
        vars(graph).update(models=self.models, tools=self.tools)
        return graph

    def __repr__(self) -> str:
        return f"<CompiledStateGraph {self.name!r}: {', '.join(self.nodes)}>"


def _has_sessions(node: NodeSpec) -> bool:
    """Whether a node, or a graph inside it, keeps persistent sessions."""
    inner = getattr(node.runnable, "graph", node.runnable)
    return bool(node.session) or (isinstance(inner, Executable) and inner._has_sessions)


def _as_store(given: BaseStore | str | None) -> BaseStore | None:
    if not isinstance(given, str):
        return given
    from agentcore._contract.registry import default_registry

    return cast("BaseStore", default_registry.stores.build(given))


def _as_checkpointer(given: BaseCheckpointSaver | str | bool | None) -> BaseCheckpointSaver | bool | None:
    """The checkpointer, built if a spec was given. Raises TypeError for one that is not ours."""
    if given is None or isinstance(given, bool):
        return given
    from agentcore._contract.registry import default_registry
    from agentcore.checkpoint.base import BaseCheckpointSaver

    saver = default_registry.checkpointers.build(given) if isinstance(given, str) else given
    if not isinstance(saver, BaseCheckpointSaver):
        kind = type(saver)
        advice = (
            "Import it from agentcore.checkpoint."
            if kind.__module__.startswith("langgraph")
            else "Pass InMemorySaver(), for one."
        )
        raise TypeError(f"Invalid checkpointer provided: {kind.__module__}.{kind.__name__}. {advice}")
    return saver


def _json_schema(schema: Any) -> dict[str, Any]:
    from agentcore.graph._schema_models import json_schema_of

    return json_schema_of(schema)
