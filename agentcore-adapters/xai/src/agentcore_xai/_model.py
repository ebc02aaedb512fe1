"""Grok speaks OpenAI's APIs, with limits and errors of its own."""

from __future__ import annotations

from dataclasses import replace

from agentcore import Attachment, Capabilities, ModelRequest
from agentcore_openai import OpenAIModel, Preset

_LARGEST_IMAGE = 20 * 2**20


def _prepare(request: ModelRequest) -> ModelRequest:
    """Fit a request to xAI, which takes a speaker's name only on a user's message."""
    messages = [replace(m, name=None) if m.name and m.role != "user" else m for m in request.messages]
    return replace(request, messages=messages)


class XAIModel(OpenAIModel):
    """A Grok model. It has the settings of `OpenAIModel`, and reads XAI_API_KEY and XAI_BASE_URL."""

    preset = Preset(
        "xai",
        "https://api.x.ai/v1",
        title="xAI",
        api="responses",  # Only there does Grok get its reasoning back.
        capabilities=Capabilities(structured_output=True, structured_output_with_tools=True, search=True),
        image_types=("image/jpeg", "image/png", "image/webp"),
        timeout=3600.0,  # Grok can think for long without a word.
        # A bad key is a 400, and spent credit a 403 or a 429.
        error_codes={
            "incorrect api key": "invalid_api_key",
            "available credits|out of credits|any credits|spending limit": "insufficient_quota",
            "maximum prompt length": "context_length_exceeded",
            "violates usage guidelines": "content_policy_violation",
        },
        prepare=_prepare,
    )

    def why_unreadable(self, attachment: Attachment, request: ModelRequest) -> str | None:
        # No URL holds more bytes than it has characters, so few images need decoding.
        may_be_too_large = attachment.is_image and len(attachment.url) > _LARGEST_IMAGE
        if may_be_too_large and len(attachment.data or b"") > _LARGEST_IMAGE:
            return f"xAI takes images of at most {_LARGEST_IMAGE >> 20} MiB. Scale it down."
        return super().why_unreadable(attachment, request)
