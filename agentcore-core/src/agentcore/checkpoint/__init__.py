"""Checkpointers, which keep threads' journals: `memory`, `sqlite`, and `base` to write one of your own."""

from agentcore._journal.values.kinds import StoredObject, register_type

__all__ = ["StoredObject", "register_type"]
