"""Shows stored values, as JSON and as text that stays on its line."""

from __future__ import annotations

import json

from agentcore import as_plain_data
from agentcore.commands import printable


def as_json(value: object) -> str:
    """Write a stored value as JSON in ASCII, where every control character is an escape."""
    return json.dumps(as_plain_data(value))


def as_text(value: object) -> str:
    """Write a stored value as JSON on one line, for a person to read."""
    return escaped(json.dumps(as_plain_data(value), ensure_ascii=False))


def escaped(text: str) -> str:
    """Escape line breaks and tabs, so that stored text cannot pass for another line of the output."""
    return printable(text.translate({ord(each): ascii(each)[1:-1] for each in "\t\n\r\u2028\u2029"}))
