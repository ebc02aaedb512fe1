"""Delivers to each observer in order, on a worker, so that a slow or broken one harms nobody."""

from __future__ import annotations

import atexit
import inspect
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextvars import Context, copy_context
from functools import cache, partial
from typing import Any

from agentcore._concurrency.bridges import spawn, wait_for
from agentcore._contract.observing import current_span, identity_of

CAPACITY = 10_000
"""How far an observer may fall behind before it misses something."""

_log = logging.getLogger("agentcore")
_changed = threading.Condition()
_mailboxes: dict[Hashable, deque[tuple[Context, object]]] = {}
"""By the observer's identity. One exists only while a worker is emptying it."""


def post(observer: Callable[[Any], object], item: object) -> None:
    with _changed:
        if (mailbox := _mailboxes.get(identity_of(observer))) is None:
            mailbox = _mailboxes[identity_of(observer)] = deque()
            _flush_at_exit()
            spawn(partial(_deliver, observer, mailbox))
        if len(mailbox) < CAPACITY:
            # In the sender's context, where a tracer finds the application's own span.
            mailbox.append((copy_context(), item))


def _deliver(observer: Callable[[Any], object], mailbox: deque[tuple[Context, object]]) -> None:
    has_warned = False
    while True:
        with _changed:
            if not mailbox:
                del _mailboxes[identity_of(observer)]
                return _changed.notify_all()
            is_full = len(mailbox) == CAPACITY
            context, item = mailbox.popleft()
        if is_full and not has_warned:
            has_warned = True
            _log.warning("The observer %s is too slow, and misses invocations.", _name(observer))
        context.run(_call, observer, item)


def _call(observer: Callable[[Any], object], item: object) -> None:
    current_span.set(None)  # A model that the observer calls must not be reported to it in turn.
    try:
        if inspect.iscoroutine(result := observer(item)):
            wait_for(result)
    except BaseException as error:  # Its text may hold a key.
        _log.warning("The observer %s raised %s.", _name(observer), type(error).__name__)


def _name(observer: object) -> str:
    return getattr(observer, "__name__", type(observer).__name__)


def flush_observers(timeout: float | None = 5.0) -> bool:
    """Wait until the observers have had all that has happened. Returns False if the seconds ran out first."""
    with _changed:
        return _changed.wait_for(lambda: not _mailboxes, timeout)


def _forget_workers() -> None:
    global _changed
    _changed = threading.Condition()
    _mailboxes.clear()


@cache
def _flush_at_exit() -> None:
    """Not on import: exit handlers run last first, and an exporter's must not run before this one."""
    atexit.register(flush_observers)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
