"""Asks for a line, with the best editing that the terminal allows."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from agentcore_cli._output import can_draw_on, notify
from agentcore_cli._terminal.keyboard import discard_typed

if TYPE_CHECKING:
    from agentcore_cli._terminal.line_editor import LineEditor


class Editor:
    """Its questions raise EOFError for Ctrl-D, and KeyboardInterrupt for Ctrl-C."""

    def offer(self, commands: Mapping[str, str], *, keeps_history: bool) -> None:
        """Set what `message` completes, and whether it adds to the history's file."""
        if self._full:
            self._full.offer(commands, keeps_history=keeps_history)

    def message(self) -> str:
        return (self._full.message("> ") if self._full else _ask("> ")).strip()

    def answer(self, question: str, draft: str = "") -> str:
        """Keys that were pressed before the question showed are no answer to it."""
        discard_typed()
        return (self._full.answer(question, draft) if self._full else _ask(question)).strip()

    @cached_property
    def _full(self) -> LineEditor | None:
        if not can_draw_on(sys.stderr):
            return None
        from agentcore_cli._terminal.line_editor import LineEditor  # It imports prompt_toolkit.

        return LineEditor()


def _ask(prompt: str) -> str:
    try:
        if not sys.stdout.isatty():  # input() would put the prompt among the replies.
            print(prompt, end="", file=sys.stderr, flush=True)
            return input()
        with suppress(ImportError):
            import readline  # noqa: F401 (importing it gives input() line editing)
        return input(prompt)
    except (EOFError, KeyboardInterrupt):
        notify("")
        raise
