"""Reorders the passages that a search found, by a model that reads each one beside the query."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from agentcore import ModelError

from ..knowledge import Snapshot

Reranker = Callable[[str, Sequence[str]], Sequence[float]]

RERANKED = 20
"""How many passages a reranker reads, unless more are asked for."""


def reranked(reranker: Reranker, query: str, passages: list[Snapshot]) -> list[Snapshot]:
    """Sort passages by their scores, the highest first. Ties keep their order."""
    if len(passages) < 2:
        return passages
    scores = list(reranker(query, list(map(_as_read, passages))))
    if len(scores) != len(passages) or not all(map(math.isfinite, scores)):
        raise ModelError(f"The reranker must give one finite score for each of the {len(passages)} texts.")
    ranked = sorted(zip(scores, passages, strict=True), key=lambda pair: -pair[0])
    return [passage for _, passage in ranked]


def _as_read(passage: Snapshot) -> str:
    return "\n".join(
        filter(None, [passage.heading or passage.document_id, passage.table_header, passage.text])
    )
