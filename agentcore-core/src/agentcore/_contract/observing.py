"""Tells observers when runs, nodes, model calls and tools start and end. Unobserved code pays one lookup."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from types import BuiltinMethodType, MethodType
from typing import Any, TypeAlias

from agentcore._contract.errors import SettingError


@dataclass(frozen=True, slots=True, kw_only=True)
class Invocation:
    """One run, node, model call, tool call or other effect. An observer gets it at its start and its end."""

    id: str
    """A node or an effect keeps its id when it is retried or resumed."""
    parent_id: str | None
    """The id of the invocation that it runs in."""
    stage: str
    """"run", "node", "model", "tool" or "effect"."""
    name: str
    """The name of the graph, node, model, tool or effect."""
    thread: str | None
    """The id of the conversation, if there is one."""
    started_ns: int
    """Nanoseconds since 1970."""
    ended_ns: int | None = None
    """It is None at the start."""
    status: str = "running"
    """At the end: "done", "failed", "paused" or "cancelled"."""
    subject: Any = field(default=None, repr=False)
    """The graph, Model or Tool, where there is one."""
    input: Any = field(default=None, repr=False)
    """The ModelRequest or ToolCall, where there is one."""
    output: Any = field(default=None, repr=False)
    """What a model call, tool call or effect gave: for the first two, usually a Message."""
    error: BaseException | None = field(default=None, repr=False)
    """The exception that ended it, if any. A node's attempt that is retried has none."""


Observer: TypeAlias = Callable[[Invocation], object]
"""A function that is told of each invocation, at its start and at its end."""


def identity_of(observer: object) -> Hashable:
    """Return the key that tells one observer from another.

    Two equal objects are two observers. A bound method is one, though each `tracer.tell` makes it anew.
    """
    return observer if isinstance(observer, (MethodType, BuiltinMethodType)) else id(observer)


class Span:
    """An invocation that is under way, and who is watching. The outermost has only the observers."""

    __slots__ = ("_caught", "_reserved_ids", "invocation", "observers")

    def __init__(
        self, observers: tuple[Observer, ...], invocation: Invocation | None, reserved_id: str | None = None
    ) -> None:
        """Make a span. The first invocation inside it takes `reserved_id`, by which the journal knows it."""
        self.observers = observers
        self.invocation = invocation
        self._reserved_ids = [reserved_id] if reserved_id else []
        self._caught: Exception | None = None

    def open(
        self,
        stage: str,
        name: str,
        subject: Any = None,
        input: Any = None,
        *,
        id: str | None = None,
        thread: str | None = None,
    ) -> Span:
        """Start an invocation inside this one."""
        parent = self.invocation
        invocation = Invocation(
            id=id or (self._reserved_ids.pop() if self._reserved_ids else os.urandom(16).hex()),
            parent_id=parent.id if parent else None,
            stage=stage,
            name=name,
            thread=thread or (parent.thread if parent else None),
            started_ns=time.time_ns(),
            subject=subject,
            input=input,
        )
        self._tell(invocation)
        return Span(self.observers, invocation)

    def note_caught(self, error: Exception) -> None:
        """Have the invocation end as failed, although its work has turned this error into a result."""
        self._caught = error

    def close(self, error: BaseException | None, output: Any = None, *, status: str | None = None) -> None:
        """Tell the observers that the invocation has ended. By default its status follows from `error`."""
        assert self.invocation is not None
        failure = error if isinstance(error, Exception) else self._caught
        if status is None:
            status = "failed" if failure else _status_without_failure(error)
        self._tell(
            replace(self.invocation, ended_ns=time.time_ns(), status=status, output=output, error=failure)
        )

    def _tell(self, invocation: Invocation) -> None:
        from agentcore._contract.mailboxes import post

        for observer in self.observers:
            post(observer, invocation)


def _status_without_failure(stop: BaseException | None) -> str:
    """Return the status of work that ran to its end, or that a pause or a cancellation stopped."""
    if not stop:
        return "done"
    return "paused" if hasattr(stop, "interrupts") else "cancelled"


current_span: ContextVar[Span | None] = ContextVar("current_span", default=None)


def watched_by(observers: Iterable[Observer]) -> Span | None:
    """Return the current span with these observers added, or None if nobody observes."""
    outer = current_span.get()
    known = outer.observers if outer else ()
    distinct = {identity_of(each): each for each in (*known, *observers)}
    added = tuple(distinct.values())[len(known) :]
    for observer in added:
        if not callable(observer):
            raise SettingError(
                f"An observer is a function of an Invocation, not a {type(observer).__name__}. "
                "For a spec, pass default_registry.observers.build(spec)."
            )
    if not added:
        return outer
    return Span(known + added, outer.invocation if outer else None)


@contextmanager
def observe(*observers: Observer) -> Iterator[None]:
    """Have these functions told of every invocation that starts inside the `with` block.

    Each is called in order on an OS thread of its own, so it can neither slow a run nor fail it.

    An observer may be async, and sees its sender's context variables. If it raises, the exception's type is
    logged. If it falls 10,000 invocations behind, it misses further ones, with a warning.

    Example:
        with observe(print):
            model.invoke("Hi")

    Raises:
        SettingError: An observer is not callable.
    """
    token = current_span.set(watched_by(observers))
    try:
        yield
    finally:
        current_span.reset(token)


def current_invocation() -> Invocation | None:
    """Return the innermost observed run, node, tool call or effect that this code runs in, or None."""
    span = current_span.get()
    return span.invocation if span else None
