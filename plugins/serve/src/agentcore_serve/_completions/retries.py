"""Tells a retry from a person who asks the same thing again.

The two can be equal to the byte, so the server goes by what became of the first reply. A request is a retry
if that reply had not been sent when it arrived, or if its client says that it is one. All that this takes is
in the checkpointer: a question records its request, and a thread has a receipt for its last reply.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentcore import Message
from agentcore.chat_state import is_answered
from agentcore.checkpoint.base import ThreadInfo

from .resending import last_question, request_of
from .threads import Receipt

RETRY_SECONDS = 30 * 60
"""How long after a reply was sent its client may retry. OpenAI's libraries make three tries of 10 minutes."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """One arrival of a request."""

    request: str
    """A digest that is equal for all of the request's attempts, and for no other user's."""
    key: str | None = None
    """The digest of its Idempotency-Key."""
    says_retry: bool = False
    """Whether the client's library says that it has sent this request before."""
    arrived_at: float = field(default_factory=time.time)

    def first_question(
        self, stored: Sequence[Message], thread: ThreadInfo, keep_seconds: float
    ) -> Message | None:
        """Return the thread's last question, if this is a retry of the request that asked it."""
        question = last_question(stored)
        receipt = Receipt.of(thread)
        if question is None:
            return None
        # A request for a new answer stores no question, so only the receipt names it.
        got_last_reply = receipt and (receipt.request, receipt.message) == (self.request, stored[-1].id)
        is_same = request_of(question) == self.request or got_last_reply
        return question if is_same and self.lacks_reply(stored, thread, keep_seconds) else None

    def lacks_reply(self, stored: Sequence[Message], thread: ThreadInfo, keep_seconds: float) -> bool:
        """Whether the client may not have had the answer of the thread's last turn when it sent this."""
        if not is_answered(stored) or self.key:
            return True
        receipt = Receipt.of(thread)
        if receipt is None or receipt.message != stored[-1].id:
            return self.arrived_at < thread.microseconds / 1e6 + keep_seconds
        return self.arrived_at < receipt.sent_at + (RETRY_SECONDS if self.says_retry else 0)

    def has_called_tools(self, stored: Sequence[Message]) -> bool:
        """Whether an equal request has called tools in any turn of this thread."""
        is_same = False
        for message in stored:
            if message.role == "user":
                is_same = request_of(message) == self.request
            elif is_same and message.tool_calls:
                return True
        return False
