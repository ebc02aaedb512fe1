"""The model: it settles the endpoint and the API, and drives each exchange."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, get_args

from agentcore import (
    Attachment,
    Chunk,
    Model,
    ModelError,
    ModelRequest,
    ModelSettings,
    SchemaDialect,
    SettingError,
)

from ._conversation import why_unreadable
from ._cut_prompts import ContextWatch
from ._exchange import Exchange
from ._preset import Api, Preset
from ._rejected_calls import RejectedCall
from ._traits import Traits
from ._vendors import COMPATIBLE, OPENAI

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._clients import GivenClients


class OpenAIModel(Model):
    """A model of OpenAI's, or of a compatible server. A subclass with another `preset` is that vendor's.

    Example:
        agent = ChatAgent(OpenAIModel("MODEL", base_url="http://localhost:8000/v1", temperature=0))
    """

    preset: ClassVar[Preset] = OPENAI
    api: Api

    def __init__(
        self,
        name: str,
        *,
        api: Api | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: dict[str, str] | None = None,
        client: GivenClients | None = None,
        connect_timeout: float = 2.5,
        **settings: Unpack[ModelSettings],
    ) -> None:
        """Make a model. It sends nothing until it is used.

        Args:
            name: The model, as the vendor spells it.
            api: "responses" or "chat". By default it is the preset's at the vendor's own address, which for
                OpenAI and Azure is "responses", and "chat" at any other.
            base_url: The address, which usually ends in /v1. By default the preset's variable, such as
                OPENAI_BASE_URL, or else the vendor's own.
            api_key: By default the preset's variable, such as OPENAI_API_KEY, which is not sent to another
                server that `base_url` names.
            headers: Headers to add to each request.
            client: Your own `openai.OpenAI`, `openai.AsyncOpenAI` or a pair, in place of the three above.
            connect_timeout: The seconds that connecting may take.
            **settings: The settings that every model has, such as `temperature`.

        Raises:
            MissingSettingError: The key or the address is missing.
            SettingError: A setting is malformed, or contradicts another.
        """
        # The SDK is slow to import, and listing plugins doesn't need it.
        from ._clients import find_clients
        from ._transport import Transport

        preset = self.preset
        if not name.strip():
            raise SettingError(f"Name the model after the colon: '{preset.name}:MODEL'.")
        if api is not None and api not in get_args(Api):
            raise SettingError('api is "responses" or "chat".')
        clients = find_clients(preset, base_url, api_key, headers, client, connect_timeout)
        self.name = name.strip()
        self.provider = preset.name
        is_vendors_own = clients.endpoint.is_vendors_own
        if preset is OPENAI and api != "responses" and not is_vendors_own:
            preset = COMPATIBLE
        self._traits = Traits.assume(self.name, preset, api, is_vendors_own=is_vendors_own)
        self.api = self._traits.api
        # A vendor that has moved to Responses offers its search only there.
        can_search = preset.capabilities.search and self.api in (preset.api, "responses")
        self.capabilities = replace(preset.capabilities, search=can_search)
        if not re.search(preset._quirks.schema_models, self.name):
            self.capabilities = replace(self.capabilities, structured_output=False)
        self.schema_dialect = _schema_dialect_of(self.name)
        super().__init__(**settings)
        self._preset = preset
        self._transport = Transport(preset, clients)
        self._context = ContextWatch()

    def __repr__(self) -> str:
        address = self._transport.failures.endpoint.address
        return f"<{type(self).__name__} '{self.provider}:{self.name}' at {address}>"

    def why_unreadable(self, attachment: Attachment, request: ModelRequest) -> str | None:
        traits = self._traits
        return why_unreadable(attachment, traits, traits.api_for(request))

    def list_models(self) -> list[str]:
        """Ask the server for the names of all its models. Raises ModelError."""
        return self._transport.list_models()

    def generate(self, request: ModelRequest) -> Iterator[Chunk]:
        with self._exchange(request) as exchange:
            try:
                with closing(self._transport.post(exchange.path, exchange.body, exchange.timeout)) as events:
                    for event in events:
                        yield from exchange.feed(event)
            except RejectedCall as rejected:
                yield rejected.as_call(request)
            else:
                yield from exchange.finish()

    def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        return self._agenerate(request) if self._transport.can_await else super().agenerate(request)

    async def _agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        with self._exchange(request) as exchange:
            events = self._transport.apost(exchange.path, exchange.body, exchange.timeout)
            try:
                async with aclosing(events):
                    async for event in events:
                        for chunk in exchange.feed(event):
                            yield chunk
            except RejectedCall as rejected:
                yield rejected.as_call(request)
            else:
                for chunk in exchange.finish():
                    yield chunk

    @contextmanager
    def _exchange(self, request: ModelRequest) -> Iterator[Exchange]:
        """Prepare an exchange. If its refusal shows what the model lacks, the next try does without."""
        traits = self._traits
        exchange = Exchange(self.name, request, self._preset, traits, self._transport.failures, self._context)
        try:
            yield exchange
        except ModelError as error:
            if traits.corrected_by(error) != traits:
                self._traits = self._traits.corrected_by(error)  # Another call may have corrected them too.
                self.api = self._traits.api
                error.retryable = True
                error.retry_after = 0
            raise


def _schema_dialect_of(name: str) -> SchemaDialect:
    """The dialect of a model's maker, to whom a router or a gateway passes the tools on."""
    name = name.lower()
    return SchemaDialect(ref_siblings="gemini" not in name, any_parameter_name="claude" not in name)
