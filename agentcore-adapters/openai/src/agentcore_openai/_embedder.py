"""The embedder, which asks the Embeddings API."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from agentcore import Embedder, SettingError

from ._preset import Preset
from ._vendors import OPENAI

if TYPE_CHECKING:
    from ._clients import GivenClients


class OpenAIEmbedder(Embedder):
    """An embedding model of OpenAI's, or of a compatible server. It connects as `OpenAIModel` does."""

    preset: ClassVar[Preset] = OPENAI

    def __init__(
        self,
        name: str,
        *,
        dimensions: int | None = None,
        batch_size: int = Embedder.batch_size,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: dict[str, str] | None = None,
        client: GivenClients | None = None,
        timeout: float | None = None,
        connect_timeout: float = 2.5,
        max_retries: int = Embedder.max_retries,
        options: dict[str, Any] | None = None,
    ) -> None:
        """Make an embedder. It sends nothing until it is used.

        The settings that are not listed here are those of `OpenAIModel`.

        Args:
            name: The model, as the vendor spells it.
            dimensions: The size of a vector, for a model that can shorten its vectors.
            batch_size: The most texts in a request.
            timeout: The longest silence in a reply, in seconds.
            max_retries: How often to try again after a failure that may pass.
            options: Fields of the request's body, which go to the provider as they are.

        Raises:
            MissingSettingError: The key or the address is missing.
            SettingError: A setting is malformed, or contradicts another.
        """
        from ._clients import find_clients
        from ._transport import Transport

        name = name.strip()
        if not name:
            raise SettingError(f"Name the model after the colon: '{self.preset.name}:MODEL'.")
        if any(limit is not None and not limit > 0 for limit in (dimensions, batch_size, timeout)):
            raise SettingError("dimensions, batch_size and timeout must be above 0.")
        self.name = f"{name}@{dimensions}" if dimensions else name
        self.batch_size = batch_size
        self.max_retries = max_retries
        self._timeout = timeout
        size = {self.preset._quirks.dimensions_field: dimensions}
        body = {"model": name, **size, "encoding_format": "float", **(options or {})}
        self._body = {key: value for key, value in body.items() if value is not None}
        clients = find_clients(self.preset, base_url, api_key, headers, client, connect_timeout)
        self._transport = Transport(self.preset, clients)

    def compute(self, texts: Sequence[str], *, is_query: bool) -> Sequence[Sequence[float]]:
        body = {**self._body, "input": list(texts)}
        replies = list(self._transport.post("/embeddings", body, self._timeout))
        try:
            [reply] = (each for each in replies if each != "[DONE]")
            entries = sorted(reply["data"], key=lambda entry: entry.get("index") or 0)
            return [[float(number) for number in entry["embedding"]] for entry in entries]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise self._transport.failures.unreadable() from error
