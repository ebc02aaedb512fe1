"""Lets whoever runs some code overhear the models that it calls, as a graph's `messages` stream does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from agentcore._contract.chunks import Chunk


class Listener(NamedTuple):
    """Hears one reply."""

    reply_id: str | None
    """The id for the whole reply, by which the listener will know it again."""
    hear: Callable[[Chunk], None]


listener_source: ContextVar[Callable[[], Listener] | None] = ContextVar("listener_source", default=None)


def find_listener() -> Listener | None:
    source = listener_source.get()
    return source() if source else None


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Inside, only this listener hears the models, or nobody."""
    token = listener_source.set((lambda: listener) if listener else None)
    try:
        yield
    finally:
        listener_source.reset(token)
