"""The parameters of a tool that the model neither sees nor sets."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from agentcore._contract.errors import MissingSettingError, ToolError

if TYPE_CHECKING:
    from agentcore._contract.tools import Tool

ContextT = TypeVar("ContextT")


class Injected:
    """Marks a parameter that the model neither sees nor sets: whoever runs the tool fills it.

    Annotate the parameter with a subclass, or with `Annotated[T, marker]`, where the marker is this class,
    a subclass, or an instance of one.
    """

    __slots__ = ()


class WholeContext(Injected):
    """The base of the markers through which a tool can read all of the request's context."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class FromContext(Injected):
    """Marks a tool's parameter that is filled from this key, or attribute, of the request's context.

    Annotate the parameter as in `Annotated[int, FromContext("customer_id")]`.
    """

    key: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolProgress:
    """A running tool's report of how far it has come, as `ToolContext.progress` sends it."""

    call_id: str
    """The id of the call that is running."""
    name: str
    """The tool's name."""
    message: str
    """What the tool is doing, in words for the user."""
    fraction: float | None = None
    """From 0 to 1, if the tool knows."""


class ToolContext(WholeContext, Generic[ContextT]):
    """What a running tool knows of its call: the request's context, its ids, and whether it is cancelled.

    A tool gets one through a parameter of this type. To call a tool yourself, pass one to `Tool.run`.

    Example:
        @tool
        def refund(order_id: int, call: ToolContext) -> str:
            return payments.refund(order_id, idempotency_key=call.idempotency_key)
    """

    context: ContextT
    """What the application passed as `context=`."""
    call_id: str
    """The id that the model gave this call."""
    thread: str | None
    """The id of the conversation, if the run has one."""
    user: str | None
    """Whose thread it is, if it has a user."""
    store: Any
    """The `BaseStore` of the agent or the graph, or None."""
    deferred_tools: Sequence[Tool] = ()
    """The agent's tools that its model may call, but whose definitions it is not sent."""
    _is_awaited = False
    """Whether the call runs under asyncio, for a tool that has code for either way."""
    _kept_as: str | None = None
    _call_tools: Callable[[Sequence[tuple[str, Mapping[str, Any]]]], Awaitable[list[Any]]] | None = None

    def __init__(
        self,
        context: Any = None,
        *,
        call_id: str = "",
        thread: str | None = None,
        user: str | None = None,
        store: Any = None,
        idempotency_key: str | None = None,
        on_progress: Callable[[str, float | None], object] | None = None,
    ) -> None:
        """Make a context for a call outside a run, as in a test.

        Args:
            context: What an application would pass as `context=`.
            call_id: The id of the call.
            thread: The id of the conversation.
            user: Whose conversation it is.
            store: What an agent would have as `store=`.
            idempotency_key: The key that the tool reads. By default it is a random one.
            on_progress: Gets the message and the fraction of each call to `progress`.
        """
        self.context = context
        self.call_id = call_id
        self.thread = thread
        self.user = user
        self.store = store
        self._idempotency_key = idempotency_key
        self._on_progress = on_progress
        self._is_abandoned = False

    @property
    def idempotency_key(self) -> str:
        """A key to pass on to a service. It is the same each time that this call is tried."""
        if not self._idempotency_key:
            self._idempotency_key = os.urandom(16).hex()
        return self._idempotency_key

    @property
    def turn_id(self) -> str | None:
        """The id of the user's message that began the turn, if there is one. An inner agent's is the same."""
        return None

    @property
    def is_cancelled(self) -> bool:
        """Whether the call was stopped or has timed out. A blocking tool that takes long should ask."""
        return self._is_abandoned

    def _abandon(self) -> None:
        """Note that nobody waits for the call any more."""
        self._is_abandoned = True

    def progress(self, message: str = "", fraction: float | None = None) -> None:
        """Tell whoever streams the run how far the tool has come. The model does not see it."""
        if self._on_progress:
            self._on_progress(message, fraction)

    def delegate(self, key: str) -> None:
        """Say that another system carries this call out, at most once, and knows it by `key`.

        Call it before that system hears of the call. If the call is then cut off, people are shown this key,
        and if it is given up while it waits, its tool's `withdraw` gets it. It blocks until it is stored.
        """

    def keep_result(self, key: str) -> None:
        """Have a context window keep this call and its result, until a later result takes the same key.

        Use it for what the model must go on seeing, such as a plan. A call that fails keeps nothing.

        Kept results take at most the window's `low` tokens, newest first. They are dropped too if nothing
        else can make a request fit.
        """
        self._kept_as = key

    def whole_result(self, id: str) -> str | None:
        """Return all of a result that was cut, by the id in its note. None if this thread has no such result.

        An agent keeps such results only if one of its tools has `reads_results`. This call blocks.
        """
        return None

    async def call_tools(self, calls: Sequence[tuple[str, Mapping[str, Any]]]) -> list[Any]:
        """Call some of this tool's `callees` in parallel, each as if the model had called it.

        If one needs approval, the turn pauses. This tool then runs again from its top, and must make the same
        calls in the same order. Those that had ended get their recorded results.

        Up to 16 calls run at once, and a `sequential` one runs alone. A tool with callees takes no `timeout`
        or `once_per`, and its callees cannot have callees.

        Args:
            calls: For each call, the tool's name and its arguments as JSON data.

        Returns:
            Each call's result as JSON data, or a `ToolError` if it failed or was rejected.

        Raises:
            ToolError: This tool has no callees, or no ChatAgent has called it.
        """
        if self._call_tools is None:
            raise ToolError("A tool can call others only if it has callees, and a ChatAgent runs it.")
        return await self._call_tools(calls)

    def resolve(self, value: Any) -> Any:
        """Return the value that a `FromContext` stands for. Any other value is returned as it is.

        Raises:
            MissingSettingError: The context lacks that key, or has None there.
        """
        if not isinstance(value, FromContext):
            return value
        context = self.context
        key = value.key
        found = context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)
        if found is None:
            raise MissingSettingError(
                f"A tool needs {key!r} from the request's context. Pass context={{{key!r}: ...}}."
            )
        return found


def is_from_context(marker: object) -> bool:
    """Whether a ToolContext can fill the parameter that has this marker."""
    return isinstance(marker, FromContext) or marker is ToolContext
