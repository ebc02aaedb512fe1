"""Turns the specs and functions that an agent is given into models, tools and other parts."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from agentcore._agent.config.context_functions import check_context_function, is_context_function
from agentcore._agent.model_step.output import OutputSchema
from agentcore._contract.errors import SettingError, ToolDefinitionError
from agentcore._contract.fallbacks import as_model
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.injection import is_from_context
from agentcore._contract.langchain_models import is_chat_model
from agentcore._contract.models import Model
from agentcore._contract.registry import Registry
from agentcore._contract.requests import ModelSettings
from agentcore._contract.schema_check import find_problems
from agentcore._contract.tools import Tool, tool, with_callees
from agentcore._contract.toolsets import Toolset

if TYPE_CHECKING:
    from agentcore._contract.observing import Observer
    from agentcore._workers.runtime import GraphRuntime
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.store.base import BaseStore


class ChatModelLike(Protocol):
    """A chat model of langchain-core's."""

    def bind_tools(self, tools: Any) -> Any: ...


class BaseToolLike(Protocol):
    """A tool of langchain-core's."""

    @property
    def args_schema(self) -> Any: ...


ModelLike: TypeAlias = str | Model | ChatModelLike | Sequence[str | Model | ChatModelLike]
ToolLike: TypeAlias = str | Tool | Toolset | BaseToolLike | Callable[..., Any]

SHARED_SETTINGS = frozenset(ModelSettings.__annotations__)
"""The settings that mean the same to every provider."""

_tool_of = lru_cache(maxsize=512)(tool)  # Reading a signature costs more than the rest of a turn.


def prefix_of(model: object) -> str | None:
    """The provider that a model's spec names, or None for anything but a spec."""
    return model.partition(":")[0] if isinstance(model, str) else None


def _own_model(given: object, settings: Mapping[str, Any]) -> object:
    """A chat model of langchain-core's as a Model, and anything else as it is."""
    if not is_chat_model(given):
        return given
    from agentcore._agent.langchain.chat_model import LangchainModel

    return LangchainModel(given, **{key: settings[key] for key in SHARED_SETTINGS & settings.keys()})


def _as_items(tools: Any) -> Iterable[ToolLike]:
    """The items of `tools=`, which may be a single one."""
    is_single = isinstance(tools, (str, Tool, Toolset)) or hasattr(tools, "args_schema")
    return [tools] if is_single or hasattr(tools, "get_tools") else tools


class SpecCache:
    """Builds an agent's specs, each model and toolset only once, and keeps open what they open."""

    def __init__(self, registry: Registry, settings: Mapping[str, Any]) -> None:
        self.registry = registry
        self._settings = settings
        self.resources = ExitStack()
        """What the agent closes."""
        self._models: dict[object, list[tuple[Mapping[str, Any], Model]]] = {}
        """The models of each spec, with the defaults that they were built with."""
        self._toolsets: dict[str, Toolset] = {}
        self._prefixes: set[str] = set()
        self._lock = threading.RLock()

    def model(self, given: ModelLike, defaults: Mapping[str, Any] = EMPTY_DICT) -> Model:
        """The model for a spec, a model, or a list of those to fall back through.

        The agent's own settings override `defaults`.
        """
        names = given if isinstance(given, (list, tuple)) else [given]
        settings = {**defaults, **self._settings}
        self._check_one_provider(names, settings)
        if not all(isinstance(each, str) for each in names):
            models = [_own_model(each, settings) for each in names]
            return as_model(models if names is given else models[0], self.registry, **settings)
        key = tuple(names)
        with self._lock:
            built = self._models.setdefault(key, [])
            for built_with, model in built:
                if built_with == defaults:
                    return model
            model = as_model(given, self.registry, **settings)
            built.append((defaults, model))
            return model

    def _check_one_provider(self, names: Sequence[object], settings: Mapping[str, Any]) -> None:
        """Raise SettingError if a setting such as `api_key` would reach a second provider."""
        self._prefixes.update(filter(None, map(prefix_of, names)))
        if len(self._prefixes) > 1 and (own := settings.keys() - SHARED_SETTINGS):
            raise SettingError(
                f"The setting {min(own)} would go to both {' and '.join(sorted(self._prefixes))}. "
                "Build each model with its own: default_registry.models.build(spec, **settings)."
            )

    def tools(self, given: Iterable[ToolLike]) -> Toolset:
        """The tools as one toolset. Raises ToolDefinitionError for one that a ChatAgent cannot run."""
        tools = Toolset(map(self._tool, _as_items(given)))
        for each in with_callees(tools):
            if unfilled := [name for name, marker in each.injected.items() if not is_from_context(marker)]:
                raise ToolDefinitionError(
                    f"A ChatAgent cannot fill {each.name}'s injected parameter {unfilled[0]}. "
                    "Annotate it with ToolContext, or with FromContext(key)."
                )
        return tools

    def _tool(self, item: ToolLike) -> Tool | Toolset | Callable[..., Any]:
        """One item of `tools=`, in a form that a Toolset takes. A spec's toolset is opened."""
        if hasattr(item, "args_schema"):
            from agentcore._agent.langchain.chat_tool import langchain_tool

            return langchain_tool(item)
        if hasattr(item, "get_tools") and hasattr(item, "model_dump"):  # A toolkit of langchain-core's.
            return Toolset(map(self._tool, item.get_tools()))
        if hasattr(item, "as_tool") and not callable(item):
            raise ToolDefinitionError("To give an agent as a tool, pass agent.as_tool().")
        if not isinstance(item, str):
            is_cacheable = inspect.isfunction(item) and not item.__closure__
            return _tool_of(item) if is_cacheable else item
        with self._lock:
            if item not in self._toolsets:
                self._toolsets[item] = self.resources.enter_context(self.registry.tools.build(item))
            return self._toolsets[item]

    def checkpointer(self, given: str | BaseCheckpointSaver | None) -> BaseCheckpointSaver | None:
        """The checkpointer. One that is built from a spec is closed with the agent."""
        if not isinstance(given, str):
            return given
        saver: BaseCheckpointSaver = self.registry.checkpointers.build(given)
        if close := getattr(saver, "close", None):
            self.resources.callback(close)
        return saver

    def store(self, given: str | BaseStore | None) -> BaseStore | None:
        """The store. One that is built from a spec is closed with the agent."""
        if not isinstance(given, str):
            if given is not None and not hasattr(given, "batch"):
                raise TypeError(f'store= takes a store, or a spec such as "sqlite:memory.db", not {given!r}.')
            return given
        store: BaseStore = self.registry.stores.build(given)
        if close := getattr(store, "close", None):
            self.resources.callback(close)
        return store

    def observer(self, given: str | Observer) -> Observer:
        return self.registry.observers.build(given) if isinstance(given, str) else given

    def runtime(self, given: str | GraphRuntime) -> GraphRuntime:
        return self.registry.runtimes.build(given) if isinstance(given, str) else given


def with_prompt_file(
    prompt: Any, model: Any, settings: Mapping[str, Any], tools: Any
) -> tuple[Any, Any, Any]:
    """The model, its settings and the tools, with those that a prompt file names."""
    if model is None:
        model = getattr(prompt, "model", None)
    if model is None and is_context_function(prompt):
        raise SettingError("An agent whose prompt is a function needs a model, such as 'openai:MODEL'.")
    if model is None:
        raise SettingError("An agent needs a model, such as 'openai:MODEL', or a prompt file that names one.")
    if (isinstance(model, Model) or is_chat_model(model)) and settings:
        raise SettingError("settings= goes with a spec. A model object has its own.")
    if named := file_tools(prompt):
        given = tools
        if is_context_function(given):
            check_context_function("tools", given)
            tools = lambda context: [*named, *given(context)]  # noqa: E731
        else:
            tools = [*named, *_as_items(given)]
    return model, {**file_settings(prompt, model), **settings}, tools


def file_settings(prompt: object, model: object) -> Mapping[str, Any]:
    """The settings that a prompt file has for this model. Any other prompt has none."""
    named_model = getattr(prompt, "model", None)
    settings: Mapping[str, Any] = getattr(prompt, "settings", EMPTY_DICT)
    if named_model and prefix_of(model) != prefix_of(named_model):
        # The file's key and address are for another provider.
        return {key: value for key, value in settings.items() if key in SHARED_SETTINGS}
    return settings


def file_tools(prompt: object) -> tuple[ToolLike, ...]:
    """The tools that a prompt file names. Any other prompt has none."""
    return tuple(getattr(prompt, "tools", ()))


def file_output(prompt: object) -> OutputSchema[Any] | None:
    """The output that a prompt file declares, if it does. The reply's value is then the checked JSON."""
    schema: Mapping[str, Any] | None = getattr(prompt, "output_schema", None)
    if not isinstance(schema, Mapping):  # langchain-core's templates have a class under that name.
        return None

    def parse(value: Any) -> Any:
        if problems := find_problems(schema, value):
            raise ValueError("; ".join(problems))
        return value

    return OutputSchema(schema, parse)


def check_file_tools(prompt: object, tools: Toolset) -> None:
    """Raise SettingError if a prompt file names a tool that the agent was not given."""
    if lacking := [name for name in getattr(prompt, "tool_names", ()) if name not in tools]:
        raise SettingError(
            f"The prompt file needs a tool named {lacking[0]}. Give the agent a function of that name."
        )
