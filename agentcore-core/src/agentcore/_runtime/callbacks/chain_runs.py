"""One entry of a trace, which langchain-core calls a chain's run: a graph, a node or a router."""

from __future__ import annotations

import copy
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackHandler, BaseCallbackManager
from langchain_core.tracers._streaming import _StreamingCallbackHandler
from langchain_core.tracers.base import AsyncBaseTracer, BaseTracer

from agentcore._types.policies import TracePolicy

_logger = logging.getLogger("agentcore")
_AS_IT_IS = TracePolicy()


class ChainRun:
    """A run that handlers have been told of. Under a sync manager, its coroutines never suspend."""

    def __init__(self, manager: BaseCallbackManager, name: str, policy: TracePolicy | None = None) -> None:
        self._manager = manager
        self._name = name
        self._policy = policy or _AS_IT_IS
        self._is_async = isinstance(manager, AsyncCallbackManager)
        self._run: Any = None

    async def start(self, input: Any, run_id: Any = None) -> None:
        # The run exists before any handler is awaited, so that it can be ended if that is cancelled.
        self._run = await self._tell(_only(self._manager, []).on_chain_start, None, input, run_id=run_id)
        self._run.handlers = self._manager.handlers
        for manager, shown in _audiences(self._manager, input, self._policy.process_inputs):
            await self._tell(manager.on_chain_start, None, shown, name=self._name, run_id=self._run.run_id)

    def child(self, tag: str | None = None) -> BaseCallbackManager:
        """The callbacks for what runs inside it. The tag is for its children, and not for theirs."""
        manager: BaseCallbackManager = self._run.get_child(tag)
        return manager

    def show_chunk(self, chunk: Any) -> None:
        """Give `astream_events` and its kin a chunk of the run's output."""
        for handler in self._run.handlers:
            if _is_streaming(handler):
                list(handler.tap_output_iter(self._run.run_id, iter([chunk])))

    async def end(self, output: Any) -> None:
        for run, shown in _audiences(self._run, output, self._policy.process_outputs):
            await self._tell(run.on_chain_end, shown)

    async def fail(self, error: BaseException) -> None:
        """End it with an error or a pause."""
        await self._tell(self._run.on_chain_error, error)

    @asynccontextmanager
    async def failing(self) -> AsyncIterator[None]:
        """End it with the error, if the block raises one."""
        try:
            yield
        except GeneratorExit:  # The coroutine is being collected, and cannot await.
            raise
        except BaseException as error:
            await self.fail(error)
            raise

    async def _tell(self, event: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        told = event(*arguments, **keywords)
        return await told if self._is_async else told


def _audiences(manager: Any, value: Any, process: Callable[[Any], Any] | None) -> list[tuple[Any, Any]]:
    """Pairs of a manager and what its handlers are shown. Only tracers get the processed value."""
    if process is None:
        return [(manager, value)]
    try:
        recorded = process(value)
    except Exception:
        _logger.exception("A TracePolicy's function has failed, so tracers get the value as it is.")
        return [(manager, value)]
    tracers = [handler for handler in manager.handlers if _is_tracer(handler)]
    others = [handler for handler in manager.handlers if not _is_tracer(handler)]
    return [(_only(manager, tracers), recorded), (_only(manager, others), value)]


def _only(manager: Any, handlers: list[BaseCallbackHandler]) -> Any:
    """The manager, telling only these handlers. Its children still inherit all."""
    narrowed = copy.copy(manager)
    narrowed.handlers = handlers
    return narrowed


def _is_tracer(handler: BaseCallbackHandler) -> bool:
    return isinstance(handler, (BaseTracer, AsyncBaseTracer)) and not _is_streaming(handler)


def _is_streaming(handler: BaseCallbackHandler) -> bool:
    """Whether it feeds the caller's own stream. `isinstance` would take any that has the same methods."""
    return _StreamingCallbackHandler in type(handler).__mro__
