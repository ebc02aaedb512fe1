"""The ids of checkpoints, which derive from their place and are not stored."""

from __future__ import annotations

from agentcore import _kernel


def origin_of(thread: str, namespace: str) -> str:
    """What the ids of a namespace's checkpoints and tasks derive from."""
    return f"{thread}\0{namespace}"


def checkpoint_id(thread: str, namespace: str, ordinal: int) -> str:
    return _kernel.checkpoint_id(origin_of(thread, namespace), ordinal)


def ordinal_of(checkpoint_id: str) -> int:
    """A checkpoint's place in its namespace, read from its id. It is 0 for text that is no such id."""
    try:
        return int(checkpoint_id[:8] + checkpoint_id[9:13], 16)
    except (ValueError, TypeError):
        return 0
