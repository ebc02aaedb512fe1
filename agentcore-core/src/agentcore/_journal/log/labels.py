"""A thread's metadata: the keys that say whose it is, and what of a run's config is stored there."""

from collections.abc import Mapping
from typing import Any

LABEL_PREFIX = "agentcore."
"""Starts the keys that no caller may set."""
AGENT_LABEL = f"{LABEL_PREFIX}agent"
USER_LABEL = f"{LABEL_PREFIX}user"
"""The key of a thread's metadata that has its user, by which `list_threads` can select."""

ADDRESS_KEYS = ("checkpoint_ns", "checkpoint_id", "checkpoint_map")
"""The entries of `configurable` that name a checkpoint."""
STORED_KEYS = ("assistant_id", "graph_id", "model", "run_id", "user_id")
"""The entries of `configurable` that are saved. Any other may be a secret, under whatever name."""
INPUT_RUN_KEY = "__input_run"
"""In a checkpoint's metadata, and then in a replay's `configurable`: the run id that named its input."""


def checkpoint_metadata(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The scalars of the caller's metadata, and the `configurable` entries that are known to be safe."""
    configurable = settings["configurable"]
    labels = {key: configurable[key] for key in STORED_KEYS if key in configurable}
    labels.update(settings["metadata"])
    return {key: value for key, value in labels.items() if is_storable_label(key, value)}


def is_storable_label(key: str, value: object) -> bool:
    """Whether an entry of a config's metadata is a scalar, under a key that is not the runtime's own."""
    return (
        type(value) in (str, int, float, bool)
        and key not in ("thread_id", "parents", *ADDRESS_KEYS)
        and not key.startswith(("__", "langgraph_", LABEL_PREFIX))
    )
