"""Writes values into paths, queries and headers in OpenAPI's styles, so that each stays a value."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from ._service import Place

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
STYLES: dict[Place, tuple[str, ...]] = {  # Each place's default comes first.
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
    "body": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
}
_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


@dataclass(frozen=True, slots=True)
class Field:
    """Where in a request one value goes."""

    place: Place
    name: str
    """For the whole body, it is empty."""
    style: str = "form"
    """One of `STYLES`, or "json"."""
    explode: bool = True


def escape(value: Any) -> str:
    return quote(_text(value), safe="")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, allow_nan=False, separators=(",", ":"))


def _items(field: Field, value: Any) -> list[str]:
    """The escaped pieces that a style joins."""
    if field.style == "json":
        return [escape(json.dumps(value, allow_nan=False, separators=(",", ":")))]
    if isinstance(value, dict):
        separator = "=" if field.explode else _DELIMITERS.get(field.style, ",")
        return [f"{escape(key)}{separator}{escape(item)}" for key, item in value.items()]
    return [escape(item) for item in (value if isinstance(value, list) else [value])]


def header_text(field: Field, value: Any) -> str:
    return unquote(",".join(_items(field, value)))


def pairs(field: Field, value: Any) -> list[tuple[str, str]]:
    """The names and escaped values for a query or a form."""
    if value is None:
        return []
    if field.style == "deepObject" and isinstance(value, dict | list):
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        inner = ((Field(field.place, f"{field.name}[{key}]", field.style), item) for key, item in entries)
        return [pair for each, item in inner for pair in pairs(each, item)]
    if not field.explode or field.style == "json":
        return [(field.name, _DELIMITERS.get(field.style, ",").join(_items(field, value)))]
    if isinstance(value, dict):
        return [
            (key, escape(item))
            for key, items in value.items()
            for item in (items if isinstance(items, list) else [items])
            if item is not None
        ]
    return [(field.name, item) for item in _items(field, value)]


def path_text(field: Field, value: Any) -> str:
    """Write a value as a part of a path. Raises ValueError if it could reach another path."""
    items = _items(field, value)
    # Escaping a slash is not enough: many servers decode a path before they route it, and some twice.
    if value is None or not any(items) or re.search(r"[/\\\x00-\x1f]", _decoded(",".join(items))):
        raise ValueError(f"{field.name} is one part of a path, so it can't be empty or hold a slash")
    if field.style == "label":
        return "." + ("." if field.explode else ",").join(items)
    if field.style == "matrix":
        return "".join(f";{escape(name)}={item}" for name, item in pairs(field, value))
    return ",".join(items)


def fill_path(template: str, texts: dict[str, str]) -> str:
    """Fill a path's placeholders, and escape the rest. Raises ValueError if a part is '.' or '..'."""
    pieces = PLACEHOLDER.split(template)
    path = "".join(
        texts[piece] if index % 2 else quote(piece, safe="/%:@!$&'()*+,;=")
        for index, piece in enumerate(pieces)
    )
    if any(part.partition(";")[0].strip() in (".", "..") for part in re.split(r"[/\\]", _decoded(path))):
        raise ValueError("no part of a path can be '.' or '..'")
    return path


def _decoded(text: str) -> str:
    """The text as a chain of servers that each decode it would read it."""
    return unquote(unquote(unquote(text)))
