"""A stream: the chunks that a run and its subgraphs have made, on their way to the consumer."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agentcore._kernel import Task
from agentcore._runtime.tasks.scope import attempt_scope_of, show_progress
from agentcore._types.suggestions import suggest

MODES = ("values", "updates", "custom", "messages", "tools", "tasks", "checkpoints", "debug", "events")
STEPS = "__steps__"
"""The mode in which a Runner hears of each checkpoint of the root, and of each reply that a model begins."""

GRACE_SECONDS = 0.5
"""How long a stopped run waits for its running tasks."""
LINGER_SECONDS = 0.25
"""How long a pause is held back for its run to end, so that the consumer can resume the thread at once."""


class Stream:
    """The outbox of one call of `stream`, and the form that its options give to each chunk."""

    def __init__(
        self,
        modes: str | Sequence[str],
        *,
        subgraphs: bool = False,
        names_namespace: bool = False,
        version: str = "v1",
        output_keys: str | Sequence[str] | None = None,
        printed: str | Sequence[str] = (),
    ) -> None:
        self._names_mode = not isinstance(modes, str)
        self._names_namespace = names_namespace
        self._yielded = _as_set(modes)
        self._printed = _as_set(printed)
        self.modes = self._yielded | self._printed
        self.is_wanted = bool(self._yielded)
        """False if it only prints."""
        if unknown := self.modes.difference(MODES, [STEPS]):
            mode = unknown.pop()
            raise ValueError(f"{mode!r} is not a stream mode. {suggest(mode, MODES)}")
        if version not in ("v1", "v2"):
            raise ValueError(f"version is 'v1' or 'v2', not {version!r}.")
        self.subgraphs = subgraphs
        self.is_v2 = version == "v2"
        self.output_keys = output_keys
        self.outbox: deque[Any] = deque()
        self.wake: Callable[[], None] = lambda: None
        """Tells the driver that a chunk has come while tasks run. Any OS thread may call it."""
        self.shortcut: Callable[[str, Any], bool] | None = None
        """Is offered the mode and each chunk of a node while no other waits. Returns whether it took it."""
        self._first_origin: str | None = None
        self.seen_messages: set[object] = set()
        self._events_made = 0
        self.has_pause = False
        """A question has come, and the driver has yet to linger for it."""
        self.is_suspended = False
        """It has yielded a chunk, and is waiting for the consumer."""
        self._token_handler: Any = None

    def attach(self, origin: str) -> bool:
        """Take on the run of that origin. Returns whether it is the first, which the consumer started."""
        self._first_origin = self._first_origin or origin
        return self._first_origin == origin

    def is_live(self) -> bool:
        """Whether chunks can arrive while a node runs."""
        may_call_tasks = "agentcore.func" in sys.modules
        return self.subgraphs or may_call_tasks or not self.modes.isdisjoint(("custom", "messages", "tools"))

    def put(self, namespace: tuple[str, ...], mode: str, chunk: Any, **extra: Any) -> None:
        """Print a chunk or add it to the outbox, in the form that the consumer asked for."""
        if mode in self._printed:
            print(f"[{mode}]", *namespace, repr(chunk))
            if mode not in self._yielded:
                return
        if self.is_v2:
            chunk = {"type": mode, "ns": namespace, "data": chunk, **extra}
        elif self._names_namespace:
            chunk = (namespace, mode, chunk) if self._names_mode else (namespace, chunk)
        elif self._names_mode:
            chunk = (mode, chunk)
        self.outbox.append(chunk)

    def keywords(self) -> dict[str, Any]:
        """The keywords of a Stream that is given the same chunks, for `put_relayed`."""
        version = "v2" if self.is_v2 else "v1"
        return {
            "modes": list(self.modes),
            "subgraphs": self.subgraphs,
            "version": version,
            "output_keys": self.output_keys,
        }

    def put_relayed(self, namespace: tuple[str, ...], mode: str, chunk: Any, extra: dict[str, Any]) -> None:
        """`put` for a chunk that a worker has made."""
        if mode == "events":  # Each worker counts only its own.
            chunk["sequence"] = self.count_event()
        self.put(namespace, mode, chunk, **extra)

    def count_event(self) -> int:
        """The sequence number for a new event."""
        self._events_made += 1
        return self._events_made

    def wake_with(self, wake: Callable[[], None]) -> None:
        """The driver says how to wake it."""
        self.wake = wake

    def expect_pause(self) -> None:
        self.has_pause = True

    def clear_pause(self) -> None:
        self.has_pause = False

    def deliver(self, limit: int | None = None) -> Iterator[Any]:
        """Yield the chunks that have come, up to a pause or to `limit`, while the run goes on."""
        outbox = self.outbox
        left = sys.maxsize if limit is None else limit
        while left and outbox and not self.has_pause:
            left -= 1
            self.is_suspended = True
            try:
                yield outbox[0]  # It stays in, which holds the machine back from its next step.
            finally:
                outbox.popleft()
                self.is_suspended = False

    def drain(self) -> Iterator[Any]:
        """Yield all the chunks that are left."""
        while self.outbox:
            yield self.outbox.popleft()

    def token_handler(self) -> Any:
        """The callback handler that makes langchain-core's models stream their tokens here."""
        if self._token_handler is None:
            from agentcore._runtime.streams.langchain_tokens import TokenHandler

            self._token_handler = TokenHandler(self)
        return self._token_handler


def _as_set(modes: str | Sequence[str]) -> set[str]:
    return {modes} if isinstance(modes, str) else set(modes)


def emit(task: Task, mode: str, chunk: Any) -> None:
    """Send a chunk from inside a node to each stream that wants its mode."""
    run = task.run
    if run.is_open and not attempt_scope_of(task).is_abandoned:
        show_progress(task)
        for reporter in run.reporters:
            stream = reporter.stream
            if mode not in stream.modes:
                continue
            if stream.outbox or stream.shortcut is None or not stream.shortcut(mode, chunk):
                stream.put(reporter.namespace, mode, chunk)
                stream.wake()
