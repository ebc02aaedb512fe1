"""Lets whoever runs some code overhear the models that it calls, as a graph's `messages` stream does."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .chunks import Chunk


class Listener(NamedTuple):
    """Hears one reply."""

    reply_id: str
    """The id for the whole reply, by which the listener will know it again."""
    hear: Callable[[Chunk], None]


listener_source: ContextVar[Callable[[], Listener] | None] = ContextVar("listener_source", default=None)


def find_listener() -> Listener | None:
    source = listener_source.get()
    return source() if source else None
