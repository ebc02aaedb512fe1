"""What a caller needs of whoever waits for its run, in this process or on workers."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator
from typing import TYPE_CHECKING, Any, Protocol

from agentcore._runtime.drivers import blocking

if TYPE_CHECKING:
    from agentcore._runtime.run import Run
    from agentcore._runtime.streams.stream import Stream


class OpenDriver(Protocol):
    """Owns an open run, and takes it to its end. Call one of its four methods, once."""

    run: Run
    stream: Stream | None

    def complete(self) -> None:
        """Block until the run has ended. Raises what its caller must see."""

    async def acomplete(self) -> None:
        """`complete` for asyncio."""

    def follow(self) -> Iterator[Any]:
        """`complete`, yielding the chunks of its stream as they come."""

    def afollow(self) -> AsyncGenerator[Any, None]:
        """`follow` for asyncio."""


class Driver(OpenDriver, Protocol):
    """A driver whose run has yet to be opened."""

    def open(self, input: Any) -> Driver:
        """Open the run, and return the driver that is to wait for it. If this raises, the run is over."""

    async def aopen(self, input: Any) -> Driver:
        """`open` for asyncio."""


class LocalDriver:
    """Runs the tasks in this process. asyncio is imported only by the calls that need it."""

    def __init__(self, run: Run, stream: Stream | None) -> None:
        self.run = run
        self.stream = stream

    def open(self, input: Any) -> Driver:
        self.run.open(input)
        return self

    async def aopen(self, input: Any) -> Driver:
        from agentcore._runtime.drivers import storing

        await storing.open_run(self.run, input)
        return self

    def complete(self) -> None:
        blocking.complete(self.run)

    async def acomplete(self) -> None:
        from agentcore._runtime.drivers import asynchronous

        await asynchronous.complete(self.run)

    def follow(self) -> Iterator[Any]:
        assert self.stream is not None
        return blocking.follow(self.run, self.stream)

    def afollow(self) -> AsyncGenerator[Any, None]:
        from agentcore._runtime.drivers import asynchronous

        assert self.stream is not None
        return asynchronous.follow(self.run, self.stream)
