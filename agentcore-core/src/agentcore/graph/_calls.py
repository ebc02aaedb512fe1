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
from agentcore._runtime.tasks.handled_errors import node_error
from agentcore._types.controls import Command

Provider = Callable[[Task], Any] | None
"""Makes one argument for a task's call. None stands for the config, which the kernel builds."""

# For each thing that a parameter can ask for, a pattern of the annotations that ask for it.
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
_LONGEST_LIST_SEARCHED = 100


def name_of(action: Any) -> str:
    """The name that a node or a router gets if it is given none."""
    if hasattr(action, "get_name"):
        return str(action.get_name())
    name = getattr(action, "__name__", None) or getattr(action, "name", None)
    if isinstance(name, str):
        return name
    if isinstance(action, partial):
        return name_of(action.func)
    return type(action).__name__


def is_async(function: Any) -> bool:
    """Whether it is a coroutine function, a partial of one, or an object whose `__call__` is one."""
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def read_call(
    action: Any, name: str, offered: tuple[str, ...] = NODE_PARAMETERS, *, is_router: bool = False
) -> Callee:
    """Work out how to call an action, in a sync run and in an async one.

    A graph, or anything else with `invoke(input, config)`, is called that way. A function gets its input,
    and those of `offered` that its parameters ask for. `name` is for errors.
    """
    if isinstance(action, Callee):
        return action
    if isinstance(action, Executable):
        return Callee(action.invoke, action.ainvoke)  # type: ignore[attr-defined]
    from agentcore._concurrency.os_threads import in_thread, often_in_thread

    if hasattr(action, "invoke") and not isinstance(action, type):
        ainvoke = getattr(action, "ainvoke", None) or partial(in_thread, action.invoke)
        return Callee(action.invoke, ainvoke, providers=(None,))
    if not callable(action):
        raise _not_callable(action, name)
    providers, keywords = _read_parameters(action, name, offered)
    if is_async(action):
        return Callee(partial(_refuse_sync, name), action, providers, keywords)
    # A router only decides, so it runs on the event loop. A node may block.
    return Callee(action, None if is_router else often_in_thread(action, name), providers, keywords)


def _not_callable(action: object, name: str) -> TypeError:
    message = f"{name!r} must be a function or a compiled graph, not {type(action).__name__}."
    if hasattr(action, "compile"):
        return TypeError(f"{message} Compile it first.")
    if hasattr(action, "graph"):
        return TypeError(f"{message} Pass its .graph.")
    return TypeError(message)


def _refuse_sync(name: str, *arguments: object, **keywords: object) -> NoReturn:
    raise TypeError(f"{name!r} is async. Run the graph with ainvoke or astream.")


def _read_parameters(
    function: Callable[..., Any], name: str, offered: tuple[str, ...]
) -> tuple[tuple[Provider, ...], tuple[str, ...] | None]:
    """The provider of each argument after the input, and the names of those that go by keyword."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[1:]
    except ValueError:  # A builtin without a signature.
        return (), None
    # A parameter of any other name takes one of these: what is offered up to the runtime, and not named.
    names = {parameter.name for parameter in parameters}
    unclaimed = [kind for kind in offered[: offered.index("runtime") + 1] if kind not in names]
    # A decorator may show its function's signature and yet take these only by keyword.
    is_wrapped = hasattr(function, "__wrapped__")
    providers: list[Provider] = []
    keywords: list[str] = []
    is_positional = True
    for parameter in parameters:
        kind = _kind_of(parameter, name, offered, unclaimed)
        if kind is None or parameter.kind is parameter.KEYWORD_ONLY:
            is_positional = False
        if kind is None:
            continue
        providers.append(None if kind == "config" else _providers()[kind])
        if not is_positional or (is_wrapped and parameter.kind is not parameter.POSITIONAL_ONLY):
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
        "error": node_error,
    }


def _kind_of(
    parameter: inspect.Parameter, name: str, offered: tuple[str, ...], unclaimed: list[str]
) -> str | None:
    """Which of `offered` a parameter asks for, if any. One that it takes from `unclaimed` is removed."""

    def is_annotated_as(kind: str) -> bool:
        return re.search(rf"\b({_ANNOTATIONS[kind]})\b", str(parameter.annotation)) is not None

    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return None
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
        if name not in annotations:
            return None
        # One at a time, so that an annotation which cannot be read does not hide the other.
        holder = types.SimpleNamespace(__annotations__={name: annotations[name]})
        namespace = getattr(inspect.unwrap(function), "__globals__", {})
        try:
            return typing.get_type_hints(holder, namespace).get(name)
        except (NameError, TypeError):  # Such as a name that only a type checker imports.
            return None

    first_parameter = next(iter(inspect.signature(function).parameters), "")
    return evaluate(first_parameter), evaluate("return")


def literal_values(annotation: Any) -> tuple[Any, ...]:
    """The values of a `Literal[...]`. Any other annotation has none."""
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def command_targets(annotation: Any) -> Iterator[str]:
    """The names in `Command[Literal[...]]`, also inside a union."""
    for argument in get_args(annotation):
        if get_origin(annotation) is Command:
            yield from literal_values(argument)
        else:
            yield from command_targets(argument)


def find_subgraph(action: Any, depth: int = 3) -> Executable | None:
    """The graph that a node is, or that its code names. Only reading a subgraph's state needs to know."""
    if isinstance(action, Executable):
        return None if action._is_inline or action.checkpointer is False else action
    if depth == 0 or isinstance(action, (type, types.ModuleType)):
        return None
    for referent in _referents(action):
        if graph := find_subgraph(referent, depth - 1):
            return graph
    return None


def _referents(action: Any) -> Iterator[Any]:
    """The objects that an action holds or names."""
    function = getattr(action, "__func__", action)
    if isinstance(action, partial):
        yield from (action.func, *action.args, *action.keywords.values())
    elif inspect.isfunction(function):
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                yield cell.cell_contents
        yield from function.__defaults__ or ()
        if wrapped := getattr(function, "__wrapped__", None):
            yield wrapped
        attributes = getattr(getattr(action, "__self__", None), "__dict__", {})
        for name in function.__code__.co_names:
            for namespace in (function.__globals__, attributes):
                if name in namespace:
                    yield namespace[name]
    elif hasattr(action, "__dict__"):
        for value in vars(action).values():
            if isinstance(value, list) and len(value) < _LONGEST_LIST_SEARCHED:
                yield from value
            else:
                yield value
