"""An agent's definition, and the role that it plays for one request's context."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeAlias

from agentcore._agent.budgets import Budget
from agentcore._agent.marks import latest_handoff
from agentcore._agent.middleware import Hooks, Middleware
from agentcore._agent.output import Output
from agentcore._agent.prompts import Renderer, Template, is_template, renderer_for
from agentcore._agent.window import ContextWindow
from agentcore._contract.errors import SettingError, ToolDefinitionError
from agentcore._contract.fallbacks import as_model
from agentcore._contract.injection import ToolContext, is_from_context
from agentcore._contract.messages import as_message
from agentcore._contract.models import Model
from agentcore._contract.registry import Registry
from agentcore._contract.tools import Tool, tool
from agentcore._contract.toolsets import Toolset
from agentcore.graph._calls import is_async

ModelLike: TypeAlias = str | Model | Sequence[str | Model]
PromptLike: TypeAlias = str | Template | None
ToolLike: TypeAlias = str | Tool | Toolset | Callable[..., Any]

HANDOFF_PREFIX = "transfer_to_"

_tool_of = lru_cache(maxsize=512)(tool)  # Reading a signature costs more than the rest of a turn.


@dataclass(frozen=True, slots=True)
class Role:
    """An agent as one request sees it."""

    definition: Definition
    model: Model
    render: Renderer
    tools: Toolset
    output: Output | None
    window: ContextWindow | None


class Workshop:
    """Builds each spec once, and keeps the toolsets open until it is closed."""

    def __init__(self, registry: Registry, settings: Mapping[str, Any]) -> None:
        self.registry, self._settings = registry, settings
        self.resources = ExitStack()
        self._models: dict[object, Model] = {}
        self._toolsets: dict[str, Toolset] = {}
        self._lock = threading.RLock()

    def model(self, given: ModelLike) -> Model:
        specs = given if isinstance(given, (list, tuple)) else [given]
        if not all(isinstance(each, str) for each in specs):
            return as_model(given, self.registry, **self._settings)
        with self._lock:
            if (key := tuple(specs)) not in self._models:
                self._models[key] = as_model(given, self.registry, **self._settings)
            return self._models[key]

    def tools(self, given: Iterable[ToolLike]) -> Toolset:
        items = [given] if isinstance(given, (str, Tool, Toolset)) else given
        tools = Toolset(map(self._tool, items))
        for each in tools:
            for name in (name for name, marker in each.injected.items() if not is_from_context(marker)):
                raise ToolDefinitionError(
                    f"A ChatAgent cannot fill {each.name}'s injected parameter {name}. "
                    "Annotate it with ToolContext, or with FromContext(key)."
                )
        return tools

    def _tool(self, item: ToolLike) -> Tool | Toolset | Callable[..., Any]:
        if hasattr(item, "as_tool") and not callable(item):
            raise ToolDefinitionError("To give an agent as a tool, pass agent.as_tool().")
        if not isinstance(item, str):
            return _tool_of(item) if inspect.isfunction(item) and not item.__closure__ else item
        with self._lock:
            if item not in self._toolsets:
                self._toolsets[item] = self.resources.enter_context(self.registry.tools.build(item))
            return self._toolsets[item]


class Definition:
    """What an agent was made with. The model, the prompt and the tools may be functions of the context."""

    def __init__(
        self,
        workshop: Workshop,
        *,
        name: str,
        description: str,
        model: ModelLike | Callable[[Any], ModelLike],
        prompt: PromptLike | Callable[[Any], PromptLike],
        tools: Iterable[ToolLike] | Callable[[Any], Iterable[ToolLike]],
        handoffs: Sequence[Definition | str],
        output: Any,
        window: ContextWindow | None,
        budget: Budget,
        middleware: Sequence[Middleware],
        max_tool_output: int,
    ) -> None:
        _check_type("budget", budget, Budget, "Budget(tokens=20_000)")
        _check_type("window", window, ContextWindow | None, "ContextWindow(8000)")
        for part, given in {"model": model, "prompt": prompt, "tools": tools}.items():
            _check_function(part, given)
        self.name, self.description, self.handoffs = name, description, handoffs
        self.budget, self.max_tool_output = budget, max_tool_output
        self.middleware, self.hooks = middleware, Hooks(middleware)
        self.output = None if output in (None, str) else Output(output)
        if window and isinstance(window.summarize, str):
            window = replace(window, summarize=workshop.registry.models.build(window.summarize))
        self.window, self._workshop = window, workshop
        self.model = model if _is_function(model) else workshop.model(model)  # type: ignore[arg-type]
        self._render = prompt if _is_function(prompt) else renderer_for(prompt)  # type: ignore[arg-type]
        self.tools = tools if _is_function(tools) else workshop.tools(tools)  # type: ignore[arg-type]
        if isinstance(self.tools, Toolset):
            workshop.resources.enter_context(self.tools)
        self.is_fixed = not any(map(_is_function, (model, prompt, tools)))

    def role(self, context: Any, first: Definition, extra_tools: Sequence[Tool] = ()) -> Role:
        """`first` is the agent that the chat began with. Its output and window are the defaults."""
        workshop, model, render, tools = self._workshop, self.model, self._render, self.tools
        tools = tools if isinstance(tools, Toolset) else workshop.tools(_ask("tools", tools, context))
        return Role(
            self,
            model if isinstance(model, Model) else workshop.model(_ask("model", model, context)),
            render if isinstance(render, Renderer) else renderer_for(_ask("prompt", render, context)),
            Toolset([tools, *extra_tools]) if extra_tools else tools,
            self.output or first.output,
            self.window or first.window,
        )


class Team:
    """An agent and all that it can hand a conversation to. The first one's limits and middleware bind all."""

    def __init__(self, first: Definition) -> None:
        self.first, self._members = first, {first.name: first}
        for member in (found := [first]):
            for target in member.handoffs:
                if (
                    not isinstance(target, str)
                    and self._members.setdefault(target.name, target) is not target
                ):
                    raise SettingError(f"Two agents are named {target.name!r}. Give each a name= of its own.")
                if not isinstance(target, str) and target not in found:
                    found.append(target)
        self._missing = [
            t for m in found for t in m.handoffs if isinstance(t, str) and t not in self._members
        ]
        self._handoffs = {member: [*map(self._handoff_tool, member.handoffs)] for member in found}
        self._hooks = {member: Hooks([*first.middleware, *member.middleware]) for member in found[1:]}
        self._fixed = {
            member: member.role(None, first, self._handoffs[member]) for member in found if member.is_fixed
        }

    @property
    def may_ask(self) -> bool:
        """Whether a turn can come to wait for an approval."""
        return len(self._fixed) < len(self._members) or any(
            each.needs_approval or getattr(each.function, "may_ask", False)
            for role in self._fixed.values()
            for each in role.tools
        )

    def speaker(self, history: Sequence[Any]) -> str:
        """The name of the agent that has the conversation."""
        handoff = latest_handoff([*map(as_message, history)]) if len(self._members) > 1 else None
        return handoff.extra["handoff"] if handoff else self.first.name

    def role(self, speaker: str, context: Any) -> Role:
        """Raises if the context lacks what one of the agent's tools needs."""
        for name in self._missing:
            raise SettingError(
                f"A handoff names {name!r}, and the agents here are {', '.join(self._members)}. "
                "A name serves to hand back, so begin the chat with the agent that lists the others."
            )
        member = self._members.get(speaker, self.first)
        role = self._fixed.get(member) or member.role(context, self.first, self._handoffs[member])
        for each in role.tools:
            for marker in each.injected.values():
                ToolContext(context).resolve(marker)
        return role

    def hooks(self, role: Role) -> Hooks:
        return self._hooks.get(role.definition, self.first.hooks)

    def target_of(self, role: Role, tool_name: str) -> str | None:
        """The agent to which the tool of this name hands the conversation, if it does."""
        is_handoff = any(each.name == tool_name for each in self._handoffs[role.definition])
        return tool_name.removeprefix(HANDOFF_PREFIX) if is_handoff else None

    def _handoff_tool(self, target: Definition | str) -> Tool:
        name = target if isinstance(target, str) else target.name
        member = self._members.get(name)
        return Tool(
            lambda: f"The conversation is now with {name}.",
            name=HANDOFF_PREFIX + name,
            description=f"Hand the conversation to {name}. {member.description if member else ''}".strip(),
            safe_to_repeat=True,
        )


def _is_function(given: object) -> bool:
    return callable(given) and not (isinstance(given, (type, Model, Tool)) or is_template(given))


def _check_type(name: str, given: object, expected: Any, example: str) -> None:
    if not isinstance(given, expected):
        raise TypeError(f"{name}= takes something like {example}, not {given!r}.")


def _check_function(part: str, given: Any) -> None:
    """A tool that was taken for a function of the context would run with that, unapproved."""
    if not _is_function(given):
        return
    parameters = [p.name for p in inspect.signature(given).parameters.values() if p.default is p.empty]
    name = getattr(given, "__name__", "<lambda>")
    if (
        part == "tools"
        and name != "<lambda>"
        and "tools" not in name
        and parameters not in (["context"], ["ctx"])
    ):
        raise TypeError(
            f"If {name} is a tool, pass tools=[{name}]. If it chooses tools, name its parameter `context`."
        )
    if len(parameters) > 1 or not inspect.signature(given).parameters or is_async(given):
        raise TypeError(f"The agent's {part} function must be a plain function of one argument, the context.")


def _ask(part: str, function: Any, context: Any) -> Any:
    try:
        return function(context)
    except Exception as error:
        if context is not None:
            raise
        raise SettingError(
            f"The agent's {part} function raised {type(error).__name__}. "
            "Pass context=, also with an approval."
        ) from error
