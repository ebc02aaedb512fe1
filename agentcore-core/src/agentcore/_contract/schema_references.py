"""Follows a `$ref` within one JSON document."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote


def resolve_reference(root: Mapping[str, Any], reference: object) -> Any:
    """Return the part of `root` that a `$ref` such as "#/$defs/Address" points to.

    It is None if there is no such part, or if the reference leads to another document. Nothing is fetched.
    """
    if not isinstance(reference, str):
        return None
    start, *steps = unquote(reference).split("/")
    found: Any = root if start == "#" else None
    for step in steps:
        if isinstance(found, list | tuple):
            found = {str(at): item for at, item in enumerate(found)}
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, Mapping) else None
    return found
