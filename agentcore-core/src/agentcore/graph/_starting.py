"""Turns a call of a graph, with its options, into an open run and the driver that waits for it."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from agentcore._runtime.callbacks.detection import may_be_traced
from agentcore._runtime.drivers.driver import Driver, LocalDriver, OpenDriver
from agentcore._runtime.place import find_caller, place_of
from agentcore._runtime.recording.choosing import choose_journal
from agentcore._runtime.run import Run
from agentcore._runtime.settings import Config
from agentcore._runtime.streams.reporter import INTERRUPT, picked
from agentcore._runtime.streams.stream import Stream
from agentcore._runtime.terms import Dependencies, NodeNames, Terms, WriteConditions
from agentcore._types.suggestions import suggest
from agentcore.errors import ThreadBusyError
from agentcore.graph._typing import ContextT, GenericOptions

if TYPE_CHECKING:
    from agentcore._contract.observing import Observer
    from agentcore._runtime.callbacks.graph_trace import GraphTrace
    from agentcore._runtime.callbacks.node_runs import NodeRuns
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.stop_switch import StopSwitch
    from agentcore._runtime.tries import Tries
    from agentcore.types import Durability, StreamMode

_SETTINGS = ("thread_id", "checkpoint_id", "recursion_limit", "max_concurrency")
"""What callers mistake for options."""


class RunOptions(GenericOptions[ContextT], total=False):
    """The keywords of `invoke` and `stream`."""

    context: ContextT | dict[str, Any] | None
    """For nodes to read as `runtime.context`. A dict becomes the graph's `context_schema`."""
    durability: Durability | None
    interrupt_before: NodeNames
    interrupt_after: NodeNames
    stream_mode: StreamMode | Sequence[StreamMode] | None
    subgraphs: bool
    """Stream what subgraphs do too. Each chunk then comes with its namespace."""
    output_keys: str | Sequence[str] | None
    print_mode: StreamMode | Sequence[StreamMode]
    """Modes to print as the run goes."""
    version: Literal["v1", "v2"]
    """With "v2", every chunk is `{type, ns, data}`, and `invoke` returns a GraphOutput."""
    debug: bool | None
    include_subgraphs: bool
    """Like `subgraphs`, for events: those name their namespaces themselves, and come bare."""
    wait_if_busy: float
    """Seconds to wait for another run of the thread to end, before ThreadBusyError."""
    observers: Sequence[Observer]
    """Told of this run and all inside it, as under `agentcore.observe`."""
    _access: WriteConditions | None
    _dependencies: Dependencies | None
    _stop_switch: StopSwitch | None
    _tries: Tries | None


_OPTIONS = frozenset(RunOptions.__annotations__)


class GraphCall:
    """One call of a graph with options. It checks them, opens the run, and shapes the result."""

    def __init__(
        self,
        graph: Executable,
        input: Any,
        config: Config | None,
        options: RunOptions,
        *,
        is_invoke: bool,
    ) -> None:
        if not _OPTIONS.issuperset(options):
            raise _unknown_option(next(name for name in options if name not in _OPTIONS))
        self._graph = graph
        self._input = input
        self._config = config
        self._options = options
        self._is_invoke = is_invoke

    def open(self) -> OpenDriver:
        """Open the run, waiting for a busy thread as long as the options allow."""
        if trace := trace_of(self._graph, self._config, is_async=False):
            return trace.open(self._input, self._open)
        return self._open(None)

    def aopen(self) -> Awaitable[OpenDriver]:
        """`open` for asyncio."""
        if trace := trace_of(self._graph, self._config, is_async=True):
            return trace.aopen(self._input, self._aopen)
        return self._aopen(None)

    def _open(self, node_runs: NodeRuns | None) -> Driver:
        for pause in self._pauses():
            with suppress(ThreadBusyError):
                return self._opened(self._new_driver(node_runs).open(self._input))
            time.sleep(pause)
        return self._opened(self._new_driver(node_runs).open(self._input))

    async def _aopen(self, node_runs: NodeRuns | None) -> Driver:
        import asyncio

        for pause in self._pauses():
            with suppress(ThreadBusyError):
                return self._opened(await self._new_driver(node_runs).aopen(self._input))
            await asyncio.sleep(pause)
        return self._opened(await self._new_driver(node_runs).aopen(self._input))

    def _opened(self, driver: Driver) -> Driver:
        if tries := self._options.get("_tries"):
            tries.last_run = driver.run
        return driver

    def _new_driver(self, node_runs: NodeRuns | None) -> Driver:
        """A new run, not yet open, with the driver that suits it."""
        graph = self._graph
        options = self._options
        stream = self._new_stream()
        new_place = partial(place_of, graph, self._input, self._config, options.get("context"))
        place = tries.next_place(new_place) if (tries := options.get("_tries")) else new_place()
        durability = options.get("durability")
        terms = Terms(
            stop_before=options.get("interrupt_before"),
            stop_after=options.get("interrupt_after"),
            observers=options.get("observers", ()),
            access=options.get("_access"),
            dependencies=options.get("_dependencies"),
            stop_switch=options.get("_stop_switch"),
            node_runs=node_runs,
        )
        if graph.runtime and place.caller is None:
            from agentcore._workers.remote import RemoteDriver

            return RemoteDriver(graph, place, graph.runtime, durability, stream, terms)
        journal = choose_journal(graph, place, self._input, durability, is_streamed=stream is not None)
        return LocalDriver(Run(graph, place, journal, stream, terms), stream)

    def _new_stream(self) -> Stream | None:
        """The stream that the options ask for. An `invoke` that prints nothing needs none."""
        options = self._options
        modes: str | Sequence[str] | None = options.get("stream_mode")
        printed: str | Sequence[str] = options.get("print_mode") or ()
        if not printed and (options.get("debug") or self._graph.debug):
            printed = ("updates", "values")
        keys = options.get("output_keys")
        if self._is_invoke and modes in (None, "values"):
            if not printed:
                return None
            modes = ()
        elif modes is None:
            modes = "events" if "include_subgraphs" in options else self._graph.stream_mode
        if self._is_invoke and keys is None:
            keys = self._graph._blueprint.narrower_output()
        return Stream(
            modes,
            subgraphs=options.get("subgraphs", False) or options.get("include_subgraphs", False),
            names_namespace=options.get("subgraphs", False),
            version=options.get("version", "v1"),
            output_keys=keys,
            printed=printed,
        )

    def _pauses(self) -> Iterator[float]:
        """The seconds between tries at the thread's lock, which may be another process's."""
        if seconds := self._options.get("wait_if_busy"):
            from agentcore._journal.log.writer import pauses_for_lock

            yield from pauses_for_lock(seconds)


def trace_of(graph: Executable, config: Config | None, *, is_async: bool) -> GraphTrace | None:
    """The trace of a call, if langchain-core's callbacks are to hear of it. They cannot follow to workers."""
    if not may_be_traced(graph, config) or (graph.runtime and find_caller(graph, config) is None):
        return None
    try:
        from agentcore._runtime.callbacks.graph_trace import new_trace
    except ModuleNotFoundError as error:
        if error.name != "langchain_core":
            raise
        return None  # LangSmith is switched on for some other part of the program.
    return new_trace(graph, config, is_async=is_async)


def result_of(run: Run, options: RunOptions) -> Any:
    """What `invoke` returns for a run that has ended or paused."""
    value = None if run.interrupts and run.graph._is_function else run.output()
    if options:
        blueprint = run.graph._blueprint
        keys = options.get("output_keys")
        if keys:
            value = picked(run.machine.read(blueprint.state_view, False), keys)
        if options.get("version") == "v2":
            from agentcore._types.snapshots import GraphOutput

            build = blueprint.views[blueprint.output_view].build
            if build and value is not None and not keys:
                value = build(**value)
            return GraphOutput(value, run.interrupts)
    if run.interrupts:
        state = value if isinstance(value, dict) else {}
        return {**state, INTERRUPT: list(run.interrupts)}
    return value


def _unknown_option(name: str) -> TypeError:
    if name in _SETTINGS:
        advice = f"It goes in the config: {{{name!r}: ...}}."
    else:
        advice = suggest(name, [each for each in RunOptions.__annotations__ if not each.startswith("_")])
    return TypeError(f"A run has no option {name!r}. {advice}")
