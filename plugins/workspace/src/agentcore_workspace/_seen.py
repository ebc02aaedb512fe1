"""Which version of each file a conversation has seen."""

from __future__ import annotations

from hashlib import sha256
from pathlib import Path
from typing import Any

from agentcore.runtime import Runtime, get_runtime
from agentcore_workspace._disk import Content

_FORMAT = 1


class Seen:
    """Keeps each file's hash in the thread's knowledge, which is stored with the result of the call.

    So it holds in another process, and it forks, exports and is erased with the thread. An inner agent has
    knowledge of its own, as it has its own view of the files.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._outside_runs: Runtime[Any] = Runtime()

    def note(self, path: str, content: Content | None) -> None:
        payload = {"version": _FORMAT, "sha256": hash_of(content)}
        self._runtime().knowledge.upsert_entity(self._label(path), payload=payload)

    def hash_of(self, path: str) -> str | None:
        """The hash of what was last seen of a file, or None if it was never read or was found missing."""
        entity = self._runtime().knowledge.entity(self._label(path))
        digest: str | None = entity["payload"]["sha256"] if entity else None
        return digest

    def _label(self, path: str) -> str:
        return (self._root / path).as_uri()

    def _runtime(self) -> Runtime[Any]:
        try:
            return get_runtime()
        except RuntimeError:  # The tool was called directly, or through an MCP server.
            return self._outside_runs


def hash_of(content: Content | None) -> str | None:
    return None if content is None else sha256(content.data).hexdigest()
