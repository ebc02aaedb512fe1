"""What one script may use."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass

from agentcore import SettingError


@dataclass(frozen=True, slots=True, kw_only=True)
class ScriptLimits:
    """The limits that `code_mode` was given."""

    timeout: float
    max_memory: int
    max_calls: int
    max_output: int

    def __post_init__(self) -> None:
        for name, limit in asdict(self).items():
            is_number = isinstance(limit, (int, float) if name == "timeout" else int)
            if not (is_number and 0 < limit < math.inf):
                kind = "number" if name == "timeout" else "whole number"
                raise SettingError(f"The {name} of code mode takes a {kind} above 0, not {limit!r}.")
