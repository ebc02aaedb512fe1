"""The interface of a runtime, which has a graph's tasks done by workers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.settings import Config
    from agentcore._workers.jobs import Job


class GraphRuntime(ABC):
    """Has a graph's tasks done by workers. Its methods block, and may be called from any OS thread."""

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

    def latest_job(self, graph_name: str, thread: str) -> Job | None:
        """The job that was last submitted for the thread, if it still knows that.

        With it, a Runner follows and stops a job that another has left. Without, it only waits for the end.
        """
        return None

    def wake(self, graph_name: str, thread: str, at: float) -> None:  # noqa: B027
        """Have a worker call `runs.InboxWorker.attend` by that time, and again when its answer says.

        `at` is in seconds since 1970. Without this, only a Runner that is up fires timers and ticks.
        """

    def start(self, graph: Executable, input: Any, config: Config, *, context: Any = None) -> None:
        """`invoke` the graph here, without waiting. `get_state` shows how far it has come."""
        from agentcore._runtime.place import place_of
        from agentcore._workers.remote import RemoteDriver

        driver = RemoteDriver(graph, place_of(graph, input, config, context), self)
        driver.open(input)
        driver.leave()
