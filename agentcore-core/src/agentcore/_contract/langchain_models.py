"""What langchain-core says of a chat model and its replies, in our terms. It imports nothing of that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

COUNTED = "agentcore_counted"
"""A key in the metadata of a call that a `Model` makes, and so puts on record itself."""

_PROVIDERS = {
    "amazon_bedrock": "aws.bedrock",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
}


def is_chat_model(given: object) -> bool:
    """Whether it is one of langchain-core's chat models, also with bound arguments or fallbacks."""
    is_runnable = any(base.__module__ == "langchain_core.runnables.base" for base in type(given).__mro__)
    return is_runnable and hasattr(given, "bind_tools")


def provider_and_name(details: Mapping[str, Any]) -> tuple[str, str]:
    """Who serves a model and what they call it, from what the model tells tracers."""
    provider = details.get("ls_provider") or ""
    return _PROVIDERS.get(provider, provider), details.get("ls_model_name") or ""
