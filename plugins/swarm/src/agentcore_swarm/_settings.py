"""A swarm's settings, and the environment variables that they come from."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import Any

from ._checks import check_fraction, check_seconds, check_text
from ._errors import ConfigurationError, ValidationError


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The defaults of `Korch` and `Swarm`, for the keywords that they are not given."""

    model: str | None = None
    """A spec such as "openai:MODEL". Without one, a run is offline, on the mock model."""
    runtime: str = "local"
    """Where the runs execute: "local", "temporal", or a runtime's spec."""
    repository: str = field(default="memory:", repr=False)  # An address may hold a password.
    """A checkpointer's spec."""
    hitl_threshold: float = 0.5
    """Below this trust score, a run pauses for a person."""
    pause_timeout_seconds: float = 24 * 60 * 60
    """How long a run may stay paused before it times out."""

    def __post_init__(self) -> None:
        if self.model is not None:
            check_text("model", self.model)
        check_text("runtime", self.runtime)
        check_text("repository", self.repository)
        check_fraction("hitl_threshold", self.hitl_threshold)
        check_seconds("pause_timeout_seconds", self.pause_timeout_seconds)

    @classmethod
    def from_env(cls) -> Settings:
        """Read each field from KORCH_ and its name in capitals. The model may come from AGENTCORE_MODEL.

        Raises:
            ConfigurationError: A variable's value is not valid.
        """
        found: dict[str, Any] = {"model": os.environ.get("AGENTCORE_MODEL", "").strip() or None}
        for setting in fields(cls):
            variable = f"KORCH_{setting.name.upper()}"
            text = os.environ.get(variable, "").strip()
            if not text:
                continue
            try:
                found[setting.name] = float(text) if setting.type == "float" else text
                cls(**found)  # Checked one by one, so that the error can name its variable.
            except ValidationError as error:
                raise ConfigurationError(f"Correct {variable}: {error}") from None
            except ValueError:
                raise ConfigurationError(f"Correct {variable}: {text!r} is not a number.") from None
        return cls(**found)
