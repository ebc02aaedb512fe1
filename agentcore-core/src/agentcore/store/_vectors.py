"""Texts as vectors, and how near two of those are.

A vector is kept at unit length, as little-endian 32-bit floats. SQLite stores hold these bytes.
"""

from __future__ import annotations

import inspect
import math
import struct
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any

from agentcore._concurrency.event_loops import wait_for
from agentcore._concurrency.os_threads import in_thread

Vectors = dict[str, bytes]
"""Packed vectors, by their text."""


class IndexEmbedder:
    """The `embed` of a store's index, behind one interface for blocking and async callers.

    It may be a function, an async function, an embedder's spec, or LangChain `Embeddings`.
    """

    def __init__(self, source: Any) -> None:
        if isinstance(source, str):
            from agentcore._contract.registry import default_registry

            source = default_registry.embedders.build(source)
        self._is_function = not hasattr(source, "embed_documents")
        if self._is_function and not callable(source):
            raise ValueError(
                "An index needs 'embed': a function from texts to vectors, an object with embed_documents "
                f"and embed_query, or an embedder's spec. It got {type(source).__name__}."
            )
        self._source = source

    def embed(self, documents: list[str], queries: list[str]) -> tuple[Vectors, Vectors]:
        """Return the vectors of the documents, and those of the queries."""
        replies = []
        for call in self._calls(documents, queries, prefer_async=False):
            reply = call()
            replies.append(wait_for(_awaited(reply)) if inspect.isawaitable(reply) else reply)
        return self._by_text(documents, queries, replies)

    async def aembed(self, documents: list[str], queries: list[str]) -> tuple[Vectors, Vectors]:
        """`embed` for asyncio."""
        replies = []
        for call in self._calls(documents, queries, prefer_async=True):
            reply = call() if inspect.iscoroutinefunction(call) else await in_thread(call)
            # On the caller's loop, to which the embedder's client may be tied.
            replies.append(await reply if inspect.isawaitable(reply) else reply)
        return self._by_text(documents, queries, replies)

    def _calls(
        self, documents: list[str], queries: list[str], *, prefer_async: bool
    ) -> list[Callable[[], Any]]:
        """Return the calls to make: one for each query, and then one for all the documents.

        Queries go apart because some models embed them differently.
        """

        def call(name: str, argument: object) -> Callable[[], Any]:
            if self._is_function:
                return partial(self._source, [argument] if isinstance(argument, str) else argument)
            async_method = getattr(self._source, f"a{name}", None) if prefer_async else None
            return partial(async_method or getattr(self._source, name), argument)

        calls = [call("embed_query", query) for query in queries]
        return [*calls, call("embed_documents", documents)] if documents else calls

    def _by_text(
        self, documents: list[str], queries: list[str], replies: list[Any]
    ) -> tuple[Vectors, Vectors]:
        """Match the replies to `_calls` with the documents and the queries that they are for."""
        of_documents = _pack_by_text(documents, replies.pop()) if documents else {}
        of_queries: Vectors = {}
        for query, reply in zip(queries, replies, strict=True):
            of_queries |= _pack_by_text([query], reply if self._is_function else [reply])
        return of_documents, of_queries


def scorer(query: bytes) -> Callable[[Iterable[bytes]], float | None]:
    """Return a function that gives the best cosine similarity of an item's vectors to the query.

    That function gives None for an item without vectors.
    """
    unpack = struct.Struct(f"<{len(query) // 4}f").unpack
    point = unpack(query)

    def similarity(vector: bytes) -> float:
        if len(vector) != len(query):
            raise ValueError(
                f"The query's vector has {len(query) // 4} dimensions, and an item's has {len(vector) // 4}. "
                "Use the embedder that the items were put with, or put them again."
            )
        other = unpack(vector)
        # For unit vectors the distance gives the cosine, and math.dist loops in C. Rounding drops the
        # noise of 32-bit floats.
        return round(1 - math.dist(point, other) ** 2 / 2, 6) if any(point) and any(other) else 0.0

    return lambda vectors: max(map(similarity, vectors), default=None)


def _pack_by_text(texts: list[str], vectors: Sequence[Sequence[float]]) -> Vectors:
    if len(vectors) != len(texts):
        raise ValueError(
            f"The embedder must return a vector for each text: {len(texts)}, not {len(vectors)}."
        )
    return dict(zip(texts, map(_pack, vectors), strict=True))


def _pack(vector: Sequence[float]) -> bytes:
    """Return a vector as it is stored: at unit length, in 32-bit floats."""
    try:
        length = math.hypot(*vector)
    except TypeError:
        length = math.nan
    if not math.isfinite(length):
        raise ValueError("The embedder must return a list of finite numbers for each text.")
    return struct.pack(f"<{len(vector)}f", *(float(number) / (length or 1) for number in vector))


async def _awaited(reply: Awaitable[Any]) -> Any:
    return await reply
