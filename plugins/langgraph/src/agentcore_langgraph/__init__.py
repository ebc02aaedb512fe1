"""Makes `import langgraph` give AgentCore, also inside the libraries that are built on LangGraph."""

import agentcore
from agentcore_langgraph._finder import install
from agentcore_langgraph._versions import TESTED_WITH, UntestedVersionWarning

agentcore.require_contract(2)

__all__ = ["TESTED_WITH", "UntestedVersionWarning", "install"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer `install` to commands such as `agentcore serve --langgraph`. It is not called here."""
    registry.kind("import_hooks").add("langgraph", install)
