"""Tells a retry from a person who asks the same thing again.

The two can be equal to the byte, so the server goes by what became of the first reply. A request is a retry
if that reply had not been sent when it arrived, or if its client says that it is one. All that this takes is
in the checkpointer: a question records its request, and a thread has a receipt for its last reply.

Requests are equal if their thread, messages and other fields are, apart from `if_busy` and those for
streaming. An unsent reply is kept for `keep_seconds`, or until the thread's next question. A declared retry
(X-Stainless-Retry-Count) gets a reply that was sent in the last 30 minutes. After that, or once the thread
has moved on, it gets `unsafe_retry` if an equal request called tools. So does one whose first try is unknown
to an agent with its threads in memory, as soon as the model calls a tool.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from starlette.requests import Request

from agentcore import Message
from agentcore.chat_state import is_answered
from agentcore.checkpoint.base import ThreadInfo

from .resending import digest, last_question, request_of, turn_of
from .threads import CHAT_RECEIPT, Receipt

RETRY_SECONDS = 30 * 60
"""How long after a reply was sent its client may retry. OpenAI's libraries make three tries of 10 minutes."""


@dataclass(slots=True)
class Attempt:
    """One arrival of a request."""

    request: str
    """A digest that is equal for all of the request's attempts, and for no other user's."""
    key: str | None = None
    """The digest of its Idempotency-Key."""
    says_retry: bool = False
    """Whether the client's library says that it has sent this request before."""
    arrived_at: float = field(default_factory=time.time)
    has_met_first_try: bool = False
    """Whether an equal request, or its run, was under way when this one arrived."""

    @classmethod
    def of(cls, request: Request, request_digest: str) -> Attempt:
        # OpenAI's libraries count their retries in a header.
        says_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
        return cls(request_digest, key_of(request), says_retry)

    def first_question(
        self, stored: Sequence[Message], thread: ThreadInfo, keep_seconds: float
    ) -> Message | None:
        """Return the stored question of this request's first try, if this is a retry."""
        question = last_question(stored)
        if question is None:
            return None
        turn = turn_of(question, stored)
        receipt = Receipt.of(thread, CHAT_RECEIPT)
        # A request for a new answer stores no question, so only the receipt names it.
        got_last_reply = receipt and (receipt.request, receipt.message) == (self.request, turn[-1].id)
        if request_of(question) != self.request and not got_last_reply:
            # The thread has moved on. A queued message may have done that while this request waited.
            equal = (message for message in reversed(stored) if request_of(message) == self.request)
            return next(equal, None) if self.has_met_first_try else None
        if not is_answered(turn):
            return question
        since_answer = takewhile(lambda message: message is not turn[-2], reversed(stored))
        if receipt and all(message.id != receipt.message for message in since_answer):
            receipt = None
        return question if self.lacks_reply(receipt, thread.microseconds / 1e6 + keep_seconds) else None

    def lacks_reply(self, receipt: Receipt | None, kept_until: float) -> bool:
        """Whether the client may not have had a reply, which has that receipt, when it sent this."""
        if self.key:
            return True
        if receipt is None:
            return self.arrived_at < kept_until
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


def key_of(request: Request) -> str | None:
    """Return the digest of the request's Idempotency-Key, if it has one."""
    key = request.headers.get("idempotency-key")
    return digest(key) if key else None
