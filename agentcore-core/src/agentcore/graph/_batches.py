"""Runs a graph on several inputs at once."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any

from agentcore._runtime.settings import Config, merge

_DEFAULT_OS_THREADS = 32


def run_batch(
    invoke: Callable[[Any, Config | None], Any],
    inputs: Sequence[Any],
    config: Config | Sequence[Config] | None,
    *,
    return_exceptions: bool,
) -> list[Any]:
    """Call `invoke` with each input on an OS thread, and return the results in the inputs' order."""
    from concurrent.futures import ThreadPoolExecutor

    calls = _with_configs(inputs, config)
    pool = ThreadPoolExecutor(_max_concurrency(calls) or _DEFAULT_OS_THREADS)
    try:
        futures = [pool.submit(copy_context().run, partial(invoke, *call)) for call in calls]
        results = []
        for future in futures:
            error = future.exception()
            is_returned = return_exceptions and isinstance(error, Exception)
            results.append(error if is_returned else future.result())
        return results
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


async def arun_batch(
    invoke: Callable[[Any, Config | None], Awaitable[Any]],
    inputs: Sequence[Any],
    config: Config | Sequence[Config] | None,
    *,
    return_exceptions: bool,
) -> list[Any]:
    """`run_batch` for asyncio, with an asyncio task for each input."""
    import asyncio

    calls = _with_configs(inputs, config)
    slots = asyncio.Semaphore(_max_concurrency(calls) or len(calls))

    async def run_one(input: Any, config: Config | None) -> Any:
        async with slots:
            try:
                return await invoke(input, config)
            except Exception as error:
                if return_exceptions:
                    return error
                raise

    return await asyncio.gather(*(run_one(*call) for call in calls))


def _with_configs(
    inputs: Sequence[Any], config: Config | Sequence[Config] | None
) -> list[tuple[Any, Config | None]]:
    inputs = list(inputs)
    if not isinstance(config, Sequence):
        return [(input, config) for input in inputs]
    if len(config) != len(inputs):
        raise ValueError(
            f"There are {len(inputs)} inputs and {len(config)} configs. Give one config, or one each."
        )
    return list(zip(inputs, config, strict=True))


def _max_concurrency(calls: list[tuple[Any, Config | None]]) -> int | None:
    """The limit for the whole batch, which is that of its first config."""
    if not calls:
        return None
    _, config = calls[0]
    return merge({}, config).get("max_concurrency")
