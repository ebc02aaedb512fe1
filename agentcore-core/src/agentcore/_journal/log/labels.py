"""The keys of a thread's metadata that say whose thread it is."""

LABEL_PREFIX = "agentcore."
"""Starts the keys that no caller may set."""
AGENT_LABEL = f"{LABEL_PREFIX}agent"
USER_LABEL = f"{LABEL_PREFIX}user"
