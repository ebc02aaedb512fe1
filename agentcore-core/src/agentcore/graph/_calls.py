"""Reads a node's or a router's signature, once, into how the kernel calls it."""

from __future__ import annotations

import inspect
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, Literal, NoReturn, get_args, get_origin

from agentcore._kernel import Task
from agentcore._runtime.blueprint import Callee
from agentcore._runtime.executable import Executable
from agentcore._types.controls import Command
from agentcore.errors import NodeError

Provider = Callable[[Task], Any] | None

# By parameter name, the annotations that ask for it.
_ANNOTATIONS: Mapping[str, str] = {
    "config": "RunnableConfig",
    "runtime": "Runtime|RuntimeContext",
    "writer": "StreamWriter",
    "store": r"\w*Store",
    "previous": "Any",
    "error": "NodeError",
}
NODE_PARAMETERS = ("config", "runtime", "writer", "store")
"""What a node may ask for. Parameters with other names and no default are filled in this order."""


def name_of(action: Any) -> str:
    if hasattr(action, "get_name"):
        return str(action.get_name())
    name = getattr(action, "__name__", None) or getattr(action, "name", None)
    return (
        name
        if isinstance(name, str)
        else name_of(action.func)
        if isinstance(action, partial)
        else type(action).__name__
    )


def is_async(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def read_call(
    action: Any, name: str, offered: tuple[str, ...] = NODE_PARAMETERS, *, is_router: bool = False
) -> Callee:
    """A graph, or anything else with `invoke(input, config)`, is called that way."""
    if isinstance(action, Callee):
        return action
    if isinstance(action, Executable):
        return Callee(action.invoke, action.ainvoke)  # type: ignore[attr-defined]
    from agentcore._concurrency.bridges import in_thread, off_loop

    if hasattr(action, "invoke") and not isinstance(action, type):
        return Callee(
            action.invoke, getattr(action, "ainvoke", None) or partial(in_thread, action.invoke), (None,)
        )
    if not callable(action):
        advice = " Compile it first." if hasattr(action, "compile") else ""
        advice = advice or (" Pass its .graph." if hasattr(action, "graph") else "")
        raise TypeError(
            f"{name!r} must be a function or a compiled graph, not {type(action).__name__}.{advice}"
        )
    providers, keywords = _read_parameters(action, name, offered)
    if is_async(action):
        return Callee(partial(_refuse_sync, name), action, providers, keywords)
    # A router only decides, so it runs on the event loop. A node may block.
    return Callee(action, None if is_router else off_loop(action), providers, keywords)


def _refuse_sync(name: str, *arguments: object, **keywords: object) -> NoReturn:
    raise TypeError(f"{name!r} is async. Run the graph with ainvoke or astream.")


def _read_parameters(
    function: Callable[..., Any], name: str, offered: tuple[str, ...]
) -> tuple[tuple[Provider, ...], tuple[str, ...] | None]:
    try:
        parameters = list(inspect.signature(function).parameters.values())[1:]
    except ValueError:  # A builtin without a signature.
        return (), None
    unclaimed = [
        kind for kind in offered[: offered.index("runtime") + 1] if kind not in (p.name for p in parameters)
    ]
    providers, keywords, is_positional = [], [], True
    for parameter in parameters:
        kind = (
            None
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            else _kind_of(parameter, name, offered, unclaimed)
        )
        is_positional &= kind is not None and parameter.kind is not parameter.KEYWORD_ONLY
        if kind is not None:
            providers.append(None if kind == "config" else _providers()[kind])
            # A decorator may show its function's signature and yet take these only by keyword.
            if not is_positional or (
                hasattr(function, "__wrapped__") and parameter.kind is not parameter.POSITIONAL_ONLY
            ):
                keywords.append(parameter.name)
    return tuple(providers), tuple(keywords) or None


@cache
def _providers() -> Mapping[str, Provider]:
    """What fills each parameter but the config, which the kernel builds."""
    from agentcore._runtime.streams.stream import emit
    from agentcore.runtime import Runtime

    return {
        "runtime": Runtime._of,
        "writer": lambda task: partial(emit, task, "custom"),
        "store": lambda task: task.run.place.store,
        "previous": lambda task: Runtime._of(task).previous,
        "error": lambda task: NodeError(task.run.graph._blueprint.nodes[task.origin].name, task.signal),
    }


def _kind_of(
    parameter: inspect.Parameter, name: str, offered: tuple[str, ...], unclaimed: list[str]
) -> str | None:
    def is_annotated_as(kind: str) -> bool:
        return re.search(rf"\b({_ANNOTATIONS[kind]})\b", str(parameter.annotation)) is not None

    is_required = parameter.default is parameter.empty
    if parameter.name in offered:
        is_asked_for = is_required or parameter.default is None or is_annotated_as(parameter.name)
        return parameter.name if is_asked_for else None
    if not is_required:
        return None
    if not unclaimed:
        raise ValueError(
            f"Nothing can fill the parameter {parameter.name!r} of {name!r}. "
            f"Give it a default, or name it one of: {', '.join(offered)}."
        )
    kind = next(filter(is_annotated_as, unclaimed), unclaimed[0])
    unclaimed.remove(kind)
    return kind


def hints_of(action: Any) -> tuple[Any, Any]:
    """The annotations of the first parameter and of the result, or None for each that cannot be read."""
    if hasattr(action, "invoke") or isinstance(action, (partial, type)) or not callable(action):
        return None, None
    function = action if inspect.isroutine(action) else action.__call__
    annotations = getattr(function, "__annotations__", None)
    if not annotations:
        return None, None

    def evaluate(name: str) -> Any:
        holder = types.SimpleNamespace(
            __annotations__={name: annotations[name]} if name in annotations else {}
        )
        with suppress(NameError, TypeError):  # Such as a name that only a type checker imports.
            return typing.get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {})).get(
                name
            )
        return None

    return evaluate(next(iter(inspect.signature(function).parameters), "")), evaluate("return")


def literal_values(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def command_targets(annotation: Any) -> Iterator[str]:
    """The names in `Command[Literal[...]]`, also inside a union."""
    for argument in get_args(annotation):
        yield from (
            literal_values(argument) if get_origin(annotation) is Command else command_targets(argument)
        )


def find_subgraph(action: Any, depth: int = 3) -> Executable | None:
    """The graph that a node is, or that its code names. Only reading a subgraph's state needs to know."""
    if isinstance(action, Executable):
        return None if action._is_inline or action.checkpointer is False else action
    if depth == 0 or isinstance(action, (type, types.ModuleType)):
        return None
    return next(filter(None, (find_subgraph(each, depth - 1) for each in _referents(action))), None)


def _referents(action: Any) -> Iterator[Any]:
    if isinstance(action, partial):
        yield from (action.func, *action.args, *action.keywords.values())
    elif inspect.isfunction(function := getattr(action, "__func__", action)):
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # It is empty.
                yield cell.cell_contents
        yield from function.__defaults__ or ()
        owner = getattr(getattr(action, "__self__", None), "__dict__", {})
        named = [
            space[name]
            for name in function.__code__.co_names
            for space in (function.__globals__, owner)
            if name in space
        ]
        yield from named
    elif hasattr(action, "__dict__"):
        for value in vars(action).values():
            yield from value if isinstance(value, list) and len(value) < 100 else (value,)
