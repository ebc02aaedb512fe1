"""What a graph adds to langchain-core's `with_retry` and `with_fallbacks`, so that neither pays twice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.retry import RunnableRetry

from agentcore._runtime.executable import Executable
from agentcore._runtime.place import find_caller
from agentcore._runtime.tasks.handled_errors import HandledError
from agentcore._runtime.tasks.scope import scope_of
from agentcore._runtime.tries import Tries


def with_retry(graph: Executable, **policy: Any) -> GraphRetry:
    retry: Any = Runnable.with_retry(_caught(graph), **policy)
    return GraphRetry(**dict(retry))


def with_fallbacks(first: Any, fallbacks: Sequence[Any], **details: Any) -> Any:
    """`Runnable.with_fallbacks`, where each graph or retried graph but the last is a BeforeFallback."""
    errors = details.get("exceptions_to_handle", (Exception,))

    def prepared(choice: Any) -> Any:
        if isinstance(choice, GraphRetry):
            return BeforeFallback(bound=choice, errors=errors)
        if isinstance(choice, Executable):
            return BeforeFallback(bound=_caught(choice), errors=errors)
        return choice

    *earlier, last = first, *fallbacks
    first, *others = *map(prepared, earlier), last
    return Runnable.with_fallbacks(first, others, **details)


def _caught(graph: Any) -> Any:
    """A copy of the graph that pauses at an effect of unknown outcome, instead of raising its error."""
    caught = graph._twin()
    caught._is_caught = True
    return caught


class GraphRetry(RunnableRetry[Any, Any]):
    """Retries a graph. Each try of a call continues the one before."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return self._for_one_call().invoke(input, config, **options)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return await self._for_one_call().ainvoke(input, config, **options)

    batch = Runnable.batch
    abatch = Runnable.abatch

    def with_fallbacks(self, fallbacks: Sequence[Any], **details: Any) -> Any:
        return with_fallbacks(self, fallbacks, **details)

    def _for_one_call(self) -> RunnableRetry[Any, Any]:
        return RunnableRetry(**{**dict(self), "bound": _OneCall(self.bound)})


class _OneCall(Runnable[Any, Any]):
    """A graph, each call of which is another try at the first."""

    continues_tries = True
    """Tells the guard of chain_retries.py to leave its retry alone."""

    def __init__(self, graph: Runnable[Any, Any]) -> None:
        self.name = graph.get_name()
        self._graph = graph
        self._tries = Tries()
        self._error: Exception | None = None

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        with self._trying():
            return self._graph.invoke(input, config, **options, _tries=self._tries)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        with self._trying():
            return await self._graph.ainvoke(input, config, **options, _tries=self._tries)

    @contextmanager
    def _trying(self) -> Iterator[None]:
        if self._error and self._tries.would_repeat_an_effect():
            raise self._error
        try:
            yield
        except Exception as error:
            self._error = error
            raise


class BeforeFallback(RunnableBinding[Any, Any]):
    """A graph that has a fallback. Once it has failed in a node, it fails at once if the node runs again."""

    errors: tuple[type[BaseException], ...] = (Exception,)
    """Those that lead to the fallback."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        with self._remembering_failure(config):
            return super().invoke(input, config, **options)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        with self._remembering_failure(config):
            return await super().ainvoke(input, config, **options)

    @contextmanager
    def _remembering_failure(self, config: RunnableConfig | None) -> Iterator[None]:
        graph: Any = self.bound.bound if isinstance(self.bound, GraphRetry) else self.bound
        if (caller := find_caller(graph, config)) is None:
            yield
            return
        handled = HandledError(caller, scope_of(caller).count("fallback"))
        if (earlier := handled.recall()) is not None:
            caller.run.machine.count_subgraph(caller)  # The fallback keeps its place among the calls.
            # A copy whose class this process lacks must lead to the fallback too.
            raise earlier if isinstance(earlier, self.errors) else self.errors[0](str(earlier))
        try:
            yield
        except self.errors as error:
            if isinstance(error, Exception):
                handled.record(error)
            raise
