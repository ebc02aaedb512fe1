"""Refuses a target pattern that can match nothing, since its rule would look in force and never apply."""

from __future__ import annotations

import re
import string
from fnmatch import fnmatchcase

from .._errors import GovernanceError

_PIECE = re.compile(r"\[!?\]?[^\]]*\]|.", re.DOTALL)
_FIRST = string.ascii_letters + string.digits + "_"
_LATER = _FIRST + ".@-"
# CAPABILITY/OPERATION as an automaton: a state, the characters that it takes, and the state they lead to.
_STEPS = (
    ("start", _FIRST, "capability"),
    ("capability", _LATER, "capability"),
    ("capability", "/", "slash"),
    ("slash", _FIRST, "operation"),
    ("operation", _LATER, "operation"),
)


def check_target(pattern: str) -> None:
    """Refuse a pattern that no CAPABILITY/OPERATION can match, and suggest one that can."""
    if not _can_match(pattern):
        whole = f"{pattern.strip().strip('/').partition('/')[0]}/*"
        raise GovernanceError(
            f"The target {pattern!r} can match no operation: their names are CAPABILITY/OPERATION. "
            f"For all of a capability's, write {whole if _can_match(whole) else 'CAPABILITY/*'}"
        )


def _can_match(pattern: str) -> bool:
    """Run the pattern through the automaton, keeping every state that some name could be in."""
    states = {"start"}
    for piece in _PIECE.findall(pattern):
        if piece == "*":
            for state, _, following in _STEPS:
                if state in states:
                    states.add(following)
        else:
            states = {
                following
                for state, characters, following in _STEPS
                if state in states and any(fnmatchcase(each, piece) for each in characters)
            }
    return "operation" in states
