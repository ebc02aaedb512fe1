"""The progress bar of the catalog and the index."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def in_batches(items: Sequence[T], size: int, doing: str, unit: str, *, shown: bool) -> Iterator[Sequence[T]]:
    """Yield the items in batches. A bar shows on a terminal once the work has taken half a second."""
    if not items:
        return
    hidden = None if shown else True  # With None, tqdm hides the bar unless it is on a terminal.
    with tqdm(total=len(items), desc=doing, unit=unit, disable=hidden, delay=0.5, leave=False) as bar:
        for at in range(0, len(items), size):
            batch = items[at : at + size]
            yield batch
            bar.update(len(batch))
