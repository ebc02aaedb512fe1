"""Checks the filters and the limits that a query is given."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, TypedDict

from agentcore._kernel import KnowledgeFilter
from agentcore._types.suggestions import suggest

NO_LIMIT = sys.maxsize

_KINDS = {"all": None, "task": "tasks", "claim": "claims", "decision": "decisions", "memory": "memories"}
_KINDS |= {kind: kind for kind in ("tasks", "claims", "evidence", "decisions", "memories")}
# The kinds that a query must ask for to use these filters. Records of other kinds would ignore them.
_NEEDS_KIND: Mapping[str, tuple[str | None, ...]] = {
    "status": ("tasks", "claims", "decisions"),
    **dict.fromkeys(("layer", "min_importance"), ("memories",)),
    **dict.fromkeys(("subject", "relation", "object"), ("claims", None)),
}


class Filters(TypedDict, total=False):
    """The keywords that narrow a query. A record must pass all that are given.

    A kind ignores a filter for a field that it lacks, but `subject`, `relation` and `object` keep only
    claims. A task's `task_key` is its own key, and so is a claim's `claim_key`. A filter of "" matches the
    records without that field. The two minimums have no index, so on their own they read every record.
    """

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
    """Raise TypeError for a filter that this query does not take."""
    if not allowed.issuperset(terms):
        name = min(terms.keys() - allowed)
        raise TypeError(f"There is no filter {name!r} here. {suggest(name, sorted(allowed))}")


def filter_of(kind: str | None, terms: Mapping[str, Any], allowed: frozenset[str]) -> KnowledgeFilter:
    """The kernel's filter for a query that takes only the `allowed` terms."""
    check_names(terms, allowed)
    return KnowledgeFilter(kind, terms)


def general_filter(kind: str | None, terms: Mapping[str, Any]) -> KnowledgeFilter:
    """The kernel's filter for a query whose caller picks the kind. Raises ValueError or TypeError."""
    if kind is not None:
        word = str(kind).strip().lower()
        if word not in _KINDS:
            raise ValueError(f"There is no kind {kind!r}. {suggest(kind, _KINDS)}")
        kind = _KINDS[word]
    for name in terms:
        if name in _NEEDS_KIND and kind not in _NEEDS_KIND[name] and terms[name] is not None:
            kinds = " or ".join(map(repr, filter(None, _NEEDS_KIND[name])))
            raise ValueError(f"The filter {name!r} needs kind={kinds}.")
    return filter_of(kind, terms, ALL_FILTERS)


def triple_filter(subject: str | None, relation: str | None, object: str | None) -> KnowledgeFilter:
    return KnowledgeFilter("triples", {"subject": subject, "relation": relation, "object": object})


def at_least(least: int, name: str, number: int) -> int:
    """The number, capped to what the kernel takes. Raises ValueError unless it is whole and large enough."""
    if not isinstance(number, int) or number < least:
        raise ValueError(f"{name} is a whole number from {least}, not {number!r}.")
    return min(number, NO_LIMIT)


def limit_of(limit: int | None, default: int = NO_LIMIT) -> int:
    """A query's `limit`, where None and 0 both stand for the default."""
    return at_least(0, "limit", limit) if limit else default
