"""The base class of embedders, which turn texts into vectors."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from agentcore._concurrency.os_threads import in_thread
from agentcore._contract.errors import ModelError
from agentcore._contract.retrying import retry_wait


class Embedder(ABC):
    """A model that turns texts into vectors. A store's index takes one as it is.

    A subclass writes `compute`, and gets batches, async calls and retries.
    """

    name: str = ""
    """Vectors can be compared only if their embedders have the same name."""
    batch_size: int = 64
    """The most texts that `compute` gets at once."""
    max_retries: int = 2
    """How often each batch is retried, by the same rule as a model's call."""

    @abstractmethod
    def compute(self, texts: Sequence[str], *, is_query: bool) -> Sequence[Sequence[float]]:
        """Return one vector for each text.

        Args:
            texts: At most `batch_size` texts.
            is_query: Whether they are searched for, and not searched in. Some models embed the two
                differently.

        Raises:
            ModelError: The provider failed. It is retried if it is `retryable`.
        """

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        """Return the vectors of texts that will be searched, or raise a `ModelError`."""
        if isinstance(texts, str):
            raise TypeError("embed_documents takes a list of texts. For a query, use embed_query.")
        size = self.batch_size
        batches = (texts[start : start + size] for start in range(0, len(texts), size))
        return [vector for batch in batches for vector in self._embed(batch, is_query=False)]

    def embed_query(self, text: str) -> list[float]:
        """Return the vector of a text to search for, or raise a `ModelError`."""
        return self._embed([text], is_query=True)[0]

    async def aembed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        """`embed_documents` for asyncio."""
        return await in_thread(self.embed_documents, texts)

    async def aembed_query(self, text: str) -> list[float]:
        """`embed_query` for asyncio."""
        return await in_thread(self.embed_query, text)

    def _embed(self, texts: Sequence[str], *, is_query: bool, retries: int = 0) -> list[list[float]]:
        """Compute one batch, with retries, and check that each text has its vector."""
        try:
            vectors = [list(map(float, vector)) for vector in self.compute(texts, is_query=is_query)]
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
