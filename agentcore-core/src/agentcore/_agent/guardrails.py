"""Middleware that checks what goes in to an agent, what its tools bring, and what comes out."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeAlias

from agentcore._agent.conversation.tool_messages import error_message
from agentcore._agent.middleware import Middleware, ModelStep, TurnInfo
from agentcore._concurrency.event_loops import wait_for
from agentcore._contract.errors import AgentCoreError
from agentcore._contract.messages import Message, ToolCall

Verdict: TypeAlias = bool | str | None
Check: TypeAlias = Callable[[str], Verdict | Awaitable[Verdict]]

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"?')


class GuardrailError(AgentCoreError):
    """A check has refused a message. Raise it from your own check to give the reason."""


class _Guardrail(Middleware):
    """Middleware that puts texts through a check. A subclass says which texts."""

    def __init__(self, check: Check) -> None:
        """Make the middleware.

        Args:
            check: A function of a text, sync or async. It returns True or None to pass the text, False to
                refuse it, or a text to use in its place.
        """
        self._check = check

    def _check_text(self, text: str, what: str) -> str:
        """The text, or its replacement. Raises GuardrailError, which names `what`, if it is refused."""
        verdict = self._check(text)
        if inspect.iscoroutine(verdict):
            verdict = wait_for(verdict)
        if verdict is False:
            raise GuardrailError(f"A check has refused {what}.")
        if not isinstance(verdict, (bool, str, type(None))):
            raise TypeError(f"A check returns True, False, None or a text, not {type(verdict).__name__}.")
        return verdict if isinstance(verdict, str) else text

    def _check_text_and_json(self, text: str, what: str) -> str:
        """Check a text, and each JSON string in it that has escapes, which can hide words."""

        def check_string(match: re.Match[str]) -> str:
            literal = match.group()
            if "\\" not in literal:
                return literal
            try:
                plain = json.loads(literal)
            except ValueError:
                return literal
            passed = self._check_text(plain, what)
            return literal if passed == plain else json.dumps(passed, ensure_ascii=False)

        return self._check_text(_JSON_STRING.sub(check_string, text), what)

    def _check_message(self, message: Message, what: str) -> Message:
        """The message, with its text as the check leaves it."""
        if (verdict := self._check_text_and_json(message.text, what)) == message.text:
            return message
        others = [part for part in message.parts if not isinstance(part, str)]
        content = [{"type": "text", "text": verdict}, *others] if others else verdict
        # What a provider has signed or kept for itself is about the old text, and may hold it.
        return replace(message, content=content, reasoning="", provider_data={})


class InputCheck(_Guardrail):
    """Checks the user's message. A refusal raises GuardrailError before anything is stored or spent."""

    def before_turn(self, message: Message, turn: TurnInfo) -> Message:
        return self._check_message(message, "the message")


class OutputCheck(_Guardrail):
    """Checks the model's text before a stream or the thread gets it. A refusal raises GuardrailError."""

    holds_text = True

    def around_step(
        self, step: ModelStep, proceed: Callable[[ModelStep], Message], turn: TurnInfo
    ) -> Message:
        reply = proceed(step)
        if reply.text:
            reply = self._check_message(reply, "the model's reply")
        if not reply.reasoning:
            return reply
        try:
            return replace(reply, reasoning=self._check_text(reply.reasoning, "the reasoning"))
        except GuardrailError:  # The answer itself has passed.
            return replace(reply, reasoning="")


class ResultCheck(_Guardrail):
    """Checks each tool's result before the model reads it. A refusal goes to the model in its place."""

    def around_tool(self, call: ToolCall, proceed: Callable[[ToolCall], Message], turn: TurnInfo) -> Message:
        result = proceed(call)
        try:
            return self._check_message(result, "it")
        except GuardrailError as refusal:
            outcome = "failed" if result.status == "error" else "has run"
            return error_message(call, f"The tool {outcome}, and its result is withheld. {refusal}")
