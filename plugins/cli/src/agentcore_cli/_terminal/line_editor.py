"""Line editing, history and completion, by prompt_toolkit."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import History
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output

from agentcore_cli._line_history import keep_line, recall_lines


class LineEditor:
    """Reads messages, with history and completion, and answers to questions, without either."""

    def __init__(self) -> None:
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self._output = create_output(sys.stderr)  # Standard output may be a file of replies.
        self._history = _PrivateHistory()
        self._completer = _SlashCompleter()
        self._messages: PromptSession[str] = PromptSession(
            history=self._history,
            completer=self._completer,
            complete_while_typing=False,  # It would keep the foot of the screen empty for its menu.
            key_bindings=keys,
            output=self._output,
            enable_suspend=True,
        )

    def offer(self, commands: Mapping[str, str], *, keeps_history: bool) -> None:
        self._completer.commands = commands
        self._history.is_kept = keeps_history

    def message(self, prompt: str) -> str:
        return self._messages.prompt([("bold", prompt)], prompt_continuation=" " * len(prompt))

    def answer(self, question: str, draft: str) -> str:
        session: PromptSession[str] = PromptSession(output=self._output)
        clear_typeahead(session.input)
        return session.prompt([("bold", question)], default=draft)


class _SlashCompleter(Completer):
    """Completes the names of slash commands, and the path after /attach."""

    commands: Mapping[str, str] = {}

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        word, space, rest = document.text_before_cursor.partition(" ")
        if word == "/attach" and space:
            yield from PathCompleter(expanduser=True).get_completions(Document(rest), complete_event)
        elif word and not space:
            for name, about in self.commands.items():
                if name.startswith(word):
                    yield Completion(name, -len(word), display_meta=about)


class _PrivateHistory(History):
    """The user's history file. New lines are added to it only if `is_kept`, as in a saved chat."""

    is_kept = False

    def load_history_strings(self) -> Iterator[str]:
        return recall_lines()

    def store_string(self, string: str) -> None:
        if self.is_kept:
            keep_line(string)
