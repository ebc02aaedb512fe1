"""`runtime.intelligence`: the records that nodes write and query."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from agentcore._journal.values.codec import decode
from agentcore._kernel import KnowledgeFilter
from agentcore._knowledge.access import Access
from agentcore._knowledge.filters import (
    ALL_FILTERS,
    NO_LIMIT,
    Filters,
    at_least,
    check_names,
    filter_of,
    general_filter,
    limit_of,
)
from agentcore._knowledge.rules import IntelligenceRule, each_as

if TYPE_CHECKING:
    from typing_extensions import Unpack

Found = dict[str, Any]
"""`counts`, and a list of records under each of `tasks`, `claims`, `evidence`, `decisions` and `memories`."""

# The filters that each ranked query takes.
_KEYS = frozenset({"key", "key_prefix", "task_key"})
_OF_TASKS = _KEYS | {"owner", "status", "min_confidence"}
_OF_CLAIMS = _KEYS | {"claim_key", "subject", "relation", "object", "status", "min_confidence"}
_OF_MEMORIES = _KEYS | {"claim_key", "scope", "layer", "min_importance"}
_OF_FOCUS = ALL_FILTERS - {"status"}
_OF_ACTIONS = _OF_FOCUS - {"key", "key_prefix"} | {"task_status"}

_SHORTLIST = 5
_KINDS = ("tasks", "claims", "evidence", "decisions", "memories")


class Intelligence(Access):
    """A state's tasks, claims, evidence, decisions and memories, as `runtime.intelligence`.

    A write changes only the fields that it gives, and raises UnstorableValueError for a value that could not
    be saved. A query raises TypeError for a filter that it does not take, and ValueError for a bad value.

    An empty string clears a text field. Confidence and importance are from 0 to 1. The payloads (`details`,
    `result`, `statement`, `content` and `summary`) take any storable value, and are copied in and out. Writes
    inside an effect, a tool call or a `@task` are recorded with its result. All records are stored as one
    value, under the key `__knowledge__`, so the journal's limit on a value's size holds for them together.

    A record is read as a dict with its `key` and an `id`. A query gives `counts`, and a list under each of
    `tasks`, `claims`, `evidence`, `decisions` and `memories`. In a ranking, the last tie goes to the lower
    id.

    Evidence, decisions and memories *support* the task and the claim that they name. Selected decisions count
    most, and a higher confidence or importance counts more.

    ```python
    records = Runtime().intelligence
    records.upsert_task("refund", owner="ann", priority=2)
    records.upsert_task("survey", owner="ann", priority=1)
    assert records.next_task(owner="ann")["key"] == "refund"
    ```
    """

    def upsert_task(
        self,
        key: str,
        *,
        title: str | None = None,
        owner: str | None = None,
        details: Any = None,
        result: Any = None,
        status: str | None = None,
        priority: int | None = None,
        confidence: float | None = None,
    ) -> None:
        """Add or change a task. `details` is read back as `payload`."""
        self._write(
            "tasks",
            key=key,
            title=title,
            owner=owner,
            status=status,
            priority=priority,
            confidence=confidence,
            payload=details,
            result=result,
        )

    def upsert_claim(
        self,
        key: str,
        *,
        subject: str | None = None,
        relation: str | None = None,
        object: str | None = None,
        statement: Any = None,
        status: str | None = None,
        confidence: float | None = None,
    ) -> None:
        """Add or change a claim: a statement, perhaps as a triple, that evidence can be linked to."""
        self._write(
            "claims",
            key=key,
            subject=subject,
            relation=relation,
            object=object,
            status=status,
            confidence=confidence,
            statement=statement,
        )

    def add_evidence(
        self,
        key: str,
        *,
        kind: str | None = None,
        source: str | None = None,
        content: Any = None,
        task_key: str | None = None,
        claim_key: str | None = None,
        confidence: float | None = None,
    ) -> None:
        """Add or change a piece of evidence. `task_key` and `claim_key` say what it bears on."""
        self._write(
            "evidence",
            key=key,
            kind=kind,
            source=source,
            task_key=task_key,
            claim_key=claim_key,
            confidence=confidence,
            content=content,
        )

    def record_decision(
        self,
        key: str,
        *,
        task_key: str | None = None,
        claim_key: str | None = None,
        summary: Any = None,
        status: str | None = None,
        confidence: float | None = None,
    ) -> None:
        """Add or change a decision. `task_key` and `claim_key` say what it is about."""
        self._write(
            "decisions",
            key=key,
            task_key=task_key,
            claim_key=claim_key,
            status=status,
            confidence=confidence,
            summary=summary,
        )

    def remember(
        self,
        key: str,
        *,
        layer: str | None = None,
        scope: str | None = None,
        content: Any = None,
        task_key: str | None = None,
        claim_key: str | None = None,
        importance: float | None = None,
    ) -> None:
        """Add or change a memory, which `recall` finds again."""
        self._write(
            "memories",
            key=key,
            layer=layer,
            scope=scope,
            task_key=task_key,
            claim_key=claim_key,
            importance=importance,
            content=content,
        )

    def snapshot(self) -> Found:
        """Every record."""
        return self.query()

    def summary(self) -> dict[str, dict[str, int]]:
        """How many records there are of each kind, status and layer."""
        view = self._view()
        return {
            "counts": {kind: view.size(kind) for kind in _KINDS},
            "task_status": view.tally("tasks"),
            "claim_status": view.tally("claims"),
            "decision_status": view.tally("decisions"),
            "memory_layers": view.tally("memories"),
        }

    def count(self, *, kind: str | None = None, **filters: Unpack[Filters]) -> int:
        """How many records pass the filters."""
        return self._view().count(general_filter(kind, filters), NO_LIMIT)

    def exists(self, *, kind: str | None = None, **filters: Unpack[Filters]) -> bool:
        """Whether any record passes the filters."""
        return self._view().count(general_filter(kind, filters), 1) > 0

    def query(
        self, *, kind: str | None = None, limit: int | None = None, **filters: Unpack[Filters]
    ) -> Found:
        """The records that pass the filters, in id order. `limit` is for each kind."""
        return self._view().query(general_filter(kind, filters), limit_of(limit), decode)

    def agenda(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> Found:
        """The tasks that pass the filters, ranked by status, priority and confidence."""
        return self._view().ranked(filter_of("tasks", filters, _OF_TASKS), limit_of(limit), decode)

    def next_task(self, **filters: Unpack[Filters]) -> dict[str, Any] | None:
        """The agenda's first task, even if it is completed, or None if it has none."""
        return next(iter(self.agenda(limit=1, **filters)["tasks"]), None)

    def recall(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> Found:
        """The memories that pass the filters, the most important first."""
        return self._view().ranked(filter_of("memories", filters, _OF_MEMORIES), limit_of(limit), decode)

    def related(
        self,
        *,
        task_key: str | None = None,
        claim_key: str | None = None,
        limit: int | None = None,
        hops: int = 1,
    ) -> Found:
        """The task and the claim, the records that name them, and what those name. Each hop repeats that."""
        if task_key is None and claim_key is None:
            raise ValueError("related needs a task_key or a claim_key to start from.")
        anchors = KnowledgeFilter(None, {"task_key": task_key, "claim_key": claim_key})
        return self._view().related(anchors, at_least(1, "hops", hops), limit_of(limit), decode)

    def supporting_claims(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> Found:
        """Claims, ranked by their support. A `task_key` keeps those that are linked to that task.

        The order is by the support of records that name that task, then all support, status and confidence.
        """
        wanted = filter_of("claims", filters, _OF_CLAIMS)
        return self._view().supporting_claims(wanted, limit_of(limit), decode)

    def action_candidates(
        self, *, task_status: str | None = None, limit: int | None = None, **filters: Unpack[Filters]
    ) -> Found:
        """The five best tasks within two hops of the records that match.

        It gives nothing without a filter. First comes the filter's own `task_key`, and then the tasks that
        the matches name. Among equals, the order is by the support that those matches lend, status, all
        support, priority and confidence.
        """
        check_names(filters, _OF_ACTIONS)
        wanted = KnowledgeFilter(None, {**filters, "status": task_status})
        return self._view().action_candidates(wanted, limit_of(limit, _SHORTLIST), decode)

    def focus(self, *, limit: int | None = _SHORTLIST, **filters: Unpack[Filters]) -> Found:
        """The five best of each kind, around the agenda, the recall and the records that match.

        First come the records of the filter's own `task_key` or `claim_key`, and then those of the tasks and
        claims that matched. Like `action_candidates`, it looks at no more than 32 records of a kind, or 8
        times the limit.
        """
        return self._view().focus(filter_of(None, filters, _OF_FOCUS), limit_of(limit, _SHORTLIST), decode)

    def route(
        self, rules: Iterable[IntelligenceRule | Mapping[str, Any]], *, default: str | None = None
    ) -> str | None:
        """The `goto` of the first rule whose count is in range, or else `default`."""
        view = self._view()
        for rule in each_as(IntelligenceRule, rules):
            if rule._holds_in(view):
                return rule.goto
        return default
