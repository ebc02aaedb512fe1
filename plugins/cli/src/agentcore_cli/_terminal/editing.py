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
    """Reads what the user types. It raises EOFError for Ctrl-D, and KeyboardInterrupt for Ctrl-C."""

    def offer(self, commands: Mapping[str, str], *, keeps_history: bool) -> None:
        """Set what `message` completes, and whether it adds to the history's file."""
        if self._line_editor:
            self._line_editor.offer(commands, keeps_history=keeps_history)

    def message(self) -> str:
        """Ask for the next message."""
        line = self._line_editor.message("> ") if self._line_editor else _ask("> ")
        return line.strip()

    def answer(self, question: str, draft: str = "") -> str:
        """Ask a question. Keys that were pressed before it showed are no answer to it, and are dropped."""
        discard_typed()
        line = self._line_editor.answer(question, draft) if self._line_editor else _ask(question)
        return line.strip()

    @cached_property
    def _line_editor(self) -> LineEditor | None:
        """The editor with history and completion, or None on a terminal that cannot move its cursor."""
        if not can_draw_on(sys.stderr):
            return None
        from agentcore_cli._terminal.line_editor import LineEditor  # It imports prompt_toolkit.

        return LineEditor()


def _ask(prompt: str) -> str:
    """Read a line with `input`, for a terminal that has no line editor."""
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
