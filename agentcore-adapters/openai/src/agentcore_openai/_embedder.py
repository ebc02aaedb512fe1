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
    """An embedding model of OpenAI's, or of a compatible server. It connects as `OpenAIModel` does.

    `dimensions` shortens the vectors of a model that can. `options` go to the provider as they are.
    """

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
        from ._clients import find_clients
        from ._transport import Transport

        if not (name := name.strip()):
            raise SettingError(f"Name the model after the colon: '{self.preset.name}:MODEL'.")
        if any(limit is not None and not limit > 0 for limit in (dimensions, batch_size, timeout)):
            raise SettingError("dimensions, batch_size and timeout must be above 0.")
        self.name = f"{name}@{dimensions}" if dimensions else name
        self.batch_size, self.max_retries, self._timeout = batch_size, max_retries, timeout
        body = {"model": name, "dimensions": dimensions, "encoding_format": "float", **(options or {})}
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
