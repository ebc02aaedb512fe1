"""An agent's validated description, which is all that a run stores of it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._checks import check_count, check_fraction, check_seconds, check_text
from ._errors import ValidationError

_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentPersona:
    """An agent's role, goal and backstory, which make its system prompt."""

    role: str
    goal: str = ""
    backstory: str = ""

    def __post_init__(self) -> None:
        check_text("role", self.role)
        check_text("goal", self.goal, may_be_empty=True)
        check_text("backstory", self.backstory, may_be_empty=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentConfig:
    """The arguments of an `Agent`, validated."""

    id: str
    persona: AgentPersona
    model: str | None = None
    tools: tuple[str, ...] = ()
    max_react_steps: int = 3
    hitl_threshold: float | None = None
    timeout_seconds: float = 120.0

    def __post_init__(self) -> None:
        if not isinstance(self.id, str) or not _ID.fullmatch(self.id):
            raise ValidationError(
                f"The id {self.id!r} is not valid. An agent's id has up to 64 lower-case letters, digits, "
                "'_' and '-', and starts with a letter or a digit."
            )
        if not isinstance(self.persona, AgentPersona):
            raise ValidationError(f"persona is an AgentPersona, not {self.persona!r}.")
        if self.model is not None:
            check_text("model", self.model)
        if not isinstance(self.tools, (tuple, list)) or not all(isinstance(t, str) and t for t in self.tools):
            raise ValidationError(
                f"tools is a tuple of names, such as ('search',), not {self.tools!r}. "
                "The tools themselves go in the swarm's connectors."
            )
        object.__setattr__(self, "tools", tuple(dict.fromkeys(self.tools)))
        check_count("max_react_steps", self.max_react_steps, 0, 10)
        if self.hitl_threshold is not None:
            check_fraction("hitl_threshold", self.hitl_threshold)
        check_seconds("timeout_seconds", self.timeout_seconds)


def config_from(stored: Mapping[str, Any]) -> AgentConfig:
    """Rebuild a config from the dict that a run has stored of it."""
    return AgentConfig(**{**stored, "persona": AgentPersona(**stored["persona"])})
