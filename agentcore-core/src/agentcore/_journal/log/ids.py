"""The ids of checkpoints and invocations, which derive from their place and are not stored."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from agentcore import _kernel

if TYPE_CHECKING:
    import hashlib


@cache
def _blake2b() -> type[hashlib.blake2b]:
    """The hash of ids. Importing it loads OpenSSL, which a plain run does not need."""
    import hashlib

    return hashlib.blake2b


def derive_id(*parts: object) -> str:
    """32 hex digits that depend on the parts alone."""
    text = "\0".join(map(str, parts))
    return _blake2b()(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


def invocation_of(thread: str, salt: bytes, activation: str) -> str:
    """The id that observers and effects' records have for a task or an effect."""
    return derive_id("invocation", thread, salt.hex(), activation)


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
