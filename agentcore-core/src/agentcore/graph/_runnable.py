"""What makes a compiled graph one of langchain-core's runnables, without importing that before it is used.

A graph is registered with `Runnable` instead of deriving from it, and borrows its methods.
"""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, cast

from agentcore._runtime.executable import Executable
from agentcore._runtime.settings import DEFAULTS, Config, merge

if TYPE_CHECKING:
    from pydantic import BaseModel


def _runnable_class(needed_by: str) -> Any:
    try:
        from langchain_core.runnables import Runnable
    except ImportError:
        raise ImportError(f"A graph's {needed_by} needs langchain-core: pip install langchain-core") from None
    return Runnable


def _borrowed(name: str) -> Callable[..., Any]:
    def method(self: AsRunnable, *arguments: Any, **keywords: Any) -> Any:
        return getattr(_runnable_class(name), name)(self, *arguments, **keywords)

    method.__name__ = name
    method.__doc__ = f"langchain-core's `Runnable.{name}`."
    return method


class AsRunnable(Executable):
    """The part of a CompiledStateGraph that chains and libraries expect of a `Runnable`."""

    _input_schema: Any
    _output_schema: Any

    if not TYPE_CHECKING:

        @property
        def __class__(self) -> type:
            """Its class. `isinstance` reads this first, so it works whichever package was imported first."""
            if runnable := getattr(sys.modules.get("langchain_core.runnables.base"), "Runnable", None):
                runnable.register(AsRunnable)
            return type(self)

    pipe = _borrowed("pipe")
    pick = _borrowed("pick")
    assign = _borrowed("assign")
    bind = _borrowed("bind")
    map = _borrowed("map")
    with_listeners = _borrowed("with_listeners")
    with_alisteners = _borrowed("with_alisteners")
    with_types = _borrowed("with_types")
    transform = _borrowed("transform")
    atransform = _borrowed("atransform")
    batch_as_completed = _borrowed("batch_as_completed")
    abatch_as_completed = _borrowed("abatch_as_completed")
    config_schema = _borrowed("config_schema")
    get_config_jsonschema = _borrowed("get_config_jsonschema")
    astream_log = _borrowed("astream_log")
    get_prompts = _borrowed("get_prompts")
    _astream_events_v1_v2 = _borrowed("_astream_events_v1_v2")

    def __or__(self, following: Any) -> Any:
        return _runnable_class("|").__or__(self, following)

    def __ror__(self, preceding: Any) -> Any:
        return _runnable_class("|").__ror__(self, preceding)

    def with_retry(self, **policy: Any) -> Any:
        """langchain-core's `Runnable.with_retry`. Each try continues the last, so no effect is repeated.

        A graph with neither a thread nor a calling node is not tried again once it has begun an effect. Like
        any chain, the result has a `recursion_limit` of 25 unless the call's config gives another.
        """
        _runnable_class("with_retry")
        from agentcore.graph._retrying import with_retry

        return with_retry(self, **policy)

    def with_fallbacks(self, fallbacks: Sequence[Any], **details: Any) -> Any:
        """langchain-core's `Runnable.with_fallbacks`. At an effect of unknown outcome, it pauses instead.

        Outside a node, a fallback on the same thread continues the failed run. So give a fallback that has
        other nodes a checkpointer of its own.
        """
        _runnable_class("with_fallbacks")
        from agentcore.graph._retrying import with_fallbacks

        return with_fallbacks(self, fallbacks, **details)

    def astream_events(
        self, input: Any, config: Config | None = None, *, version: Literal["v1", "v2"] = "v2", **options: Any
    ) -> AsyncIterator[dict[str, Any]]:
        """Run, and yield langchain-core's events for the graph, its nodes, and their models and tools.

        Args:
            input: As for `astream`.
            config: As for `astream`.
            version: That of the events' form.
            options: Those of `astream`, and the filters `include_names`, `include_types`, `include_tags`,
                `exclude_names`, `exclude_types` and `exclude_tags`.

        Raises:
            NotImplementedError: The version is another.
        """
        if version not in ("v1", "v2"):
            self.stream_events()
        # langchain-core would fill in a limit of its own, 25.
        limit = merge(DEFAULTS, self.config)["recursion_limit"]
        config = merge({"recursion_limit": limit}, config)
        runnable = _runnable_class("astream_events")
        events = runnable.astream_events(self, input, config, version=version, **options)
        return cast("AsyncIterator[dict[str, Any]]", events)

    def stream_events(self, *arguments: object, **keywords: object) -> NoReturn:
        """Version 3 of LangGraph's events, which AgentCore does not have."""
        raise NotImplementedError(
            "A graph has events only through astream_events(version='v2'). In place of version 3, use stream "
            "or astream with version='v2' and a stream_mode such as ['messages', 'tools', 'values']."
        )

    def as_tool(self, args_schema: type[BaseModel] | None = None, **details: Any) -> Any:
        """The graph as a langchain-core tool, whose arguments are its input's keys.

        Args:
            args_schema: The arguments, if the input's schema does not describe them well.
            details: The tool's `name`, `description` and `arg_types`.
        """
        # A binding passes on the config that the tool is called with, and so its thread.
        return self.bind().as_tool(args_schema, **details)

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        """The graph's `name`, as langchain-core asks for it."""
        if suffix or name:
            return str(_runnable_class("get_name").get_name(self, suffix, name=name))
        return self.name

    @property
    def InputType(self) -> Any:
        """The type that `invoke` takes."""
        return self._input_schema

    @property
    def OutputType(self) -> Any:
        """The type that `invoke` returns."""
        return self._output_schema

    @property
    def config_specs(self) -> list[Any]:
        """langchain-core's configurable fields, of which a graph has none."""
        return []

    @property
    def input_schema(self) -> type[BaseModel]:
        """The same as `get_input_schema()`."""
        return self.get_input_schema()

    @property
    def output_schema(self) -> type[BaseModel]:
        """The same as `get_output_schema()`."""
        return self.get_output_schema()

    def get_input_schema(self, config: Config | None = None) -> type[BaseModel]:
        """A pydantic model of what `invoke` takes."""
        from agentcore.graph._schema_models import model_of

        return model_of(self._input_schema, f"{self.name}Input")

    def get_output_schema(self, config: Config | None = None) -> type[BaseModel]:
        """A pydantic model of what `invoke` returns."""
        from agentcore.graph._schema_models import model_of

        return model_of(self._output_schema, f"{self.name}Output")
