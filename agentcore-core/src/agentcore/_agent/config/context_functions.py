"""Functions of the context, which an agent takes in place of its model, its prompt or its tools."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, get_args, get_origin

from agentcore._agent.config.prompts import is_template
from agentcore._agent.modes import Mode
from agentcore._contract.errors import SettingError
from agentcore._contract.langchain_models import is_chat_model
from agentcore._contract.models import Model
from agentcore._contract.tools import Tool
from agentcore._contract.toolsets import Toolset
from agentcore.graph._calls import is_async


def is_context_function(given: object) -> bool:
    """Whether an agent's argument is to be called with the context, and not used as it is."""
    if not callable(given) or isinstance(given, (type, Model, Tool)) or is_template(given):
        return False
    return not is_chat_model(given)  # Those of langchain-core 0.3 are callable.


def check_context_function(part: str, given: Any) -> None:
    """Raise TypeError if the agent's argument `part` is a function that must not be given the context."""
    if not is_context_function(given):
        return
    if part == "tools" and not _chooses_tools(given):
        name = getattr(given, "__name__", "function")
        raise TypeError(
            f"If {name} is a tool, pass tools=[{name}]. If it chooses tools, annotate it with -> list[Tool] "
            f"or -> Toolset, or pass tools=lambda context: {name}(context)."
        )
    parameters = inspect.signature(given).parameters.values()
    required = [parameter for parameter in parameters if parameter.default is parameter.empty]
    if len(required) > 1 or not parameters:
        raise TypeError(f"The agent's {part} function must be a function of one argument, the context.")
    if part != "prompt" and is_async(given):
        raise TypeError(f"The agent's {part} function must be a plain function, and not async.")


def call_with_context(part: str, function: Any, context: Any) -> Any:
    """The function's result. If it fails for want of a context, the error says so."""
    with _explaining_no_context(part, context):
        return function(context)


async def await_with_context(part: str, function: Any, context: Any, mode: Mode) -> Any:
    """`call_with_context` for a function that may be async."""
    with _explaining_no_context(part, context):
        result = function(context)
        return await mode.wait(result) if inspect.isawaitable(result) else result


@contextmanager
def _explaining_no_context(part: str, context: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if context is not None:
            raise
        raise SettingError(
            f"The agent's {part} function raised {type(error).__name__}. "
            "Pass context=, also with an approval."
        ) from error


def _chooses_tools(function: Any) -> bool:
    """Whether a function's signature shows that it gives tools, and is not one itself.

    A tool that was taken for a function of the context would run with that, unapproved. So the function is
    never called to find out, and one that could be either is refused.
    """
    if inspect.signature(function).return_annotation is not inspect.Signature.empty:
        return _is_type_of_tools(_return_type(function))
    return _is_lambda(function)  # It has no name for a model to call it by, so it is no tool.


def _is_lambda(function: Any) -> bool:
    if isinstance(function, partial):
        return _is_lambda(function.func)
    return inspect.isfunction(function) and function.__name__ == "<lambda>"


def _return_type(function: Any) -> Any:
    """The type that a function is annotated to return, or None if that cannot be read."""
    from agentcore._contract.signatures import annotation_of  # It imports pydantic.

    annotation = inspect.signature(function).return_annotation
    result = inspect.Parameter("result", inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
    try:
        return annotation_of(function, result)
    except NameError:
        return None


def _is_type_of_tools(hint: Any) -> bool:
    """Whether a type is, or holds, tools, toolsets or functions. No tool returns those to a model."""
    kind = get_origin(hint) or hint
    if kind is Callable or (isinstance(kind, type) and issubclass(kind, (Tool, Toolset))):
        return True
    return any(_is_type_of_tools(argument) for argument in get_args(hint))
