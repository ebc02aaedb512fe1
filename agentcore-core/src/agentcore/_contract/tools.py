"""Tools, which a model may call, and sets of them."""

from __future__ import annotations

import inspect
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, overload

from .._threads import in_thread, wait_for
from .errors import ToolArgumentsError, ToolDefinitionError
from .frozen import EMPTY_DICT, freeze, thaw
from .messages import ToolCall


class Injected:
    """Marks a parameter that the model neither sees nor sets: whoever runs the tool fills it.

    Annotate the parameter with a subclass, or with `Annotated[T, marker]`, where the marker is this class,
    a subclass, or an instance of one.
    """

    __slots__ = ()


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that a model may call. Calling the tool calls the function.

    `tool` makes one from a typed function. Make one directly from JSON Schema; the function then gets the
    arguments as keywords. `dataclasses.replace` gives a variant.
    """

    function: Callable[..., Any] = field(repr=False)
    _: KW_ONLY
    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})
    """The JSON Schema of the arguments."""
    needs_approval: bool = False
    safe_to_repeat: bool = False
    """Whether a call that was cut off may simply run again."""
    validate: Callable[[dict[str, Any]], dict[str, Any]] | None = field(default=None, repr=False)
    """Turns a call's arguments into keywords, or raises ValueError. By default, only the names and JSON
    types at the top level of `parameters` are checked."""
    injected: Mapping[str, Any] = field(default_factory=lambda: EMPTY_DICT, repr=False)
    """The `Injected` marker of each hidden parameter, by name."""
    is_async: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]+", self.name):
            raise ToolDefinitionError(
                f"{self.name!r} cannot name a tool. Give it a name= of letters, digits, '_' and '-'."
            )
        calls = (self.function, getattr(type(self.function), "__call__", None))  # noqa: B004
        object.__setattr__(self, "is_async", any(map(inspect.iscoroutinefunction, calls)))
        object.__setattr__(self, "parameters", freeze(self.parameters))
        vars(self).update(__name__=self.name, __doc__=self.description, __wrapped__=self.function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def parse(self, call: ToolCall | Mapping[str, Any]) -> dict[str, Any]:
        """Check a call, or its arguments, and return the keywords for `run`, or raise ToolArgumentsError."""
        if isinstance(call, ToolCall):
            if call.invalid_args is not None:
                raise ToolArgumentsError(
                    f"The arguments for {self.name} are not a JSON object: {call.invalid_args[:200]!r}"
                )
            call = call.args
        arguments = thaw(call if isinstance(call, dict) else dict(call))
        for name in self.injected:
            arguments.pop(name, None)
        try:
            return self.validate(arguments) if self.validate else _check_top_level(self.parameters, arguments)
        except ValueError as error:
            raise ToolArgumentsError(f"Bad arguments for {self.name}: {error}") from None

    def run(self, arguments: Mapping[str, Any]) -> Any:
        """Call the function, sync or async, with parsed and injected arguments, and wait for its result."""
        result = self.function(**arguments)
        return wait_for(result) if inspect.iscoroutine(result) else result

    async def arun(self, arguments: Mapping[str, Any]) -> Any:
        """`run` for asyncio. A sync function runs on a thread."""
        result = self.function(**arguments) if self.is_async else await in_thread(self.function, **arguments)
        return await result if inspect.iscoroutine(result) else result


@overload
def tool(
    function: Callable[..., Any],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approve: bool = False,
    safe_to_repeat: bool = False,
) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    approve: bool = False,
    safe_to_repeat: bool = False,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approve: bool = False,
    safe_to_repeat: bool = False,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a typed function, whose signature and docstring describe it to the model.

    With `approve`, each call waits for a person. With `safe_to_repeat`, a cut-off call may run again.
    """
    if function is None:
        return partial(
            tool, name=name, description=description, approve=approve, safe_to_repeat=safe_to_repeat
        )
    if isinstance(function, Tool):
        raise ToolDefinitionError(f"{function.name} is a tool already. Use dataclasses.replace to change it.")
    if not callable(function):
        raise ToolDefinitionError(f"Cannot make a tool of this {type(function).__name__}. Give a function.")
    from .signatures import read_signature  # It imports pydantic.

    signature = read_signature(function, Injected)
    return Tool(
        function,
        name=name or signature.name,
        description=signature.description if description is None else description,
        parameters=signature.schema,
        needs_approval=approve,
        safe_to_repeat=safe_to_repeat,
        validate=signature.validate,
        injected=signature.injected,
    )


class Toolset:
    """Tools that are opened and closed together. It iterates over its tools.

    It is made of tools, plain functions and other toolsets. Several users can share one: `on_open` runs at
    the first `open`, and `on_close` once each `open` has had its `close`.
    """

    def __init__(
        self,
        tools: Iterable[Tool | Toolset | Callable[..., Any]] = (),
        *,
        on_open: Callable[[], object] | None = None,
        on_close: Callable[[], object] | None = None,
    ) -> None:
        self._tools: dict[str, Tool] = {}
        self._nested: list[Toolset] = []
        self._on_open, self._on_close = on_open, on_close
        self._lock, self._users, self._opened = threading.Lock(), 0, ExitStack()
        for item in tools:
            if isinstance(item, Toolset):
                self._nested.append(item)
                for member in item:
                    self._add(member)
            else:
                self._add(item if isinstance(item, Tool) else tool(item))

    def _add(self, new: Tool) -> None:
        if self._tools.setdefault(new.name, new) is not new:
            raise ToolDefinitionError(f"Two tools are named {new.name!r}. Rename one, or leave it out.")

    def get(self, name: str) -> Tool | None:
        """The tool of that name, or None."""
        return self._tools.get(name)

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def __repr__(self) -> str:
        return f"<Toolset: {', '.join(self._tools)}>"

    def open(self) -> None:
        """Acquire what the tools need. If a part fails to open, the others are closed again."""
        with self._lock:
            if not self._users:
                with ExitStack() as opened:
                    for toolset in self._nested:
                        opened.enter_context(toolset)
                    if self._on_open:
                        self._on_open()
                    if self._on_close:
                        opened.callback(self._on_close)
                    self._opened = opened.pop_all()
            self._users += 1

    def close(self) -> None:
        """Undo one `open`."""
        with self._lock:
            self._users = max(self._users - 1, 0)
            if not self._users:
                self._opened.close()

    def __enter__(self) -> Toolset:
        self.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_JSON_TYPES = {
    str: {"string"},
    int: {"integer", "number"},
    float: {"number"},
    bool: {"boolean"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}


def _check_top_level(schema: Mapping[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    properties = schema.get("properties", EMPTY_DICT)
    is_open = schema.get("additionalProperties", "properties" not in schema) is not False
    problems = [f"{name}: missing" for name in schema.get("required", ()) if name not in arguments]
    for name, value in arguments.items():
        if name not in properties:
            if not is_open:
                problems.append(f"{name}: no such parameter")
        elif isinstance(properties[name], dict) and (wanted := properties[name].get("type")):
            allowed = [wanted] if isinstance(wanted, str) else wanted
            if _JSON_TYPES.get(type(value), set()).isdisjoint(allowed):
                problems.append(f"{name}: should be {' or '.join(allowed)}")
    if problems:
        raise ValueError("; ".join(problems))
    return arguments
