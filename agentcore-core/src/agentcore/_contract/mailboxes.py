"""Delivers to each observer in order, on an OS thread, so that a slow or broken one harms nobody."""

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

from agentcore._concurrency.event_loops import wait_for
from agentcore._concurrency.os_threads import spawn
from agentcore._contract.observing import current_span, identity_of

CAPACITY = 10_000
"""How far an observer may fall behind before it misses something."""

_log = logging.getLogger("agentcore")
_changed = threading.Condition()
_mailboxes: dict[Hashable, deque[tuple[Context, object]]] = {}
"""The undelivered items, by the observer's identity. A mailbox exists only while a worker empties it."""


def post(observer: Callable[[Any], object], item: object) -> None:
    """Queue an item for an observer, without waiting. It is dropped if the observer's mailbox is full."""
    identity = identity_of(observer)
    with _changed:
        mailbox = _mailboxes.get(identity)
        if mailbox is None:
            mailbox = deque()
            try:
                spawn(partial(_deliver, observer, mailbox))
            except RuntimeError:
                _log.warning("The observer %s misses an invocation: no OS thread starts.", _name_of(observer))
                return
            _mailboxes[identity] = mailbox
            _flush_at_exit()
        if len(mailbox) < CAPACITY:
            # In the sender's context, where a tracer finds the application's own span.
            mailbox.append((copy_context(), item))


def _deliver(observer: Callable[[Any], object], mailbox: deque[tuple[Context, object]]) -> None:
    """Give the observer each item of its mailbox, and remove the mailbox once it is empty."""
    has_warned = False
    while True:
        with _changed:
            if not mailbox:
                del _mailboxes[identity_of(observer)]
                _changed.notify_all()
                return
            is_full = len(mailbox) == CAPACITY
            context, item = mailbox.popleft()
        if is_full and not has_warned:
            has_warned = True
            _log.warning("The observer %s is too slow, and misses invocations.", _name_of(observer))
        context.run(_call_observer, observer, item)


def _call_observer(observer: Callable[[Any], object], item: object) -> None:
    """Call the observer, sync or async. A failure is only logged."""
    current_span.set(None)  # A model that the observer calls must not be reported to it in turn.
    try:
        result = observer(item)
        if inspect.iscoroutine(result):
            wait_for(result)
    except BaseException as error:  # Its text may hold a key.
        _log.warning("The observer %s raised %s.", _name_of(observer), type(error).__name__)


def _name_of(observer: object) -> str:
    return getattr(observer, "__name__", type(observer).__name__)


def flush_observers(timeout: float | None = 5.0) -> bool:
    """Wait until the observers have been told of all that has happened.

    Args:
        timeout: The most seconds to wait, or None for no limit.

    Returns:
        False if the time ran out first.
    """
    with _changed:
        return _changed.wait_for(lambda: not _mailboxes, timeout)


def _forget_workers() -> None:
    """Start afresh in a forked child, which has none of its parent's OS threads."""
    global _changed
    _changed = threading.Condition()
    _mailboxes.clear()


@cache
def _flush_at_exit() -> None:
    """Have the observers flushed when the process exits.

    This is not done on import: exit handlers run last first, and an exporter's must not run before this one.
    """
    atexit.register(flush_observers)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
