"""One run of a graph: how it starts, and how it ends."""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from agentcore import _kernel
from agentcore._contract.observing import Observer, current_span, watched_by
from agentcore._kernel import Machine, Task
from agentcore._runtime.drivers.pool import TaskPool
from agentcore._runtime.place import Place
from agentcore._runtime.settings import identifiers, without_address
from agentcore._runtime.tasks.ledger import Ledger
from agentcore._runtime.watching import RunWatcher
from agentcore._types.controls import Interrupt
from agentcore.errors import (
    EmptyInputError,
    GraphInterrupt,
    GraphRecursionError,
    InvalidUpdateError,
    ParentCommand,
    RunCancelled,
)

if TYPE_CHECKING:
    from agentcore._journal.log.history import StepNotes
    from agentcore._runtime.blueprint import Executable
    from agentcore._runtime.recording.journal import RunJournal
    from agentcore._runtime.streams.reporter import Reporter
    from agentcore._runtime.streams.stream import Stream

Names = Sequence[str] | str | None
Breakpoints = tuple[Names, Names]
"""The nodes to stop before, and those to stop after."""


class Companion(Protocol):
    """What a run's nodes share in memory. Between workers and their caller, it travels packed."""

    def pack(self) -> Any: ...
    def unpack(self, packed: Any) -> None: ...


class Run:
    """One call of a graph: its machine, its place, its journal and whoever listens to it.

    Make one and `open` it. A driver then owns it, advances its machine, and calls `conclude` or `abort`.
    """

    # What every run sets. A slot is the fastest attribute to set and to find.
    __slots__ = (
        "__dict__",
        "breakpoints",
        "graph",
        "has_resumed",
        "interrupts",
        "is_open",
        "journal",
        "machine",
        "observers",
        "place",
        "reporters",
        "stop",
        "streams",
        "watcher",
    )

    # What most runs neither set nor read.
    companion: Companion | None = None
    is_async = False
    was_stopped = False
    _deadline = (0, 0.0)
    _read_baggage: Callable[[], Sequence[Any]] | None = None

    def __init__(
        self,
        graph: Executable,
        place: Place,
        journal: RunJournal,
        stream: Stream | None = None,
        breakpoints: Breakpoints = (None, None),
        observers: Sequence[Observer] = (),
    ) -> None:
        self.graph = graph
        self.place = place
        self.journal = journal
        self.breakpoints = breakpoints
        self.observers = observers
        self.is_open = True
        self.has_resumed = False
        self.stop = _kernel.YIELDED
        self.interrupts: tuple[Interrupt, ...] = ()
        self.reporters: tuple[Reporter, ...] = ()
        self.watcher: RunWatcher | None = None

        caller = place.caller
        self.streams: tuple[Stream, ...] = ()
        if caller and caller.run.streams:
            self.streams = _inherited_streams(caller.run, graph)
        if stream:
            self.streams += (stream,)
        self.machine = Machine(graph._program, self, place.origin, caller, place.call)

    @property
    def namespace(self) -> str:
        """The kernel names its tasks' namespaces after this."""
        return self.place.namespace

    @property
    def config(self) -> dict[str, Any]:
        """What all of its tasks' configs share. The kernel asks once, when a task first needs its own.

        It copies `metadata` and `configurable` for each task.
        """
        settings = self.place.settings
        config = {**settings, "tags": list(settings["tags"])}
        if settings["configurable"]:
            config["configurable"] = without_address(settings)["configurable"]
            config["metadata"] = {**identifiers(settings), **settings["metadata"]}
        if namespace := self.place.namespace:
            config["metadata"] = {**config["metadata"], "checkpoint_ns": namespace}
        for stream in self.streams:
            config["callbacks"] = stream.add_callbacks(config["callbacks"])
        if self.journal.saver is not None and "langgraph.pregel" in sys.modules:
            config["callbacks"] = self._guarded(config["callbacks"])
        return config

    def _guarded(self, callbacks: Any) -> Any:
        """With the handler that refuses a graph of LangGraph's, if the root has a checkpointer."""
        from agentcore._runtime.foreign_graphs import foreign_graph_type

        if not (self.root.graph.checkpointer and foreign_graph_type()):
            return callbacks
        from agentcore._runtime.foreign_calls import GUARD
        from agentcore._runtime.streams.langchain_tokens import with_handler

        return with_handler(callbacks, GUARD)

    @property
    def root(self) -> Run:
        """The run that its callers lead up to, which may be itself."""
        run = self
        while caller := run.place.caller:
            run = caller.run
        return run

    @property
    def ledger(self) -> Ledger:
        """What it shares with its root and all of the root's subgraphs."""
        # Made on first use, which may be on two OS threads at once.
        root = vars(self.root)
        ledger: Ledger = root.get("_ledger") or root.setdefault("_ledger", Ledger())
        return ledger

    @cached_property
    def pool(self) -> TaskPool:
        return TaskPool(self.machine)

    def open(self, input: Any) -> None:
        """Take the thread, and give the machine its input. If this raises, the run is over."""
        try:
            self.journal.open(self, input)
        except BaseException as error:
            self.was_stopped = self.is_open
            self.close(error)
            raise

    def inherit_breakpoints(self, before: Names, after: Names) -> None:
        """Take those that its call leaves out from the call whose run it continues."""
        own_before, own_after = self.breakpoints
        self.breakpoints = (
            before if own_before is None else own_before,
            after if own_after is None else own_after,
        )

    def mark_resumed(self) -> None:
        """Its machine was given a saved state, so it has an output even if no task writes one."""
        self.has_resumed = True

    def prepare(self, steps_taken: int = 0) -> None:
        """Apply the limits, breakpoints and streams. The machine is at its checkpoint by now.

        `steps_taken` by other processes, since the input, count against the recursion limit.
        """
        graph, settings = self.graph, self.place.settings
        if (limit := settings["recursion_limit"]) < 1:
            raise ValueError("recursion_limit must be at least 1.")
        # langchain-core's models and tools find the node's config in this variable.
        langchain = sys.modules.get("langchain_core.runnables.config")
        variable = getattr(langchain, "var_child_runnable_config", None) if langchain else None
        limit -= steps_taken
        limit = limit if limit < sys.maxsize else sys.maxsize
        self.machine.configure(limit, settings.get("max_concurrency") or 0, variable)
        before = self.breakpoints[0] or graph.interrupt_before_nodes
        after = self.breakpoints[1] or graph.interrupt_after_nodes
        if (before or after) and not self.journal.is_replay:
            self.machine.add_breakpoints(self._node_names(before), self._node_names(after))
        for stream in self.streams:
            self._report_to(stream)
        span = watched_by(self.observers) if self.observers else current_span.get()
        if span and not (self.watcher or graph._is_inline):  # A `@task` is reported as its effect.
            self.watcher = RunWatcher(self, span)
            self.machine.listen(self.watcher)

    def add_stream(self, stream: Stream) -> None:
        """Tell a stream of what the run and its subgraphs do from now on."""
        self.streams += (stream,)
        self._report_to(stream)

    def mute(self) -> None:
        """Tell its streams nothing of how it ends."""
        self.reporters = ()

    def _report_to(self, stream: Stream) -> None:
        reporter = stream.reporter(self)
        self.reporters += (reporter,)
        self.machine.listen(reporter)

    def drive_async(self, outbox: deque[Any] | None = None) -> None:
        """Have the machine leave every task to an asyncio driver, and wait while `outbox` has chunks."""
        self.is_async = True
        self.machine.drive(_kernel.INLINE_NONE, True, outbox)

    def replace_machine(self) -> None:
        """Start over with an empty machine, to be restored to where other processes have taken the run."""
        self.machine.close()
        self.reporters = ()
        self.machine = Machine(self.graph._program, self, self.place.origin, None, 0)

    def _node_names(self, names: Sequence[str] | str) -> Sequence[str]:
        if names == "*":
            return self.graph._blueprint.node_names
        return [names] if isinstance(names, str) else names

    def begin(self, input: Any) -> None:
        if input is None:
            raise EmptyInputError("There is no input, and no saved run to resume. Pass an input, such as {}.")
        self.machine.begin(input)

    def baggage(self) -> Sequence[Any]:
        """What its companion has packed in other processes, oldest first."""
        return self._read_baggage() if self._read_baggage else ()

    def take_baggage_from(self, read: Callable[[], Sequence[Any]]) -> None:
        """On a worker, `read` fetches what other processes have packed."""
        self._read_baggage = read

    def report_resume(self, notes: StepNotes) -> None:
        for reporter in self.reporters:
            reporter.report_resume(notes)

    def overlap(self) -> None:
        """The kernel is about to run several tasks, one after another, on this thread."""
        self.pool.watch()

    def mark_stop(self) -> None:
        """The kernel will stop at the checkpoint that it is about to announce."""
        if recorder := self.journal.recorder:
            recorder.mark_stop()

    def back_off(self, task: Task) -> None:
        """Sleep before a retry, but not through a cancellation."""
        until = time.monotonic() + task.delay
        while (left := until - time.monotonic()) > 0:
            if self.machine.is_halted():
                raise RunCancelled
            time.sleep(min(left, 0.05))

    def seconds_left(self) -> float | None:
        """Of the graph's `step_timeout`, which runs from when a driver first waits for the step."""
        if not self.graph.step_timeout:
            return None
        ordinal = self.machine.position()[0]
        if self._deadline[0] != ordinal:
            self._deadline = ordinal, time.monotonic() + self.graph.step_timeout
        return max(0, self._deadline[1] - time.monotonic())

    def step_timeout_message(self) -> str:
        nodes = dict.fromkeys(
            task.node.name for task in self.machine.tasks() if task.status != _kernel.TASK_DONE
        )
        return f"{', '.join(nodes)} did not finish within the step_timeout of {self.graph.step_timeout} s."

    def give_way(self) -> None:
        """Another run wants the thread. A stream that is suspended between tasks lets it have it."""
        is_suspended = any(stream.is_suspended for stream in self.streams)
        if is_suspended and self.is_open and not self.machine.running():
            self.abort()

    def has_work_left(self) -> bool:
        """Whether a task is planned that has not had its turn."""
        statuses = {task.status for task in self.machine.tasks()}
        return bool(statuses) and not (
            _kernel.TASK_PAUSED in statuses and statuses <= {_kernel.TASK_PAUSED, _kernel.TASK_DONE}
        )

    def is_at_saved_breakpoint(self, stop: int) -> bool:
        """Whether concluding would tell the thread's next caller that it may pass a breakpoint."""
        if (
            stop not in (_kernel.PAUSED, _kernel.BREAKPOINT)
            or self.place.caller
            or not self.graph.checkpointer
        ):
            return False
        paused = (task for task in self.machine.tasks() if task.status == _kernel.TASK_PAUSED)
        return not any(task.signal.interrupts for task in paused)

    def conclude(self, stop: int, signal: BaseException | None = None) -> None:
        """End the run where the machine stopped. Raises what its caller must see.

        If it stopped on workers, `signal` is their error or their questions.
        """
        self.stop = stop
        if stop == _kernel.DONE:
            self.close()
            return
        machine = self.machine
        signal = signal or self._signal_for(stop)
        try:
            if self.is_open:
                self.journal.record_stop(self, signal)
        finally:
            self.close(signal)
        if isinstance(signal, GraphInterrupt):
            self.interrupts = signal.interrupts
            if self.place.caller is None:
                has_writes = any(
                    task.status == _kernel.TASK_DONE and machine.writes_of(task) for task in machine.tasks()
                )
                machine.read(0, True)
                for reporter in self.reporters:
                    reporter.report_pause(has_writes, self.interrupts)
                return
        try:
            raise signal
        finally:
            del signal  # Its traceback holds this frame.

    def _signal_for(self, stop: int) -> BaseException:
        machine = self.machine
        if stop == _kernel.FAILED:
            return machine.error() or RunCancelled()
        if stop in (_kernel.PAUSED, _kernel.BREAKPOINT):
            paused = (task for task in machine.tasks() if task.status == _kernel.TASK_PAUSED)
            return GraphInterrupt([question for task in paused for question in task.signal.interrupts])
        if stop == _kernel.EXITED:
            if self.place.caller is None:
                return InvalidUpdateError(
                    "A node returned Command(graph=Command.PARENT), but there is no parent graph."
                )
            return ParentCommand(
                *(each for task in machine.tasks() for each in machine.outcome_of(task)[4] or ())
            )
        if stop == _kernel.OUT_OF_STEPS:
            return GraphRecursionError(
                f"Recursion limit of {self.place.settings['recursion_limit']} reached before the end. "
                "If it needs more steps, raise 'recursion_limit' in its config."
            )
        return RunCancelled()

    def abort(self, error: BaseException | None = None) -> None:
        """End the run early. What has finished is kept; a node that still runs can record nothing more."""
        self.was_stopped = self.is_open
        try:
            self.journal.record_abort(self, error)
            if isinstance(error, Exception):
                self.stop = _kernel.FAILED
        finally:
            self.close(error)

    def close_at(self, stop: int, error: BaseException | None = None) -> None:
        """End a worker's part of the run. It is the job's caller who raises the error."""
        self.stop = stop
        self.close(error)

    def close(self, error: BaseException | None = None) -> None:
        """The last part of every ending: tell the observers, halt the machine, and close the journal."""
        if not self.is_open:
            return
        self.is_open = False
        if self.watcher:
            self.watcher.close(self.stop, error)
        self.machine.close()
        self.journal.close(self)

    def output(self) -> Any:
        """The state as `invoke` returns it, without the interrupts."""
        return self.machine.output(self.has_resumed)


def _inherited_streams(parent: Run, graph: Executable) -> tuple[Stream, ...]:
    """Those of a parent's streams that show its subgraph. A `@task` streams as a part of its caller."""
    return tuple(stream for stream in parent.streams if stream.subgraphs or graph._is_inline)
