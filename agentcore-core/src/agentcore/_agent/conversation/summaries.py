"""Has a model summarize the messages that a context window drops."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from agentcore._agent.conversation import window
from agentcore._agent.conversation.window import Archive, ContextWindow
from agentcore._contract.errors import ContextTooLongError, CutShortError, RefusedError
from agentcore._contract.estimates import request_tokens
from agentcore._contract.messages import Message
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest

_MIN_WINDOW = 400
"""In tokens. If a model refuses even so few, the transcript's length is not the cause."""


async def summarize(
    limits: ContextWindow,
    model: Model,
    archive: Archive,
    dropped: Sequence[Message],
    ask: Callable[[Model, ModelRequest], Awaitable[Message]],
) -> Archive:
    """The archive, with a summary that covers the `dropped` messages too."""
    writer = limits.summarize if isinstance(limits.summarize, Model) else model
    extended = archive
    for transcript in window.transcripts(limits, writer, dropped):
        request = window.summary_request(limits, extended, transcript)
        try:
            summary = await ask(writer, request)
        except ContextTooLongError:  # The window is wider than the writer's context.
            high = min(limits.high, request_tokens(writer, request)) // 2
            if high < _MIN_WINDOW:
                raise
            return await summarize(window.narrowed(limits, high), model, archive, dropped, ask)
        except RefusedError:  # Its filter would refuse this transcript at every later turn.
            continue
        if not summary.text.strip():
            raise CutShortError("The model wrote no summary, so nothing was dropped. Try again.")
        extended = {"summary": window.fit_summary(limits, model, summary.text)}
    return extended
