"""An agent's definition, and the role that it plays for one request's context."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, TypeAlias

from agentcore._agent.budgets import Budget
from agentcore._agent.middleware import Hooks, Middleware
from agentcore._agent.output import Output
from agentcore._agent.prompts import Renderer, Template, is_template, renderer_for
from agentcore._agent.window import ContextWindow
from agentcore._contract.errors import SettingError, ToolDefinitionError
from agentcore._contract.fallbacks import as_model
from agentcore._contract.injection import ToolContext, is_from_context
from agentcore._contract.models import Model
from agentcore._contract.registry import Registry
from agentcore._contract.tools import Tool, tool
from agentcore._contract.toolsets import Toolset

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
        self.name, self.description, self.handoffs = name, description, handoffs
        self.budget, self.max_tool_output = budget, max_tool_output
        self.middleware, self.hooks = middleware, Hooks(middleware)
        self.output = None if output is None else Output(output)
        if window and isinstance(window.summarize, str):
            window = replace(window, summarize=workshop.registry.models.build(window.summarize))
        self.window, self._workshop = window, workshop
        self.model = model if _is_function(model) else workshop.model(model)  # type: ignore[arg-type]
        self._render = prompt if _is_function(prompt) else renderer_for(prompt)  # type: ignore[arg-type]
        self.tools = tools if _is_function(tools) else workshop.tools(tools)  # type: ignore[arg-type]
        if isinstance(self.tools, Toolset):
            workshop.resources.enter_context(self.tools)
        self.is_fixed = not any(map(_is_function, (model, prompt, tools)))

    def role(self, context: Any, extra_tools: Sequence[Tool]) -> Role:
        workshop, model, render, tools = self._workshop, self.model, self._render, self.tools
        tools = tools if isinstance(tools, Toolset) else workshop.tools(_ask("tools", tools, context))
        return Role(
            self,
            model if isinstance(model, Model) else workshop.model(_ask("model", model, context)),
            render if isinstance(render, Renderer) else renderer_for(_ask("prompt", render, context)),
            Toolset([tools, *extra_tools]) if extra_tools else tools,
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
        self._handoffs = {member: [*map(self._handoff_tool, member.handoffs)] for member in found}
        self._hooks = {member: Hooks([*first.middleware, *member.middleware]) for member in found[1:]}
        self._fixed = {
            member: member.role(None, self._handoffs[member]) for member in found if member.is_fixed
        }

    @property
    def may_ask(self) -> bool:
        """Whether a turn can come to wait for an approval."""
        return len(self._fixed) < len(self._members) or any(
            each.needs_approval or getattr(each.function, "may_ask", False)
            for role in self._fixed.values()
            for each in role.tools
        )

    def role(self, speaker: str | None, context: Any) -> Role:
        """Of the agent that has the conversation. Raises if the context lacks what one of its tools needs."""
        member = self._members.get(speaker or "", self.first)
        role = self._fixed.get(member) or member.role(context, self._handoffs[member])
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
        # A name is that of an agent which will list this one. Until one does, calling the tool fails.
        member = self._members.get(name)
        return Tool(
            partial(_hand_over, name, is_known=member is not None),
            name=HANDOFF_PREFIX + name,
            description=f"Hand the conversation to {name}. {member.description if member else ''}".strip(),
            safe_to_repeat=True,
        )


def _hand_over(name: str, *, is_known: bool) -> str:
    if not is_known:
        raise SettingError(f"No agent named {name!r} can be reached from the one that the chat began with.")
    return f"The conversation is now with {name}."


def _is_function(given: object) -> bool:
    return callable(given) and not (isinstance(given, (type, Model, Tool)) or is_template(given))


def _ask(part: str, function: Any, context: Any) -> Any:
    try:
        return function(context)
    except Exception as error:
        if context is not None and part != "tools":
            raise
        advice = (
            "Pass context=, also with an approval." if context is None else "A single tool goes in a list."
        )
        raise SettingError(f"The agent's {part} function raised {type(error).__name__}. {advice}") from error
