"""Wraps a node so that an input it has seen gets the result it gave."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Callable
from typing import Any

from agentcore._kernel import Task
from agentcore._runtime.blueprint import Callee
from agentcore._runtime.settings import thread_id_of
from agentcore._runtime.tasks.ids import BLANK, derive_id, with_suffix
from agentcore._runtime.tasks.scope import running_task, scope_of
from agentcore._types.policies import CachePolicy
from agentcore.cache.base import BaseCache, FullKey, Namespace
from agentcore.errors import UnstorableValueError
from agentcore.graph._specs import MemoSpec

_tokens: dict[int, str] = {}
"""A random token for each living action that equals only itself, by the action's id."""


def namespace_of(action: Any, name: str) -> Namespace:
    """The part of a cache that holds a node's results. Two nodes share one only if they do the same work.

    A plain function is known by its code. An object or a closure may hold anything, so it equals only itself.
    """
    if inspect.ismethod(action):
        return (*namespace_of(action.__self__, action.__func__.__qualname__), name)
    if inspect.isfunction(action) and not _holds_values(action):
        code = action.__code__
        constants = [each for each in code.co_consts if not inspect.iscode(each)]
        body = derive_id(code.co_firstlineno, code.co_code, code.co_names, constants)
        return (f"{action.__module__}.{action.__qualname__}", body, name)
    token = os.urandom(16).hex()
    try:
        if id(action) not in _tokens:
            weakref.finalize(action, _tokens.pop, id(action), None)
        token = _tokens.setdefault(id(action), token)
    except TypeError:
        pass  # It has no weak references, so it shares results only within one compiled graph.
    return (type(action).__qualname__, token, name)


def _holds_values(function: Any) -> bool:
    return bool(function.__closure__ or function.__defaults__ or function.__kwdefaults__)


def cached(call: Callee, namespace: Namespace, policy: CachePolicy) -> Callee:
    """The call, with its results kept in the cache that the graph was compiled with."""

    def key_of(task: Task, input: Any) -> Any:
        return policy.key_func(input) if policy.key_func else input

    return _through_cache(call, namespace, lambda task: task.run.place.cache, key_of, policy.ttl)


def memoized(call: Callee, name: str, memo: MemoSpec) -> Callee:
    """The call, with its results kept in a small cache of its own, where each thread finds only its own."""
    from agentcore.cache.memory import InMemoryCache

    cache = InMemoryCache(max_size=memo.size)
    read_keys = memo.read_keys

    def key_of(task: Task, input: Any) -> Any:
        if read_keys is not None:
            values = input if isinstance(input, dict) else vars(input)
            input = {key: values[key] for key in read_keys if key in values}
        return [thread_id_of(task.run.place.settings), input]

    return _through_cache(call, (name,), lambda task: cache, key_of, None)


def _through_cache(
    call: Callee,
    namespace: Namespace,
    cache_of: Callable[[Task], BaseCache | None],
    key_of: Callable[[Task, Any], Any],
    ttl: float | None,
) -> Callee:
    """The call, made only if the cache has no result under the digest of what `key_of` gives."""

    def locate(input: Any) -> tuple[Task, BaseCache | None, FullKey]:
        task = running_task("A cached node")
        cache = cache_of(task)
        digest = "" if cache is None else _digest(key_of(task, input))
        return task, cache, (namespace, digest)

    def function(input: Any, *arguments: Any, **keywords: Any) -> Any:
        task, cache, key = locate(input)
        if cache is not None and (found := cache.get([key])):
            return _reused(task, found[key])
        result = call.function(input, *arguments, **keywords)
        if cache is not None and _is_reusable(task, result):
            cache.set({key: (_for_any_thread(task, result), ttl)})
        return result

    async def coroutine_function(input: Any, *arguments: Any, **keywords: Any) -> Any:
        assert call.coroutine_function is not None
        task, cache, key = locate(input)
        if cache is not None and (found := await cache.aget([key])):
            return _reused(task, found[key])
        result = await call.coroutine_function(input, *arguments, **keywords)
        if cache is not None and _is_reusable(task, result):
            await cache.aset({key: (_for_any_thread(task, result), ttl)})
        return result

    return call._replace(function=function, coroutine_function=coroutine_function)


def _for_any_thread(task: Task, result: Any) -> Any:
    """The result without the thread's part of its message ids, since each thread needs ids of its own."""
    return with_suffix(result, task.run.id_suffix, BLANK)


def _reused(task: Task, result: Any) -> Any:
    """Mark the task as cached, and return the result with this thread's message ids."""
    scope_of(task).mark_cached()
    return with_suffix(result, BLANK, task.run.id_suffix)


def _is_reusable(task: Task, result: Any) -> bool:
    """Whether a task's result may be cached.

    It may not if the task used knowledge or `runtime.write`, which the key and the result leave out, or if
    it writes a key that is never saved.
    """
    if task.scope is not None and task.scope.staged is not None:
        return False
    run_keys = task.run.graph._blueprint.run_keys
    return not run_keys or run_keys.isdisjoint(key for key, _ in task.node.interpret(result).writes)


def _digest(value: Any) -> str:
    from hashlib import sha256

    from agentcore._journal.values.canonical import canonical

    try:
        return sha256(canonical(value)).hexdigest()
    except UnstorableValueError as error:
        raise TypeError(
            f"Cannot make a cache key of the input: {error} Or pick a key with key_func."
        ) from None
