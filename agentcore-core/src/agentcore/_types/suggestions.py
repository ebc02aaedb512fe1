"""The advice that an error gives for a misspelt name."""

from __future__ import annotations

from collections.abc import Iterable

_MAX_LISTED = 20


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or lists the choices."""
    from difflib import get_close_matches

    by_lowercase = {str(choice).lower(): choice for choice in known}
    if not by_lowercase:
        return "There are none."
    if nearest := get_close_matches(str(name).lower(), by_lowercase, n=1):
        return f"Did you mean {by_lowercase[nearest[0]]!r}?"
    choices = [repr(choice) for choice in by_lowercase.values()]
    if len(choices) > _MAX_LISTED:
        choices[_MAX_LISTED:] = ["..."]
    return f"The choices are {', '.join(choices)}."
