"""What the control plane and its clients raise."""

from __future__ import annotations

from agentcore import AgentCoreError
from agentcore.errors import ResumeError

LATE_REPLAY = "IDEMPOTENCY_OUTCOME_REQUIRES_REVIEW"


class GovernanceError(AgentCoreError):
    """A request was refused, or could not be made. `code` says why, for programs."""

    def __init__(self, message: str, code: str = "INVALID") -> None:
        super().__init__(message)
        self.code = code


class ReviewPendingError(GovernanceError, ResumeError):
    """A thread was resumed before its review was decided. Nothing was sent, and it can go on afterwards."""

    def __init__(self, message: str, code: str = "REVIEW_PENDING") -> None:
        super().__init__(message, code)
