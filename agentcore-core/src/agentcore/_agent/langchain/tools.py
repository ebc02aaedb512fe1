"""Reads and runs a langchain-core tool, for a ToolNode and a ChatAgent alike."""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache, cached_property, wraps
from typing import TYPE_CHECKING, Any, get_type_hints

from agentcore._agent.langchain.bases import HiddenArgument, HiddenType
from agentcore._agent.langchain.conversation import CallDict
from agentcore._agent.langchain.failures import ToolInvocationError
from agentcore._agent.langchain.injection import ToolRuntime
from agentcore._agent.modes import AWAITING, Mode
from agentcore._contract.injection import Injected
from agentcore._contract.outcomes import is_outcome_unknown
from agentcore._contract.tools import Tool
from agentcore._runtime.tasks.questions import is_bad_answer
from agentcore._types.controls import Command
from agentcore.constants import TAG_NOSTREAM

if TYPE_CHECKING:
    from pydantic import ValidationError


class LangchainTool:
    """A langchain-core tool. Its `declaration` comes from its metadata."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.for_langchain_model = source
        self.name = source.name
        self.return_direct = source.return_direct
        self.markers, self.optional = _hidden_parameters(source)
        metadata = source.metadata or {}
        self.declaration = Tool(
            source.invoke,
            name=Tool.mend_name(source.name),
            needs_approval=bool(metadata.get("needs_approval") or metadata.get("approve")),
            approval_expires=metadata.get("approval_expires"),
            binds=metadata.get("binds"),
            once_per=metadata.get("once_per"),
            safe_to_repeat=metadata.get("safe_to_repeat") is True,
            sequential=bool(metadata.get("sequential")),
            parameters={"type": "object", "properties": source.args if "once_per" in metadata else {}},
        )

    @property
    def is_private(self) -> bool:
        """Whether it is tagged to keep its own output from streams, as by a wrapper that redacts that."""
        return TAG_NOSTREAM in (self.source.tags or ())

    @cached_property
    def _stand_in(self) -> Any:
        return _passing_commands(self.source)

    @cached_property
    def takes_config(self) -> bool:
        """Whether one of its parameters gets the run's config."""
        parameters = inspect.signature(_function_of(self.source)).parameters.values()
        return any("RunnableConfig" in str(parameter.annotation) for parameter in parameters)

    @cached_property
    def for_own_model(self) -> Tool:
        from langchain_core.utils.function_calling import convert_to_openai_tool

        described = convert_to_openai_tool(self.source)["function"]
        return replace(
            self.declaration, description=self.source.description, parameters=described["parameters"]
        )

    def check(self, call: CallDict) -> dict[str, Any]:
        """The call's arguments, without any for injected parameters. The tool validates them as it runs."""
        return {name: value for name, value in call["args"].items() if name not in self.markers}

    async def run(self, mode: Mode, call: CallDict, arguments: dict[str, Any], config: Any) -> Any:
        """Invoke the tool, and return its tool message or its commands."""
        from pydantic import ValidationError

        source = self._stand_in
        vars(source).update(vars(self.source))  # The program may have changed its tool since.
        lost: list[Exception] = []
        if source.handle_tool_error and not self.declaration.safe_to_repeat:
            source = _noting_lost_answers(source, lost)
        full_call = {**call, "args": arguments, "id": call["id"] or ""}
        try:
            if getattr(source, "coroutine", None) and not getattr(source, "func", None):
                result = await mode.call(AWAITING.invoke, source, full_call, config)
            else:
                result = await mode.invoke(source, full_call, config)
        except ValidationError as error:
            if not is_bad_answer(error):
                self._raise_for_bad_arguments(call, error)
            raise
        if lost:  # As a mere text, it would have the model make the call again.
            raise lost[0]
        if isinstance(result, _passed_classes()):
            return Command(**_fields_of(result)) if isinstance(result, Command) else list(result)
        content = getattr(result, "content", None)
        if isinstance(content, list) and any(isinstance(part, str) for part in content):
            result.content = json.dumps(content, ensure_ascii=False)  # It is data, not content blocks.
        return result

    def validate(self, call: CallDict, arguments: Mapping[str, Any]) -> None:
        """Raise ToolInvocationError if the tool would refuse these arguments. It does not run."""
        from pydantic import ValidationError

        schema = self.source.args_schema
        if not hasattr(schema, "model_validate"):  # langchain-core checks nothing against a JSON Schema.
            return
        try:
            schema.model_validate(arguments)
        except ValidationError as error:
            self._raise_for_bad_arguments(call, error)
        except Exception:  # A fault of a validator comes again in `run`, under `handle_tool_errors`.
            return

    def _raise_for_bad_arguments(self, call: CallDict, error: ValidationError) -> None:
        """Raise ToolInvocationError, unless all of pydantic's complaints are about injected parameters."""
        problems = []
        for problem in error.errors():
            path = problem["loc"]
            if not path or path[0] not in self.markers:
                problems.append(f"{'.'.join(map(str, path))}: {problem['msg']}")
        if problems:
            message = f"Bad arguments for {self.name}: {'; '.join(problems)}"
            raise ToolInvocationError(self.name, error, self.check(call), message) from error


def _function_of(source: Any) -> Any:
    return getattr(source, "func", None) or getattr(source, "coroutine", None) or source._run


def _hidden_parameters(source: Any) -> tuple[dict[str, Any], set[str]]:
    """The marker of each injected parameter, and the names of the parameters that have defaults."""
    from langchain_core.tools.base import get_all_basemodel_annotations

    from agentcore._contract.signatures import find_marker

    function = _function_of(source)
    schema = source.get_input_schema()
    hints = {}
    with suppress(NameError, TypeError):  # Then the schema has what there is to know.
        hints = get_type_hints(function, include_extras=True)
    declared = get_all_basemodel_annotations(schema)
    kinds: Any = (Injected, HiddenArgument, HiddenType)
    annotations = [*hints.items(), *declared.items()]  # Either may have the marker.
    markers = {name: marker for name, hint in annotations if (marker := find_marker(hint, kinds))}
    fields = getattr(schema, "model_fields", {})
    # This name asks for the runtime, unless the model or one of our markers is to fill it.
    marker = markers.get("runtime")
    is_plainly_hidden = marker is HiddenArgument or type(marker) is HiddenArgument
    if is_plainly_hidden or (hints | declared).get("runtime") is Any:
        markers["runtime"] = ToolRuntime
    return markers, {name for name, field in fields.items() if not field.is_required()}


def _passing_commands(source: Any) -> Any:
    """A stand-in for the tool, which runs the original's code and returns a Command whole.

    langchain-core turns a result into text unless it is a ToolOutputMixin, and our Command is none.
    """
    from langchain_core.messages.tool import ToolOutputMixin
    from langchain_core.tools import StructuredTool

    # agentcore-langgraph makes it one. A stand-in then only saves time, and a subclass may keep state.
    if issubclass(Command, ToolOutputMixin) and type(source) is not StructuredTool:
        return source

    def packed(result: Any) -> Any:
        passed_command, passed_list = _passed_classes()
        if isinstance(result, Command):
            return passed_command(**_fields_of(result))
        has_commands = isinstance(result, list) and any(isinstance(item, Command) for item in result)
        return passed_list(result) if has_commands else result

    @_in_place_of(source._run)
    def run(*arguments: Any, **keywords: Any) -> Any:
        return packed(source._run(*arguments, **keywords))

    @_in_place_of(source._arun)
    async def arun(*arguments: Any, **keywords: Any) -> Any:
        return packed(await source._arun(*arguments, **keywords))

    stand_in = copy.copy(source)
    vars(stand_in).update(_run=run, _arun=arun)
    return stand_in


def _noting_lost_answers(source: Any, lost: list[Exception]) -> Any:
    """A stand-in for the tool, which lists the errors of unknown outcome that it handles itself."""
    given = source.handle_tool_error

    def handle(error: Exception) -> Any:
        if is_outcome_unknown(error):
            lost.append(error)
        if callable(given):
            return given(error)
        return given if isinstance(given, str) else next(iter(error.args), "Tool execution error")

    stand_in = copy.copy(source)
    stand_in.handle_tool_error = handle
    return stand_in


def _in_place_of(method: Callable[..., Any]) -> Callable[[Any], Any]:
    """`functools.wraps`, with the signature worked out once. langchain-core asks for it in each call."""

    def decorate(wrapper: Any) -> Any:
        wraps(method)(wrapper)
        with suppress(NameError, TypeError):  # Such as for a name that only a type checker imports.
            wrapper.__annotations__ = get_type_hints(method, include_extras=True)
            wrapper.__signature__ = inspect.signature(method)
        return wrapper

    return decorate


def _fields_of(command: Command[Any]) -> dict[str, Any]:
    return {field.name: getattr(command, field.name) for field in fields(Command)}


@cache
def _passed_classes() -> tuple[type[Any], type[Any]]:
    """A Command and a list that langchain-core passes on as they are, also to the tool's callbacks."""
    from langchain_core.messages.tool import ToolOutputMixin

    class PassedCommand(Command[Any], ToolOutputMixin):
        pass

    class PassedList(list[Any], ToolOutputMixin):
        pass

    return PassedCommand, PassedList
