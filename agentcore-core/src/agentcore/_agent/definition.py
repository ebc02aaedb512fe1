"""An agent's definition, and the role that it plays for one request's context."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from agentcore._agent.config.context_functions import (
    call_with_context,
    check_context_function,
    is_context_function,
)
from agentcore._agent.config.prompts import Renderer, Template, renderer_for
from agentcore._agent.config.specs import ModelLike, SpecCache, ToolLike
from agentcore._agent.conversation.window import ContextWindow
from agentcore._agent.middleware import Hooks, Middleware
from agentcore._agent.model_step.output import Output
from agentcore._agent.turn.budgets import Budget
from agentcore._contract.models import Model
from agentcore._contract.tools import Tool
from agentcore._contract.toolsets import Toolset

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
        self.definition = definition
        self.model = model
        self.render = render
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
            check_context_function(part, given)
        self.name = name
        self.description = description
        self.handoffs = handoffs
        self.budget = budget
        self.max_tool_output = max_tool_output
        self.middleware = middleware
        self.hooks = Hooks(middleware)
        self.output = None if output in (None, str) else Output(output)
        if window and isinstance(window.summarize, str):
            window = replace(window, summarize=specs.registry.models.build(window.summarize))
        self.window = window
        self._specs = specs
        self.model = model if is_context_function(model) else specs.model(model)  # type: ignore[arg-type]
        self._render = prompt if is_context_function(prompt) else renderer_for(prompt)  # type: ignore[arg-type]
        self.tools = tools if is_context_function(tools) else specs.tools(tools)  # type: ignore[arg-type]
        if isinstance(self.tools, Toolset):
            specs.resources.enter_context(self.tools)
        self.is_fixed = not any(map(is_context_function, (model, prompt, tools)))

    def hooks_under(self, first: Definition) -> Hooks:
        """This agent's hooks, inside those of the agent that the chat began with."""
        return self.hooks if self is first else Hooks([*first.middleware, *self.middleware])

    def role(self, context: Any, first: Definition, handoffs: Mapping[Tool, str]) -> Role:
        """The agent for one context. This calls its functions of the context."""
        tools = self.tools
        if not isinstance(tools, Toolset):
            tools = self._specs.tools(call_with_context("tools", tools, context))
        model = self.model
        if not isinstance(model, Model):
            model = self._specs.model(call_with_context("model", model, context))
        render = self._render
        if not isinstance(render, Renderer):
            render = renderer_for(call_with_context("prompt", render, context))
        return Role(self, first, model, render, tools, handoffs)


def _check_type(name: str, given: object, expected: Any, example: str) -> None:
    if not isinstance(given, expected):
        raise TypeError(f"{name}= takes something like {example}, not {given!r}.")
