"""Searches, filters and sums up a checkpointer's threads, without reading them all."""

from agentcore._index.phrases import SnippetPart
from agentcore._index.rows import CostTotal, IndexedThread
from agentcore._index.searching import FoundThread, MessageHit, ThreadIndex, ThreadPage

__all__ = [
    "CostTotal",
    "FoundThread",
    "IndexedThread",
    "MessageHit",
    "SnippetPart",
    "ThreadIndex",
    "ThreadPage",
]
