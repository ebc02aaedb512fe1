"""The order in which the calls of one reply run, under both ChatAgent and ToolNode."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def in_batches(calls: Iterable[T], runs_alone: Iterable[bool]) -> list[list[T]]:
    """Split calls, in their order, into batches that run one after another.

    A call that runs alone is a batch. Those between two such calls share one, and run in parallel.
    """
    batches: list[list[T]] = []
    is_batch_open = False
    for call, is_alone in zip(calls, runs_alone, strict=True):
        if is_alone or not is_batch_open:
            batches.append([])
        batches[-1].append(call)
        is_batch_open = not is_alone
    return batches
