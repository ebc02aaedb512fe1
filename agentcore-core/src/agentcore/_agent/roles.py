"""An agent's definition, and the role that it plays for one request's context."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from agentcore._agent.budgets import Budget
from agentcore._agent.middleware import Hooks, Middleware
from agentcore._agent.output import Output
from agentcore._agent.prompts import Renderer, Template, is_template, renderer_for
from agentcore._agent.specs import ModelLike, SpecCache, ToolLike
from agentcore._agent.window import ContextWindow
from agentcore._contract.errors import SettingError
from agentcore._contract.models import Model
from agentcore._contract.tools import Tool
from agentcore._contract.toolsets import Toolset
from agentcore.graph._calls import is_async

PromptLike: TypeAlias = str | Template | None


class Role:
    """An agent as one request sees it. Unless it has functions of the context, all requests share one."""

    def __init__(
        self,
        definition: Definition,
        first: Definition,
        model: Model,
        render: Renderer,
        tools: Toolset,
        handoffs: Mapping[Tool, str],
    ) -> None:
        """`first` is the agent that the chat began with. Its output and window are the defaults."""
        self.definition, self.model, self.render = definition, model, render
        self.tools = tools = Toolset([tools, *handoffs]) if handoffs else tools
        self.targets = {tool.name: agent for tool, agent in handoffs.items()}
        """The agent to which each of its handoff tools gives the conversation."""
        self.output: Output | None = definition.output or first.output
        self.window: ContextWindow | None = definition.window or first.window
        self.hooks = definition.hooks_under(first)
        self.offer = tuple(tools)
        """The tools as a request has them."""
        self.markers = [marker for each in tools for marker in each.injected.values()]
        """What those take from the context."""


class Definition:
    """What an agent was made with. The model, the prompt and the tools may be functions of the context."""

    def __init__(
        self,
        specs: SpecCache,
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
            window = replace(window, summarize=specs.registry.models.build(window.summarize))
        self.window, self._specs = window, specs
        self.model = model if _is_function(model) else specs.model(model)  # type: ignore[arg-type]
        self._render = prompt if _is_function(prompt) else renderer_for(prompt)  # type: ignore[arg-type]
        self.tools = tools if _is_function(tools) else specs.tools(tools)  # type: ignore[arg-type]
        if isinstance(self.tools, Toolset):
            specs.resources.enter_context(self.tools)
        self.is_fixed = not any(map(_is_function, (model, prompt, tools)))

    def hooks_under(self, first: Definition) -> Hooks:
        """The middleware of the agent that the chat began with binds all, and is outermost."""
        return self.hooks if self is first else Hooks([*first.middleware, *self.middleware])

    def role(self, context: Any, first: Definition, handoffs: Mapping[Tool, str]) -> Role:
        specs, model, render, tools = self._specs, self.model, self._render, self.tools
        tools = tools if isinstance(tools, Toolset) else specs.tools(_ask("tools", tools, context))
        return Role(
            self,
            first,
            model if isinstance(model, Model) else specs.model(_ask("model", model, context)),
            render if isinstance(render, Renderer) else renderer_for(_ask("prompt", render, context)),
            tools,
            handoffs,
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
