"""Turns attached text files into text, which every model reads and every guardrail sees."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from agentcore._contract.attachments import Attachment, read_part
from agentcore._contract.messages import Message


def with_files_as_text(message: Message) -> Message:
    """Return the message with a text part in the place of each text file."""
    if isinstance(message.content, str):
        return message
    content = [_part_as_text(part) or part for part in message.content]
    return message if content == message.content else replace(message, content=content)


def _part_as_text(part: Any) -> dict[str, str] | None:
    try:
        file = read_part(part)
    except (LookupError, TypeError, ValueError):  # Whoever sends it on reports what is wrong with it.
        return None
    return file_as_text(file) if isinstance(file, Attachment) else None


def file_as_text(file: Attachment) -> dict[str, str] | None:
    """Return the text part that stands for an attachment, or None if that is not a text file."""
    text = file.text
    if text is None:
        return None
    tag = "file"
    if f"</{tag}>" in text:  # The file must not seem to end early.
        from hashlib import sha256

        tag = f"file-{sha256(text.encode(errors='replace')).hexdigest()[:12]}"
    name = f" name={json.dumps(file.name, ensure_ascii=False)}" if file.name else ""
    return {"type": "text", "text": f"\n<{tag}{name}>\n{text}\n</{tag}>\n"}
