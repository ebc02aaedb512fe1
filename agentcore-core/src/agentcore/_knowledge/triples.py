"""`runtime.knowledge`."""

from __future__ import annotations

from typing import Any

from agentcore._journal.values.codec import decode
from agentcore._kernel import KnowledgeBase, KnowledgeFilter
from agentcore._knowledge.access import Access
from agentcore._knowledge.filters import at_least, limit_of, triple_filter


class KnowledgeGraph(Access):
    """Entities, and triples between them. Writing one again keeps its id, and its payload if given none."""

    def upsert_entity(self, label: str, *, payload: Any = None) -> None:
        """Add the entity with this label, or change its payload."""
        self._write("entities", key=label, payload=payload)

    def upsert_triple(self, subject: str, relation: str, object: str, *, payload: Any = None) -> None:
        """It also makes the two entities."""
        self._write("triples", subject=subject, relation=relation, object=object, payload=payload)

    def entity(self, label: str) -> dict[str, Any] | None:
        """`{id, label, payload}`, or None."""
        for found in self._view().select(KnowledgeFilter("entities", {"key": str(label)}), 1, decode):
            return {"id": found["id"], "label": found["key"], "payload": found["payload"]}
        return None

    def query(
        self,
        *,
        subject: str | None = None,
        relation: str | None = None,
        object: str | None = None,
        limit: int | None = None,
    ) -> dict[str, Any]:
        """The `triples` that match, in id order, and the `counts` of the whole graph."""
        view = self._view()
        return _result(view, view.select(triple_filter(subject, relation, object), limit_of(limit), decode))

    def neighborhood(
        self, entity: str, *, relation: str | None = None, limit: int | None = None, hops: int = 2
    ) -> dict[str, Any]:
        """The triples within `hops` of an entity, hop by hop: the outgoing ones, then the incoming."""
        view, wanted, hops = self._view(), triple_filter(None, relation, None), at_least(1, "hops", hops)
        return _result(view, view.neighborhood(str(entity), wanted, hops, limit_of(limit), decode))


def _result(view: KnowledgeBase, triples: list[dict[str, Any]]) -> dict[str, Any]:
    return {"triples": triples, "counts": {kind: view.size(kind) for kind in ("entities", "triples")}}
