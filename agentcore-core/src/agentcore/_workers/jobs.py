"""What the core and a runtime say to each other. It is ids alone: values stay in the database."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentcore._runtime.blueprint import Executable
    from agentcore._runtime.settings import Config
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


class GraphRuntime(ABC):
    """Has a graph's tasks done by workers. Its methods block, and may be called from any thread."""

    @abstractmethod
    def submit(self, job: Job) -> None:
        """Have workers `plan` and `perform` the job to its end, also if this process dies."""

    @abstractmethod
    def is_running(self, graph_name: str, thread: str) -> bool:
        """False once nothing more will be done for the thread's latest job."""

    @abstractmethod
    def cancel(self, graph_name: str, thread: str) -> None:
        """Cancel the running tasks of the thread's job, and `stop` it. Without a job, do nothing."""

    def connect(self) -> None:  # noqa: B027
        """Raise if a job could not be submitted now. It is asked before a thread is written."""

    def explain(self, graph_name: str, thread: str) -> str:
        """Why it gave up on the thread's latest job, as a sentence, if it knows."""
        return ""

    def start(self, graph: Executable, input: Any, config: Config, *, context: Any = None) -> None:
        """`invoke` the graph here, without waiting. `get_state` shows how far it has come."""
        from agentcore._runtime.place import place_of
        from agentcore._workers.remote import RemoteDriver

        driver = RemoteDriver(graph, place_of(graph, input, config, context), self)
        driver.open(input)
        driver.leave()


def shared_saver_of(graph: Executable) -> BaseCheckpointSaver:
    from agentcore._workers.relay import require_cipher

    require_cipher()
    saver = graph.checkpointer
    if not saver or saver is True or not saver._is_shared:
        raise ValueError(
            f"To run on workers, {graph.name!r} needs a checkpointer that they can open too: "
            "a SQLite file on one machine, or PostgreSQL."
        )
    return saver
