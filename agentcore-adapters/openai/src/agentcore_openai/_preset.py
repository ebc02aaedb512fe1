"""What sets one vendor apart from the others that speak OpenAI's APIs."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, TypeAlias

from agentcore import Capabilities, ModelRequest

Api: TypeAlias = Literal["responses", "chat"]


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
    """The default at the vendor's own address. At any other, it is Chat Completions."""
    capabilities: Capabilities = field(default=Capabilities(files=False, structured_output=True))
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
