"""The bodies of the requests that settle what waits."""

from __future__ import annotations

from typing import Any

import pydantic

from .._completions.requests import ReplyBody


class DecisionBody(ReplyBody, extra="forbid"):
    """The body of a request that approves or rejects a call."""

    approved: bool
    reason: str = ""
    args: dict[str, Any] | None = None
    """Arguments that replace the model's of the same name."""


class AnswerBody(ReplyBody, extra="forbid"):
    """The body of a request that answers an interrupt."""

    value: Any


class VerdictBody(pydantic.BaseModel, strict=True, extra="forbid"):
    """The body of a request that says what became of a call or an effect that was cut off."""

    done: bool
    result: Any = None
