"""Filters, and the rules and subscriptions that are made of them."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from typing import Any, ClassVar, TypedDict, TypeVar

from agentcore._kernel import KnowledgeFilter
from agentcore._runtime.blueprint import suggest

T = TypeVar("T")

NO_LIMIT = sys.maxsize

_KINDS = {"all": None, "task": "tasks", "claim": "claims", "decision": "decisions", "memory": "memories"}
_KINDS |= {kind: kind for kind in ("tasks", "claims", "evidence", "decisions", "memories")}
# Across kinds, these would be ignored by most of the records that came back.
_NEEDS_KIND: Mapping[str, tuple[str | None, ...]] = {
    "status": ("tasks", "claims", "decisions"),
    **dict.fromkeys(("layer", "min_importance"), ("memories",)),
    **dict.fromkeys(("subject", "relation", "object"), ("claims", None)),
}


class Filters(TypedDict, total=False):
    key: str | None
    key_prefix: str | None
    task_key: str | None
    claim_key: str | None
    subject: str | None
    relation: str | None
    object: str | None
    owner: str | None
    source: str | None
    scope: str | None
    status: str | None
    layer: str | None
    min_confidence: float | None
    min_importance: float | None


ALL_FILTERS = frozenset(Filters.__annotations__)


def check_names(terms: Mapping[str, Any], allowed: frozenset[str]) -> None:
    if not allowed.issuperset(terms):
        name = min(terms.keys() - allowed)
        raise TypeError(f"There is no filter {name!r} here. {suggest(name, sorted(allowed))}")


def filter_of(kind: str | None, terms: Mapping[str, Any], allowed: frozenset[str]) -> KnowledgeFilter:
    check_names(terms, allowed)
    return KnowledgeFilter(kind, terms)


def general_filter(kind: str | None, terms: Mapping[str, Any]) -> KnowledgeFilter:
    """For a query whose caller picks the kind."""
    if kind is not None:
        if (word := str(kind).strip().lower()) not in _KINDS:
            raise ValueError(f"There is no kind {kind!r}. {suggest(kind, _KINDS)}")
        kind = _KINDS[word]
    for name in terms:
        if name in _NEEDS_KIND and kind not in _NEEDS_KIND[name] and terms[name] is not None:
            kinds = " or ".join(map(repr, filter(None, _NEEDS_KIND[name])))
            raise ValueError(f"The filter {name!r} needs kind={kinds}.")
    return filter_of(kind, terms, ALL_FILTERS)


def at_least(least: int, name: str, number: int) -> int:
    if not isinstance(number, int) or number < least:
        raise ValueError(f"{name} is a whole number from {least}, not {number!r}.")
    return min(number, NO_LIMIT)


def limit_of(limit: int | None, default: int = NO_LIMIT) -> int:
    return at_least(0, "limit", limit) if limit else default


@dataclass(frozen=True)
class _Selecting:
    kind: str | None = None
    key: str | None = None
    key_prefix: str | None = None
    task_key: str | None = None
    claim_key: str | None = None
    subject: str | None = None
    relation: str | None = None
    object: str | None = None
    owner: str | None = None
    source: str | None = None
    scope: str | None = None
    status: str | None = None
    layer: str | None = None
    min_confidence: float | None = None
    min_importance: float | None = None

    _filter: ClassVar[KnowledgeFilter]
    """Each instance has its own, which is no field."""

    def __post_init__(self) -> None:
        terms = {
            name: value for name, value in vars(self).items() if value is not None and name in ALL_FILTERS
        }
        vars(self)["_filter"] = general_filter(self.kind, terms)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), astuple(self)


@dataclass(frozen=True)
class _Going:
    goto: str


@dataclass(frozen=True)
class IntelligenceRule(_Selecting, _Going):
    """Picks `goto` if from `min_count` to `max_count` records match its filters."""

    min_count: int = 1
    max_count: int | None = None

    def __post_init__(self) -> None:
        at_least(0, "min_count", self.min_count)
        if self.max_count is not None:
            at_least(self.min_count, f"With min_count={self.min_count}, max_count", self.max_count)
        super().__post_init__()


@dataclass(frozen=True)
class IntelligenceSubscription(_Selecting):
    """Runs its node in the step after one that adds or changes a record that matches its filters."""

    def __post_init__(self) -> None:
        if all(value is None for value in vars(self).values()):
            raise ValueError("A subscription needs a kind or a filter. For every record, give kind='all'.")
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class KnowledgeSubscription:
    """Runs its node in the step after one that adds or changes a matching triple, or else that `entity`."""

    subject: str | None = None
    relation: str | None = None
    object: str | None = None
    entity: str | None = None

    def __post_init__(self) -> None:
        if self.entity is not None and (self.subject, self.relation, self.object) != (None, None, None):
            raise ValueError("A subscription is to an entity or to triples. For both, give two.")

    @property
    def _filter(self) -> KnowledgeFilter:
        if self.entity is not None:
            return KnowledgeFilter("entities", {"key": self.entity})
        return triple_filter(self.subject, self.relation, self.object)


@dataclass(frozen=True)
class IntelligenceRouter:
    """A router that follows the first rule that holds, or else goes to `default`, or else adds no target."""

    rules: Sequence[IntelligenceRule | Mapping[str, Any]]
    default: str | None = None

    def __post_init__(self) -> None:
        vars(self)["rules"] = tuple(each_as(IntelligenceRule, self.rules))

    def __call__(self, state: Any, config: Any, runtime: Any) -> Any:
        return runtime.intelligence.route(self.rules, default=self.default) or []

    @property
    def _destinations(self) -> list[str]:
        gotos = [rule.goto for rule in each_as(IntelligenceRule, self.rules)]
        return [*gotos, self.default] if self.default else gotos


def triple_filter(subject: str | None, relation: str | None, object: str | None) -> KnowledgeFilter:
    return KnowledgeFilter("triples", {"subject": subject, "relation": relation, "object": object})


def each_as(cls: type[T], items: Iterable[T | Mapping[str, Any]]) -> list[T]:
    """A dict stands for a rule or a subscription with those keywords."""
    if isinstance(items, (cls, dict)):
        raise TypeError(f"Expected a list of {cls.__name__}. Put this one in a list.")
    return [item if isinstance(item, cls) else _from_dict(cls, item) for item in items]


def _from_dict(cls: Any, item: object) -> Any:
    if not isinstance(item, Mapping):
        raise TypeError(f"Expected {cls.__name__} or a dict, not {item!r:.100}.")
    known = [field.name for field in fields(cls)]
    for name in item.keys() - known:
        raise TypeError(f"{cls.__name__} has no {name!r}. {suggest(name, known)}")
    return cls(**item)
