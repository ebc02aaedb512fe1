"""The interface of a runtime, which has a graph's tasks done by workers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.settings import Config
    from agentcore._workers.jobs import Job


class GraphRuntime(ABC):
    """Has a graph's tasks done by workers. Its methods block, and may be called from any OS thread.

    A run on workers differs from one in a single process in these ways:

    - Every step is saved, whatever the `durability`. Nodes run as under `ainvoke`, and when a task fails, the
      step's other tasks still finish.
    - A lost worker's task starts its attempts afresh.
    - Of two tasks that use one subgraph session at once, the later fails with ThreadBusyError.
    - The caller gets WorkerError for an exception whose class it lacks. It also does if it loses the thread's
      lock and misses the run's end, and `get_state` then has the outcome.
    - A call's `observers` see only the run. An agent's own observers see its work, on the workers.
    - An answer at an older checkpoint is refused. Give it through `graph.with_runtime(None)`.
    - A Runner's stop waits for the workers, and its job goes on if the Runner dies. While the runtime is out
      of reach, `start` and `schedule` raise WorkerError and store nothing. If a graph's Runner has a
      `context_for`, give the workers that Runner.
    """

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
