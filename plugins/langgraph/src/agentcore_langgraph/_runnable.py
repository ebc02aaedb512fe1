"""The runnable with which LangGraph's libraries make one node of a sync and an async function."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs

from agentcore_langgraph._config import runtime_for

RunnableLike: TypeAlias = Runnable[Any, Any] | Callable[..., Any]

_FROM_RUNTIME = {"previous": "previous", "store": "store", "writer": "stream_writer"}
"""By the parameter that asks for it, an attribute of the Runtime."""


class RunnableCallable(Runnable[Any, Any]):
    """A runnable of two functions, which get `config`, `runtime`, `store` and `writer` if they name them.

    Args:
        func: What `invoke` calls, and `ainvoke` too if there is no other.
        afunc: What `ainvoke` awaits.
        name: By default, the function's.
        tags: The tags of its run in a trace.
        trace: Whether callbacks are told of it as a run of its own.
        recurse: Whether a runnable that the function returns is invoked in turn.
        kwargs: Keywords for each call of the function.
    """

    def __init__(
        self,
        func: Callable[..., Any] | None,
        afunc: Callable[..., Awaitable[Any]] | None = None,
        *,
        name: str | None = None,
        tags: Sequence[str] | None = None,
        trace: bool = True,
        recurse: bool = True,
        **kwargs: Any,
    ) -> None:
        function = func or afunc
        if function is None:
            raise ValueError("A RunnableCallable needs func, afunc or both.")
        own_name = getattr(function, "__name__", None)
        self.name = name or (None if own_name == "<lambda>" else own_name)
        self.func = func
        self.afunc = afunc
        self.tags = tags
        self.trace = trace
        self.recurse = recurse
        self.kwargs = kwargs
        _, *others = inspect.signature(function).parameters
        self._wanted = {"config", "runtime", *_FROM_RUNTIME}.intersection(others)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """Call the sync function. Raises TypeError if there is only an async one."""
        if (func := self.func) is None:
            raise TypeError(f"No synchronous function provided to {self.name!r}. Use ainvoke or astream.")

        def call(input: Any, config: RunnableConfig | None = config) -> Any:
            return func(input, **self._keywords(config, kwargs))

        result = self._call_with_config(call, input, self._tagged(config)) if self.trace else call(input)
        return result.invoke(input, config) if self._is_next(result) else result

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """Await the async function. Without one, the sync one is called on the event loop."""
        if (afunc := self.afunc) is None:
            return self.invoke(input, config, **kwargs)

        async def call(input: Any, config: RunnableConfig | None = config) -> Any:
            return await afunc(input, **self._keywords(config, kwargs))

        work = self._acall_with_config(call, input, self._tagged(config)) if self.trace else call(input)
        result = await work
        return await result.ainvoke(input, config) if self._is_next(result) else result

    def _is_next(self, result: object) -> bool:
        return self.recurse and hasattr(result, "invoke") and isinstance(result, Runnable)

    def _tagged(self, config: RunnableConfig | None) -> RunnableConfig | None:
        return merge_configs(config, {"tags": list(self.tags)}) if self.tags else config

    def _keywords(self, config: RunnableConfig | None, given: dict[str, Any]) -> dict[str, Any]:
        """The keywords for one call of the function."""
        keywords = self.kwargs | given
        for name in self._wanted.difference(keywords):
            if name == "config":
                keywords[name] = config or ensure_config()
                continue
            runtime = runtime_for(config)
            keywords[name] = runtime if name == "runtime" else getattr(runtime, _FROM_RUNTIME[name])
        return keywords
