"""One run of a graph: how it starts, and how it ends."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from agentcore import _kernel
from agentcore._contract.observing import Observer, current_span, watched_by
from agentcore._controls import Command, Interrupt
from agentcore._journal import entries
from agentcore._kernel import Machine, Task
from agentcore._runtime.crew import Crew
from agentcore._runtime.ledger import Ledger
from agentcore._runtime.place import Place
from agentcore._runtime.settings import identifiers, without_address
from agentcore._runtime.watching import RunWatcher
from agentcore.errors import (
    EmptyInputError,
    GraphInterrupt,
    GraphRecursionError,
    InvalidUpdateError,
    ParentCommand,
    ResumeError,
    RunCancelled,
    ThreadBusyError,
)

if TYPE_CHECKING:
    from agentcore._journal.history import StepNotes
    from agentcore._runtime.backlog import Backlog
    from agentcore._runtime.blueprint import Executable
    from agentcore._runtime.recorder import Recorder
    from agentcore._runtime.reporter import Reporter
    from agentcore._runtime.streams import Stream
    from agentcore._workers.handover import Handover
    from agentcore.checkpoint.base import BaseCheckpointSaver

Names = Sequence[str] | str | None

_DURABILITIES = {"sync": "sync", "async": "async", "exit": "exit"}
_DURABILITIES |= {"strict": "sync", "balanced": "async", "fast": "exit"}
_STATUSES = dict.fromkeys((_kernel.PAUSED, _kernel.BREAKPOINT), "paused")
_STATUSES |= dict.fromkeys((_kernel.FAILED, _kernel.EXITED, _kernel.OUT_OF_STEPS), "failed")


class Companion(Protocol):
    """What a run's nodes share in memory. Between workers and their caller, it travels packed."""

    def pack(self) -> Any: ...
    def unpack(self, packed: Any) -> None: ...


class Run:
    """Make one, `open` it, let a driver advance its machine, and end it with `conclude` or `abort`."""

    # What every run sets. Past thirty attributes, CPython would give each run a dict to build and search.
    __slots__ = (
        *("__dict__", "__weakref__", "graph", "place", "saver"),
        *("durability", "streams", "is_replay", "backlog", "input", "machine", "stop"),
        *("is_open", "has_resumed", "interrupts", "breakpoints", "recorder", "reporters", "observers"),
        *("watcher", "handover", "is_unrecorded", "steps_taken"),
    )

    # What most runs neither set nor read.
    companion: Companion | None = None
    is_async = False
    is_suspended = False
    """Its stream is waiting for the consumer."""
    was_stopped = False
    has_waited = False
    """A task returned `Command(wait=True)`."""
    revision = 0
    """Of a session's call that a backlog has opened: how many there have been."""
    passed_before = 0
    """Of a root: the breakpoints of the checkpoints before this record have been passed."""
    _deadline = (0, 0.0)

    def __init__(self, graph: Executable, place: Place, input: Any) -> None:
        self.graph, self.place, self.input = graph, place, input
        self.durability, self.is_replay = "async", False
        self.streams: tuple[Stream, ...] = ()
        self.saver: BaseCheckpointSaver | None = None
        self.is_open, self.has_resumed, self.stop = True, False, _kernel.YIELDED
        self.interrupts: tuple[Interrupt, ...] = ()
        self.breakpoints: tuple[Names, Names] = (None, None)
        self.recorder: Recorder | None = None
        self.reporters: tuple[Reporter, ...] = ()
        self.observers: Sequence[Observer] = ()
        self.watcher: RunWatcher | None = None
        self.handover: Handover | None = None
        """Set while workers have the run. Drivers then leave the waiting to it."""
        self.backlog: Backlog | None = None
        self.is_unrecorded = False
        """Whether its backlog has yet to give it a recorder."""
        self.steps_taken = 0
        """By other processes, since the input."""

        if caller := place.caller:
            parent = caller.run
            self.durability, self.backlog, self.is_replay = (
                parent.durability,
                parent.backlog,
                parent.is_replay,
            )
            self.saver = None if graph.checkpointer is False else parent.saver
            if parent.streams:
                self.streams = tuple(each for each in parent.streams if each.subgraphs or graph._is_inline)
        elif not place.is_anonymous:
            checkpointer = graph.checkpointer
            self.saver = checkpointer if checkpointer and checkpointer is not True else graph._holding.saver
        elif graph._has_sessions or place.thread_id in graph._holding.waiting:
            self.saver, self.durability = graph._holding.saver, "exit"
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
        if self.saver is not None and "langgraph.pregel" in sys.modules:
            config["callbacks"] = self._guarded(config["callbacks"])
        return config

    def _guarded(self, callbacks: Any) -> Any:
        """With the handler that refuses a graph of LangGraph's, if the root has a checkpointer."""
        from agentcore._runtime.foreign_graphs import foreign_graph_type

        if not (self.root.graph.checkpointer and foreign_graph_type()):
            return callbacks
        from agentcore._runtime.foreign_calls import GUARD
        from agentcore._runtime.langchain_tokens import with_handler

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
        if self.backlog:  # What goes into the ledger must reach the journal too.
            self.backlog.write_out(self)
        # Made on first use, which may be on two threads at once.
        root = vars(self.root)
        ledger: Ledger = root.get("_ledger") or root.setdefault("_ledger", Ledger())
        return ledger

    @cached_property
    def crew(self) -> Crew:
        return Crew(self.machine)

    def open(self, durability: str | None = None, stream: Stream | None = None) -> None:
        """Take the thread, and give the machine its input. If this raises, the run is over."""
        try:
            if durability is not None:
                if durability not in _DURABILITIES:
                    raise ValueError(f"durability is one of {', '.join(_DURABILITIES)}, not {durability!r}.")
                self.durability = _DURABILITIES[durability]
            if stream is not None:
                self.streams += (stream,)
            if self.is_replay and (open_replayed := self.ledger.open_replayed):
                open_replayed(self)
            elif self.saver is None or self.graph._is_inline:
                if isinstance(self.input, Command) and self.input.resume is not None:
                    raise ResumeError("Command(resume=...) needs a checkpointer, and this graph has none.")
                self.prepare()
                self.begin(self.input)
            else:
                self._open_saved(self.saver)
        except BaseException as error:
            self.was_stopped = self.is_open
            self._close(error)
            raise
        finally:
            self.input = None

    def _open_saved(self, saver: BaseCheckpointSaver) -> None:
        if (self.backlog or self.place.is_anonymous) and self._open_unrecorded():
            return
        from agentcore._runtime.opening import open_run

        if self.place.caller is None:
            place = self.place.settings["configurable"]
            self.ledger.addressed.update(place.get("checkpoint_map") or ())
            if place.get("checkpoint_id") and not place.get("checkpoint_ns"):
                self.ledger.addressed[""] = place["checkpoint_id"]
        self._claim_session(self.ledger.sessions_in_use)
        open_run(self, saver, self.input)

    def _open_unrecorded(self) -> bool:
        is_new = self.input is not None and not isinstance(self.input, Command)
        if not is_new or self.streams or self.durability != "exit":
            return False
        if self.backlog is None and without_address(self.place.settings) is self.place.settings:
            from agentcore._runtime.backlog import Backlog

            self.backlog = Backlog(self)
        if self.backlog is None or (self.place.caller and not self.place.is_session):
            return False
        self._claim_session(self.backlog.sessions_in_use)
        return self.backlog.open(self, self.input)

    def _claim_session(self, in_use: dict[str, object]) -> None:
        if self.place.is_session and in_use.setdefault(self.place.namespace, self) is not self:
            raise ThreadBusyError(
                f"Two tasks use the subgraph session {self.place.namespace!r} at once. Add the subgraph as a "
                "node, whose tasks then take turns, or give each task a session of its own."
            )

    def prepare(self) -> None:
        """Apply the limits, breakpoints and streams. The machine is at its checkpoint by now."""
        graph, settings = self.graph, self.place.settings
        if (limit := settings["recursion_limit"]) < 1:
            raise ValueError("recursion_limit must be at least 1.")
        # langchain-core's models and tools find the node's config in this variable.
        langchain = sys.modules.get("langchain_core.runnables.config")
        variable = getattr(langchain, "var_child_runnable_config", None) if langchain else None
        limit -= self.steps_taken
        limit = limit if limit < sys.maxsize else sys.maxsize
        self.machine.configure(limit, settings.get("max_concurrency") or 0, variable)
        before = self.breakpoints[0] or graph.interrupt_before_nodes
        after = self.breakpoints[1] or graph.interrupt_after_nodes
        if self.is_replay:
            self.machine.ignore_waits()
        elif before or after:
            self.machine.add_breakpoints(self._node_names(before), self._node_names(after))
        for stream in self.streams:
            self.reporters += (stream.reporter(self),)
            self.machine.listen(self.reporters[-1])
        span = watched_by(self.observers) if self.observers else current_span.get()
        if span and not (self.watcher or graph._is_inline):  # A `@task` is reported as its effect.
            self.watcher = RunWatcher(self, span)
            self.machine.listen(self.watcher)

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
        return ()

    def check_resumable(self) -> None:
        """Raise if it cannot go on with what its caller has given. Nothing has been recorded yet."""

    def report_resume(self, notes: StepNotes) -> None:
        for reporter in self.reporters:
            reporter.report_resume(notes)

    def overlap(self) -> None:
        """The kernel is about to run several tasks, one after another, on this thread."""
        self.crew.watch()

    def mark_stop(self) -> None:
        """The kernel will stop at the checkpoint that it is about to announce."""
        if self.recorder:
            from agentcore._journal.resumptions import STOPS_KEY

            self.recorder.metadata[STOPS_KEY] = True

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
        if self.is_suspended and self.is_open and not self.machine.running():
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

    def conclude(self, stop: int) -> None:
        """End the run where the machine stopped. Raises what its caller must see."""
        self.stop, machine = stop, self.machine
        if stop == _kernel.DONE:
            try:
                if self.backlog and self.place.caller and self.is_unrecorded:
                    self.backlog.keep(self)
            finally:
                self._close()
            return
        signal = self._signal_for(stop)
        try:
            if self.is_open:
                self._record_stop(signal)
        finally:
            self._close(signal)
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

    def _record_stop(self, signal: BaseException) -> None:
        if self.backlog and (self.place.caller or isinstance(signal, GraphInterrupt)):
            self.backlog.write_out(self)
        if self.has_waited and self.saver is None and isinstance(signal, GraphInterrupt):
            from agentcore._runtime.holding import hold

            hold(self)
        tasks, notes = self.machine.tasks(), []
        for task in tasks:
            if task.status == _kernel.TASK_FAILED and (question := self.ledger.last_answers.get(task.id)):
                notes.append((entries.REJECTION, [question]))
        if isinstance(signal, GraphInterrupt) and not signal.interrupts and self.place.caller is None:
            notes.append((entries.BREAKPOINT, []))
        if notes and tasks:
            self.ledger.note(tasks[0], notes)

    def abort(self, error: BaseException | None = None) -> None:
        """End the run early. What has finished is kept; a node that still runs can record nothing more."""
        self.was_stopped = self.is_open
        try:
            if self.backlog and self.place.caller:
                self.backlog.write_out(self)
            if isinstance(error, Exception):
                self.stop = _kernel.FAILED
                if self.recorder:
                    self.recorder.forget_lone_task()
        finally:
            self._close(error)

    def _close(self, error: BaseException | None = None) -> None:
        if not self.is_open:
            return
        self.is_open = False
        if self.watcher:
            self.watcher.close(self.stop, error)
        self.machine.close()
        if self.backlog:
            self.backlog.release(self)
        if (self.saver is None and self.recorder is None) or self.is_unrecorded:
            return
        ledger = self.ledger
        try:
            if self.recorder and ledger.log and ledger.log.is_open:
                self.recorder.close(has_ended=self.stop in (_kernel.DONE, _kernel.EXITED))
        finally:
            if ledger.sessions_in_use.get(self.place.namespace) is self:
                del ledger.sessions_in_use[self.place.namespace]
            if self.place.caller is None and ledger.log:
                ledger.log.close(self._status())
                if self.place.is_anonymous:
                    from agentcore._runtime.holding import release

                    release(self)

    def _status(self) -> str:
        return _STATUSES.get(self.stop) or ("stopped" if self.machine.step_size() else "finished")

    def output(self) -> Any:
        """The state as `invoke` returns it, without the interrupts."""
        return self.machine.output(self.has_resumed)
