"""`with` and `async with`, for agents, checkpointers and stores."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcore._concurrency.os_threads import in_thread

if TYPE_CHECKING:
    from typing_extensions import Self


class Closing:
    """A base class whose instances close themselves at the end of a `with` or an `async with` block."""

    def close(self) -> None:
        """Release the connections and OS threads that it has opened, if any."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await in_thread(self.close)
