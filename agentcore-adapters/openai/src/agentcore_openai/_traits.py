"""What the adapter takes a model to be. A name and an address tell only so much, so a refusal corrects it."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from agentcore import ModelError, ModelRequest

from ._preset import OPENAI_IMAGE_TYPES, Api, Preset

_KNOWN_NOT_TO_REASON = re.compile(r"(ft:|chat)?gpt-[34]")

_REFUSES_REASONING = re.compile(r"Encrypted content is not supported")
_REFUSES_RESPONSES = re.compile(
    r"not supported by Responses API|Responses API is (not )?enabled|HTTP 404: Resource not found"
)
_REFUSES_SYSTEM_MESSAGE = re.compile(r"System message must be at|Unexpected role 'system'")
_REFUSES_MEDIA_TYPE = re.compile(r"unsupported (image|file type|MIME type)", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Traits:
    """What shapes the requests to one model."""

    api: Api
    may_use_chat: bool
    """Whether Chat Completions may stand in where Responses will not do."""
    may_reason: bool
    takes_one_system_message: bool
    takes_only_documents: bool
    image_types: Collection[str]

    @classmethod
    def assume(cls, name: str, preset: Preset, api: Api | None, *, is_vendors_own: bool) -> Traits:
        """The likely traits of the model of this name. `api` is the user's choice, if any."""
        has_no_home = (
            preset.base_url is None
        )  # Any address is then its own, and they differ in what they serve.
        return cls(
            api=api or (preset.api if is_vendors_own or has_no_home else "chat"),
            may_use_chat=api is None and has_no_home,
            may_reason=not _KNOWN_NOT_TO_REASON.match(name),
            takes_one_system_message=preset._quirks.takes_one_system_message or "qwen" in name.lower(),
            takes_only_documents=preset._quirks.takes_only_documents,
            image_types=preset.image_types,
        )

    def api_for(self, request: ModelRequest) -> Api:
        needs_chat = bool(request.stop) or request.seed is not None
        return "chat" if needs_chat and self.may_use_chat else self.api

    def corrected_by(self, error: ModelError) -> Traits:
        """The traits that would avoid this error. They are equal to these if none would."""
        said = str(error)
        if _REFUSES_REASONING.search(said):
            return replace(self, may_reason=False)
        if _REFUSES_RESPONSES.search(said) and self.may_use_chat:
            return replace(self, api="chat")
        if _REFUSES_SYSTEM_MESSAGE.search(said):
            return replace(self, takes_one_system_message=True)
        if _REFUSES_MEDIA_TYPE.search(said):  # It may be a gateway to OpenAI.
            return replace(
                self, takes_only_documents=True, image_types=self.image_types or OPENAI_IMAGE_TYPES
            )
        return self
