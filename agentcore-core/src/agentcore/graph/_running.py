"""The ways to run a compiled graph: for its result, as a stream, in a batch, and with its details."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, Generator, Iterator, Sequence
from contextlib import aclosing, suppress
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypedDict

from agentcore._runtime.blueprint import Executable, suggest
from agentcore._runtime.drivers import blocking
from agentcore._runtime.drivers.driver import Driver, LocalDriver
from agentcore._runtime.place import find_caller, place_of
from agentcore._runtime.recording.choosing import choose_journal
from agentcore._runtime.run import Names, Run
from agentcore._runtime.settings import Config, merge
from agentcore._runtime.streams.reporter import INTERRUPT, picked
from agentcore._runtime.streams.stream import Stream
from agentcore.errors import ThreadBusyError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from agentcore._contract.observing import Observer
    from agentcore.types import Durability, StreamMode

NO_INPUT: Any = {}
"""What an omitted input is. Nothing writes to an input, so all calls can share it."""


class RunOptions(TypedDict, total=False):
    """The keywords of `invoke` and `stream`."""

    context: Any
    """For nodes to read as `runtime.context`. A dict becomes the graph's `context_schema`."""
    durability: Durability | None
    interrupt_before: Names
    interrupt_after: Names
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


class Runnable(Executable):
    """Sync and async calls differ only in their driver."""

    stream_mode: StreamMode = "updates"
    debug = False

    def invoke(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> Any:
        """Run until the graph ends or pauses, and return its state.

        A paused run's state also has "__interrupt__", its questions. An `input` of None, or a Command,
        continues the thread in `config`. In a `stream_mode` other than "values", it lists the chunks.
        """
        if not (options or self.debug or self.runtime):
            place = place_of(self, input, config)
            run = Run(self, place, choose_journal(self, place, input))
            run.open(input)
            blocking.complete(run)
            return _result(run, options) if run.interrupts else run.output()
        driver = self._open(input, config, options, is_invoke=True)
        if stream := driver.stream:
            chunks = list(driver.follow())
            return chunks if stream.is_wanted else _result(driver.run, options)
        driver.complete()
        return _result(driver.run, options)

    async def ainvoke(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> Any:
        """`invoke` for asyncio. Sync nodes run on threads."""
        from agentcore._runtime.drivers import asynchronous

        if not (options or self.debug or self.runtime):
            place = place_of(self, input, config)
            run = Run(self, place, choose_journal(self, place, input))
            run.open(input)
            await asynchronous.complete(run)
            return _result(run, options)
        driver = await self._aopen(input, config, options, is_invoke=True)
        if stream := driver.stream:
            chunks = [chunk async for chunk in driver.afollow()]
            return chunks if stream.is_wanted else _result(driver.run, options)
        await driver.acomplete()
        return _result(driver.run, options)

    def stream(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> Generator[Any, None, None]:
        """Run, and yield chunks as they happen: by default `{node: update}` for each task that ends.

        A list of modes gives `(mode, chunk)`. No step starts before the consumer asks for more.
        """
        driver = self._open(input, config, options, is_invoke=False)
        yield from driver.follow()

    async def astream(
        self, input: Any = NO_INPUT, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Any, None]:
        """`stream` for asyncio."""
        driver = await self._aopen(input, config, options, is_invoke=False)
        async with aclosing(driver.afollow()) as chunks:
            async for chunk in chunks:
                yield chunk

    def batch(
        self,
        inputs: Sequence[Any],
        config: Config | Sequence[Config] | None = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[RunOptions],
    ) -> list[Any]:
        """`invoke` each input, with one config or one each. At most `max_concurrency` run at once, or 32."""
        from concurrent.futures import ThreadPoolExecutor

        calls = _pair_up(inputs, config)
        pool = ThreadPoolExecutor(_batch_width(calls) or 32)
        try:
            futures = [
                pool.submit(copy_context().run, partial(self.invoke, *call, **options)) for call in calls
            ]
            return [
                error
                if return_exceptions and isinstance(error := future.exception(), Exception)
                else future.result()
                for future in futures
            ]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    async def abatch(
        self,
        inputs: Sequence[Any],
        config: Config | Sequence[Config] | None = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[RunOptions],
    ) -> list[Any]:
        """`batch` for asyncio. Without `max_concurrency`, all run at once."""
        import asyncio

        calls = _pair_up(inputs, config)
        turns = asyncio.Semaphore(_batch_width(calls) or len(calls))

        async def run_one(input: Any, config: Config | None) -> Any:
            async with turns:
                try:
                    return await self.ainvoke(input, config, **options)
                except Exception as error:
                    if return_exceptions:
                        return error
                    raise

        return await asyncio.gather(*(run_one(*call) for call in calls))

    def astream_events(self, *arguments: object, **keywords: object) -> NoReturn:
        """LangGraph's callback events, which AgentCore does not have."""
        raise NotImplementedError(
            "AgentCore has no astream_events. Use astream with stream_mode='messages' for tokens, "
            "'tasks' for the start and end of nodes, and 'custom' for events of your own."
        )

    stream_events = astream_log = astream_events

    def _open(self, input: Any, config: Config | None, options: RunOptions, *, is_invoke: bool) -> Driver:
        for pause in _pauses(options.get("wait_if_busy", 0)):
            with suppress(ThreadBusyError):
                return self._try_open(input, config, options, is_invoke=is_invoke)
            time.sleep(pause)
        return self._try_open(input, config, options, is_invoke=is_invoke)

    async def _aopen(
        self, input: Any, config: Config | None, options: RunOptions, *, is_invoke: bool
    ) -> Driver:
        import asyncio

        if self.runtime and not find_caller(self, config):
            await asyncio.to_thread(self.runtime.connect)
        for pause in _pauses(options.get("wait_if_busy", 0)):
            with suppress(ThreadBusyError):
                return self._try_open(input, config, options, is_invoke=is_invoke)
            await asyncio.sleep(pause)
        return self._try_open(input, config, options, is_invoke=is_invoke)

    def _try_open(self, input: Any, config: Config | None, options: RunOptions, *, is_invoke: bool) -> Driver:
        for name in options.keys() - RunOptions.__annotations__.keys():
            is_setting = name in ("thread_id", "checkpoint_id", "recursion_limit", "max_concurrency")
            advice = (
                f"It goes in the config: {{{name!r}: ...}}."
                if is_setting
                else suggest(name, RunOptions.__annotations__)
            )
            raise TypeError(f"A run has no option {name!r}. {advice}")
        stream = self._stream_for(options, is_invoke=is_invoke)
        place = place_of(self, input, config, options.get("context"))
        durability = options.get("durability")
        breakpoints = options.get("interrupt_before"), options.get("interrupt_after")
        observers = options.get("observers", ())
        if self.runtime and place.caller is None:
            from agentcore._workers.remote import RemoteDriver

            remote = RemoteDriver(self, place, self.runtime, durability, stream, breakpoints, observers)
            return remote.open(input)
        journal = choose_journal(self, place, input, durability, is_streamed=stream is not None)
        run = Run(self, place, journal, stream, breakpoints, observers)
        run.open(input)
        return LocalDriver(run, stream)

    def _stream_for(self, options: RunOptions, *, is_invoke: bool) -> Stream | None:
        modes: Any = options.get("stream_mode")
        printed = options.get("print_mode") or (
            ("updates", "values") if options.get("debug") or self.debug else ()
        )
        if is_invoke and modes in (None, "values"):
            if not printed:
                return None
            modes = ()
        elif modes is None:
            modes = "events" if "include_subgraphs" in options else self.stream_mode
        return Stream(
            modes,
            subgraphs=options.get("subgraphs", False) or options.get("include_subgraphs", False),
            names_namespace=options.get("subgraphs", False),
            version=options.get("version", "v1"),
            output_keys=options.get("output_keys"),
            printed=printed,
        )


def _pauses(seconds: float) -> Iterator[float]:
    """Between tries at a lock, which may be another process's."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while time.monotonic() < deadline:
        yield (pause := min(1.5 * pause, 0.05))


def _result(run: Run, options: RunOptions) -> Any:
    value = None if run.interrupts and run.graph._is_function else run.output()
    if options:
        blueprint = run.graph._blueprint
        if keys := options.get("output_keys"):
            value = picked(run.machine.read(blueprint.state_view, False), keys)
        if options.get("version") == "v2":
            from agentcore._types.snapshots import GraphOutput

            build = blueprint.views[blueprint.output_view].build
            return GraphOutput(
                build(**value) if build and value is not None and not keys else value, run.interrupts
            )
    if run.interrupts:
        return {**(value if isinstance(value, dict) else {}), INTERRUPT: list(run.interrupts)}
    return value


def _pair_up(
    inputs: Sequence[Any], config: Config | Sequence[Config] | None
) -> list[tuple[Any, Config | None]]:
    inputs = list(inputs)
    if not isinstance(config, Sequence):
        return [(input, config) for input in inputs]
    if len(config) != len(inputs):
        raise ValueError(
            f"There are {len(inputs)} inputs and {len(config)} configs. Give one config, or one each."
        )
    return list(zip(inputs, config, strict=True))


def _batch_width(calls: list[tuple[Any, Config | None]]) -> int | None:
    return merge({}, calls[0][1]).get("max_concurrency") if calls else None
