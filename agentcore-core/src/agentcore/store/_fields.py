"""The texts to embed, picked from a value by paths such as "title", "parts[*].text" and "{a,b.c}"."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

_STEP = re.compile(r"\[[^]]*\]|\{[^}]*\}|[^.[{]+")
_INDEX = re.compile(r"\[(?P<index>-?\d+)\]")


def texts_at(value: Any, paths: str | Iterable[str]) -> list[str]:
    """Return a text for each part of the value that a path reaches. The path "$" is the whole value."""
    paths = [paths] if isinstance(paths, str) else paths
    return [_as_text(part) for path in paths for part in _follow(value, path) if part is not None]


def _follow(value: Any, path: str) -> list[Any]:
    """Return the parts of the value that one path reaches."""
    parts = [value]
    for step in _STEP.findall("" if path == "$" else path):
        parts = [inner for part in parts for inner in _descend(part, step)]
    return parts


def _descend(value: Any, step: str) -> Iterator[Any]:
    """Yield what one step of a path picks from the value: a key, "*", "[INDEX]" or "{PATH,PATH}"."""
    if isinstance(value, list | tuple):
        if step in ("*", "[*]"):
            yield from value
        elif match := _INDEX.fullmatch(step):
            index = int(match["index"])
            if -len(value) <= index < len(value):
                yield value[index]
    elif isinstance(value, dict):
        if step == "*":
            yield from value.values()
        elif step.startswith("{"):
            for path in step[1:-1].split(","):
                yield from _follow(value, path.strip())
        elif step in value:
            yield value[step]


def _as_text(part: Any) -> str:
    if not isinstance(part, dict | list | tuple):
        return str(part)
    try:
        return json.dumps(part, sort_keys=True, ensure_ascii=False, default=str)
    except TypeError:  # It has keys that JSON can't spell or sort.
        return str(part)
