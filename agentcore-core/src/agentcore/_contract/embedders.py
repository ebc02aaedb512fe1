"""The base class of embedders, which turn texts into vectors."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from agentcore._concurrency.bridges import in_thread
from agentcore._contract.errors import ModelError
from agentcore._contract.retrying import retry_wait


class Embedder(ABC):
    """Write `compute`, and get batches, async and retries. A store's index takes one as it is."""

    name: str = ""
    """Vectors can be compared only if their embedders have the same name."""
    batch_size: int = 64
    max_retries: int = 2

    @abstractmethod
    def compute(self, texts: Sequence[str], *, is_query: bool) -> Sequence[Sequence[float]]:
        """One vector for each of at most `batch_size` texts, or a `ModelError`."""

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        """The vectors of texts that will be searched."""
        if isinstance(texts, str):
            raise TypeError("embed_documents takes a list of texts. For a query, use embed_query.")
        batches = (texts[at : at + self.batch_size] for at in range(0, len(texts), self.batch_size))
        return [vector for batch in batches for vector in self._embed(batch, is_query=False)]

    def embed_query(self, text: str) -> list[float]:
        """The vector of a text to search for."""
        return self._embed([text], is_query=True)[0]

    async def aembed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        """`embed_documents` for asyncio."""
        return await in_thread(self.embed_documents, texts)

    async def aembed_query(self, text: str) -> list[float]:
        """`embed_query` for asyncio."""
        return await in_thread(self.embed_query, text)

    def _embed(self, texts: Sequence[str], *, is_query: bool, retries: int = 0) -> list[list[float]]:
        try:
            vectors = [[*map(float, vector)] for vector in self.compute(texts, is_query=is_query)]
        except ModelError as error:
            if (wait := retry_wait(error, retries, self.max_retries)) is None:
                raise
            time.sleep(wait)
            return self._embed(texts, is_query=is_query, retries=retries + 1)
        if len(vectors) != len(texts):
            raise ModelError(
                f"{self.name or 'The embedder'} gave {len(vectors)} vectors for {len(texts)} texts."
            )
        return vectors
