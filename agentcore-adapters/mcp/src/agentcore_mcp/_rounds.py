"""The ways in which one request of a call can end, and the record that the journal keeps of each."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from agentcore.errors import JournalError

from ._elicitation import Elicitation

_FORMAT = 1
_CONFIRMATION = "again"


@dataclass(frozen=True, slots=True)
class Finished:
    """The call has ended."""

    result: Any


@dataclass(frozen=True, slots=True)
class Asked:
    """The server has questions."""

    questions: dict[str, Elicitation]
    state: str | None
    """The server's note to itself, which goes back with the answers."""


@dataclass(frozen=True, slots=True)
class Forgotten:
    """The server has refused its own state, so the call can only start again."""

    confirmation: Elicitation | None
    """Asks whether it may. A call that is safe to repeat needs none."""


Outcome: TypeAlias = Finished | Asked | Forgotten


@dataclass(frozen=True, slots=True, kw_only=True)
class Round:
    """An `Outcome` as the journal keeps it. An empty one stands for a result that can be fetched again."""

    questions: dict[str, Elicitation] = field(default_factory=dict)
    state: str | None = None
    is_forgotten: bool = False
    result: tuple[Any, ...] | None = None
    """Holds the one result, which may itself be None."""
    caller: str = ""
    """The digest of the `Caller` for whom alone the call may go on."""
    format: int = _FORMAT

    @classmethod
    def of(cls, outcome: Outcome, caller: str) -> Round:
        """Make the record of an outcome."""
        match outcome:
            case Finished(result):
                return cls(result=(result,))
            case Asked(questions, state):
                return cls(questions=questions, state=state, caller=caller)
            case Forgotten(confirmation):
                questions = {_CONFIRMATION: confirmation} if confirmation else {}
                return cls(questions=questions, is_forgotten=True, caller=caller)

    def outcome(self) -> Outcome | None:
        """Return the outcome, or None if it was a result that is not kept.

        Raises:
            JournalError: A later release has written the record.
        """
        if self.format != _FORMAT:
            raise JournalError(
                f"The thread has an MCP call of format {self.format}, and this release reads format "
                f"{_FORMAT}. Upgrade agentcore-mcp."
            )
        if self.result is not None:
            [result] = self.result
            return Finished(result)
        if self.is_forgotten:
            return Forgotten(self.questions.get(_CONFIRMATION))
        return Asked(self.questions, self.state) if self.questions else None
