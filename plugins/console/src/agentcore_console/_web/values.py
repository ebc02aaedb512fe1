"""Turns stored values, times and durations into text for a page."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from agentcore import Message, as_plain_data
from agentcore.checkpoint.steps import stored_message
from agentcore.constants import END, START
from agentcore_console._web.diffs import diff_lines

KNOWLEDGE = "__knowledge__"
"""The key under which a stored state has its records and triples."""

_MAX_CHARACTERS = 20_000
# These reorder or hide the text around them, which could disguise what a person is asked to approve.
_UNSEEN = {
    code: f"\\u{code:04x}"
    for code in (*range(0x202A, 0x202F), *range(0x2066, 0x206A), 0x200B, 0x2060, 0xFEFF, *range(0x7F, 0xA0))
}


def as_code(value: object, *, indent: int | None = 2) -> str:
    """Write a value as JSON, where an object is its class's name and its fields."""
    data = as_plain_data(value, class_names=True)
    return visible(json.dumps(data, ensure_ascii=False, indent=indent))


def visible(text: str) -> str:
    """Spell out the characters that could disguise a text."""
    return text.translate(_UNSEEN)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else as_code(value)


def clipped(text: str, limit: int = _MAX_CHARACTERS) -> str:
    """Shorten text to `limit` characters. After a long text, it says how many were left out."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}…" + (f" ({len(text) - limit:,} more characters)" if limit > 1000 else "")


def node_name(node: str) -> str:
    return {START: "start", END: "end"}.get(node, node)


def messages_in(value: object) -> list[Message]:
    """List the messages in a stored value, which may be one message or a list with some."""
    items = value if isinstance(value, (list, tuple)) else [value]
    return list(filter(None, map(stored_message, items)))


def conversation_in(state: Mapping[str, Any]) -> list[Message]:
    return messages_in(state.get("messages") if isinstance(state, Mapping) else state)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        decimals = 1 if seconds < 0.01 else 0
        return f"{seconds * 1000:.{decimals}f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _moment(when: float | datetime) -> datetime:
    """Return a time in UTC. An int is microseconds since 1970, as in the journal, and a float is seconds."""
    if isinstance(when, datetime):
        return when.astimezone(timezone.utc)
    return datetime.fromtimestamp(when / 1e6 if isinstance(when, int) else when, timezone.utc)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _money(amount: float) -> str:
    """A cost, without a currency, since a program's own prices may be in any."""
    return f"{amount:,.2f}" if amount >= 1 or not amount else f"{amount:.6f}".rstrip("0").ljust(4, "0")


def own_labels(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the application's part of a thread's metadata, without what runs and plugins put there."""
    return {
        key: value
        for key, value in metadata.items()
        if key != "run_id" and not key.startswith(("agentcore.", "agentcore_"))
    }


FILTERS: dict[str, Any] = {
    "clipped": clipped,
    "code": as_code,
    "counted": _count,
    "diff_lines": diff_lines,
    "duration": _duration,
    "moment": _moment,
    "money": _money,
    "node_name": node_name,
    "own_labels": own_labels,
    "text": as_text,
    "visible": visible,
}
