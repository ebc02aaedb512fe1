"""The embedder, which tells the model whether a text is a query or a document in the way that it heeds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agentcore import Embedder, SettingError

from ._endpoint import find_endpoint

if TYPE_CHECKING:
    from google.auth.credentials import Credentials
    from google.genai import Client

_MODELS_WITH_TASK_TYPES = ("gemini-embedding-001", "gemini-embedding-exp", "text-")


class GeminiEmbedder(Embedder):
    """An embedding model of Google's. It connects as `GeminiModel` does, and its vectors have length 1."""

    def __init__(
        self,
        name: str,
        *,
        dimensions: int | None = None,
        batch_size: int | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        api_version: str | None = None,
        vertex: bool | None = None,
        project: str | None = None,
        location: str | None = None,
        credentials: Credentials | None = None,
        client: Client | None = None,
        connect_timeout: float = 5.0,
        timeout: float | None = None,
        options: dict[str, Any] | None = None,
        max_retries: int = Embedder.max_retries,
    ) -> None:
        """Make an embedder. It sends nothing until it is used.

        The settings that are not listed here are those of `GeminiModel`.

        Args:
            name: The model, as Google spells it.
            dimensions: The size of a vector. By default it is the model's own.
            batch_size: The most texts in a request: by default 100, and 1 on Vertex AI.
            timeout: The longest silence in a reply, in seconds.
            options: Fields that are merged into the REST request's body.
            max_retries: How often to try again after a failure that may pass.

        Raises:
            MissingSettingError: The key, or the project on Vertex AI, is missing.
            SettingError: A setting is malformed, or contradicts another.
            PluginError: Google's SDK is not installed.
        """
        self._model = name.strip()
        endpoint = find_endpoint(
            self._model,
            base_url=base_url,
            api_key=api_key,
            api_version=api_version,
            vertex=vertex,
            project=project,
            location=location,
            credentials=credentials,
            client=client,
        )
        if any(count is not None and count < 1 for count in (dimensions, batch_size)):
            raise SettingError("dimensions and batch_size must be at least 1.")
        short_name = self._model.split("/")[-1]
        self.name = f"{short_name}/{dimensions}" if dimensions else short_name
        self.batch_size = batch_size or (1 if endpoint.is_vertex else 100)  # What every model there takes.
        self.max_retries = max_retries
        self._has_task_types = short_name.startswith(_MODELS_WITH_TASK_TYPES)

        from ._transport import Transport  # The SDK is slow to import, and listing plugins doesn't need it.

        self._transport = Transport(endpoint, connect_timeout)
        http_options = self._transport.http_options(timeout, options)
        self._config = {"output_dimensionality": dimensions, "http_options": http_options}

    def __repr__(self) -> str:
        return f"<GeminiEmbedder {self.name!r}>"

    def compute(self, texts: Sequence[str], *, is_query: bool) -> list[list[float]]:
        config: dict[str, Any] = dict(self._config)
        if self._has_task_types:
            config["task_type"] = "RETRIEVAL_QUERY" if is_query else "RETRIEVAL_DOCUMENT"
        else:  # Later models ignore the task type, and were trained on these prefixes.
            prefix = "task: search result | query: " if is_query else "title: none | text: "
            texts = [prefix + text for text in texts]
        # Given bare texts, the SDK would have the later models make one vector of them all.
        contents = [{"parts": [{"text": text}]} for text in texts]
        return list(map(_unit_vector, self._transport.embed(self._model, contents, config)))


def _unit_vector(vector: list[float]) -> list[float]:
    """Scale a vector to length 1. Some models return a shortened vector without doing so."""
    length = math.hypot(*vector) or 1.0
    return [value / length for value in vector]
