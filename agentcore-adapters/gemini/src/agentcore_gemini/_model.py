"""The model: a request goes out as generateContent, and the streamed reply comes back as chunks."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any

from agentcore import Attachment, Capabilities, Chunk, Model, ModelRequest, ModelSettings, SchemaDialect

from ._endpoint import find_endpoint
from ._media_types import MediaTypes
from ._reply import ReplyDecoder
from ._request import encode_request, encode_safety, extra_body
from ._traits import Traits

if TYPE_CHECKING:
    from google.auth.credentials import Credentials
    from google.genai import Client
    from typing_extensions import Unpack


class GeminiModel(Model):
    """A Gemini model, on the Gemini API or on Vertex AI.

    Example:
        agent = ChatAgent(GeminiModel("gemini-3.8-flash", project="my-project"))
    """

    schema_dialect = SchemaDialect(ref_siblings=False)

    def __init__(
        self,
        name: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        api_version: str | None = None,
        vertex: bool | None = None,
        project: str | None = None,
        location: str | None = None,
        credentials: Credentials | None = None,
        client: Client | None = None,
        connect_timeout: float = 5.0,
        safety_settings: dict[str, str] | None = None,
        **settings: Unpack[ModelSettings],
    ) -> None:
        """Make a model. It sends nothing until it is used.

        Args:
            name: The model, as Google spells it.
            api_key: By default GEMINI_API_KEY, or else GOOGLE_API_KEY. Neither goes to Vertex AI.
            base_url: The address, without the API's version. By default GOOGLE_GEMINI_BASE_URL, or on Vertex
                AI GOOGLE_VERTEX_BASE_URL, or else Google's.
            api_version: The API's version, such as "v1beta".
            vertex: Whether to use Vertex AI. Each of the next three arguments turns it on.
            project: The Google Cloud project. By default GOOGLE_CLOUD_PROJECT, or else the credentials'.
            location: The region. By default GOOGLE_CLOUD_LOCATION, or else "global".
            credentials: An object of `google.auth`, in place of the Application Default Credentials.
            client: Your own `google.genai.Client`, in place of all the connection settings above.
            connect_timeout: The seconds that connecting may take.
            safety_settings: A threshold for each category of harm, as in `{"harassment": "block_only_high"}`.
            **settings: The settings that every model has, such as `temperature`.

        Raises:
            MissingSettingError: The key, or the project on Vertex AI, is missing.
            SettingError: A setting is malformed, or contradicts another.
            PluginError: Google's SDK is not installed.
        """
        self.name = name.strip()
        endpoint = find_endpoint(
            self.name,
            base_url=base_url,
            api_key=api_key,
            api_version=api_version,
            vertex=vertex,
            project=project,
            location=location,
            credentials=credentials,
            client=client,
        )
        if (
            not endpoint.is_vertex
        ):  # Google lists its models with this prefix, and the list of prices without.
            self.name = self.name.removeprefix("models/")
        self._source = endpoint.source
        self._traits = Traits(self.name, endpoint.is_vertex)
        self._media_types = MediaTypes()
        self._safety = encode_safety(safety_settings or {})
        self.provider = "gcp.vertex_ai" if endpoint.is_vertex else "gcp.gemini"
        self.capabilities = Capabilities(
            structured_output=True,
            structured_output_with_tools=not self._traits.is_before_gemini_3,
            search=True,
        )
        super().__init__(**settings)

        from ._transport import Transport  # The SDK is slow to import, and listing plugins doesn't need it.

        self._transport = Transport(endpoint, connect_timeout)

    def __repr__(self) -> str:
        return f"<GeminiModel {self.name!r}>"

    def why_unreadable(self, attachment: Attachment, request: ModelRequest) -> str | None:
        return self._media_types.why_unreadable(attachment)

    def list_models(self) -> list[str]:
        """Ask Google for the names of all its models. Raises ModelError."""
        return self._transport.list_models()

    def generate(self, request: ModelRequest) -> Iterator[Chunk]:
        contents, config, decoder = self._prepare(request)
        while True:
            events = self._transport.stream(self.name, contents, config)
            with self._media_types.learning(), closing(events):
                for event in events:
                    yield from decoder.feed(event)
            if not decoder.prepare_continuation(config):
                break
        yield from decoder.finish()

    async def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        contents, config, decoder = self._prepare(request)
        while True:
            with self._media_types.learning():
                async with aclosing(self._transport.astream(self.name, contents, config)) as events:
                    async for event in events:
                        for chunk in decoder.feed(event):
                            yield chunk
            if not decoder.prepare_continuation(config):
                break
        for chunk in decoder.finish():
            yield chunk

    def _prepare(self, request: ModelRequest) -> tuple[list[Any], dict[str, Any], ReplyDecoder]:
        contents, config = encode_request(request, self._traits, self._safety)
        config["http_options"] = self._transport.http_options(request.timeout, extra_body(request))
        return contents, config, ReplyDecoder(request, self._source, self._traits)
