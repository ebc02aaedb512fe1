"""Rules that route by the records, and subscriptions that wake a node when they change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from typing import Any, ClassVar, TypeVar

from agentcore._kernel import KnowledgeBase, KnowledgeFilter
from agentcore._knowledge.filters import ALL_FILTERS, NO_LIMIT, at_least, general_filter, triple_filter
from agentcore._types.suggestions import suggest

T = TypeVar("T")


@dataclass(frozen=True)
class _RecordFilters:
    """The fields with which a rule or a subscription picks records."""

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
    """The fields, as the kernel matches them. Each instance has its own: ClassVar only hides it."""

    def __post_init__(self) -> None:
        terms = {
            name: value for name, value in vars(self).items() if value is not None and name in ALL_FILTERS
        }
        vars(self)["_filter"] = general_filter(self.kind, terms)

    def __reduce__(self) -> tuple[Any, ...]:
        # The kernel's filter cannot be pickled, so a copy is built again from the fields.
        return type(self), astuple(self)


@dataclass(frozen=True)
class _Target:
    """A rule's `goto`. It is a base of its own so that it comes first among the rule's arguments."""

    goto: str


@dataclass(frozen=True)
class IntelligenceRule(_RecordFilters, _Target):
    """Picks `goto` if from `min_count` to `max_count` records match its filters."""

    min_count: int = 1
    max_count: int | None = None

    def __post_init__(self) -> None:
        at_least(0, "min_count", self.min_count)
        if self.max_count is not None:
            at_least(self.min_count, f"With min_count={self.min_count}, max_count", self.max_count)
        super().__post_init__()

    def _holds_in(self, records: KnowledgeBase) -> bool:
        """Whether the number of matching records is in range. It counts no further than it must."""
        if self.max_count is None:
            return records.count(self._filter, min(self.min_count, NO_LIMIT)) >= self.min_count
        count = records.count(self._filter, min(self.max_count + 1, NO_LIMIT))
        return self.min_count <= count <= self.max_count


@dataclass(frozen=True)
class IntelligenceSubscription(_RecordFilters):
    """Runs its node in the step after one that adds or changes a record that matches its filters.

    Writing the same values again is no change. That the node is due is saved with the change, so a crash
    neither loses nor repeats it. A new input to a paused thread drops it, like any node that was due.
    """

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
        """Where it may go. The builder takes that as its path map."""
        gotos = [rule.goto for rule in each_as(IntelligenceRule, self.rules)]
        return [*gotos, self.default] if self.default else gotos


def each_as(cls: type[T], items: Iterable[T | Mapping[str, Any]]) -> list[T]:
    """The items as instances of `cls`. A dict stands for one with those keywords."""
    if isinstance(items, (cls, dict)):
        raise TypeError(f"Expected a list of {cls.__name__}. Put this one in a list.")
    return [item if isinstance(item, cls) else _from_dict(cls, item) for item in items]


def _from_dict(cls: Any, item: object) -> Any:
    if not isinstance(item, Mapping):
        raise TypeError(f"Expected {cls.__name__} or a dict, not {item!r:.100}.")
    known = [field.name for field in fields(cls)]
    if unknown := item.keys() - known:
        name = unknown.pop()
        raise TypeError(f"{cls.__name__} has no {name!r}. {suggest(name, known)}")
    return cls(**item)
