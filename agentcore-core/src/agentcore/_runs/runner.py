"""Runner: starts runs that outlive their caller, and follows, stops and schedules them."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator
from typing import TYPE_CHECKING, Any

from agentcore._agent.chat import ChatAgent
from agentcore._contract.errors import SettingError
from agentcore._runs.events.types import RunEvent
from agentcore._runs.home_loop import HomeLoop
from agentcore._runs.records import Run, Schedule
from agentcore._runs.service import Service
from agentcore._runs.serving.origins import as_origin
from agentcore._runs.targets.agent import AgentTarget
from agentcore._runs.targets.graph import DefaultContext, GraphFor, GraphTarget
from agentcore._runs.targets.target import Target
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.graph import CompiledStateGraph

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from agentcore._runs.options import ScheduleOptions, StartOptions

_DEFAULT_NAME = "LangGraph"


class Runner:
    """Runs an agent or a graph in the background. All that it accepts is stored in their checkpointer.

    Any process with a Runner for the same agent and database can follow, stop and continue its runs.

    Example:
        with Runner(agent) as runner:
            run = runner.start("Where is order 17?", thread="t1", user="bob")
            print(runner.result(run).text)

    Args:
        target: A `ChatAgent`, or a compiled graph with a checkpointer.
        name: A graph's name in the database, if it is not to be the graph's own.
        context_for: Gives a graph's context for a run's user. An agent has its own.
        default_context: Gives a graph's context from a run's config, where nothing else gives one.
        graph_for: Builds the graph anew for each run. It takes the run's config, and returns an async context
            manager that gives the graph. `target` supplies its checkpointer and store, and reads its threads.
        serve: Whether this process does runs. If not, it only starts, follows and stops those of others.
        origin: A word that marks its runs and schedules, for a tool that must not become a server of all.
            It then does only those with that mark, also after a restart, and the runs that they wait behind.
        restore_context: With an `origin`, gives one of those runs the `context` that it was started with,
            after the process that had it has ended.
        max_running: How many threads it serves at once. The others wait, for it or for another process.
        max_runs_per_user: How many runs one user may have queued or running.
        max_schedules_per_user: How many schedules one user may have.
        drain_seconds: How long `close` lets runs go on, before it leaves them to another process.

    Raises:
        SettingError: The graph has no checkpointer, or no name of its own.
    """

    def __init__(
        self,
        target: ChatAgent[Any, Any] | CompiledStateGraph[Any, Any, Any, Any],
        *,
        name: str | None = None,
        context_for: Callable[[str], Any] | None = None,
        default_context: DefaultContext | None = None,
        graph_for: GraphFor | None = None,
        serve: bool = True,
        origin: str | None = None,
        restore_context: Callable[[Run], Any] | None = None,
        max_running: int = 2000,
        max_runs_per_user: int | None = None,
        max_schedules_per_user: int | None = None,
        drain_seconds: float = 20,
    ) -> None:
        if max_running < 1:
            raise SettingError(
                f"max_running is at least 1, not {max_running}. To do no runs, pass serve=False."
            )
        own = as_origin(origin, restore_context)
        self.target = target
        """The agent or the graph."""
        self._target = adapted = _as_target(target, name, context_for, graph_for, default_context)
        self.name = adapted.names[0]
        """The name that its runs and schedules record."""
        limits = (max_running if serve else 0, max_runs_per_user, max_schedules_per_user)
        self._home = HomeLoop(lambda: Service(adapted, *limits, own), drain_seconds)

    @property
    def checkpointer(self) -> BaseCheckpointSaver:
        """Where its threads and their inboxes are."""
        return self._target.saver

    def open(self) -> None:
        """Begin serving, on an event loop in the background. `with`, and any other method, do this too."""
        self._home.call(Service.ready)

    async def aopen(self) -> None:
        """Begin serving, on the running event loop. `async with`, and any other async method, do this too."""
        await self._home.acall(Service.ready)

    def close(self) -> None:
        """Drain: take no more runs, and wait for those under way.

        After `drain_seconds` it lets unsafe tools finish, and leaves the rest of each run to whichever
        process serves next. The agent and its checkpointer stay open.
        """
        self._home.close()

    async def aclose(self) -> None:
        """`close` for asyncio."""
        await self._home.aclose()

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await self.aopen()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def start(self, input: Any, **options: Unpack[StartOptions]) -> Run:
        """Store a run, and return at once. It then runs once, here or in another process.

        A graph's `config` is not stored if it has entries that may be keys, unless `keep_config` is true. A
        thread remembers its last 100 ended runs, so a `run_id` holds for that long. Steering gives a graph
        its input as an update between two steps, and only queues if no step is left.

        Args:
            input: What `agent.chat` or `graph.invoke` takes.
            **options: All are optional.
                `thread` is a new one by default, `user` is whose it is, and `metadata` labels it.
                `context` stays in this process's memory. Any other gets it from `context_for`.
                `if_busy` is "queue", "reject", "steer", "interrupt" or "rollback".
                `delay`, in seconds or as a timedelta, or `at`, a datetime with a time zone, starts it later.
                `run_id` makes a second start with that id return the first run.
                `details` are plain data to keep with the run.
                An agent also takes the options of `chat`, except `history`. `sinks` stay in memory.
                A graph also takes `config`, `keep_config`, `stream_mode`, `subgraphs`, `interrupt_before`
                and `interrupt_after`.

        Raises:
            ThreadBusyError: `if_busy` is "reject", and the thread has a run.
            ThreadOwnerError: The thread is another agent's or another user's.
            RunLimitError: The thread or the user has too many runs.
        """
        return self._home.call(lambda service: service.start(input, options))

    async def astart(self, input: Any, **options: Unpack[StartOptions]) -> Run:
        """`start` for asyncio."""
        return await self._home.acall(lambda service: service.start(input, options))

    def follow(self, run: Run, *, after: str | None = None) -> Generator[RunEvent, None, None]:
        """Yield a run's events, up to its `RunEnd`. Leaving, or reading slowly, has no effect on the run.

        A late follower gets the unfinished message in one piece, and may miss progress and a graph's chunks.
        One that falls 20,000 events or 64 steps behind goes on from the journal. For a follower in another
        process, the pieces pass through the database, and are erased when the run ends.

        Args:
            run: A run of this Runner's agent or graph, from any process.
            after: The id of the last event that the caller has had. Without it, they come from the start.

        Raises:
            RunNotFoundError: The thread has no such run.
            RunnerClosedError: This Runner has closed before the run's end.
        """
        return self._home.iterate(lambda service: service.followers.events(run, after))

    def afollow(self, run: Run, *, after: str | None = None) -> AsyncGenerator[RunEvent, None]:
        """`follow` for asyncio."""
        return self._home.aiterate(lambda service: service.followers.events(run, after))

    def result(self, run: Run, *, timeout: float | None = None) -> Any:
        """Wait for a run, and return what `agent.chat` or `graph.invoke` would have, or raise its error.

        A stopped run gives what it had come to, or None if it never began. A steered one gives the result
        of the run that took over.

        Raises:
            TimeoutError: The run has not ended after `timeout` seconds. It goes on.
        """
        return self._home.call(lambda service: service.result(run, timeout))

    async def aresult(self, run: Run, *, timeout: float | None = None) -> Any:
        """`result` for asyncio."""
        return await self._home.acall(lambda service: service.result(run, timeout))

    def stop(self, run: Run, *, rollback: bool = False) -> Run:
        """Ask a run to stop, and return it as it now stands. `result` waits for its end.

        A tool or an effect that is not safe to repeat finishes first. An agent keeps its partial reply.

        Args:
            run: A run of this Runner's agent or graph, from any process.
            rollback: Whether to bring the thread's state back to before the run. If the run has begun an
                unsafe effect, it is only stopped.
        """
        return self._home.call(lambda service: service.stop(run, rolls_back=rollback))

    async def astop(self, run: Run, *, rollback: bool = False) -> Run:
        """`stop` for asyncio."""
        return await self._home.acall(lambda service: service.stop(run, rolls_back=rollback))

    def get(self, thread: str, run_id: str) -> Run:
        """Read a run as it now stands. Raises RunNotFoundError."""
        return self._home.call(lambda service: service.get(thread, run_id))

    async def aget(self, thread: str, run_id: str) -> Run:
        """`get` for asyncio."""
        return await self._home.acall(lambda service: service.get(thread, run_id))

    def runs(self, thread: str) -> list[Run]:
        """List a thread's open runs and at least its last 100 ended ones, newest first."""
        return self._home.call(lambda service: service.runs(thread))

    async def aruns(self, thread: str) -> list[Run]:
        """`runs` for asyncio."""
        return await self._home.acall(lambda service: service.runs(thread))

    def open_runs(self, thread: str) -> list[Run]:
        """List a thread's running run and then its queued ones, also those for later. This is one read."""
        return self._home.call(lambda service: service.open_runs(thread))

    async def aopen_runs(self, thread: str) -> list[Run]:
        """`open_runs` for asyncio."""
        return await self._home.acall(lambda service: service.open_runs(thread))

    def input_of(self, run: Run) -> Any:
        """Read a run's input, where an agent's text has become a `Message`. No input check has seen it.

        The input is erased about a minute after the run's end, or at its end if the agent has an input check.

        Raises:
            RunNotFoundError: The thread has no such run, or has erased the input after the run's end.
        """
        return self._home.call(lambda service: service.input_of(run))

    async def ainput_of(self, run: Run) -> Any:
        """`input_of` for asyncio."""
        return await self._home.acall(lambda service: service.input_of(run))

    def schedule(self, input: Any, cron: str, **options: Unpack[ScheduleOptions]) -> Schedule:
        """Start a run with that input at each tick of a cron expression. Each tick fires once.

        Ticks that were missed, because no process served or the thread was busy, fire as one late run.

        When the clocks change, a daily time that is skipped fires right after the change, and one that comes
        twice fires once.

        Args:
            input: What `agent.chat` or `graph.invoke` takes.
            cron: Five fields, as in "0 9 * * 1-5", or six with the seconds first.
            **options: All are optional.
                `timezone` is a name such as "Europe/Paris", and "UTC" by default.
                `until` is a datetime with a time zone, after which no tick comes.
                `new_threads` runs each tick on a thread of its own, named `THREAD.RUN_ID`.
                The others are those of `start`, except `context`, `if_busy`, `delay`, `at` and the ids.

        Raises:
            ValueError: The expression or the time zone is wrong, or no tick would ever come.
            RunLimitError: The thread or the user has too many schedules.
        """
        return self._home.call(lambda service: service.schedule(input, cron, options))

    async def aschedule(self, input: Any, cron: str, **options: Unpack[ScheduleOptions]) -> Schedule:
        """`schedule` for asyncio."""
        return await self._home.acall(lambda service: service.schedule(input, cron, options))

    def schedules(self, *, thread: str | None = None, user: str | None = None) -> list[Schedule]:
        """List the schedules, oldest first: all, or those of one thread or of one user."""
        return self._home.call(lambda service: service.schedules(thread, user))

    async def aschedules(self, *, thread: str | None = None, user: str | None = None) -> list[Schedule]:
        """`schedules` for asyncio."""
        return await self._home.acall(lambda service: service.schedules(thread, user))

    def unschedule(self, schedule: Schedule) -> None:
        """End a schedule, if it still exists. Runs that it has started go on."""
        self._home.call(lambda service: service.unschedule(schedule))

    async def aunschedule(self, schedule: Schedule) -> None:
        """`unschedule` for asyncio."""
        await self._home.acall(lambda service: service.unschedule(schedule))


def _as_target(
    given: object,
    name: str | None,
    context_for: Callable[[str], Any] | None,
    graph_for: GraphFor | None,
    default_context: DefaultContext | None,
) -> Target:
    if graph_for and (not isinstance(given, CompiledStateGraph) or given.runtime):
        raise SettingError("graph_for= is for a graph that runs in this process, without a runtime.")
    if isinstance(given, ChatAgent):
        if name or context_for or default_context:
            raise SettingError("An agent has its own name and context_for. Give them to the ChatAgent.")
        return AgentTarget(given)
    if not isinstance(given, CompiledStateGraph):
        raise SettingError(f"A Runner takes a ChatAgent or a compiled graph, not a {type(given).__name__}.")
    if not isinstance(given.checkpointer, BaseCheckpointSaver):
        raise SettingError("A Runner keeps its runs in the graph's checkpointer. Compile the graph with one.")
    if (name := name or given.name) == _DEFAULT_NAME:
        # Two graphs of one name on one database would take each other's runs.
        raise SettingError(
            "The graph needs a name of its own: compile(name=...), or Runner(graph, name=...)."
        )
    return GraphTarget(given, given._agent_names or [name], context_for, graph_for, default_context)
