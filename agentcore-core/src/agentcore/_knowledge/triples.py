"""`runtime.knowledge`: the entities and triples that nodes write and query."""

from __future__ import annotations

from typing import Any

from agentcore._journal.values.codec import decode
from agentcore._kernel import KnowledgeBase, KnowledgeFilter
from agentcore._knowledge.access import Access
from agentcore._knowledge.filters import at_least, limit_of, triple_filter


class KnowledgeGraph(Access):
    """A state's entities, and the triples between them, as `runtime.knowledge`.

    Writing one again keeps its id, and its payload if it is given none.

    ```python
    graph = Runtime().knowledge
    graph.upsert_triple("order 17", "placed by", "Ann")
    assert [triple["object"] for triple in graph.query(subject="order 17")["triples"]] == ["Ann"]
    ```
    """

    def upsert_entity(self, label: str, *, payload: Any = None) -> None:
        """Add the entity with this label, or change its payload."""
        self._write("entities", key=label, payload=payload)

    def upsert_triple(self, subject: str, relation: str, object: str, *, payload: Any = None) -> None:
        """Add a triple, or change its payload. Its subject and its object become entities too."""
        self._write("triples", subject=subject, relation=relation, object=object, payload=payload)

    def entity(self, label: str) -> dict[str, Any] | None:
        """The entity with this label, as `{id, label, payload}`, or None."""
        found = self._view().select(KnowledgeFilter("entities", {"key": str(label)}), 1, decode)
        if not found:
            return None
        [record] = found
        return {"id": record["id"], "label": record["key"], "payload": record["payload"]}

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
        view = self._view()
        wanted = triple_filter(None, relation, None)
        hops = at_least(1, "hops", hops)
        return _result(view, view.neighborhood(str(entity), wanted, hops, limit_of(limit), decode))


def _result(view: KnowledgeBase, triples: list[dict[str, Any]]) -> dict[str, Any]:
    return {"triples": triples, "counts": {kind: view.size(kind) for kind in ("entities", "triples")}}
