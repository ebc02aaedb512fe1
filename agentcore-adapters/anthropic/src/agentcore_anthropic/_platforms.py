"""The four services that serve Claude, and what sets them apart."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Platform:
    """A service that serves Claude."""

    name: str
    """The prefix of its specs, and the name of the extra that it needs, if any."""
    title: str
    """What errors call it."""
    client_class: str
    """The name of the SDK's blocking client. That of the async one has "Async" before it."""
    url_variable: str
    credentials: str
    """Where its credentials come from, in the words of an error's advice."""
    needs_module: str | None = None
    """A module that only its extra installs."""
    can_search: bool = True
    fetches_links: bool = True
    """Whether an image or a PDF can be given by its URL."""


ANTHROPIC = Platform(
    name="anthropic",
    title="Anthropic",
    client_class="Anthropic",
    url_variable="ANTHROPIC_BASE_URL",
    credentials="ANTHROPIC_API_KEY or api_key",
)
BEDROCK = Platform(
    name="bedrock",
    title="Amazon Bedrock",
    client_class="AnthropicBedrock",
    url_variable="ANTHROPIC_BEDROCK_BASE_URL",
    credentials="your AWS credentials or AWS_BEARER_TOKEN_BEDROCK",
    needs_module="boto3",
    can_search=False,
    fetches_links=False,
)
FOUNDRY = Platform(
    name="foundry",
    title="Microsoft Foundry",
    client_class="AnthropicFoundry",
    url_variable="ANTHROPIC_FOUNDRY_BASE_URL",
    credentials="ANTHROPIC_FOUNDRY_API_KEY or api_key",
)
VERTEX = Platform(
    name="vertex",
    title="Vertex AI",
    client_class="AnthropicVertex",
    url_variable="ANTHROPIC_VERTEX_BASE_URL",
    credentials="your Google Cloud credentials",
    needs_module="google.auth.transport.requests",
    fetches_links=False,
)
