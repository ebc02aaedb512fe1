"""Tools, which a model may call."""

from __future__ import annotations

import inspect
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeAlias, TypedDict, TypeVar, overload

from agentcore._concurrency.event_loops import wait_for
from agentcore._concurrency.os_threads import in_lane
from agentcore._contract.errors import OutcomeUnknownError, ToolArgumentsError, ToolDefinitionError, ToolError
from agentcore._contract.frozen import EMPTY_DICT, freeze, thaw
from agentcore._contract.injection import FromContext, Injected, ToolContext, is_from_context
from agentcore._contract.lazy_results import collect, finish, is_lazy
from agentcore._contract.messages import ToolCall
from agentcore._contract.portable_names import LONGEST_NAME, is_portable, with_digest

if TYPE_CHECKING:
    from datetime import timedelta

    import typing_extensions
    from typing_extensions import Unpack

    from agentcore._contract.argument_check import ArgumentCheck

    # The default makes a bare `Tool` mean any tool. Only checkers need it, which saves an import.
    # With a ParamSpec or a bound, mypy would take a list of unlike tools for a list of objects.
    FunctionT = typing_extensions.TypeVar("FunctionT", covariant=True, default=Any)
else:
    FunctionT = TypeVar("FunctionT", covariant=True)

P = ParamSpec("P")
R = TypeVar("R")
CallableT = TypeVar("CallableT", bound=Callable[..., Any])

ApprovalRule: TypeAlias = Callable[[Mapping[str, Any]], bool]
"""A function of a call's parsed arguments that says whether the call waits for a person."""
ActionKey: TypeAlias = str | Sequence[str] | Callable[[Mapping[str, Any]], object]
"""What `once_per` takes."""


@dataclass(frozen=True, eq=False)
class Tool(Generic[FunctionT]):
    """A function that a model may call. Calling the tool calls the function.

    `tool` makes one from a typed function. Make one directly from JSON Schema; the function then gets the
    arguments as keywords. `dataclasses.replace` gives a variant.

    Example:
        schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        weather = Tool(lambda city: f"Rain in {city}", name="weather", parameters=schema)
        assert weather.run(weather.parse({"city": "Oslo"})) == "Rain in Oslo"

    Raises:
        ToolDefinitionError: The name is one that providers refuse, a limit is not above 0, a rule is async,
            `once_per` names no parameter, or a tool with `callees` is not safe to repeat.
    """

    function: FunctionT = field(repr=False)
    """What a call runs."""
    _: KW_ONLY
    name: str
    """What the model calls it: up to 64 ASCII letters, digits, "_" and "-"."""
    description: str = ""
    """What the model is told of it."""
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})
    """The JSON Schema of the arguments."""
    needs_approval: bool | ApprovalRule = False
    """Whether a call waits for a person: always, never, or as a function of the parsed arguments says."""
    preview: Callable[[Mapping[str, Any]], str] | None = field(default=None, repr=False)
    """A function of the parsed arguments that says what a call would do, for the person who must approve it.
    If it raises ToolError, the call fails and nobody is asked."""
    approval_expires: float | timedelta | None = None
    """For how many seconds a call can be approved, from when that is first asked. By default, for ever."""
    binds: Sequence[str] | None = None
    """The keys of the context whose values an approval holds for. By default, all the plain values that the
    tool takes from it. Credentials, whose names end in `token`, `secret`, `password`, `api_key` and the like,
    count only if no other value names the user. A tool with a `ToolContext` takes the whole context. Of an
    object that is no dict, dataclass or pydantic model, only attributes such as `id` and `name` count."""
    once_per: ActionKey | None = None
    """What makes two calls the same action: a parameter's name, several names, or a function of the parsed
    arguments. A repeat on a thread does not run and needs no approval, and gets the first result. That holds
    after the thread was compressed, forked or pruned, but only for calls that were made with this option.
    A call whose key is None always runs. If a thread serves several accounts, put the account in the key."""
    withdraw: Callable[[str], bool] | None = field(default=None, repr=False)
    """Takes back a call that waits when its turn is given up, as for a new message. It gets the key that the
    call gave to `ToolContext.delegate`, and returns whether the call is sure never to happen."""
    safe_to_repeat: bool = False
    """Whether a call that was cut off may simply run again."""
    sequential: bool = False
    """Whether a call never runs beside another call of the same reply. The later calls wait for it, and run
    even if it fails or is rejected, but not if it is set aside or its outcome is unknown."""
    deferred: bool = False
    """Whether a model is not sent its definition. It must learn that elsewhere, as from a search."""
    timeout: float | None = None
    """The most seconds for a call. Past it, a call that is safe to repeat has failed, and any other has an
    unknown outcome."""
    max_output: int | None = None
    """The most characters of a result that an agent shows its model."""
    reads_results: bool = False
    """Whether it reads results that were cut, with `ToolContext.whole_result`. Its agent then keeps them."""
    callees: Sequence[Tool] = field(default=(), repr=False)
    """The tools that it may call through `ToolContext.call_tools`. The model cannot call them itself."""
    validate: Callable[[dict[str, Any]], dict[str, Any]] | None = field(default=None, repr=False)
    """Turns a call's arguments into keywords, or raises ValueError. By default they are repaired, and
    checked against `parameters`."""
    aliases: Mapping[str, str] = field(default_factory=lambda: EMPTY_DICT, repr=False)
    """For each name in `parameters` that `validate` renames, the keyword that the function gets."""
    injected: Mapping[str, Any] = field(default_factory=lambda: EMPTY_DICT, repr=False)
    """The `Injected` marker of each hidden parameter, by name."""
    is_async: bool = field(init=False, repr=False)
    """Whether the function is async."""
    _copies: dict[object, Tool | None] = field(default_factory=dict, init=False, repr=False)
    """What each model is shown of it, which shown_tools.py works out."""

    def __post_init__(self) -> None:
        """Check the fields, and make the tool look like its function to `inspect`."""
        if not is_portable(self.name):
            raise ToolDefinitionError(
                f"{self.name!r} cannot name a tool. Give it a name= of up to {LONGEST_NAME} ASCII letters, "
                "digits, '_' and '-'."
            )
        if any(limit is not None and not limit > 0 for limit in (self.timeout, self.max_output)):
            raise ToolDefinitionError(f"The timeout and max_output of {self.name} must be above 0, or None.")
        if inspect.iscoroutinefunction(self.needs_approval):
            raise ToolDefinitionError(
                f"The approval rule of {self.name} must be a plain function, not async."
            )
        if inspect.iscoroutinefunction(self.preview):
            raise ToolDefinitionError(f"The preview of {self.name} must be a plain function, not async.")
        if self.approval_expires is not None and not 0 < (self._approval_seconds or 0) < math.inf:
            raise ToolDefinitionError(
                f"The approval_expires of {self.name} takes seconds or a timedelta above 0, or None."
            )
        if isinstance(self.binds, str):
            raise ToolDefinitionError(f"binds= takes a list of the context's keys, such as [{self.binds!r}].")
        if self.once_per is not None:
            self._check_once_per()
        if self.callees:
            self._check_callees()
        calls = (self.function, getattr(type(self.function), "__call__", None))  # noqa: B004
        is_async = any(
            inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in calls
        )
        object.__setattr__(self, "is_async", is_async)
        object.__setattr__(self, "parameters", freeze(self.parameters))
        object.__setattr__(self, "__name__", self.name)
        object.__setattr__(self, "__doc__", self.description)
        object.__setattr__(self, "__wrapped__", self.function)

    @property
    def _approval_seconds(self) -> float | None:
        """`approval_expires` in seconds, or None if it is no length of time."""
        given = self.approval_expires
        if isinstance(given, (int, float)):
            return given
        return given.total_seconds() if given and hasattr(given, "total_seconds") else None

    def _check_once_per(self) -> None:
        """Check that `once_per` is a plain function or names parameters. Names become a tuple of keywords."""
        if inspect.iscoroutinefunction(self.once_per):
            raise ToolDefinitionError(f"The once_per of {self.name} must be a plain function, not async.")
        if callable(self.once_per):
            return
        names = (self.once_per,) if isinstance(self.once_per, str) else self.once_per
        if not isinstance(names, (list, tuple)):
            raise ToolDefinitionError(
                'once_per= takes a parameter such as "order_id", a list, or a function.'
            )
        from_context = [name for name, marker in self.injected.items() if isinstance(marker, FromContext)]
        shown = self.parameters.get("properties") or ()
        known = [*(self.aliases.get(name, name) for name in shown), *from_context]
        keywords = tuple(name if name in known else self.aliases.get(name, name) for name in names)
        object.__setattr__(self, "once_per", keywords)
        for name in keywords:
            if name not in known:
                raise ToolDefinitionError(
                    f"once_per names {name!r}, which is no parameter of {self.name}. "
                    f"It has {', '.join(known) or 'none'}."
                )

    def _check_callees(self) -> None:
        """Check that the tool can run again from its top, as it must after each pause."""
        object.__setattr__(self, "callees", tuple(self.callees))
        if not all(isinstance(each, Tool) and not each.callees for each in self.callees):
            raise ToolDefinitionError(f"The callees of {self.name} must be tools that call no others.")
        if not self.safe_to_repeat or self.timeout is not None or self.once_per is not None:
            raise ToolDefinitionError(
                f"{self.name} calls other tools, so it must be safe to repeat, with no timeout or once_per. "
                "Give those options to the tools that it calls."
            )

    def callee(self, name: str) -> Tool | None:
        """Return the one of its `callees` that has this name, or None."""
        return next((each for each in self.callees if each.name == name), None)

    @staticmethod
    def mend_name(name: str, *, distinct: bool = False) -> str:
        """Return a valid name for a tool that was named elsewhere. One that is valid stays as it is.

        Odd characters become "_". If it is too long, or must be `distinct` from a name that is mended alike,
        it ends in a digest of the original.
        """
        if is_portable(name):
            return name
        plain = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
        if is_portable(plain) and not distinct:
            return plain
        return with_digest(plain, name)

    def __call__(self: Tool[Callable[P, R]], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def parse(self, call: ToolCall | Mapping[str, Any]) -> dict[str, Any]:
        """Check a call's arguments, and return them as keywords for `run`.

        A typed tool refuses an unknown key at any depth, unless it takes `**kwargs` or a type sets pydantic's
        `extra`. In a union of classes with the same fields the first is always chosen, so give each a
        `Literal` field. A JSON Schema refuses unlisted names only at its root, may be of an older draft, and
        is not checked where it is malformed or nested more than 64 deep.

        Args:
            call: A model's call, or just its arguments. Values for injected parameters are dropped.

        Raises:
            ToolArgumentsError: The arguments do not fit the tool. The message is meant for the model.
        """
        if isinstance(call, ToolCall):
            if call.invalid_args is not None:
                raise ToolArgumentsError(
                    f"The arguments for {self.name} are not a JSON object: {call.invalid_args[:200]!r}"
                )
            call = call.args
        try:
            arguments = thaw(call if isinstance(call, dict) else dict(call))
            for name in self.injected:
                arguments.pop(name, None)
            return self.validate(arguments) if self.validate else self._check(arguments)
        except ValueError as error:
            raise ToolArgumentsError(f"Bad arguments for {self.name}: {error}") from None
        except RecursionError:
            raise ToolArgumentsError(f"Bad arguments for {self.name}: they are nested too deeply.") from None

    def repair(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return a copy of the arguments, still as JSON, without the slips that `parse` forgives.

        Where `parameters` asks for it, `7.0` becomes `7`, and JSON text becomes a list or an object.
        """
        from agentcore._contract.argument_repair import repair_arguments

        repaired: dict[str, Any] = thaw(dict(arguments))
        repair_arguments(self.parameters, repaired)
        return repaired

    def _check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments, repaired, if they then fit `parameters`. Otherwise raise ValueError."""
        if not arguments and self.parameters.keys() <= {"type", "properties"}:
            return arguments  # As for a handoff, which should not have to import jsonschema.
        arguments = self.repair(arguments)
        if problems := self._argument_check.problems(arguments):
            raise ValueError("; ".join(problems))
        return arguments

    @cached_property
    def _argument_check(self) -> ArgumentCheck:
        from agentcore._contract.argument_check import ArgumentCheck  # It imports jsonschema.

        return ArgumentCheck(self.parameters)

    def asks_approval(self, arguments: Mapping[str, Any], context: ToolContext[Any] | None = None) -> bool:
        """Whether the call with these parsed arguments must wait for a person. A rule that fails says yes."""
        if not callable(self.needs_approval):
            return bool(self.needs_approval)
        keywords = self._keywords(arguments, context or ToolContext())
        try:
            return bool(self.needs_approval(dict(keywords)))
        except Exception as error:
            import logging

            logging.getLogger("agentcore").warning(
                "The approval rule of %s raised %s, so the call waits. A rule takes a dict of the arguments.",
                self.name,
                type(error).__name__,
            )
            return True

    def preview_of(self, arguments: Mapping[str, Any], context: ToolContext[Any] | None = None) -> str:
        """Return the `preview` of the call with these parsed arguments, or "" if the tool has none.

        Raises:
            ToolError: The preview refuses the call, or has failed.
        """
        if self.preview is None:
            return ""
        keywords = self._keywords(arguments, context or ToolContext())
        try:
            return str(self.preview(dict(keywords)))
        except ToolError:
            raise
        except Exception as error:
            failure = type(error).__name__  # Its text may hold a key.
            raise ToolError(f"The preview of {self.name} raised {failure}, so it did not run.") from error

    def action_key(self, arguments: Mapping[str, Any], context: ToolContext[Any] | None = None) -> object:
        """Return the `once_per` key of a call's parsed arguments. Equal keys mean the same action."""
        keywords = self._keywords(arguments, context or ToolContext())
        if callable(self.once_per):
            return self.once_per(dict(keywords))
        return [keywords.get(name) for name in self.once_per or ()]

    def run(self, arguments: Mapping[str, Any], context: ToolContext[Any] | None = None) -> Any:
        """Call the function, sync or async, and wait for its result. No approval is asked for here.

        A generator is run to its end, and its result is the list of what it has yielded.

        Args:
            arguments: What `parse` has returned.
            context: Fills the function's `ToolContext` and `FromContext` parameters.

        Raises:
            MissingSettingError: The context lacks a key that the function needs.
            ToolError: The timeout has passed, and the tool is safe to repeat.
            OutcomeUnknownError: The timeout has passed, and the tool is not safe to repeat.
        """
        context = context or ToolContext()
        if self.timeout is not None:
            work = self.arun(arguments, context)
        else:
            function: Any = self.function
            result = function(**self._keywords(arguments, context))
            if not is_lazy(result):
                return result
            if isinstance(result, Iterator):
                return collect(result, context)
            work = finish(result, context, (Tool, self.name))
        # A timeout also cancels the context. The wait must then go on, since the timeout's error is coming.
        return wait_for(work, lambda: context.is_cancelled and not context._is_abandoned)

    async def arun(self, arguments: Mapping[str, Any], context: ToolContext[Any] | None = None) -> Any:
        """`run` for asyncio. A sync function runs on an OS thread."""
        import asyncio

        context = context or ToolContext()
        context._is_awaited = True
        function: Any = self.function
        call = partial(function, **self._keywords(arguments, context))
        try:
            if self.timeout is None:
                return await self._call_function(call, context)
            return await self._within_timeout(call, self.timeout, context)
        except asyncio.CancelledError:
            context._abandon()  # An OS thread cannot be stopped, only told.
            raise

    async def _call_function(self, call: Callable[[], Any], context: ToolContext[Any]) -> Any:
        lane = (Tool, self.name)
        if self.is_async:
            return await finish(call(), context, lane)

        def call_and_collect() -> Any:
            """An iterator stays on the OS thread that made it, as a database's cursor must."""
            result = call()
            return collect(result, context) if isinstance(result, Iterator) else result

        return await finish(await in_lane(lane, call_and_collect), context, lane)

    async def _within_timeout(
        self, call: Callable[[], Any], timeout: float, context: ToolContext[Any]
    ) -> Any:
        """Await the call. Past the timeout, cancel it and raise, without waiting for it to end.

        The wait for an OS thread does not count, or a call that was never made would have an unknown outcome.
        """
        import asyncio

        deadline = math.inf

        def timed_call() -> Any:
            nonlocal deadline
            deadline = time.monotonic() + timeout
            return call()

        running = asyncio.ensure_future(self._call_function(timed_call, context))
        try:
            while (left := deadline - time.monotonic()) > 0:
                await asyncio.wait([running], timeout=min(left, timeout))
                if running.done():
                    return running.result()
        finally:
            running.cancel()
        context._abandon()
        failure = ToolError if self.safe_to_repeat else OutcomeUnknownError
        raise failure(f"{self.name} did not finish within {timeout:g} s.")

    def _keywords(self, arguments: Mapping[str, Any], context: ToolContext[Any]) -> Mapping[str, Any]:
        """Return the arguments together with the injected parameters that the context fills."""
        if not self.injected:
            return arguments
        keywords = dict(arguments)
        for name, marker in self.injected.items():
            if is_from_context(marker):
                keywords[name] = context if marker is ToolContext else context.resolve(marker)
        return keywords


def with_callees(tools: Iterable[Tool]) -> list[Tool]:
    """Return the tools, each followed by those that it may call."""
    return [each for outer in tools for each in (outer, *outer.callees)]


class ToolOptions(TypedDict, total=False):
    """The keywords of `tool`."""

    name: str | None
    description: str | None
    approve: bool | ApprovalRule
    preview: Callable[[Mapping[str, Any]], str] | None
    approval_expires: float | timedelta | None
    binds: Sequence[str] | None
    once_per: ActionKey | None
    withdraw: Callable[[str], bool] | None
    safe_to_repeat: bool
    sequential: bool
    deferred: bool
    timeout: float | None
    max_output: int | None
    reads_results: bool


@overload
def tool(function: CallableT, /, **options: Unpack[ToolOptions]) -> Tool[CallableT]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[CallableT], Tool[CallableT]]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a typed function, whose signature and docstring describe it to the model.

    A parameter's description comes from the docstring, in Google, NumPy, Sphinx or Epydoc style, from
    `Annotated[int, "In cents"]`, or from pydantic's `Field`.

    A generator's result is the list of what it yields, up to 100,000 items or about 64 MB. If it fails, the
    model also reads what it had yielded, and with `once_per` its outcome is unknown.

    Example:
        @tool(approve=True, once_per="order_id")
        def refund(order_id: int) -> str:
            "Refund an order in full."
            return f"Refunded order {order_id}."

    Args:
        function: A function or a generator, sync or async. Without it, the result is a decorator.

    Keyword Args:
        name: What the model calls it. By default it is the function's name.
        description: What the model is told of it. By default it is the docstring.
        approve: Whether each call waits for a person, or a function of the parsed arguments that says so.
        preview: A function of the parsed arguments that tells that person what the call would do.
        approval_expires: For how long a call can be approved, as seconds or a timedelta.
        binds: The keys of the context whose values an approval holds for.
        once_per: What makes two calls the same action, which runs once on a thread: a parameter's name,
            several names, or a function of the parsed arguments.
        withdraw: Takes back a waiting call that the tool has delegated, and returns whether that worked.
        safe_to_repeat: Whether a call that was cut off may simply run again.
        sequential: Whether a call never runs beside another call of the same reply.
        deferred: Whether a model is not sent its definition, and must learn that from a search.
        timeout: The most seconds that a call may take.
        max_output: The most characters of a result that an agent shows its model.
        reads_results: Whether it reads the results that were cut, which its agent then keeps whole.

    Raises:
        ToolDefinitionError: It is not a function, a model cannot write a parameter's type as JSON, or an
            option is unknown or unusable.
    """
    if function is None:
        return partial(tool, **options)
    if isinstance(function, Tool):
        raise ToolDefinitionError(f"{function.name} is a tool already. Use dataclasses.replace to change it.")
    if hasattr(function, "args_schema"):
        raise ToolDefinitionError("It is langchain-core's tool. Use agentcore.langchain.langchain_tool(it).")
    if not callable(function):
        advice = getattr(function, "_tool_advice", "Give a function.")  # From what only looks like a tool.
        raise ToolDefinitionError(f"Cannot make a tool of this {type(function).__name__}. {advice}")
    from agentcore._contract.signatures import read_signature  # It imports pydantic.

    signature = read_signature(function, Injected)
    described = Tool(
        function,
        name=options.get("name") or signature.name,
        description=signature.description,
        parameters=signature.schema,
        validate=signature.validate,
        aliases=signature.aliases,
        injected=signature.injected,
    )
    return with_options(described, options)


def with_options(original: Tool, options: ToolOptions) -> Tool:
    """Return a copy of a tool with these options of `tool`.

    None lifts a `timeout`, a `max_output` or an `approval_expires`, and leaves any other option as it was.
    """
    if unknown := options.keys() - ToolOptions.__annotations__.keys():
        known = ", ".join(ToolOptions.__annotations__)
        raise ToolDefinitionError(f"A tool has no option {min(unknown)!r}. Its options are {known}.")
    changes: dict[str, Any] = {
        "needs_approval" if key == "approve" else key: value
        for key, value in options.items()
        if value is not None or key in ("timeout", "max_output", "approval_expires")
    }
    return replace(original, **changes)
