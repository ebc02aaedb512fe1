"""Makes `import langgraph` give AgentCore, also inside the libraries that are built on LangGraph."""

from agentcore_langgraph._finder import install
from agentcore_langgraph._versions import TESTED_WITH, UntestedVersionWarning

__all__ = ["TESTED_WITH", "UntestedVersionWarning", "install"]
