"""What sets one vendor apart from the others that speak OpenAI's APIs."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias

from agentcore import Capabilities, ModelRequest

Api: TypeAlias = Literal["responses", "chat"]

OPENAI_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True, slots=True, kw_only=True)
class Quirks:
    """What only the adapter's own presets need. It is not public."""

    path: str = ""
    """Added to a base URL that has no path."""
    max_tokens_field: str = "max_tokens"
    """What its Chat Completions call the token limit."""
    needs_reasoning: bool = False
    """Whether every reply in a conversation needs `reasoning_content`, even another model's."""
    ignores: Collection[str] = ()
    """Fields of a request that it would ignore in silence. Setting one raises UnsupportedError."""
    takes_only_documents: bool = False
    """Whether it refuses the kinds of file that OpenAI does."""
    takes_one_system_message: bool = False
    """Whether it may refuse a system message that is not the first message, as some chat templates do."""
    schema_models: str = ""
    """A pattern that is found in the names of the models that take an output schema. By default all do."""
    reasoning_is_per_model: bool = False
    """Whether its other models may refuse one model's reasoning."""
    cuts_long_prompts: bool = False
    """Whether it drops, without a word, what does not fit in the context."""
    dimensions_field: str = "dimensions"
    """What its Embeddings API calls the size of a vector."""
    rewrite_chat: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    """Returns the body to send in place of one of Chat Completions."""


@dataclass(frozen=True, eq=False)
class Preset:
    """A vendor: its address, its key and its quirks. `add_preset` makes it a prefix."""

    name: str
    """The prefix of its specs, and the `provider` of its models."""
    base_url: str | None
    """None if each customer has their own."""
    _: KW_ONLY
    title: str = ""
    """What errors call it. By default, its name."""
    key_variable: str = ""
    """By default NAME_API_KEY."""
    url_variable: str = ""
    """By default NAME_BASE_URL."""
    needs_key: bool = True
    api: Api = "chat"
    """The default at the vendor's own address, or at any if it has none. Elsewhere it is Chat Completions."""
    capabilities: Capabilities = field(default=Capabilities(files=False, structured_output=True))
    image_types: Collection[str] = ()
    """The media types of the images that it takes. By default, every image is sent."""
    embeddings: bool = False
    timeout: float = 600.0
    error_codes: Mapping[str, str] = field(default_factory=dict)
    """Patterns of its error messages, each with OpenAI's code for that error."""
    prepare: Callable[[ModelRequest], ModelRequest] | None = None
    """For any other quirk: returns the request to send instead, or raises UnsupportedError."""
    _quirks: Quirks = field(default=Quirks(), repr=False)

    def __post_init__(self) -> None:
        stem = re.sub(r"\W", "_", self.name).upper()
        object.__setattr__(self, "title", self.title or self.name)
        object.__setattr__(self, "key_variable", self.key_variable or f"{stem}_API_KEY")
        object.__setattr__(self, "url_variable", self.url_variable or f"{stem}_BASE_URL")
