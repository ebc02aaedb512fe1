"""A stored state's knowledge as plain data, for those who read a thread without its graph or the runtime."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from agentcore._journal.values.codec import decode
from agentcore._kernel import KnowledgeBase, KnowledgeFilter

_KINDS = ("tasks", "claims", "evidence", "decisions", "memories", "entities", "triples")


def with_plain_knowledge(values: dict[str, Any]) -> dict[str, Any]:
    """The state, where the kernel's object has become a list of records for each kind that has some."""
    return {key: plain_knowledge(value) for key, value in values.items()}


def plain_knowledge(value: Any) -> Any:
    """The same for one key's value."""
    return _records(value) if isinstance(value, KnowledgeBase) else value


def _records(base: KnowledgeBase) -> dict[str, list[dict[str, Any]]]:
    read = partial(decode, lenient=True)
    return {
        kind: base.select(KnowledgeFilter(kind, {}), sys.maxsize, read) for kind in _KINDS if base.size(kind)
    }
