"""Code that an application puts around an agent's steps, model calls and tool calls."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentcore._agent.conversation.extras import DIGEST, sent_digest, with_extra
from agentcore._agent.modes import AWAITING, BLOCKING, Mode
from agentcore._concurrency.event_loops import run_unsuspended, wait_for
from agentcore._concurrency.os_threads import in_thread
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest
from agentcore.graph._calls import is_async

if TYPE_CHECKING:
    from agentcore.store.base import BaseStore

Hook = Callable[..., Any]
Innermost = Callable[[Mode, Any], Coroutine[Any, Any, Message]]


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnInfo:
    """What middleware and a toolset's instructions are told of the turn that they are in."""

    context: Any
    """What the application passed as `context=`."""
    thread: str | None
    user: str | None = None
    """Whose thread it is, if it has a user."""
    store: BaseStore | None = None
    """The agent's store. After a handoff, middleware still gets the first agent's."""
    outer_call: ToolCall | None = None
    """In `around_tool`, the model's call whose tool has made this one, if the model has not."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelStep:
    """One reply that a model is to give. With structured output, it may take several calls."""

    number: int
    """Within the turn, from 1."""
    model: Model
    request: ModelRequest


class Middleware:
    """The base class of code that runs around an agent's turns, steps, model calls and tool calls.

    Override any of the hooks, with `def` or `async def`. Either kind serves every way to call an agent.
    An `around_` hook calls `proceed` with what it was given or a changed copy, and returns the Message that
    comes back, or another. In an `async def`, await `proceed`. The first middleware in a list is outermost.

    Example:
        class Limit(Middleware):
            def around_tool(self, call, proceed, turn):
                if call.args.get("amount", 0) > 100:
                    raise ToolError("That is over the limit.")
                return proceed(call)
    """

    holds_text: bool = False
    """Whether a step's text stays out of streams until all hooks have returned."""

    def __init_subclass__(cls) -> None:
        """Refuse a misspelt hook, which would never be called."""
        for name in vars(cls):
            if name.startswith(("before_", "around_", "after_", "wrap_")) and not hasattr(Middleware, name):
                raise TypeError(
                    f"{cls.__name__}.{name} is no hook. "
                    "The hooks are before_turn, around_step, around_model and around_tool."
                )

    def before_turn(self, message: Message, turn: TurnInfo) -> Any:
        """Check the user's message before anything is stored or spent. Return another, or raise."""

    def around_step(self, step: ModelStep, proceed: Callable[[ModelStep], Any], turn: TurnInfo) -> Any:
        """Wrap one reply of the model, with its repairs."""
        return proceed(step)

    def around_model(
        self, request: ModelRequest, proceed: Callable[[ModelRequest], Any], turn: TurnInfo
    ) -> Any:
        """Wrap each call of a model, also to repair or summarize. A tool that it takes out cannot run."""
        return proceed(request)

    def around_tool(self, call: ToolCall, proceed: Callable[[ToolCall], Any], turn: TurnInfo) -> Any:
        """Wrap a whole tool call. Changed arguments are parsed and approved like the model's own."""
        return proceed(call)


class Hooks:
    """The hooks that a list of middleware overrides."""

    def __init__(self, middleware: Sequence[Middleware]) -> None:
        for each in middleware:
            if not isinstance(each, Middleware):
                raise TypeError(
                    f"Middleware is an instance of a subclass of agentcore.Middleware, not {each!r}."
                )

        def overriding(name: str) -> tuple[Hook, ...]:
            base = getattr(Middleware, name)
            return tuple(getattr(each, name) for each in middleware if getattr(type(each), name) is not base)

        self.holds_text = any(each.holds_text for each in middleware)
        self.before_turn = overriding("before_turn")
        self.around_step = overriding("around_step")
        self.around_model = overriding("around_model")
        self.around_tool = overriding("around_tool")

    async def check_input(self, mode: Mode, message: Message, turn: TurnInfo) -> Message:
        """Put a user's message through the `before_turn` hooks.

        A changed message keeps its id and the digest of what was sent, so that a retry is still recognised.
        """
        for hook in self.before_turn:
            changed = await mode.call(hook, message, turn)
            if changed not in (None, message):
                extra = {**message.extra, DIGEST: sent_digest(message)}
                message = with_extra(_as_result(hook, changed), extra).with_id(message.id)
        return message


async def run_hooks(
    mode: Mode, hooks: Sequence[Hook], value: Any, turn: TurnInfo, innermost: Innermost
) -> Message:
    """Pass `value` through the hooks to `innermost`, whichever mode the caller and each hook are in."""
    if not hooks:
        return await innermost(mode, value)
    hook = hooks[0]

    def rest(mode: Mode, value: Any) -> Coroutine[Any, Any, Message]:
        return run_hooks(mode, hooks[1:], value, turn, innermost)

    if is_async(hook):
        result = await mode.call(hook, value, lambda value: rest(AWAITING, value), turn)
    elif mode.is_async:
        result = await _call_blocking_hook(hook, value, turn, rest)
    else:
        result = hook(value, lambda value: run_unsuspended(rest(BLOCKING, value)), turn)
    return _as_result(hook, result)


async def _call_blocking_hook(hook: Hook, value: Any, turn: TurnInfo, rest: Innermost) -> Any:
    """Call a blocking hook from asyncio, on an OS thread.

    What it wraps runs back on this event loop, to which tools and clients may be tied.
    """
    import asyncio

    loop = asyncio.get_running_loop()
    is_over = False

    def proceed(value: Any) -> Message:
        return wait_for(rest(AWAITING, value), lambda: is_over, loop)

    try:
        return await in_thread(hook, value, proceed, turn)
    finally:
        is_over = True


def _as_result(hook: Hook, result: object) -> Message:
    if not isinstance(result, Message):
        raise TypeError(f"{hook.__qualname__} must return a Message, not {type(result).__name__}.")
    return result
