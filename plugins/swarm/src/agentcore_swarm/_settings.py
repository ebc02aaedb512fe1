"""A swarm's settings, and the environment variables that they come from."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import Any

from ._checks import check_fraction, check_seconds, check_text
from ._errors import ConfigurationError, ValidationError


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """What `Korch` and `Swarm` use for the collaborators that they are not given."""

    model: str | None = None
    """A spec such as "openai:MODEL". Without one, a run is offline, on the mock model."""
    runtime: str = "local"
    """Or "temporal", or a runtime's spec."""
    repository: str = field(default="memory:", repr=False)  # An address may hold a password.
    """A checkpointer's spec."""
    hitl_threshold: float = 0.5
    """Below this trust score, a run pauses for a person."""
    pause_timeout_seconds: float = 24 * 60 * 60

    def __post_init__(self) -> None:
        if self.model is not None:
            check_text("model", self.model)
        check_text("runtime", self.runtime)
        check_text("repository", self.repository)
        check_fraction("hitl_threshold", self.hitl_threshold)
        check_seconds("pause_timeout_seconds", self.pause_timeout_seconds)

    @classmethod
    def from_env(cls) -> Settings:
        """Read each field from KORCH_ and its name in capitals. The model may come from AGENTCORE_MODEL."""
        found: dict[str, Any] = {"model": os.environ.get("AGENTCORE_MODEL", "").strip() or None}
        for each in fields(cls):
            variable = f"KORCH_{each.name.upper()}"
            if text := os.environ.get(variable, "").strip():
                try:
                    found[each.name] = float(text) if each.type == "float" else text
                    cls(**found)
                except ValueError as error:
                    problem = error if isinstance(error, ValidationError) else f"{text!r} is not a number."
                    raise ConfigurationError(f"Correct {variable}: {problem}") from None
        return cls(**found)
