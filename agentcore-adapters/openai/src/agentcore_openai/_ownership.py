"""Marks what a provider must get back, so that no other provider gets it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_VERSION = 1  # Of what is stored under the key: conversations outlive releases.


@dataclass(frozen=True, slots=True)
class Owner:
    """The provider that some of a message's `provider_data` belongs to."""

    key: str
    """The key in `provider_data`, which is the preset's name."""
    origin: str
    """The server's address and, as a router serves many makers, what precedes the slash in a model's name."""

    def mark(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Wrap data as an entry of `provider_data` that only this owner will find."""
        return {self.key: {"version": _VERSION, "origin": self.origin, **data}}

    def find(self, provider_data: Mapping[str, Any]) -> Mapping[str, Any]:
        """What this owner marked, or nothing."""
        data = provider_data.get(self.key)
        if isinstance(data, Mapping) and (data.get("version"), data.get("origin")) == (_VERSION, self.origin):
            return data
        return {}
