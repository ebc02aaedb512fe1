"""Erases a thread, and with it the lines of the terminal's history that were its messages."""

from __future__ import annotations

from contextlib import suppress

from agentcore import Message
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.errors import JournalError
from agentcore_cli._line_history import forget_lines, has_lines


def erase(saver: BaseCheckpointSaver, thread: str) -> None:
    said = _users_texts(saver, thread) if has_lines() else set()
    saver.delete_thread(thread)
    if said:
        forget_lines(lambda line: _is_among(line.strip(), said))


def _users_texts(saver: BaseCheckpointSaver, thread: str) -> set[str]:
    """Collect the text of every message that the user sent on a thread.

    A later turn may have withdrawn or dropped one, but the state before each input still has it.
    """
    texts: set[str] = set()
    with suppress(JournalError):
        *earlier, latest = saver.read_checkpoints(thread)
        inputs = [each for each in earlier if each.source == "input"]
        for checkpoint in [*inputs, latest]:
            messages = checkpoint.read_values().get("messages")
            if isinstance(messages, list):
                texts.update(m.text for m in messages if isinstance(m, Message) and m.role == "user")
    return texts


def _is_among(line: str, texts: set[str]) -> bool:
    """Whether a typed line is one of these messages, alone or beside an attached text file.

    The file follows the line, and in a thread of release 0.1.0 it comes first.
    """
    return any(
        text == line or text.startswith(f"{line}\n<file") or text.endswith(f"\n\n{line}") for text in texts
    )
