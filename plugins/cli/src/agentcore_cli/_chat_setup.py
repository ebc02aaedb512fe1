"""What a thread remembers of its model and its prompt, so that a later command can continue it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from agentcore import AgentCoreError, ModelSettings

SHARED_SETTINGS = ModelSettings.__annotations__.keys() - {"capabilities"}
"""The settings that every provider has."""

_VERSION = 1
# A host and a path of short words leave no room for a password, a query or a token.
_BARE_ADDRESS = re.compile(r"https?://[\w.:\[\]-]+(/[a-z0-9]{1,10}){0,3}/?")
_PATH_SPEC = re.compile(r"(?:[a-z-]{2,}:)*(?P<path>.+?)(?:(?<=\.py):\w+)?")


@dataclass(frozen=True)
class ChatSetup:
    """A chat's models, prompt and tools. It is stored, so it holds nothing that may be a key."""

    models: list[str] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)
    """The values of `--option` that `may_be_stored` allows."""
    required: list[str] = field(default_factory=list)
    """The names of the first model's own settings. Without one, the chat might go to another server."""
    system: str | None = None
    """The system prompt, as a template."""
    prompt: str | None = None
    """A prompt file's absolute path, or the name of a plugin's prompt."""
    has_tools: bool = False
    """Whether `--tool` was given."""
    tools: list[str] = field(default_factory=list)
    """The values of `--tool`, if `names_only_a_path` holds for them all."""
    folder: str | None = None
    """The working directory that their paths start from."""

    @property
    def usable_tools(self) -> list[str]:
        """The stored tools, unless their paths would mean other files here."""
        return self.tools if self.tools and self.folder == os.getcwd() else []

    def encode(self) -> str:
        return json.dumps({"version": _VERSION, **asdict(self)})

    @classmethod
    def decode(cls, text: str) -> ChatSetup:
        """Read what `encode` wrote. Raises AgentCoreError if it is damaged, or from a later release."""
        try:
            values = json.loads(text)
            if values.pop("version") == _VERSION:
                return cls(**values)
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise AgentCoreError(
            "This release cannot read which model and prompt the chat has. Upgrade agentcore-cli."
        )


def may_be_stored(key: str, value: Any) -> bool:
    """Whether a model's setting is sure to hold no key."""
    if key == "base_url":
        return bool(_BARE_ADDRESS.fullmatch(value))
    return key in SHARED_SETTINGS and key != "options"


def names_only_a_path(spec: str) -> bool:
    """Whether a tool's spec is a file or folder that exists, after any prefixes, and so holds no key."""
    found = _PATH_SPEC.fullmatch(spec)
    return found is not None and os.path.exists(os.path.expanduser(found["path"]))


def provider_of(spec: str) -> str:
    return spec.partition(":")[0]


def settings_for(spec: str, owner: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the settings of the model `owner` that `spec` gets. A key or an address keeps to its provider."""
    is_same_provider = provider_of(owner) == provider_of(spec)
    return {key: value for key, value in settings.items() if is_same_provider or key in SHARED_SETTINGS}
