"""One run of a graph: how it starts, and how it ends."""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

from agentcore import _kernel
from agentcore._concurrency.once import set_once
from agentcore._concurrency.os_threads import lanes
from agentcore._contract.observing import current_span, watched_by
from agentcore._journal.log.entries import Outcome
from agentcore._kernel import Machine, Task
from agentcore._runtime.drivers.pool import TaskPool
from agentcore._runtime.observing import RunWatcher
from agentcore._runtime.place import Place
from agentcore._runtime.settings import identifiers, without_address
from agentcore._runtime.streams.reporter import Reporter
from agentcore._runtime.tasks.ids import suffix_for
from agentcore._runtime.tasks.ledger import Ledger
from agentcore._runtime.terms import DEFAULT_TERMS, Dependencies, NodeNames, Terms
from agentcore._types.controls import Interrupt
from agentcore.errors import (
    EmptyInputError,
    GraphInterrupt,
    GraphRecursionError,
    InvalidUpdateError,
    ParentCommand,
    RunCancelled,
    ThreadBusyError,
)

if TYPE_CHECKING:
    from agentcore._journal.log.history import StepNotes
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.run_journal import RunJournal
    from agentcore._runtime.streams.stream import Stream

D = TypeVar("D", bound=Dependencies)

_SECONDS_BETWEEN_CHECKS = 0.05


class Run:
    """One call of a graph: its machine, its place, its journal and whoever listens to it.

    Make one and `open` it. A driver then owns it, advances its machine, and calls `conclude` or `abort`.
    """

    # What every run sets. A slot is the fastest attribute to set and to find.
    __slots__ = (
        "__dict__",
        "graph",
        "has_resumed",
        "interrupts",
        "is_open",
        "journal",
        "machine",
        "place",
        "reporters",
        "stop",
        "streams",
        "terms",
        "watcher",
    )

    # What most runs neither set nor read.
    is_async = False
    was_stopped = False
    _ledger: Ledger | None = None
    _own_stream: Stream | None = None
    _timed_ordinal = 0
    """The checkpoint of the step that `_deadline` is for."""
    _deadline = 0.0
    _made_dependencies: Dependencies | None = None
    _read_packed: Callable[[], Sequence[Any]] | None = None

    def __init__(
        self,
        graph: Executable,
        place: Place,
        journal: RunJournal,
        stream: Stream | None = None,
        terms: Terms = DEFAULT_TERMS,
    ) -> None:
        self.graph = graph
        self.place = place
        self.journal = journal
        self.terms = terms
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
            self._own_stream = stream
        if terms is DEFAULT_TERMS or terms.node_runs is None:
            self.machine = Machine(graph._program, self, place.origin, caller, place.call)
        else:
            self.machine = Machine(terms.node_runs.program, self, place.origin, caller, place.call)
            self.machine.listen(terms.node_runs)

    @property
    def namespace(self) -> str:
        """Its place's namespace. The kernel names its tasks' namespaces after it."""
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
        if "langchain_core.callbacks.manager" in sys.modules:
            config["callbacks"] = self.with_own_handlers(config["callbacks"])
        return config

    def with_own_handlers(self, callbacks: Any) -> Any:
        """The callbacks for a node, with the handlers by which the run hears of what the node calls."""
        has_thread = self.journal.saver is not None
        return _handler_adder()(
            callbacks,
            self.streams + self.outer_streams() if self.place.host else self.streams,
            counts_usage=has_thread or self.terms.dependencies is not None,  # An agent's turn counts too.
            refuses_langgraph=has_thread and bool(self.root.graph.checkpointer),
        )

    def outer_streams(self) -> tuple[Stream, ...]:
        """The streams with `subgraphs` of the run whose node has started this one on a thread of its own.

        They hear of its tools, and of the tokens of langchain-core's models.
        """
        host = self.place.host
        if host is None or not host.run.is_open:
            return ()
        return tuple(stream for stream in host.run.streams if stream.subgraphs)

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
        if self._ledger is None:
            caller = self.place.caller
            return set_once(self, "_ledger", caller.run.ledger if caller else Ledger())
        return self._ledger

    @property
    def id_suffix(self) -> str:
        """What the ids of its thread's messages end with.

        It is empty in a step that version 1 of the journal began, whose ids must come out as they did then.
        """
        root = self.root
        if root.place.is_anonymous:
            return suffix_for(root.place.thread_id, b"")
        return root.ledger.id_suffix

    @property
    def dependencies(self) -> Dependencies | None:
        """What its nodes share in memory: what its caller gave, or what a node has made since."""
        return self.terms.dependencies or self._made_dependencies

    @property
    def user(self) -> str | None:
        """Whose thread the run is on, as far as this process knows without asking the storage."""
        root = self.root
        if root.terms.access and root.terms.access.user is not None:
            return root.terms.access.user
        log = root.journal.log
        return log.info.user if log and log.info else None

    def read_state(self) -> Any:
        """The graph's values, as its last step has committed them."""
        return self.machine.read(self.graph._blueprint.state_view, False)

    def require_dependencies(self, make: Callable[[], D]) -> D:
        """Its dependencies. If it has none, they are made, and given what other processes have packed."""
        if self.dependencies is None:
            made = make()
            if self._read_packed:
                for packed in self._read_packed():
                    made.unpack(packed)
            set_once(self, "_made_dependencies", made)  # Another task of the step may have been first.
        return cast("D", self.dependencies)

    def take_dependencies_from(self, read_packed: Callable[[], Sequence[Any]]) -> None:
        """On a worker, say how to fetch what other processes have packed, oldest first."""
        self._read_packed = read_packed

    @cached_property
    def pool(self) -> TaskPool:
        """The OS threads for its tasks, under a blocking driver."""
        return TaskPool(self.machine, id(self.graph._blueprint), self.root.journal)

    def open(self, input: Any) -> None:
        """Take the thread, and give the machine its input. If this raises, the run is over."""
        try:
            self.journal.open(self, input)
        except BaseException as error:
            self.refuse(error)
            raise

    def refuse(self, error: BaseException) -> None:
        """End a run that could not be opened."""
        if self.is_open:
            self.was_stopped = True
            self.close(error)

    def inherit_breakpoints(self, before: NodeNames, after: NodeNames) -> None:
        """Take the breakpoints of the call that it continues, where its own call names none."""
        if self.terms.stop_before is None:
            self.terms = self.terms._replace(stop_before=before)
        if self.terms.stop_after is None:
            self.terms = self.terms._replace(stop_after=after)

    def mark_resumed(self) -> None:
        """Note that its machine was given a saved state, so it has an output even if no task writes one."""
        self.has_resumed = True

    def prepare(self, steps_taken: int = 0) -> None:
        """Apply the limits, breakpoints and streams. The machine is at its checkpoint by now.

        `steps_taken` by other processes, since the input, count against the recursion limit.
        """
        graph = self.graph
        settings = self.place.settings
        terms = self.terms
        if (limit := settings["recursion_limit"]) < 1:
            raise ValueError("recursion_limit must be at least 1.")
        # langchain-core's models and tools find the node's config in this variable.
        langchain = sys.modules.get("langchain_core.runnables.config")
        variable = getattr(langchain, "var_child_runnable_config", None) if langchain else None
        limit -= steps_taken
        limit = limit if limit < sys.maxsize else sys.maxsize
        if concurrency := settings.get("max_concurrency") or 0:
            lanes.raise_cap(self, concurrency)
        self.machine.configure(limit, concurrency, variable)
        before = terms.stop_before or graph.interrupt_before_nodes
        after = terms.stop_after or graph.interrupt_after_nodes
        if (before or after) and not self.journal.is_replay:
            self.machine.add_breakpoints(self._node_names(before), self._node_names(after))
        for stream in self.streams:
            self._report_to(stream)
        span = watched_by(terms.observers) if terms.observers else current_span.get()
        if span and not (self.watcher or graph._is_inline):  # A `@task` is reported as its effect.
            self.watcher = RunWatcher(graph, self.place, span)
            self.machine.listen(self.watcher)

    def add_stream(self, stream: Stream) -> None:
        """Tell a stream of what the run and its subgraphs do from now on."""
        self.streams += (stream,)
        self._report_to(stream)

    def mute(self) -> None:
        """Tell its streams nothing of how it ends."""
        self.reporters = ()

    def _report_to(self, stream: Stream) -> None:
        own = self._own_stream
        keys = own.output_keys if own else self.graph._blueprint.narrower_output()
        reporter = Reporter(stream, self.graph, self.place, self.machine, self.journal.recorder, keys)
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
        """Give the machine a new input."""
        if input is None:
            raise EmptyInputError("There is no input, and no saved run to resume. Pass an input, such as {}.")
        self.machine.begin(input)

    def report_resume(self, notes: StepNotes) -> None:
        """Tell its streams of the checkpoint that it goes on from."""
        for reporter in self.reporters:
            reporter.report_resume(notes)

    def overlap(self) -> None:
        """Have the pool help if a task is slow. The kernel is about to run several on this OS thread."""
        self.pool.watch()

    def mark_stop(self) -> None:
        """Tell the recorder that the kernel will stop at the checkpoint that it is about to announce."""
        if recorder := self.journal.recorder:
            recorder.mark_stop()

    def back_off(self, task: Task) -> None:
        """Sleep before a retry, but not through a cancellation."""
        left = task.delay
        while left > 0:
            if self.machine.is_halted():
                raise RunCancelled
            time.sleep(min(left, _SECONDS_BETWEEN_CHECKS))
            left -= _SECONDS_BETWEEN_CHECKS

    def seconds_left(self) -> float | None:
        """What is left of the graph's `step_timeout`, counted from a driver's first wait for the step."""
        if not self.graph.step_timeout:
            return None
        ordinal, _, _ = self.machine.position()
        if self._timed_ordinal != ordinal:
            self._timed_ordinal = ordinal
            self._deadline = time.monotonic() + self.graph.step_timeout
        return max(0, self._deadline - time.monotonic())

    def step_timeout_message(self) -> str:
        nodes = dict.fromkeys(
            task.node.name for task in self.machine.tasks() if task.status != _kernel.TASK_DONE
        )
        return f"{', '.join(nodes)} did not finish within the step_timeout of {self.graph.step_timeout} s."

    def can_give_way(self) -> bool:
        """Whether it is open, and its stream is suspended between tasks."""
        is_suspended = any(stream.is_suspended for stream in self.streams)
        return is_suspended and self.is_open and not self.machine.running()

    def give_way(self) -> None:
        """End the run for another that wants its thread, if it `can_give_way`."""
        if self.can_give_way():
            self.abort()

    def deliver(self, stream: Stream, limit: int | None = None) -> Iterator[Any]:
        """Yield the stream's chunks, up to `limit`. Meanwhile the run may give way to another, and close."""
        yield from stream.deliver(limit)
        if self.is_open:
            return
        if self._has_work_left():
            raise ThreadBusyError(
                f"Another run took over thread {self.place.thread_id!r} while this stream was suspended, "
                "so it cannot go on. To continue the thread, start a new stream with None."
            )
        yield from stream.drain()

    def _has_work_left(self) -> bool:
        """Whether a task is planned that has not had its turn."""
        statuses = {task.status for task in self.machine.tasks()}
        return bool(statuses) and not (
            _kernel.TASK_PAUSED in statuses and statuses <= {_kernel.TASK_PAUSED, _kernel.TASK_DONE}
        )

    def is_at_saved_breakpoint(self, stop: int) -> bool:
        """Whether a root with a thread has stopped at a breakpoint, and has no question."""
        is_saved_root = self.place.caller is None and self.graph.checkpointer
        if not is_saved_root or stop not in (_kernel.PAUSED, _kernel.BREAKPOINT):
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
                machine.read(0, True)  # Applies the finished tasks' writes, which the output then shows.
                for reporter in self.reporters:
                    reporter.report_pause(has_writes, self.interrupts)
                return
        try:
            raise signal
        finally:
            del signal  # Its traceback holds this frame.

    def _signal_for(self, stop: int) -> BaseException:
        """The exception that tells a caller why the machine has stopped before its end."""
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
            outcomes = (Outcome(*machine.outcome_of(task)) for task in machine.tasks())
            return ParentCommand(*(each for outcome in outcomes for each in outcome.exit or ()))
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
            if self.place.caller is None and self._ledger:
                self._ledger.withdraw_intents()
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
        if self._ledger and self.place.caller is None:
            self._ledger.cut_off_model_calls()
        self.is_open = False
        lanes.restore_cap(self)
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


@cache
def _handler_adder() -> Callable[..., Any]:
    """`with_own_handlers`, imported once: an import statement would add a tenth to a small graph's run."""
    from agentcore._runtime.callbacks.own_handlers import with_own_handlers

    return with_own_handlers
