"""AgentCore: a plugin-based agent SDK on a native graph runtime.

Each name is imported when it is first used, so importing the package itself costs next to nothing.
"""

from agentcore._retry_import import guard_chain_retries as _guard_chain_retries

TYPE_CHECKING = False  # Importing it from `typing` would cost more than all the rest of this file.
if TYPE_CHECKING:
    from agentcore._agent.chat import ChatAgent
    from agentcore._agent.conversation.notices import Notice
    from agentcore._agent.conversation.window import ContextWindow
    from agentcore._agent.guardrails import GuardrailError, InputCheck, OutputCheck, ResultCheck
    from agentcore._agent.middleware import Middleware, ModelStep, TurnInfo
    from agentcore._agent.model_step.output import OutputError, OutputSchema, PartialOutput
    from agentcore._agent.spending.budgets import Budget, BudgetError, UserBudget, UserBudgetError
    from agentcore._agent.tool_step.approvals import Approval, Decision
    from agentcore._agent.tool_step.client_tools import ClientCall, client_tool
    from agentcore._agent.turn.events import InnerEvent, StreamEvent, ToolResult, event_to_dict
    from agentcore._agent.turn.inputs import Regenerate
    from agentcore._agent.turn.replies import Reply
    from agentcore._concurrency.event_loops import run_blocking
    from agentcore._contract.attachments import Attachment
    from agentcore._contract.chunks import AnsweredBy, Chunk, Incomplete, ProviderData, Reasoning, join_chunks
    from agentcore._contract.dialects import SchemaDialect
    from agentcore._contract.embedders import Embedder
    from agentcore._contract.errors import (
        AgentCoreError,
        AuthenticationError,
        ContextTooLongError,
        CutShortError,
        MissingSettingError,
        ModelError,
        OutcomeUnknownError,
        OutputMismatchError,
        PluginError,
        QuotaError,
        RateLimitError,
        RefusedError,
        SettingError,
        SpecError,
        ToolArgumentsError,
        ToolDefinitionError,
        ToolError,
        UnavailableError,
        UnsupportedError,
    )
    from agentcore._contract.fallbacks import FallbackModel
    from agentcore._contract.injection import FromContext, Injected, ToolContext, ToolProgress
    from agentcore._contract.mailboxes import flush_observers
    from agentcore._contract.messages import Message, Source, ToolCall, Usage, as_message
    from agentcore._contract.models import Model
    from agentcore._contract.observing import Invocation, Observer, current_invocation, observe
    from agentcore._contract.plugins import CONTRACT_VERSION, hookimpl, require_contract
    from agentcore._contract.prices import Prices
    from agentcore._contract.registry import Kind, PluginReport, Registry, default_registry
    from agentcore._contract.requests import Capabilities, ModelRequest, ModelSettings
    from agentcore._contract.tools import Tool, tool
    from agentcore._contract.toolsets import Toolset
    from agentcore.checkpoint._plain_data import as_plain_data
    from agentcore.errors import ResumeError, ThreadBusyError
    from agentcore.graph import (
        END,
        START,
        Command,
        CompiledStateGraph,
        IntelligenceRouter,
        IntelligenceRule,
        IntelligenceSubscription,
        KnowledgeSubscription,
        MessagesState,
        RuntimeContext,
        Send,
        StateGraph,
        add_messages,
    )
    from agentcore_prompts import ChatPromptTemplate as ChatPromptTemplate
    from agentcore_prompts import MessagesPlaceholder as MessagesPlaceholder
    from agentcore_prompts import MessageTemplate as MessageTemplate
    from agentcore_prompts import MissingVariablesError as MissingVariablesError
    from agentcore_prompts import PromptError as PromptError
    from agentcore_prompts import PromptFile as PromptFile
    from agentcore_prompts import PromptTemplate as PromptTemplate
    from agentcore_prompts import RenderedChatPrompt as RenderedChatPrompt
    from agentcore_prompts import RenderedPrompt as RenderedPrompt
    from agentcore_prompts import load_prompt as load_prompt

# Without the prompt templates: `import *` must work where their package is not installed.
__all__ = [
    "CONTRACT_VERSION",
    "END",
    "START",
    "AgentCoreError",
    "AnsweredBy",
    "Approval",
    "Attachment",
    "AuthenticationError",
    "Budget",
    "BudgetError",
    "Capabilities",
    "ChatAgent",
    "Chunk",
    "ClientCall",
    "Command",
    "CompiledStateGraph",
    "ContextTooLongError",
    "ContextWindow",
    "CutShortError",
    "Decision",
    "Embedder",
    "FallbackModel",
    "FromContext",
    "GuardrailError",
    "Incomplete",
    "Injected",
    "InnerEvent",
    "InputCheck",
    "IntelligenceRouter",
    "IntelligenceRule",
    "IntelligenceSubscription",
    "Invocation",
    "Kind",
    "KnowledgeSubscription",
    "Message",
    "MessagesState",
    "Middleware",
    "MissingSettingError",
    "Model",
    "ModelError",
    "ModelRequest",
    "ModelSettings",
    "ModelStep",
    "Notice",
    "Observer",
    "OutcomeUnknownError",
    "OutputCheck",
    "OutputError",
    "OutputMismatchError",
    "OutputSchema",
    "PartialOutput",
    "PluginError",
    "PluginReport",
    "Prices",
    "ProviderData",
    "QuotaError",
    "RateLimitError",
    "Reasoning",
    "RefusedError",
    "Regenerate",
    "Registry",
    "Reply",
    "ResultCheck",
    "ResumeError",
    "RuntimeContext",
    "SchemaDialect",
    "Send",
    "SettingError",
    "Source",
    "SpecError",
    "StateGraph",
    "StreamEvent",
    "ThreadBusyError",
    "Tool",
    "ToolArgumentsError",
    "ToolCall",
    "ToolContext",
    "ToolDefinitionError",
    "ToolError",
    "ToolProgress",
    "ToolResult",
    "Toolset",
    "TurnInfo",
    "UnavailableError",
    "UnsupportedError",
    "Usage",
    "UserBudget",
    "UserBudgetError",
    "add_messages",
    "as_message",
    "as_plain_data",
    "client_tool",
    "current_invocation",
    "default_registry",
    "event_to_dict",
    "flush_observers",
    "hookimpl",
    "join_chunks",
    "observe",
    "require_contract",
    "run_blocking",
    "tool",
]

_EXPORTS = {
    "agentcore._agent.tool_step.approvals": ("Approval", "Decision"),
    "agentcore._agent.tool_step.client_tools": ("ClientCall", "client_tool"),
    "agentcore._agent.conversation.notices": ("Notice",),
    "agentcore._agent.spending.budgets": ("Budget", "BudgetError", "UserBudget", "UserBudgetError"),
    "agentcore._contract.prices": ("Prices",),
    "agentcore._agent.chat": ("ChatAgent",),
    "agentcore._agent.turn.events": ("InnerEvent", "StreamEvent", "ToolResult", "event_to_dict"),
    "agentcore._agent.guardrails": ("GuardrailError", "InputCheck", "OutputCheck", "ResultCheck"),
    "agentcore._agent.turn.inputs": ("Regenerate",),
    "agentcore._agent.middleware": ("Middleware", "ModelStep", "TurnInfo"),
    "agentcore._agent.model_step.output": ("OutputError", "OutputSchema", "PartialOutput"),
    "agentcore._agent.turn.replies": ("Reply",),
    "agentcore._agent.conversation.window": ("ContextWindow",),
    "agentcore._contract.attachments": ("Attachment",),
    "agentcore._contract.chunks": (
        "AnsweredBy",
        "Chunk",
        "Incomplete",
        "ProviderData",
        "Reasoning",
        "join_chunks",
    ),
    "agentcore._contract.dialects": ("SchemaDialect",),
    "agentcore._contract.embedders": ("Embedder",),
    "agentcore._contract.errors": (
        "AgentCoreError",
        "AuthenticationError",
        "ContextTooLongError",
        "CutShortError",
        "MissingSettingError",
        "ModelError",
        "OutcomeUnknownError",
        "OutputMismatchError",
        "PluginError",
        "QuotaError",
        "RateLimitError",
        "RefusedError",
        "SettingError",
        "SpecError",
        "ToolArgumentsError",
        "ToolDefinitionError",
        "ToolError",
        "UnavailableError",
        "UnsupportedError",
    ),
    "agentcore._contract.fallbacks": ("FallbackModel",),
    "agentcore._contract.injection": ("FromContext", "Injected", "ToolContext", "ToolProgress"),
    "agentcore._contract.mailboxes": ("flush_observers",),
    "agentcore._contract.messages": ("Message", "Source", "ToolCall", "Usage", "as_message"),
    "agentcore._contract.models": ("Model",),
    "agentcore._contract.observing": ("Invocation", "Observer", "current_invocation", "observe"),
    "agentcore._contract.plugins": ("CONTRACT_VERSION", "hookimpl", "require_contract"),
    "agentcore._contract.registry": ("Kind", "PluginReport", "Registry", "default_registry"),
    "agentcore._contract.requests": ("Capabilities", "ModelRequest", "ModelSettings"),
    "agentcore._contract.tools": ("Tool", "tool"),
    "agentcore._contract.toolsets": ("Toolset",),
    "agentcore._concurrency.event_loops": ("run_blocking",),
    "agentcore.checkpoint._plain_data": ("as_plain_data",),
    "agentcore.errors": ("ResumeError", "ThreadBusyError"),
    "agentcore.graph": (
        "Command",
        "CompiledStateGraph",
        "IntelligenceRouter",
        "IntelligenceRule",
        "IntelligenceSubscription",
        "KnowledgeSubscription",
        "END",
        "MessagesState",
        "RuntimeContext",
        "START",
        "Send",
        "StateGraph",
        "add_messages",
    ),
    "agentcore_prompts": (
        "ChatPromptTemplate",
        "MessageTemplate",
        "MessagesPlaceholder",
        "MissingVariablesError",
        "PromptError",
        "PromptFile",
        "PromptTemplate",
        "RenderedChatPrompt",
        "RenderedPrompt",
        "load_prompt",
    ),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}


def _load(name: str) -> object:
    """Import an export, and keep it in the module so that the next use finds it there."""
    from importlib import import_module

    if name not in _MODULE_OF:
        raise AttributeError(f"module 'agentcore' has no attribute {name!r}")
    try:
        value = getattr(import_module(_MODULE_OF[name]), name)
    except ModuleNotFoundError as error:
        if error.name != "agentcore_prompts":
            raise
        raise ModuleNotFoundError(
            f"{name} needs the package agentcore-prompts. "
            "In a checkout of AgentCore, run: pip install ./agentcore-prompts",
            name=error.name,
        ) from None
    globals()[name] = value
    return value


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__") or name in _MODULE_OF)})


_guard_chain_retries()
