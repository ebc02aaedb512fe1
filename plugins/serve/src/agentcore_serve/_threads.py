"""How every protocol names a user's threads, so that each user reaches only their own."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from ._failures import invalid_request

TEMPORARY = "~"
"""The prefix of a stateless request's thread. No name that a client may choose starts with it."""
LABEL_PREFIX = "agentcore_serve."
"""Starts the server's own keys in a thread's metadata. A client neither sees nor sets those."""

_NAME = re.compile(r"[a-z0-9][\w.:@-]{0,127}", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Thread:
    """One of a user's threads."""

    user: str
    name: str
    """What its user calls it."""

    @classmethod
    def from_id(cls, id: str) -> Thread | None:
        """Return the thread that has this id in the checkpointer, or None if no server has named it."""
        if not id.isprintable():  # The checkpointer's own entry beside a thread, such as its inbox.
            return None
        match id.split("/", 2):
            case ["serve", user, name] if cls(unquote(user), name).id == id:
                return cls(unquote(user), name)
        return None

    @property
    def id(self) -> str:
        """Its id in the checkpointer. This includes the user, so no name leads to another's thread."""
        return f"serve/{quote(self.user, safe='@')}/{self.name}"

    @property
    def is_temporary(self) -> bool:
        return self.name.startswith(TEMPORARY)

    @property
    def config(self) -> dict[str, Any]:
        """What names it to a graph."""
        return {"configurable": {"thread_id": self.id}}


def is_name(name: str) -> bool:
    """Whether a client may give a thread this name."""
    return bool(_NAME.fullmatch(name))


def checked_name(name: str) -> str:
    """Return a thread's name as a client gave it, or raise a Failure if it is not allowed."""
    if not is_name(name):
        message = "A thread's name is 1 to 128 letters, digits and _.:@- and starts with a letter or digit."
        raise invalid_request(message, "thread")
    return name
