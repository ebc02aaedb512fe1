"""Annotations for keys that do not keep their value for the whole thread."""

from __future__ import annotations

from collections.abc import Callable
from types import GenericAlias
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentcore._runtime.blueprint import Lifetime

__all__ = ["BaseChannel", "EphemeralValue", "UntrackedValue"]


class BaseChannel:
    """How a key takes its writes, and how long it keeps them. Put one, or its class, in an `Annotated`.

    Args:
        typ: The key's type, which only documents it.
        guard: Whether it is an error for two tasks of one step to write the key. If not, the last wins.
    """

    lifetime: Lifetime = "thread"
    """How long the key keeps a value: "step", "run" or "thread"."""
    reducer: Callable[[Any, Any], Any] | None = None
    """What folds each write into the value, as in `Annotated[T, reducer]`."""
    gives_ids = False
    """Whether the messages among its writes get ids, as they do under `add_messages`."""

    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(self, typ: Any = Any, guard: bool = True) -> None:
        self.typ = typ
        self.guard = guard


class EphemeralValue(BaseChannel):
    """Marks a key that only the step after its write sees: `Annotated[str, EphemeralValue]`."""

    lifetime = "step"


class UntrackedValue(BaseChannel):
    """Marks a key that is never saved, and so lasts until the run ends or pauses.

    It can hold what no checkpoint can, as in `Annotated[Connection, UntrackedValue]`.

    A graph that has such a key cannot run on workers.
    """

    lifetime = "run"
