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
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, TypeVar, get_args, get_origin, overload

from agentcore._concurrency.event_loops import is_on_event_loop, wait_for
from agentcore._concurrency.os_threads import submit_in_lane
from agentcore._journal.log.entries import Outcome
from agentcore._journal.values.keys import PREVIOUS_KEY, ROOT
from agentcore._runtime.blueprint import KNOWLEDGE_KEY, Blueprint, Callee, Key, Node, View
from agentcore._runtime.tasks.effects import Effect
from agentcore._runtime.tasks.scope import attempt_scope_of, running_task, show_progress
from agentcore._types.old_spellings import refuse_keywords
from agentcore._types.policies import CachePolicy, RetryPolicy, first_covering
from agentcore._types.timeouts import Limits
from agentcore.constants import START
from agentcore.errors import is_outcome_unknown
from agentcore.graph import _caching, _calls
from agentcore.graph._compiled import CompiledStateGraph, GraphParts
from agentcore.graph._compiler import with_policies
from agentcore.graph._specs import NodeSpec, Policies

if TYPE_CHECKING:
    from agentcore._types.timeouts import Timeout
    from agentcore.cache.base import BaseCache
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.store.base import BaseStore

__all__ = ["Task", "TaskFuture", "entrypoint", "task"]

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S")
_Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class entrypoint:
    """Turns a function of one input into a graph.

    The function may also name `config`, `runtime`, `writer`, `store`, and `previous`: what it last returned
    on the thread. After a pause or a failure it starts again from its top, and its finished tasks are not
    repeated.

    ```python
    @entrypoint(checkpointer="memory:")
    def total(amount, previous=None):
        return (previous or 0) + amount

    config = {"configurable": {"thread_id": "till"}}
    total.invoke(3, config)
    assert total.invoke(4, config) == 7
    ```

    Args:
        checkpointer: What keeps threads, or its spec such as "sqlite:chats.db".
        store: The memory that all threads share, or its spec.
        cache: Where the function and its tasks keep results, if they have a `cache_policy`.
        context_schema: The type of a run's `context=`.
        cache_policy: Reuse the result for an equal input.
        retry_policy: When to run the function again after it fails.
        timeout: The seconds that each attempt at an async function may take, or a TimeoutPolicy.

    Raises:
        ValueError: The function has no parameter, or one that nothing can fill, or is sync and has a timeout.
        NotImplementedError: The function is a generator.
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
        **unknown: NoReturn,
    ) -> None:
        if unknown:
            refuse_keywords("entrypoint", unknown)
        self._checkpointer = checkpointer
        self._store = store
        self._cache = cache
        self._context_schema = context_schema
        self._policies = Policies(retry=retry_policy, cache=cache_policy, limits=Limits.of(timeout))

    def __call__(self, function: Callable[..., Any]) -> CompiledStateGraph:
        """Make the graph whose one node is the function."""
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise NotImplementedError(
                "Generators are not supported as entrypoints: stream with a `writer` parameter."
            )
        if not inspect.signature(function).parameters:
            raise ValueError("An entrypoint must have at least one parameter, for its input.")
        name = _calls.name_of(function)
        call = _calls.read_call(function, name, (*_calls.NODE_PARAMETERS, "previous"))
        blueprint = _blueprint_of(
            function, name, call, self._policies, (ROOT, PREVIOUS_KEY), _entrypoint_writes
        )
        takes, gives = _calls.hints_of(function)
        if entrypoint.final in (gives, get_origin(gives)):
            gives = next(iter(get_args(gives)), None)
        parts = GraphParts(
            blueprint,
            name,
            checkpointer=self._checkpointer,
            store=self._store,
            cache=self._cache,
            context_schema=self._context_schema,
            nodes={name: NodeSpec(runnable=function, input_schema=None)},
            input_schema=takes or Any,
            output_schema=gives or Any,
            is_function=True,
        )
        return CompiledStateGraph(parts)


def _entrypoint_writes(result: Any) -> list[tuple[str, Any]]:
    if isinstance(result, entrypoint.final):
        return [(ROOT, result.value), (PREVIOUS_KEY, result.save)]
    return [(ROOT, result), (PREVIOUS_KEY, result)]


class TaskFuture(Future[T]):
    """The result of a task that is on its way: call `.result()`, or await it."""

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        return asyncio.wrap_future(self).__await__()


class Task(Generic[P, T]):
    """What `@task` makes of a function. Calling it starts the function, and returns a future at once."""

    def __init__(self, _function: Callable[P, Any], _name: str, _policies: Policies, _is_safe: bool) -> None:
        functools.update_wrapper(self, _function)
        self.func = _function
        self.__name__ = _name
        self._is_safe = _is_safe
        self._is_async = _calls.is_async(_function)
        self._graph = self._compile(_policies)

    def _compile(self, policies: Policies) -> CompiledStateGraph:
        """The graph that makes one call of the function. Its input is `(arguments, keywords)`."""
        function = self.func
        name = self.__name__
        if not self._is_safe and policies.retry:
            policies = policies._replace(retry=[_unless_cut_off(each) for each in policies.retry_policies])
        if policies.cache and policies.cache.key_func:
            key_func = functools.partial(_apply, policies.cache.key_func)
            policies = policies._replace(cache=replace(policies.cache, key_func=key_func))

        def apply(input: _Arguments) -> Any:
            return _apply(function, input)

        async def apply_async(input: _Arguments) -> Any:
            return await _apply(function, input)

        call = _calls.read_call(apply_async if self._is_async else apply, name)
        blueprint = _blueprint_of(function, name, call, policies, (ROOT,), lambda result: [(ROOT, result)])
        return CompiledStateGraph(GraphParts(blueprint, name, is_function=True, is_inline=True))

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> TaskFuture[T]:
        """Start the function, as an effect of the running node. Raises RuntimeError outside of one."""
        caller = running_task(f"The task {self.__name__!r}")
        input = (arguments, keywords)
        effect = Effect(caller, self.__name__, safe_to_repeat=self._is_safe, arguments=input)
        if not self._is_safe:
            # The caller might never read the future, and must still pause if the outcome is unknown.
            attempt_scope_of(caller).require_known(effect.question)
        future: Any
        if _can_await():
            future = sys.modules["asyncio"].ensure_future(effect.arun(lambda: self._graph.ainvoke(input)))
        else:
            future = submit_in_lane(
                self.__name__, lambda: effect.run(lambda: self._call_blocking(input)), TaskFuture()
            )
        future.add_done_callback(lambda _: show_progress(caller))
        attempt_scope_of(caller).add_call(future)
        return future  # type: ignore[no-any-return]

    def _call_blocking(self, input: _Arguments) -> Any:
        return wait_for(self._graph.ainvoke(input)) if self._is_async else self._graph.invoke(input)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """Bind `self`, so that a task can be a method."""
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
    **unknown: NoReturn,
) -> Any:
    """Mark a function as a unit of work, for an entrypoint or a node to call.

    A call starts it and returns a future at once. Its result is recorded, so a resumed run gets that instead
    of calling it again.

    ```python
    @task
    def square(number):
        return number**2

    @entrypoint()
    def squares(numbers):
        futures = [square(number) for number in numbers]
        return [future.result() for future in futures]

    assert squares.invoke([2, 3]) == [4, 9]
    ```

    Args:
        function: The work, sync or async.
        name: Its name in streams and in the journal. By default it is the function's.
        retry_policy: When to run it again after it fails.
        cache_policy: Reuse the result for equal arguments. It needs the graph's `cache`.
        timeout: The seconds that each attempt at an async function may take, or a TimeoutPolicy.
        safe_to_repeat: Whether to run it again if it was cut off. With False, the run pauses instead, until
            someone reconciles it.

    Raises:
        ValueError: The function is sync and has a timeout.
    """
    if unknown:
        refuse_keywords("task", unknown)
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
    as_writes: Callable[[Any], list[tuple[str, Any]]],
) -> Blueprint:
    """A graph whose one node takes the input. Whatever that returns is a value, never a command."""
    node = Node(
        name=name,
        action=call,
        view=0,
        routers=(),
        interpret=lambda result: Outcome(as_writes(result)),
        drop=None,
        triggers=(START if PREVIOUS_KEY in keys else "__pregel_push",),
        path=("__pregel_pull", name),
        describe_input=None if PREVIOUS_KEY in keys else functools.partial(_by_name, function),
        find_subgraph=functools.partial(_calls.find_subgraph, function),
    )
    node = with_policies(node, function, policies)
    all_keys = [*map(Key, keys), KNOWLEDGE_KEY]
    value_view = View((0,), is_root=True)
    stored_view = View(tuple(range(len(all_keys))))
    return Blueprint(
        keys=all_keys,
        views=[value_view, stored_view],
        nodes=[node],
        edges=(),
        joins=(),
        input_view=0,
        output_view=0,
        state_view=0,
        stored_view=1,
    )


def _apply(function: Callable[..., Any], input: _Arguments) -> Any:
    arguments, keywords = input
    return function(*arguments, **keywords)


def _by_name(function: Callable[..., Any], input: _Arguments) -> dict[str, Any]:
    """A task's arguments by their parameters' names, for a trace."""
    arguments, keywords = input
    try:
        bound = inspect.signature(function).bind(*arguments, **keywords)
    except (TypeError, ValueError):  # It has no signature, or the call is about to fail.
        return {"args": arguments, **keywords}
    bound.apply_defaults()
    return {name: value for name, value in bound.arguments.items() if name not in ("self", "cls")}


def _unless_cut_off(policy: RetryPolicy) -> RetryPolicy:
    """The policy, changed so that it never retries a call whose outcome is unknown."""

    def is_worth_retrying(error: Exception) -> bool:
        return not is_outcome_unknown(error) and first_covering([policy], error) == 0

    return policy._replace(retry_on=is_worth_retrying)


def _can_await() -> bool:
    """Whether the caller is async code of an async run, which can await an asyncio future."""
    # A sync run may be blocking a loop, as in a notebook.
    return is_on_event_loop() and running_task("A task").run.is_async
