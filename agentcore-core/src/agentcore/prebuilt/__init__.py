"""Ready-made parts for agents, under LangGraph's names. They work with and without langchain-core."""

from agentcore.prebuilt.chat_agent_executor import create_react_agent
from agentcore.prebuilt.tool_node import InjectedState, InjectedStore, ToolNode, ToolRuntime, tools_condition

__all__ = [
    "InjectedState",
    "InjectedStore",
    "ToolNode",
    "ToolRuntime",
    "create_react_agent",
    "tools_condition",
]
