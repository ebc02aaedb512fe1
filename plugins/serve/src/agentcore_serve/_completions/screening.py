"""Puts a client's history through the agent's input checks, which by themselves read only the new message.

Otherwise a refused or redacted message would reach the model one turn later, when its front end resends it.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Sequence
from typing import Any

from agentcore import ChatAgent, GuardrailError, Message

from .._caller import Caller


async def screened(agent: ChatAgent[Any], history: Sequence[Message], caller: Caller) -> list[Message]:
    """Return the history as a thread would hold it: redacted, and without refused turns."""
    kept: list[Message] = []
    is_refused = False
    context = await _context_of(agent, caller) if history else None
    for message in history:
        if message.role == "user":
            await asyncio.sleep(0)  # A long history must not hold up other conversations.
            try:
                message = await agent.acheck_input(message, context=context, user=caller.user)
                is_refused = False
            except GuardrailError:
                is_refused = True
        if not is_refused:
            kept.append(message)
    return kept


async def _context_of(agent: ChatAgent[Any], caller: Caller) -> Any:
    """Return the context of the caller's turn: their own, or else the agent's for that user."""
    context_for = agent.context_for
    if caller.context is not None or context_for is None:
        return caller.context
    context = await asyncio.to_thread(context_for, caller.user)
    return await context if inspect.isawaitable(context) else context
