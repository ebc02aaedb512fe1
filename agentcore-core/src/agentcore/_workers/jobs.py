"""What the core and a runtime say to each other. It is ids alone: values stay in the database."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore.checkpoint.base import BaseCheckpointSaver


@dataclass(frozen=True)
class Job:
    """One thread's way from an input, or an answer, to its next stop."""

    graph: str
    """The name by which a worker finds the graph."""
    thread: str
    checkpoint: int
    """Where it stands. After each `plan`, go on with the Step's."""
    key: str = field(repr=False)
    """Unseals what the caller left for the workers. It is of no use once the job has ended."""
    max_concurrency: int = 0
    """How many of its tasks may run at once, or 0 for any number."""


@dataclass(frozen=True)
class Step:
    """What `plan` found."""

    status: str
    """"running" while it has tasks. Then the thread's status, or "gone" for a job that the database lacks."""
    checkpoint: int
    tasks: dict[str, str] = field(default_factory=dict)
    """The node of each task, by its id. `perform` them all, in any order and anywhere, then `plan` again."""


def shared_saver_of(graph: Executable) -> BaseCheckpointSaver:
    """The graph's checkpointer. Raises ValueError unless other processes can open it too."""
    from agentcore._workers.relay import require_cipher

    require_cipher()
    saver = graph.checkpointer
    if not saver or saver is True or not saver._is_shared:
        raise ValueError(
            f"To run on workers, {graph.name!r} needs a checkpointer that they can open too: "
            "a SQLite file on one machine, or PostgreSQL."
        )
    if run_keys := graph._blueprint.run_keys:
        raise ValueError(
            f"{graph.name!r} cannot run on workers: its key {min(run_keys)!r} is never saved, so the next "
            "step's worker would not have it. Save that key, or make the graph one node of another."
        )
    return saver
