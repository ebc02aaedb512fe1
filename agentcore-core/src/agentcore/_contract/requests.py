"""What a model is asked, what it declares that it can do, and whether the two fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, TypedDict

from agentcore._contract.attachments import Attachment
from agentcore._contract.messages import Message
from agentcore._contract.tools import Tool


@dataclass(frozen=True)
class ModelRequest:
    """What a model is asked: the conversation, the tools that it may call, and settings.

    A setting that is None is left to the model. The sequences are neither copied nor checked, so that a call
    costs the same however long the chat. `dataclasses.replace` gives a changed copy.

    Example:
        request = ModelRequest([Message("user", "Where is order 17?")], max_tokens=200)
        reply = model.invoke(request)
    """

    messages: Sequence[Message]
    """The conversation, from its oldest message."""
    tools: Sequence[Tool] = ()
    """The tools that the model may call. It only asks for calls, and runs none."""
    _: KW_ONLY
    tool_choice: str | None = None
    """"auto", "none", "required", or the name of the tool to call."""
    parallel_tool_calls: bool | None = None
    """Whether one reply may call several tools."""
    output_schema: Mapping[str, Any] | None = None
    """A JSON Schema. The reply's text is then JSON that fits it, unless the reply calls tools."""
    max_tokens: int | None = None
    """The most tokens in the reply. One that meets the limit has the status "incomplete"."""
    temperature: float | None = None
    """How random the sampling is."""
    top_p: float | None = None
    """The share of probability from which tokens are sampled."""
    stop: Sequence[str] | None = None
    """Texts before which the reply ends."""
    seed: int | None = None
    """Makes sampling repeatable, as far as the provider can."""
    reasoning_effort: str | None = None
    """Such as "none", "low", "medium" or "high"."""
    search: bool | None = None
    """Whether the provider may search the web. What it used comes back as `Source`s."""
    timeout: float | None = None
    """The longest silence in the reply, in seconds."""
    options: Mapping[str, Any] | None = None
    """Passed to the provider as they are, over what the adapter would send."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Capabilities:
    """What a model can do. A request for more raises UnsupportedError before it is sent.

    A request that is estimated at over twice the `context_size` raises ContextTooLongError, also unsent.
    """

    tools: bool = True
    """It calls tools."""
    images: bool = True
    """It takes images, also in a tool's result."""
    files: bool = True
    """It takes other attachments, such as PDFs. Every model takes text files."""
    structured_output: bool = False
    """It keeps to `output_schema`."""
    structured_output_with_tools: bool = False
    """It does so in a request that has tools too."""
    search: bool = False
    """It can search the web."""
    context_size: int | None = None
    """In tokens, if it is known."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}  # For when it is read as a setting.


class ModelSettings(TypedDict, total=False):
    """The keywords of `Model()`. All but the last two are defaults for the request's field of that name."""

    parallel_tool_calls: bool | None
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    stop: list[str] | None
    seed: int | None
    reasoning_effort: str | None
    search: bool | None
    timeout: float | None
    options: dict[str, Any] | None
    max_retries: int
    capabilities: Capabilities


def missing_capability(capabilities: Capabilities, request: ModelRequest) -> str | None:
    """Return the first thing that the request needs and the model lacks, in words, or None."""
    if request.tools and not capabilities.tools:
        return "tools"
    if request.search and not capabilities.search:
        return "a web search"
    if request.output_schema is not None:
        if not capabilities.structured_output:
            return "an output schema"
        if request.tools and not capabilities.structured_output_with_tools:
            return "an output schema together with tools"
    if not (capabilities.images and capabilities.files):
        for attachment in _attachments(request.messages):
            if not allows_attachment(capabilities, attachment):
                return "images" if attachment.is_image else "files"
    return None


def allows_attachment(capabilities: Capabilities, attachment: Attachment) -> bool:
    """Whether the capabilities include this kind of attachment: images, or other files."""
    return capabilities.images if attachment.is_image else capabilities.files


def _attachments(messages: Sequence[Message]) -> Iterator[Attachment]:
    for message in messages:
        if not isinstance(message.content, str):
            yield from (part for part in message.parts if isinstance(part, Attachment))
