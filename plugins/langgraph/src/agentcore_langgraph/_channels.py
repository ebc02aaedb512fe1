"""LangGraph's channels that are a plain key or a reducer under another name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from agentcore.channels import BaseChannel


class LastValue(BaseChannel):
    """A plain key."""


class BinaryOperatorAggregate(BaseChannel):
    """A key with a reducer."""

    def __init__(self, typ: Any, operator: Callable[[Any, Any], Any]) -> None:
        super().__init__(typ)
        self.reducer = operator


class DeltaChannel(BaseChannel):
    """A key whose reducer takes a list of writes. The journal stores every key as deltas anyway."""

    gives_ids = True

    def __init__(
        self, reducer: Callable[[Any, Sequence[Any]], Any], typ: Any = None, *, snapshot_frequency: int = 100
    ) -> None:
        super().__init__(typ)
        self.reducer = _OneAtATime(reducer)


@dataclass(frozen=True)
class _OneAtATime:
    """A reducer of single writes. Two of one function are equal, so that schemas can repeat a key."""

    reduce_all: Callable[[Any, Sequence[Any]], Any]

    def __call__(self, value: Any, update: Any) -> Any:
        return self.reduce_all(value, [update])
