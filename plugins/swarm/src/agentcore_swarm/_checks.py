"""Checks of what callers hand a swarm. Each raises ValidationError."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from reprlib import repr as brief
from typing import Any

from ._errors import ValidationError

_SHORTEST_OBJECTIVE = 10


def check_objective(objective: object) -> None:
    if not isinstance(objective, str) or len(objective.strip()) < _SHORTEST_OBJECTIVE:
        raise ValidationError(
            f"An objective is text of at least {_SHORTEST_OBJECTIVE} characters, not {brief(objective)}. "
            "Say what the team should achieve."
        )


def check_text(name: str, value: object, *, may_be_empty: bool = False) -> None:
    if not isinstance(value, str) or not (may_be_empty or value.strip()):
        expected = "text" if may_be_empty else "text with words"
        raise ValidationError(f"{name} is {expected}, not {brief(value)}.")


def check_count(name: str, value: object, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise ValidationError(f"{name} is a whole number from {low} to {high}, not {brief(value)}.")


def check_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not abs(value) < math.inf:
        raise ValidationError(f"{name} is a finite number, not {brief(value)}.")
    return value


def check_fraction(name: str, value: object) -> None:
    if not 0 <= check_number(name, value) <= 1:
        raise ValidationError(f"{name} is a number from 0 to 1, not {value}.")


def check_seconds(name: str, value: object) -> None:
    if not 0 < check_number(name, value) <= 1e9:
        raise ValidationError(f"{name} is a number of seconds above 0 and at most 1e9, not {value}.")


def plain_context(updates: object) -> dict[str, Any]:
    """Return a copy made of JSON's types alone, which any process can read without the writer's code."""
    if not isinstance(updates, Mapping) or not all(isinstance(key, str) for key in updates):
        raise ValidationError(f"updates is a mapping with text keys, not {brief(updates)}.")
    copy = {}
    for key, value in updates.items():
        try:
            copy[key] = json.loads(json.dumps(value, allow_nan=False))
        except (TypeError, ValueError, RecursionError) as error:
            raise ValidationError(
                f"updates[{key!r}] is not JSON data ({error}). Use text, numbers, lists and dicts."
            ) from None
    return copy
