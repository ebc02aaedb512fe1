"""The compiled graph."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, cast

from agentcore._kernel import Program
from agentcore._runtime.blueprint import Blueprint, Executable, Holding
from agentcore._runtime.settings import Config, merge
from agentcore.graph._caching import namespace_of
from agentcore.graph._extensions.details import Detailed
from agentcore.graph._threaded import Threaded
from agentcore.graph._typing import ContextT, InputT, LooselyGeneric, OutputT, StateT

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore._workers.jobs import GraphRuntime
    from agentcore.cache.base import BaseCache, Namespace
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.graph._drawing import Drawing
    from agentcore.graph._extensions.handlers import GraphModels, GraphTools
    from agentcore.graph._specs import NodeSpec
    from agentcore.graph.state import StateGraph
    from agentcore.store.base import BaseStore


class CompiledStateGraph(Detailed, Threaded, LooselyGeneric, Generic[StateT, ContextT, InputT, OutputT]):
    """What `StateGraph.compile` and `@entrypoint` make. Many threads and tasks may run it at once."""

    builder: StateGraph[StateT, ContextT, InputT, OutputT]
    _boundary: tuple[Any, Any]
    """The types of the input and the output."""

    def __init__(
        self,
        _blueprint: Blueprint,
        _name: str,
        _checkpointer: BaseCheckpointSaver | str | bool | None = None,
        _store: BaseStore | str | None = None,
        _cache: BaseCache | None = None,
        _context_schema: type[Any] | None = None,
    ) -> None:
        self._blueprint, self._program, self._holding = _blueprint, Program(_blueprint), Holding()
        self.name, self.checkpointer, self.store = _name, _as_checkpointer(_checkpointer), _as_store(_store)
        self.cache, self.context_schema = _cache, _context_schema
        self.config, self.interrupt_before_nodes, self.interrupt_after_nodes = None, [], []
        self.nodes: dict[str, NodeSpec] = {}

    def get_name(self) -> str:
        """Its `name`."""
        return self.name

    def with_config(self, config: Config | None = None, **keys: Any) -> Self:
        """The same graph, with defaults for each call's config."""
        graph = self._twin()
        graph.config = merge(self.config or {}, {**(config or {}), **keys})
        return graph

    def with_runtime(self, runtime: GraphRuntime | str | None) -> Self:
        """The same graph, run by a runtime's workers, such as "temporal:", or with None in the caller."""
        from agentcore._contract.registry import default_registry
        from agentcore._workers.jobs import GraphRuntime, shared_saver_of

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

    def _repr_svg_(self) -> str:
        return self.get_graph().draw_svg()

    def __call__(self, input: Any, config: Config | None = None) -> Any:
        """`invoke`. Being callable is what lets a graph stand in a chain of langchain-core's runnables."""
        return self.invoke(input, config)

    def __or__(self, following: Any) -> Any:
        return self._as_runnable() | following

    def __ror__(self, preceding: Any) -> Any:
        return preceding | self._as_runnable()

    def _as_runnable(self) -> Any:
        from langchain_core.runnables import RunnableLambda

        return RunnableLambda(self.invoke, self.ainvoke, name=self.name)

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
            if isinstance(inner := node.find_subgraph(), CompiledStateGraph) and inner is not self:
                deeper = inner.get_subgraphs(recurse=True) if recurse else ()
                for path, graph in (
                    (node.name, inner),
                    *((f"{node.name}|{path}", graph) for path, graph in deeper),
                ):
                    if namespace in (None, path):
                        yield path, graph

    def get_input_jsonschema(self) -> dict[str, Any]:
        """The JSON Schema of what `invoke` takes."""
        return {"title": "LangGraphInput", **_json_schema(self._boundary[0])}

    def get_output_jsonschema(self) -> dict[str, Any]:
        """The JSON Schema of what `invoke` returns."""
        return {"title": "LangGraphOutput", **_json_schema(self._boundary[1])}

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

    def _adopt(self, nodes: Mapping[str, NodeSpec]) -> None:
        self.nodes = dict(nodes)
        if self.checkpointer and "langgraph.pregel" in sys.modules:
            from agentcore.graph._foreign_nodes import refuse_foreign_nodes

            refuse_foreign_nodes(nodes)
        inner = (getattr(spec.runnable, "graph", spec.runnable) for spec in nodes.values())
        self._has_sessions = any(spec.session for spec in nodes.values()) or any(
            isinstance(graph, Executable) and graph._has_sessions for graph in inner
        )

    def _twin(self) -> Self:
        graph = copy.copy(self)
        vars(graph).update(models=self.models, tools=self.tools)
        return graph

    def __repr__(self) -> str:
        return f"<CompiledStateGraph {self.name!r}: {', '.join(self.nodes)}>"


def _as_store(given: BaseStore | str | None) -> BaseStore | None:
    if not isinstance(given, str):
        return given
    from agentcore._contract.registry import default_registry

    return cast("BaseStore", default_registry.stores.build(given))


def _as_checkpointer(given: BaseCheckpointSaver | str | bool | None) -> BaseCheckpointSaver | bool | None:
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
    import pydantic

    from agentcore._runtime.blueprint import ROOT
    from agentcore.graph._schemas import fields_of

    try:
        return pydantic.TypeAdapter(schema).json_schema()
    except pydantic.PydanticUserError:  # Before Python 3.12, pydantic refuses typing's own TypedDict.
        fields = fields_of(schema)
        if ROOT in fields:
            raise
        required = getattr(schema, "__required_keys__", fields)
        definitions: Any = {name: (hint, ... if name in required else None) for name, hint in fields.items()}
        model: type[pydantic.BaseModel] = pydantic.create_model(schema.__name__, **definitions)
        return model.model_json_schema()
