"""langchain-core's chat models and tools as AgentCore's own. A `ChatAgent` takes either as it is.

These are for giving them options, and for the other places that take a `Model` or a `Tool`.
"""

from agentcore._agent.langchain.chat_model import LangchainModel
from agentcore._agent.langchain.chat_tool import langchain_tool

__all__ = ["LangchainModel", "langchain_tool"]
