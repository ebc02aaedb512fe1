"""Line editing, history and completion, by prompt_toolkit."""

from __future__ import annotations

import json
import os
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import History
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output

_HISTORY_VERSION = 1
_RECALLED_LINES = 1000


class LineEditor:
    def __init__(self) -> None:
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self._output = create_output(sys.stderr)  # Standard output may be a file of replies.
        self._history, self._completer = _PrivateHistory(), _SlashCompleter()
        self._messages: PromptSession[str] = PromptSession(
            history=self._history,
            completer=self._completer,
            complete_while_typing=False,  # It would keep the foot of the screen empty for its menu.
            key_bindings=keys,
            output=self._output,
            enable_suspend=True,
        )

    def offer(self, commands: Mapping[str, str], *, keeps_history: bool) -> None:
        self._completer.commands, self._history.is_kept = commands, keeps_history

    def message(self, prompt: str) -> str:
        return self._messages.prompt([("bold", prompt)], prompt_continuation=" " * len(prompt))

    def answer(self, question: str, draft: str) -> str:
        session: PromptSession[str] = PromptSession(output=self._output)
        clear_typeahead(session.input)
        return session.prompt([("bold", question)], default=draft)


class _SlashCompleter(Completer):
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
    """A line of JSON for each entry, in a file that only its owner reads. A chat goes on without it."""

    is_kept = False

    def load_history_strings(self) -> Iterator[str]:
        with suppress(OSError), open(_history_path(), "rb") as file:
            for line in reversed(deque(file, _RECALLED_LINES)):
                with suppress(ValueError):  # A crash may have cut it.
                    match json.loads(line):
                        case {"version": version, "text": str(text)} if version == _HISTORY_VERSION:
                            yield text

    def store_string(self, string: str) -> None:
        if not self.is_kept:
            return
        with suppress(OSError):
            (path := _history_path()).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(json.dumps({"version": _HISTORY_VERSION, "text": string}) + "\n")


def _history_path() -> Path:
    if given := os.environ.get("AGENTCORE_HISTORY"):
        return Path(given)
    base = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/state"
    return Path(os.path.expanduser(base), "agentcore", "history.jsonl")
