"""An agent's definition, and the model, prompt and tools that it resolves to for one context."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from agentcore._agent.config.context_functions import (
    await_with_context,
    call_with_context,
    check_context_function,
    is_context_function,
)
from agentcore._agent.config.prompts import PromptRenderer, Template, renderer_for
from agentcore._agent.config.specs import (
    ModelLike,
    SpecCache,
    ToolLike,
    check_file_tools,
    file_output,
    file_settings,
    file_tools,
)
from agentcore._agent.conversation.window import ContextWindow
from agentcore._agent.middleware import Hooks, Middleware
from agentcore._agent.model_step.output import StructuredOutput
from agentcore._agent.model_step.request_digests import RequestDigester
from agentcore._agent.modes import Mode
from agentcore._agent.spending.budgets import Budget
from agentcore._contract.errors import SettingError
from agentcore._contract.langchain_models import is_chat_model
from agentcore._contract.messages import ToolCall
from agentcore._contract.models import Model
from agentcore._contract.tools import Tool, with_callees
from agentcore._contract.toolsets import Toolset

if TYPE_CHECKING:
    from agentcore.store.base import BaseStore

PromptLike: TypeAlias = str | Template | None


class ResolvedAgent:
    """An agent's model, prompt and tools for one context.

    An agent without functions of the context is resolved once, for all calls.
    """

    def __init__(
        self,
        definition: AgentDefinition,
        first: AgentDefinition,
        model: Model,
        prompt: PromptRenderer,
        tools: Toolset,
        handoffs: Mapping[Tool, str],
    ) -> None:
        """`first` is the agent that the chat began with. Its output and window are the defaults."""
        self.definition = definition
        self.model = model
        self.prompt = prompt
        self.digester = RequestDigester()
        if handoffs:
            tools = Toolset([tools, *handoffs])
        self.tools = tools
        self.handoff_targets = {tool.name: agent for tool, agent in handoffs.items()}
        """The agent to which each of its handoff tools gives the conversation."""
        self.output: StructuredOutput | None = definition.output or first.output
        self.window: ContextWindow | None = definition.window or first.window
        self.hooks = definition.hooks_under(first)
        self.request_tools = tuple(tools)
        """The tools, in the form that a ModelRequest takes."""
        self.deferred_tools = tuple(tool for tool in tools if tool.deferred)
        self.instruction_texts = [each for each in tools.instructions if isinstance(each, str)]
        self.instruction_functions = [each for each in tools.instructions if not isinstance(each, str)]
        self.sequential_tools = {tool.name for tool in tools if tool.sequential}
        """The names of the tools whose calls run alone."""
        self.result_readers = [tool.name for tool in tools if tool.reads_results]
        """The names of the tools that read a result which was cut."""
        self.reachable_tools = with_callees(tools)
        """The tools, and those that they call."""
        self.has_callees = len(self.reachable_tools) > len(tools)
        self.injection_markers = [
            marker for each in self.reachable_tools for marker in each.injected.values()
        ]
        """The markers of the tools' injected parameters, which say what they take from the context."""

    def tool_for(self, name: str, outer_call: ToolCall | None) -> Tool | None:
        """The tool of that name: the agent's own, or one that the outer call's tool may call."""
        if outer_call is None:
            return self.tools.get(name)
        return next((each for each in self.tools_within(outer_call) if each.name == name), None)

    def tools_within(self, outer_call: ToolCall | None) -> Iterable[Tool]:
        """The agent's own tools, or those that the outer call's tool may call."""
        if outer_call is None:
            return self.tools
        outer = self.tools.get(outer_call.name)
        return outer.callees if outer else ()


class AgentDefinition:
    """What an agent was made with. The model, the prompt and the tools may be functions of the context."""

    def __init__(
        self,
        specs: SpecCache,
        *,
        name: str,
        description: str,
        model: ModelLike | Callable[[Any], ModelLike],
        prompt: PromptLike | Callable[[Any], Awaitable[PromptLike] | PromptLike],
        tools: Iterable[ToolLike] | Callable[[Any], Iterable[ToolLike]],
        handoffs: Sequence[AgentDefinition | str],
        output: Any,
        window: ContextWindow | None,
        budget: Budget,
        middleware: Sequence[Middleware],
        max_tool_output: int,
        store: str | BaseStore | None,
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
        self.store = specs.store(store)
        self.middleware = middleware
        self.hooks = Hooks(middleware)
        if output is None:
            output = file_output(prompt)
        self._has_chosen_output = output is not None
        self.output = None if output in (None, str) else StructuredOutput(output)
        if window and isinstance(window.summarize, str):
            window = replace(window, summarize=specs.registry.models.build(window.summarize))
        elif window and is_chat_model(window.summarize):
            window = replace(window, summarize=specs.model(window.summarize))  # type: ignore[arg-type]
        self.window = window
        self._specs = specs
        self._given_model: Any = model
        self.model = model if is_context_function(model) else specs.model(model)  # type: ignore[arg-type]
        self._prompt = prompt if is_context_function(prompt) else renderer_for(prompt)  # type: ignore[arg-type]
        self.tools = tools if is_context_function(tools) else specs.tools(tools)  # type: ignore[arg-type]
        if isinstance(self.tools, Toolset):
            specs.resources.enter_context(self.tools)
            check_file_tools(prompt, self.tools)
        self._given_prompt = prompt
        self.is_fixed = not any(map(is_context_function, (model, prompt, tools)))
        """Whether the agent is the same for every context."""

    def hooks_under(self, first: AgentDefinition) -> Hooks:
        """This agent's hooks, inside those of the agent that the chat began with."""
        return self.hooks if self is first else Hooks([*first.middleware, *self.middleware])

    def model_for(self, context: Any, prompt: PromptLike = None) -> Model:
        """The model for a context, with the settings of the prompt file that a function has chosen."""
        model = self._given_model
        if is_context_function(model):
            model = call_with_context("model", model, context)
        elif isinstance(self.model, Model) and not file_settings(prompt, model):
            return self.model
        return self._specs.model(model, file_settings(prompt, model))

    def tools_for(self, context: Any, prompt: PromptLike = None) -> Toolset:
        """The tools for a context, after those of the prompt file that a function has chosen."""
        tools = self.tools
        if not isinstance(tools, Toolset):
            tools = self._specs.tools(call_with_context("tools", tools, context))
        named = file_tools(prompt)
        return self._specs.tools([*named, tools]) if named else tools

    async def resolve(
        self, mode: Mode, context: Any, first: AgentDefinition, handoffs: Mapping[Tool, str]
    ) -> ResolvedAgent:
        """Call the agent's functions of the context, and return the agent that they give."""
        chosen = None
        prompt = self._prompt
        if not isinstance(prompt, PromptRenderer):
            chosen = await await_with_context("prompt", prompt, context, mode)
            prompt = renderer_for(chosen)
            if not self._has_chosen_output and file_output(chosen):
                raise SettingError(
                    "The prompt function gave a file with an output schema, but an agent has one output for "
                    "all calls. Pass output= to the agent: the answer's type, or str for plain text."
                )
        tools = self.tools_for(context, chosen)
        check_file_tools(chosen or self._given_prompt, tools)
        model = self.model_for(context, chosen)
        return ResolvedAgent(self, first, model, prompt, tools, handoffs)


def _check_type(name: str, given: object, expected: Any, example: str) -> None:
    if not isinstance(given, expected):
        raise TypeError(f"{name}= takes something like {example}, not {given!r}.")
