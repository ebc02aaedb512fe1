"""AgentCore: a plugin-based agent SDK on a native graph runtime.

Each name is imported when it is first used, so importing the package itself costs next to nothing.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentcore._agent.approvals import Approval, Decision
    from agentcore._agent.chat import ChatAgent
    from agentcore._agent.loop import StepLimitError
    from agentcore._agent.replies import Reply, ToolResult
    from agentcore._contract.chunks import Chunk, Incomplete, ProviderData, Reasoning, join_chunks
    from agentcore._contract.errors import (
        AgentCoreError,
        AuthenticationError,
        ContextTooLongError,
        CutShortError,
        MissingSettingError,
        ModelError,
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
    )
    from agentcore._contract.messages import Message, ToolCall, Usage, as_message
    from agentcore._contract.models import Model, ModelRequest
    from agentcore._contract.plugins import hookimpl
    from agentcore._contract.registry import Kind, PluginReport, Registry, default_registry
    from agentcore._contract.tools import Injected, Tool, Toolset, tool
    from agentcore.graph import (
        END,
        START,
        Command,
        CompiledStateGraph,
        MessagesState,
        RuntimeContext,
        Send,
        StateGraph,
        add_messages,
    )
    from agentcore_prompts import ChatPromptTemplate as ChatPromptTemplate
    from agentcore_prompts import MessageTemplate as MessageTemplate
    from agentcore_prompts import MissingVariablesError as MissingVariablesError
    from agentcore_prompts import PromptTemplate as PromptTemplate
    from agentcore_prompts import RenderedChatPrompt as RenderedChatPrompt
    from agentcore_prompts import RenderedPrompt as RenderedPrompt

# Without the prompt templates: `import *` must work where their package is not installed.
__all__ = [
    "END",
    "START",
    "AgentCoreError",
    "Approval",
    "AuthenticationError",
    "ChatAgent",
    "Chunk",
    "Command",
    "CompiledStateGraph",
    "ContextTooLongError",
    "CutShortError",
    "Decision",
    "Incomplete",
    "Injected",
    "Kind",
    "Message",
    "MessagesState",
    "MissingSettingError",
    "Model",
    "ModelError",
    "ModelRequest",
    "PluginError",
    "PluginReport",
    "ProviderData",
    "QuotaError",
    "RateLimitError",
    "Reasoning",
    "RefusedError",
    "Registry",
    "Reply",
    "RuntimeContext",
    "Send",
    "SettingError",
    "SpecError",
    "StateGraph",
    "StepLimitError",
    "Tool",
    "ToolArgumentsError",
    "ToolCall",
    "ToolDefinitionError",
    "ToolError",
    "ToolResult",
    "Toolset",
    "UnavailableError",
    "Usage",
    "add_messages",
    "as_message",
    "default_registry",
    "hookimpl",
    "join_chunks",
    "tool",
]

_EXPORTS = {
    "agentcore._agent.approvals": ("Approval", "Decision"),
    "agentcore._agent.chat": ("ChatAgent",),
    "agentcore._agent.loop": ("StepLimitError",),
    "agentcore._agent.replies": ("Reply", "ToolResult"),
    "agentcore._contract.chunks": ("Chunk", "Incomplete", "ProviderData", "Reasoning", "join_chunks"),
    "agentcore._contract.errors": (
        "AgentCoreError",
        "AuthenticationError",
        "ContextTooLongError",
        "CutShortError",
        "MissingSettingError",
        "ModelError",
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
    ),
    "agentcore._contract.messages": ("Message", "ToolCall", "Usage", "as_message"),
    "agentcore._contract.models": ("Model", "ModelRequest"),
    "agentcore._contract.plugins": ("hookimpl",),
    "agentcore._contract.registry": ("Kind", "PluginReport", "Registry", "default_registry"),
    "agentcore._contract.tools": ("Injected", "Tool", "Toolset", "tool"),
    "agentcore.graph": (
        "END",
        "START",
        "Command",
        "CompiledStateGraph",
        "MessagesState",
        "RuntimeContext",
        "Send",
        "StateGraph",
        "add_messages",
    ),
    "agentcore_prompts": (
        "ChatPromptTemplate",
        "MessageTemplate",
        "MissingVariablesError",
        "PromptTemplate",
        "RenderedChatPrompt",
        "RenderedPrompt",
    ),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}


def _load(name: str) -> object:
    from importlib import import_module

    if name not in _MODULE_OF:
        raise AttributeError(f"module 'agentcore' has no attribute {name!r}")
    try:
        value = globals()[name] = getattr(import_module(_MODULE_OF[name]), name)
    except ModuleNotFoundError as error:
        if error.name != "agentcore_prompts":
            raise
        raise ModuleNotFoundError(
            f"{name} needs the package agentcore-prompts. "
            "In a checkout of AgentCore, run: pip install ./agentcore-prompts",
            name=error.name,
        ) from None
    return value


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__") or name in _MODULE_OF)})
