"""Turns the events of a streamed reply into chunks, and does no I/O."""

from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Iterator
from operator import sub
from typing import TYPE_CHECKING, Any

from agentcore import (
    Attachment,
    Chunk,
    CutShortError,
    Incomplete,
    ModelError,
    ModelRequest,
    ProviderData,
    Reasoning,
    RefusedError,
    Source,
    ToolCall,
    UnsupportedError,
    Usage,
)

from ._traits import Traits, checksum

if TYPE_CHECKING:
    from google.genai import types

_AT_A_LIMIT = ("MAX_TOKENS", "CONTINUATION")
_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE", "MODEL_ARMOR")
_RETRYABLE_ENDINGS = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")


class ReplyDecoder:
    """Decodes one reply, which may take several streams.

    Call `feed` with each event, `prepare_continuation` as each stream ends, and then `finish`. Tool calls
    come only from `finish`, so that none runs unless the reply ended well.
    """

    def __init__(self, request: ModelRequest, source: str, traits: Traits) -> None:
        self._request = request
        self._source = source
        self._traits = traits
        self._text: list[str] = []
        self._laid_out = 0
        """How many pieces of the text the layout covers."""
        self._layout: list[dict[str, Any]] = []
        self._calls: dict[str, ToolCall] = {}
        self._is_repeating = False
        """Whether a signed call has come again, as the calls that followed it then may."""
        self._sources: dict[str, Source] = {}
        self._reported = Usage()
        """What the caller has been told of the current stream's tokens."""
        self._feedback: types.GenerateContentResponsePromptFeedback | None = None
        self._ending: types.Candidate | None = None

    def feed(self, event: types.GenerateContentResponse) -> Iterator[Chunk]:
        """Yield an event's tokens, text, reasoning and images, and keep the rest for `finish`."""
        usage = event.usage_metadata
        if usage and usage.prompt_token_count is not None:
            yield from self._new_usage(_decode_usage(usage))
        self._feedback = event.prompt_feedback or self._feedback
        for candidate in event.candidates or ():
            if candidate.index:  # Options can ask for several, and a reply is one.
                continue
            if candidate.finish_reason:
                self._ending = candidate
            if candidate.grounding_metadata:
                self._read_sources(candidate.grounding_metadata)
            for part in (candidate.content and candidate.content.parts) or ():
                if text := part.text:
                    if part.thought:
                        yield Reasoning(text)
                    else:
                        self._text.append(text)
                        yield text
                if image := _image_in(part):
                    yield from self._read_image(image, part)
                elif text is None or part.thought_signature:
                    self._add_to_layout(part)

    def prepare_continuation(self, config: dict[str, Any]) -> bool:
        """End a stream, and return whether another must carry the reply on. If so, set that up in `config`.

        Gemini pauses a long reply. Only `max_tokens`, which spans the streams, bounds what the rest costs.
        """
        self._reported = Usage()
        ending = self._ending
        if not (ending and ending.finish_reason == "CONTINUATION" and self._request.max_tokens):
            return False
        if ending.continuation_token in (None, config.get("continuation_token")):
            return False
        config["continuation_token"] = ending.continuation_token
        self._ending = None
        return True

    def finish(self) -> Iterator[Chunk]:
        """Yield what is known only at the end, or raise if the reply did not end well."""
        if self._checked_finish_reason() in _AT_A_LIMIT:
            if self._calls:
                raise CutShortError(
                    f"{self._source} met its token limit among tool calls, which did not run. "
                    "Raise max_tokens."
                )
            yield Incomplete()
        yield from self._sources.values()
        yield from self._calls.values()
        self._end_text_run()
        if any(entry.keys() & {"signature", "part", "attachment"} for entry in self._layout):
            yield ProviderData(
                self._traits.write(checksum=checksum("".join(self._text)), layout=self._layout)
            )

    def _new_usage(self, total: Usage) -> Iterator[Usage]:
        """Yield the change in the running total at once, since a stream that breaks off is billed too."""
        change = Usage(*map(sub, total.counts(), self._reported.counts()))
        self._reported = total
        if any(change.counts()):
            yield change

    def _read_image(self, image: Attachment, part: types.Part) -> Iterator[Attachment]:
        """Yield an image, and note its place. A draft from the model's thinking is kept only if signed."""
        if not part.thought:
            self._end_text_run()
            self._layout.append({"attachment": True, "signature": _signature_of(part)})
            yield image
        elif part.thought_signature:
            self._add_to_layout(part)

    def _add_to_layout(self, part: types.Part) -> None:
        """Note a part that must go back with the reply, and its place."""
        signature = _signature_of(part)
        if part.function_call:
            self._end_text_run()
            self._read_call(part.function_call, signature)
            return
        fields = part.model_dump(mode="json", exclude_none=True)
        if fields.keys() - {"text", "thought", "thought_signature"} or (part.thought and part.text):
            self._end_text_run()
            self._layout.append({"part": fields})
        elif signature:  # In a stream, it follows the text that it signs, often on an empty part.
            self._end_text_run(signature)

    def _end_text_run(self, signature: str | None = None) -> None:
        """Add the text that has come since the layout's last entry to the layout."""
        length = sum(map(len, self._text[self._laid_out :]))
        self._laid_out = len(self._text)
        if signature:
            self._layout.append({"length": length, "signature": signature})
        elif length:
            self._layout.append({"length": length})

    def _read_call(self, call: types.FunctionCall, signature: str | None) -> None:
        if call.will_continue or call.partial_args:
            raise UnsupportedError("Arguments in pieces are not read. Drop streamFunctionCallArguments.")
        if self._calls and self._request.parallel_tool_calls is False:
            return  # Gemini has no such switch. It asks again for the calls that it still needs.
        if self._is_repeat(call, signature):
            if signature:
                self._is_repeating = True
            return
        # A result finds its call by id, so each needs one of its own.
        id = call.id if call.id and call.id not in self._calls else f"call_{os.urandom(12).hex()}"
        data = self._traits.write(id=call.id, signature=signature)
        self._calls[id] = ToolCall(id=id, name=call.name or "", args=call.args or {}, provider_data=data)
        self._layout.append({"call": id})

    def _is_repeat(self, call: types.FunctionCall, signature: str | None) -> bool:
        """Whether a call has come before. Without an id, only a signature tells it from a second one."""
        alike = [
            self._traits.read(earlier.provider_data)
            for earlier in self._calls.values()
            if earlier.name == call.name and earlier.args == (call.args or {})
        ]
        if call.id:
            return any(data.get("id") == call.id for data in alike)
        if signature:
            return any(data.get("signature") == signature for data in alike)
        return self._is_repeating and bool(alike)

    def _read_sources(self, grounding: types.GroundingMetadata) -> None:
        for chunk in grounding.grounding_chunks or ():
            page = chunk.web or chunk.retrieved_context or chunk.maps
            if page and page.uri:
                self._sources.setdefault(page.uri, Source(page.uri, page.title or ""))

    def _checked_finish_reason(self) -> str:
        """Return why the reply ended, or raise if it was blocked or broke off."""
        source = self._source
        feedback = self._feedback
        ending = self._ending
        if feedback and feedback.block_reason:
            raise _refusal(
                f"{source} blocked the prompt", feedback.block_reason.value, feedback.safety_ratings
            )
        if ending is None or ending.finish_reason is None:
            raise CutShortError(f"{source} stopped before the end of its reply. Try again.")
        reason: str = ending.finish_reason.value
        if reason == "STOP" or reason in _AT_A_LIMIT:
            return reason
        if reason.removeprefix("IMAGE_") in _REFUSALS:
            raise _refusal(f"{source} blocked its reply", reason, ending.safety_ratings)
        raise ModelError(
            f"{source} broke off its reply ({reason!r}). Try again.", retryable=reason in _RETRYABLE_ENDINGS
        )


def _image_in(part: types.Part) -> Attachment | None:
    blob = part.inline_data
    if blob and blob.data and (blob.mime_type or "").startswith("image/"):
        return Attachment.from_bytes(blob.data, blob.mime_type)
    return None


def _signature_of(part: types.Part) -> str | None:
    return b64encode(part.thought_signature).decode() if part.thought_signature else None


def _refusal(what: str, reason: str, ratings: list[types.SafetyRating] | None) -> RefusedError:
    harms = [
        rating.category.value.removeprefix("HARM_CATEGORY_").lower()
        for rating in ratings or ()
        if rating.blocked and rating.category
    ]
    cause = f"{reason}: {', '.join(harms)}" if harms else reason
    way_out = ", or change safety_settings" if reason == "SAFETY" else ""
    return RefusedError(f"{what} ({''.join(filter(str.isprintable, cause))}). Reword the request{way_out}.")


def _decode_usage(usage: types.GenerateContentResponseUsageMetadata) -> Usage:
    thoughts = usage.thoughts_token_count or 0
    return Usage(
        input_tokens=(usage.prompt_token_count or 0) + (usage.tool_use_prompt_token_count or 0),
        output_tokens=(usage.candidates_token_count or 0) + thoughts,
        cached_tokens=usage.cached_content_token_count or 0,
        reasoning_tokens=thoughts,
    )
