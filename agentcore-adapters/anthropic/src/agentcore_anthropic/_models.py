"""The models: one class for each platform's settings, over one that drives each exchange."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any, ClassVar

from agentcore import (
    Attachment,
    Capabilities,
    Chunk,
    Model,
    ModelRequest,
    ModelSettings,
    SchemaDialect,
    SettingError,
)

from ._endpoints import Endpoint, anthropic_endpoint, bedrock_endpoint, foundry_endpoint, vertex_endpoint
from ._exchange import Exchange
from ._parts import why_unreadable
from ._platforms import ANTHROPIC, BEDROCK, FOUNDRY, VERTEX, Platform
from ._request import Cache, RequestEncoder
from ._traits import Traits

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._clients import GivenClients

_CONNECT_TIMEOUT_SECONDS = 5.0


class _ClaudeModel(Model):
    """Claude on any platform."""

    schema_dialect = SchemaDialect(any_parameter_name=False)
    _platform: ClassVar[Platform]

    def __init__(
        self,
        name: str,
        find_endpoint: Callable[..., Endpoint],
        endpoint_settings: Mapping[str, Any],
        *,
        headers: Mapping[str, str] | None,
        client: GivenClients | None,
        connect_timeout: float,
        cache: Cache,
        citations: bool,
        settings: ModelSettings,
    ) -> None:
        # The SDK is slow to import, and listing plugins doesn't need it.
        from ._clients import CallersClients, OwnClients, require_extra
        from ._transport import Transport

        platform = self._platform
        self.name = name.strip()
        if not self.name:
            raise SettingError(f"Name the model after the colon: '{platform.name}:MODEL'.")
        if cache not in (True, False, "5m", "1h"):
            raise SettingError('cache is True, False, "5m" or "1h".')
        require_extra(platform)
        clients: OwnClients | CallersClients
        if client is None:
            clients = OwnClients(platform, find_endpoint(**endpoint_settings), headers or {}, connect_timeout)
        elif headers or any(endpoint_settings.values()):
            raise SettingError("A client has its own address, credentials and headers. Set them there.")
        else:
            clients = CallersClients(platform, client)

        traits = Traits.of(self.name, platform)
        self.capabilities = Capabilities(
            structured_output=True, structured_output_with_tools=True, search=platform.can_search
        )
        # As a default of the model, the limit is known to budgets and traces.
        settings["max_tokens"] = settings.get("max_tokens") or traits.default_max_tokens
        super().__init__(**settings)
        self._transport = Transport(platform, clients)
        self._encoder = RequestEncoder(traits, self._transport.address, cache, citations)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} '{self.provider}:{self.name}' at {self._transport.address}>"

    def why_unreadable(self, attachment: Attachment, request: ModelRequest) -> str | None:
        return why_unreadable(attachment, self._platform)

    def generate(self, request: ModelRequest) -> Iterator[Chunk]:
        exchange = Exchange(request, self._encoder, self._transport.failures)
        while exchange.body is not None:
            with closing(self._transport.post(exchange.body, request.timeout)) as events:
                for event in events:
                    yield from exchange.feed(event)
            yield from exchange.end_response()

    def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        return self._agenerate(request) if self._transport.can_await else super().agenerate(request)

    async def _agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        exchange = Exchange(request, self._encoder, self._transport.failures)
        while exchange.body is not None:
            async with aclosing(self._transport.apost(exchange.body, request.timeout)) as events:
                async for event in events:
                    for chunk in exchange.feed(event):
                        yield chunk
            for chunk in exchange.end_response():
                yield chunk


class AnthropicModel(_ClaudeModel):
    """Claude from Anthropic's own API, or a model of a server that speaks that API.

    Example:
        agent = ChatAgent(AnthropicModel("claude-sonnet-5-5", reasoning_effort="low"))
    """

    provider = ANTHROPIC.name
    _platform = ANTHROPIC

    def __init__(
        self,
        name: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        headers: dict[str, str] | None = None,
        client: GivenClients | None = None,
        connect_timeout: float = _CONNECT_TIMEOUT_SECONDS,
        cache: Cache = True,
        citations: bool = False,
        **settings: Unpack[ModelSettings],
    ) -> None:
        """Make a model. It sends nothing until it is used.

        Args:
            name: The model, as Anthropic spells it.
            api_key: By default ANTHROPIC_API_KEY, which is not sent to another server that `base_url` names.
            base_url: The address. By default ANTHROPIC_BASE_URL, or else Anthropic's own.
            headers: Headers to add to each request, such as `anthropic-beta`.
            client: Your own `Anthropic`, `AsyncAnthropic` or a pair, in place of the three above.
            connect_timeout: The seconds that connecting may take.
            cache: How long the server caches a prompt: "5m", which True means too, "1h", or False.
            citations: Whether Claude cites the pages of attached PDFs, as the reply's `sources`.
            **settings: The settings that every model has, such as `max_tokens`.

        Raises:
            MissingSettingError: The key is missing.
            SettingError: A setting is malformed, or contradicts another.
        """
        super().__init__(
            name,
            anthropic_endpoint,
            {"base_url": base_url, "api_key": api_key},
            headers=headers,
            client=client,
            connect_timeout=connect_timeout,
            cache=cache,
            citations=citations,
            settings=settings,
        )

    def list_models(self) -> list[str]:
        """Ask the server for the names of all its models. Raises ModelError."""
        return self._transport.list_models()


class BedrockModel(_ClaudeModel):
    """Claude on Amazon Bedrock. It needs the adapter's extra `bedrock`.

    Example:
        agent = ChatAgent(BedrockModel("global.anthropic.claude-sonnet-5-5", region="eu-west-1"))
    """

    provider = BEDROCK.name
    _platform = BEDROCK

    def __init__(
        self,
        name: str,
        *,
        region: str | None = None,
        profile: str | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        headers: dict[str, str] | None = None,
        client: GivenClients | None = None,
        connect_timeout: float = _CONNECT_TIMEOUT_SECONDS,
        cache: Cache = True,
        citations: bool = False,
        **settings: Unpack[ModelSettings],
    ) -> None:
        """Make a model. The settings that are not listed here are those of `AnthropicModel`.

        Args:
            name: The id of the model or of an inference profile, or an ARN.
            region: By default AWS_REGION, AWS_DEFAULT_REGION, or the profile's.
            profile: A profile of AWS's configuration. By default boto3 finds the credentials.
            api_key: A Bedrock API key, in place of those credentials. By default AWS_BEARER_TOKEN_BEDROCK.
            base_url: By default ANTHROPIC_BEDROCK_BASE_URL, or else the region's address.
            client: Your own `AnthropicBedrock`, `AsyncAnthropicBedrock` or a pair.

        Raises:
            MissingSettingError: The region is missing, or `base_url` has no credentials of its own.
            PluginError: The extra is not installed.
            SettingError: The model is not Claude, or a setting is malformed or contradicts another.
        """
        if "." in name and not re.search("claude|^arn:", name.strip()):
            raise SettingError("'bedrock:' serves only Claude, as in 'global.anthropic.claude-sonnet-5-5'.")
        super().__init__(
            name,
            bedrock_endpoint,
            {"base_url": base_url, "api_key": api_key, "region": region, "profile": profile},
            headers=headers,
            client=client,
            connect_timeout=connect_timeout,
            cache=cache,
            citations=citations,
            settings=settings,
        )


class FoundryModel(_ClaudeModel):
    """Claude on Microsoft Foundry.

    Example:
        agent = ChatAgent(FoundryModel("claude-sonnet-5-5", resource="acme"))
    """

    provider = FOUNDRY.name
    _platform = FOUNDRY

    def __init__(
        self,
        name: str,
        *,
        resource: str | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        headers: dict[str, str] | None = None,
        client: GivenClients | None = None,
        connect_timeout: float = _CONNECT_TIMEOUT_SECONDS,
        cache: Cache = True,
        citations: bool = False,
        **settings: Unpack[ModelSettings],
    ) -> None:
        """Make a model. The settings that are not listed here are those of `AnthropicModel`.

        Args:
            name: The deployment. If its name holds no model's name, it counts as the newest model.
            resource: The resource's name. By default ANTHROPIC_FOUNDRY_RESOURCE.
            api_key: By default ANTHROPIC_FOUNDRY_API_KEY.
            base_url: An address in place of the resource's. By default ANTHROPIC_FOUNDRY_BASE_URL.
            client: Your own `AnthropicFoundry`, `AsyncAnthropicFoundry` or a pair, as for Entra ID.

        Raises:
            MissingSettingError: The key or the address is missing.
            SettingError: A setting is malformed, or contradicts another.
        """
        super().__init__(
            name,
            foundry_endpoint,
            {"base_url": base_url, "api_key": api_key, "resource": resource},
            headers=headers,
            client=client,
            connect_timeout=connect_timeout,
            cache=cache,
            citations=citations,
            settings=settings,
        )


class VertexModel(_ClaudeModel):
    """Claude on Google Cloud's Vertex AI. It needs the adapter's extra `vertex`.

    Example:
        agent = ChatAgent(VertexModel("claude-sonnet-5-5", project="acme"))
    """

    provider = VERTEX.name
    _platform = VERTEX

    def __init__(
        self,
        name: str,
        *,
        project: str | None = None,
        location: str | None = None,
        credentials: object = None,
        base_url: str | None = None,
        headers: dict[str, str] | None = None,
        client: GivenClients | None = None,
        connect_timeout: float = _CONNECT_TIMEOUT_SECONDS,
        cache: Cache = True,
        citations: bool = False,
        **settings: Unpack[ModelSettings],
    ) -> None:
        """Make a model. The settings that are not listed here are those of `AnthropicModel`.

        Args:
            name: The model, as Google spells it.
            project: By default ANTHROPIC_VERTEX_PROJECT_ID, GOOGLE_CLOUD_PROJECT, or that of `credentials`.
            location: By default CLOUD_ML_REGION, GOOGLE_CLOUD_LOCATION, or "global".
            credentials: An object of `google.auth`. By default, Application Default Credentials.
            base_url: By default ANTHROPIC_VERTEX_BASE_URL, or else the location's address.
            client: Your own `AnthropicVertex`, `AsyncAnthropicVertex` or a pair.

        Raises:
            MissingSettingError: The project is missing, or `base_url` has no credentials of its own.
            PluginError: The extra is not installed.
            SettingError: The model is Gemini, or a setting is malformed or contradicts another.
        """
        if "gemini" in name:
            raise SettingError(
                "'vertex:' serves only Claude. For Gemini, use 'gemini:MODEL' with vertex=True."
            )
        super().__init__(
            name,
            vertex_endpoint,
            {"base_url": base_url, "project": project, "location": location, "credentials": credentials},
            headers=headers,
            client=client,
            connect_timeout=connect_timeout,
            cache=cache,
            citations=citations,
            settings=settings,
        )
