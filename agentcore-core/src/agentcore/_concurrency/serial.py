"""Makes blocking calls one after another, on an OS thread."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from agentcore._concurrency.batching import Batcher
from agentcore._concurrency.promises import Promise, settle

T = TypeVar("T")
_Call = tuple[Callable[[], object], Promise[Any]]


class SerialCalls:
    """A queue of calls. Each starts once the one before has ended, whether or not anyone still waits."""

    def __init__(self) -> None:
        self._calls = Batcher(_make, max_items=1)

    def start(self, function: Callable[..., T], *arguments: Any) -> Promise[T]:
        """Queue a call, to be made in a copy of the caller's context, and return at once."""
        promise: Promise[T] = Promise()
        self._calls.add((partial(copy_context().run, function, *arguments), promise))
        return promise


def _make(calls: list[_Call]) -> None:
    [(function, promise)] = calls
    try:
        outcome = function()
    except BaseException as error:
        outcome = error
    settle([(promise, outcome)])
