"""Sets an attribute that several OS threads may need first at the same moment."""

from __future__ import annotations

from typing import TypeVar

T = TypeVar("T")


def set_once(owner: object, name: str, value: T) -> T:
    """Give `owner` the attribute unless it has one of its own, and return the value that holds.

    A dict's `setdefault` is atomic, so this needs no lock, which each run and task would have to make.
    """
    held: T = vars(owner).setdefault(name, value)
    return held
