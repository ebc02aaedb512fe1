"""A result that one OS thread makes, and that blocking code and any event loop can wait for."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

# Reentrant, since the garbage collector may end a run wherever it happens to start.
_lock = threading.RLock()


class Promise(Generic[T]):
    """A future that cannot be cancelled: a waiter who leaves does not stop the work.

    Unlike `concurrent.futures.Future`, many can be settled with one wake-up of each event loop.
    """

    __slots__ = ("_callbacks", "_error", "_value", "_waiters", "is_settled")

    _value: T

    def __init__(self) -> None:
        self.is_settled = False
        self._error: BaseException | None = None
        self._callbacks: list[Callable[[], object]] = []
        self._waiters: list[asyncio.Future[None]] = []

    def wait(self, timeout: float | None = None) -> None:
        """Block until it is settled, however that is, or for `timeout` seconds."""
        settled = threading.Event()
        self.then(settled.set)
        settled.wait(timeout)

    def result(self) -> T:
        """Block until it is settled, and return its value or raise its error."""
        if not self.is_settled:
            self.wait()
        if self._error is not None:
            raise self._error
        return self._value

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        waiter = asyncio.get_running_loop().create_future()
        with _lock:
            must_wait = not self.is_settled
            if must_wait:
                self._waiters.append(waiter)
        if must_wait:
            yield from waiter
        return self.result()

    def then(self, callback: Callable[[], object]) -> None:
        """Call `callback` once it is settled: at once, or later on the OS thread that settles it."""
        with _lock:
            if not self.is_settled:
                self._callbacks.append(callback)
                return
        callback()


def settle(outcomes: Iterable[tuple[Promise[Any], Any]]) -> None:
    """Give each promise its value. A value that is an exception is its error."""
    callbacks: list[Callable[[], object]] = []
    by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
    with _lock:
        for promise, outcome in outcomes:
            if isinstance(outcome, BaseException):
                promise._error = outcome
            else:
                promise._value = outcome
            promise.is_settled = True
            callbacks += promise._callbacks
            promise._callbacks.clear()
            for waiter in promise._waiters:
                by_loop.setdefault(waiter.get_loop(), []).append(waiter)
            promise._waiters.clear()
    for callback in callbacks:
        with suppress(Exception):  # Whoever asked for it has left, and the other waiters must still be woken.
            callback()
    for loop, waiters in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            loop.call_soon_threadsafe(_wake, waiters)


def _wake(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        if not waiter.cancelled():
            waiter.set_result(None)


def _forget_parents_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_lock)
