"""Puts a client's history through the agent's input checks, which by themselves read only the new message.

Otherwise a refused or redacted message would reach the model one turn later, when its front end resends it.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any, NoReturn

from agentcore import ChatAgent, GuardrailError, Message, Model, ModelRequest


class _Passed(Exception):
    def __init__(self, message: Message) -> None:
        self.message = message


class _EndOfTheLine(Model):
    """A prompt that ends the turn: it is rendered after `before_turn`, and before any other hook."""

    name = "none"
    placeholders = ("history",)

    def format_messages(self, history: Sequence[Message]) -> list[Message]:
        if history:
            raise _Passed(history[-1])
        return []

    def generate(self, request: ModelRequest) -> NoReturn:
        raise AssertionError("The prompt has ended the turn.")


class Screen:
    """The agent with nothing left but its middleware."""

    def __init__(self, agent: ChatAgent[Any]) -> None:
        end, nothing = _EndOfTheLine(), dict.fromkeys(("tools", "handoffs", "observers", "sinks"), ())
        self._agent = agent.variant(model=end, prompt=end, window=None, checkpointer=None, **nothing)

    async def passed(self, history: Sequence[Message], context: Any) -> list[Message]:
        """The history as a thread would hold it: redacted, and without refused messages or their answers."""
        kept: list[Message] = []
        is_refused = False
        for message in history:
            if message.role == "user":
                await asyncio.sleep(0)  # A long history must not hold up other conversations.
                try:
                    await self._agent.achat(message, context=context)
                except _Passed as passed:
                    message, is_refused = passed.message.with_id(None), False
                except GuardrailError:
                    is_refused = True
            if not is_refused:
                kept.append(message)
        return kept
