"""Workflows as plain functions: `@entrypoint` makes a graph of one, and `@task` marks the work inside it.

Each is a graph of a single node, so they have the policies, streams and journal of any other.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, get_args, get_origin, overload

from agentcore._concurrency.bridges import submit, wait_for
from agentcore._journal.log.entries import Outcome
from agentcore._journal.values.keys import ROOT
from agentcore._runtime.blueprint import KNOWLEDGE_KEY, Blueprint, Callee, Key, Node, View
from agentcore._runtime.tasks.effects import Effect
from agentcore._runtime.tasks.scope import attempt_scope_of, running_task, show_progress
from agentcore._types.policies import CachePolicy, RetryPolicy, first_covering
from agentcore._types.timeouts import Limits
from agentcore.constants import START
from agentcore.errors import is_outcome_unknown
from agentcore.graph import _caching, _calls
from agentcore.graph._compiled import CompiledStateGraph, GraphParts
from agentcore.graph._compiler import with_policies
from agentcore.graph._specs import NodeSpec, Policies
from agentcore.runtime import _PREVIOUS

if TYPE_CHECKING:
    from agentcore._types.timeouts import Timeout
    from agentcore.cache.base import BaseCache
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.store.base import BaseStore

__all__ = ["Task", "TaskFuture", "entrypoint", "task"]

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S")


class entrypoint:
    """Turns a function of one input into a graph.

    It may also name `config`, `runtime`, `writer`, `store`, and `previous`: what it last returned on the
    thread. After a pause or a failure it starts again from its top, and its finished tasks are not repeated.
    """

    @dataclass(frozen=True, kw_only=True)
    class final(Generic[T, S]):
        """Return this to give the caller `value`, and keep `save` as the next run's `previous`."""

        value: T
        save: S

    def __init__(
        self,
        checkpointer: BaseCheckpointSaver | str | bool | None = None,
        store: BaseStore | str | None = None,
        cache: BaseCache | None = None,
        context_schema: type[Any] | None = None,
        cache_policy: CachePolicy | None = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        timeout: Timeout | None = None,
    ) -> None:
        self._resources = (checkpointer, store, cache, context_schema)
        self._policies = Policies(retry=retry_policy, cache=cache_policy, limits=Limits.of(timeout))

    def __call__(self, function: Callable[..., Any]) -> CompiledStateGraph:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise NotImplementedError(
                "Generators are not supported as entrypoints: stream with a `writer` parameter."
            )
        if not inspect.signature(function).parameters:
            raise ValueError("An entrypoint must have at least one parameter, for its input.")
        name = _calls.name_of(function)
        call = _calls.read_call(function, name, (*_calls.NODE_PARAMETERS, "previous"))
        blueprint = _blueprint_of(function, name, call, self._policies, (ROOT, _PREVIOUS), _entrypoint_writes)
        takes, gives = _calls.hints_of(function)
        if entrypoint.final in (gives, get_origin(gives)):
            gives = next(iter(get_args(gives)), None)
        parts = GraphParts(
            blueprint,
            name,
            *self._resources,
            nodes={name: NodeSpec(runnable=function, input_schema=None)},
            input_schema=takes or Any,
            output_schema=gives or Any,
            is_function=True,
        )
        return CompiledStateGraph(parts)


def _entrypoint_writes(result: Any) -> list[tuple[str, Any]]:
    if isinstance(result, entrypoint.final):
        return [(ROOT, result.value), (_PREVIOUS, result.save)]
    return [(ROOT, result), (_PREVIOUS, result)]


class TaskFuture(Future[T]):
    """The result of a task that is on its way: call `.result()`, or await it."""

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        return asyncio.wrap_future(self).__await__()


class Task(Generic[P, T]):
    """What `@task` makes of a function. Calling it starts the function, and returns a future at once."""

    def __init__(self, _function: Callable[P, Any], _name: str, _policies: Policies, _is_safe: bool) -> None:
        functools.update_wrapper(self, _function)
        self.func, self.__name__, self._is_safe = _function, _name, _is_safe
        self._is_async = _calls.is_async(_function)
        self._graph = self._compile(_policies)

    def _compile(self, policies: Policies) -> CompiledStateGraph:
        function, name = self.func, self.__name__
        if not self._is_safe and policies.retry:
            retries = (policies.retry,) if isinstance(policies.retry, RetryPolicy) else policies.retry
            policies = policies._replace(retry=[*map(_unless_cut_off, retries)])
        if (cache := policies.cache) and (pick := cache.key_func):
            policies = policies._replace(
                cache=replace(cache, key_func=lambda call: pick(*call[0], **call[1]))
            )

        async def apply_async(call: Any) -> Any:
            return await function(*call[0], **call[1])

        call = _calls.read_call(
            apply_async if self._is_async else lambda call: function(*call[0], **call[1]), name
        )
        blueprint = _blueprint_of(function, name, call, policies, (ROOT,), lambda result: [(ROOT, result)])
        return CompiledStateGraph(GraphParts(blueprint, name, is_function=True, is_inline=True))

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> TaskFuture[T]:
        caller = running_task(f"The task {self.__name__!r}")
        input = (arguments, keywords)
        effect = Effect(caller, self.__name__, safe_to_repeat=self._is_safe, arguments=input)
        if not self._is_safe:  # Nobody may ever look at its future.
            attempt_scope_of(caller).must_be_known.append(effect.question)
        future: Any
        if _is_on_event_loop():
            future = sys.modules["asyncio"].ensure_future(effect.arun(lambda: self._graph.ainvoke(input)))
        elif self._is_async:
            future = submit(lambda: effect.run(lambda: wait_for(self._graph.ainvoke(input))), TaskFuture())
        else:
            future = submit(lambda: effect.run(lambda: self._graph.invoke(input)), TaskFuture())
        future.add_done_callback(lambda _: show_progress(caller))
        attempt_scope_of(caller).calls.append(future)
        return future  # type: ignore[no-any-return]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)  # type: ignore[arg-type]

    def clear_cache(self, cache: BaseCache) -> None:
        """Forget its cached results."""
        cache.clear([_caching.namespace_of(self.func, self.__name__)])

    async def aclear_cache(self, cache: BaseCache) -> None:
        """`clear_cache` for asyncio."""
        await cache.aclear([_caching.namespace_of(self.func, self.__name__)])


@overload
def task(function: Callable[P, Awaitable[T]], /) -> Task[P, T]: ...
@overload
def task(function: Callable[P, T], /) -> Task[P, T]: ...
@overload
def task(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
    cache_policy: CachePolicy | None = None,
    timeout: Timeout | None = None,
    safe_to_repeat: bool = True,
) -> Any: ...
def task(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
    cache_policy: CachePolicy | None = None,
    timeout: Timeout | None = None,
    safe_to_repeat: bool = True,
) -> Any:
    """Mark a function as a unit of work, for an entrypoint or a node to call.

    Its result is recorded, so a resumed run gets that instead of calling it again. One that was cut off
    does run again, unless `safe_to_repeat` is False: then the run pauses until someone reconciles it.
    """
    policies = Policies(retry=retry_policy, cache=cache_policy, limits=Limits.of(timeout))

    def decorate(function: Callable[..., Any]) -> Task[..., Any]:
        return Task(function, name or _calls.name_of(function), policies, safe_to_repeat)

    return decorate if function is None else decorate(function)


def _blueprint_of(
    function: Any,
    name: str,
    call: Callee,
    policies: Policies,
    keys: tuple[str, ...],
    as_writes: Callable[[Any], Any],
) -> Blueprint:
    """A graph whose one node takes the input. Whatever that returns is a value, never a command."""
    node = Node(
        name=name,
        action=call,
        view=0,
        routers=(),
        interpret=lambda result: Outcome(as_writes(result)),
        drop=None,
        triggers=(START if _PREVIOUS in keys else "__pregel_push",),
        path=("__pregel_pull", name),
        find_subgraph=functools.partial(_calls.find_subgraph, function),
    )
    node = with_policies(node, function, policies)
    views = [View((0,), is_root=True), View(tuple(range(len(keys) + 1)))]
    return Blueprint(
        [*map(Key, keys), KNOWLEDGE_KEY],
        views,
        [node],
        (),
        (),
        input_view=0,
        output_view=0,
        state_view=0,
        stored_view=1,
    )


def _unless_cut_off(policy: RetryPolicy) -> RetryPolicy:
    def is_worth_retrying(error: Exception) -> bool:
        return not is_outcome_unknown(error) and first_covering([policy], error) == 0

    return policy._replace(retry_on=is_worth_retrying)


def _is_on_event_loop() -> bool:
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or asyncio._get_running_loop() is None:
        return False
    return running_task("A task").run.is_async  # A sync run may be blocking a loop, as in a notebook.
