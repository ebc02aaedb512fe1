"""What a store is asked to do, and what it answers with."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

Namespace = tuple[str, ...]
"""The labels under which items are kept, from the outermost."""


class InvalidNamespaceError(ValueError):
    """A namespace is not a tuple of usable labels."""


@dataclass(slots=True)
class Item:
    """A stored value and its place. Changing it does not change the store."""

    namespace: Namespace
    key: str
    value: builtins.dict[str, Any]
    created_at: datetime
    updated_at: datetime

    def __post_init__(self) -> None:
        # Other stores build items from JSON, as in Item(**item.dict()).
        self.namespace = tuple(self.namespace)
        self.created_at = _as_time(self.created_at)
        self.updated_at = _as_time(self.updated_at)

    def __eq__(self, other: object) -> bool:
        """Compare the stored fields. A search's score does not count."""
        return isinstance(other, Item) and Item.dict(self) == Item.dict(other)

    def __hash__(self) -> int:
        return hash((self.namespace, self.key))

    def dict(self) -> builtins.dict[str, Any]:
        """The fields, with the namespace as a list and the times in ISO 8601."""
        return {
            "namespace": list(self.namespace),
            "key": self.key,
            "value": self.value,
            "created_at": self.created_at.isoformat(),
            "updated_at": self.updated_at.isoformat(),
        }


@dataclass(slots=True, eq=False)
class SearchItem(Item):
    """An item that a search found. `score` is its cosine similarity to the query, if both have vectors."""

    score: float | None = None

    def dict(self) -> builtins.dict[str, Any]:
        return {**Item.dict(self), "score": self.score}


class GetOp(NamedTuple):
    """An operation that reads one item. Its result is the Item, or None."""

    namespace: Namespace
    key: str
    refresh_ttl: bool = True


class PutOp(NamedTuple):
    """An operation that adds or replaces an item, or deletes it if `value` is None. Its result is None."""

    namespace: Namespace
    key: str
    value: Mapping[str, Any] | None
    index: Literal[False] | list[str] | None = None  # type: ignore[assignment]  # Hides tuple.index.
    ttl: float | None = None


class SearchOp(NamedTuple):
    """An operation that finds the items under a prefix. Its result is a list of SearchItems."""

    namespace_prefix: Namespace
    filter: dict[str, Any] | None = None
    limit: int = 10
    offset: int = 0
    query: str | None = None
    refresh_ttl: bool = True


class MatchCondition(NamedTuple):
    """How a namespace starts or ends. The label "*" stands for any one label."""

    match_type: Literal["prefix", "suffix"]
    path: Namespace


class ListNamespacesOp(NamedTuple):
    """An operation that lists the namespaces that hold items. Its result is a sorted list of them."""

    match_conditions: tuple[MatchCondition, ...] | None = None
    max_depth: int | None = None
    limit: int = 100
    offset: int = 0


Op = GetOp | PutOp | SearchOp | ListNamespacesOp
"""One operation of a batch."""
Result = Item | list[Item] | list[SearchItem] | list[Namespace] | None
"""What a batch gives for one operation. A `PutOp`'s is None."""


def checked(op: Op) -> Op:
    """Return the operation with tuples for namespaces and text for keys, or raise what is wrong with it."""
    if isinstance(op, GetOp | PutOp):
        op = op._replace(namespace=_checked_namespace(op.namespace), key=str(op.key))
        if isinstance(op, PutOp) and op.value is not None and not op.namespace:
            raise InvalidNamespaceError(
                "An item needs a namespace of at least one label, such as ('notes',)."
            )
        return op
    if not isinstance(op, SearchOp | ListNamespacesOp):
        raise ValueError(f"Expected a GetOp, PutOp, SearchOp or ListNamespacesOp, not {type(op).__name__}.")
    if op.limit < 0 or op.offset < 0:
        raise ValueError(f"limit and offset cannot be negative, and are {op.limit} and {op.offset}.")
    if isinstance(op, SearchOp):
        return op._replace(namespace_prefix=_checked_namespace(op.namespace_prefix))
    conditions = tuple(
        MatchCondition(match_type, _checked_namespace(path)) for match_type, path in op.match_conditions or ()
    )
    return op._replace(match_conditions=conditions)


def _checked_namespace(namespace: Sequence[str]) -> Namespace:
    if not isinstance(namespace, tuple | list):
        raise InvalidNamespaceError(f"A namespace is a tuple of labels. Write ({namespace!r},).")
    for label in namespace:
        if not isinstance(label, str) or not label or "." in label or "\0" in label:
            raise InvalidNamespaceError(
                f"The namespace {namespace!r} has the label {label!r}. "
                "A label is a string that is not empty and has no period or NUL."
            )
    return tuple(namespace)


def _as_time(time: datetime | str) -> datetime:
    return datetime.fromisoformat(time) if isinstance(time, str) else time
