"""Lets whoever runs some code overhear the models that it calls, as a graph's `messages` stream does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from agentcore._contract.chunks import Chunk


class Listener(NamedTuple):
    """Whoever is given the chunks of one reply as they arrive."""

    reply_id: str | None
    """The id for the whole reply, by which the listener will know it again."""
    hear: Callable[[Chunk], None]


listener_source: ContextVar[Callable[[], Listener] | None] = ContextVar("listener_source", default=None)
"""A function that makes the listener for each model call in this context."""


def find_listener() -> Listener | None:
    """Return the listener for a model call that starts now, if anyone listens."""
    source = listener_source.get()
    return source() if source else None


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Make this the only listener of the model calls inside the block. With None, nobody listens."""
    token = listener_source.set((lambda: listener) if listener else None)
    try:
        yield
    finally:
        listener_source.reset(token)
