"""The advice that an error gives for a misspelt name."""

from __future__ import annotations

from collections.abc import Iterable

from agentcore._contract.suggestions import nearest_names

_MAX_LISTED = 20
_LEAST_LIKENESS = 0.6


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or lists the choices."""
    names = list(dict.fromkeys(known))
    if not names:
        return "There are none."
    if nearest := nearest_names(str(name), names, 1, cutoff=_LEAST_LIKENESS):
        return f"Did you mean {nearest[0]!r}?"
    choices = [repr(choice) for choice in names]
    if len(choices) > _MAX_LISTED:
        choices[_MAX_LISTED:] = ["..."]
    return f"The choices are {', '.join(choices)}."
