"""The core's `Command`, as a result that a langchain-core tool returns whole."""

from langchain_core.messages.tool import ToolOutputMixin

from agentcore.types import Command

__all__ = ["Command"]

# `tool.invoke(call)` turns any other result into text. The core cannot have this base, since it does not
# import langchain-core, and a subclass would not match the Commands that come back from the journal.
Command.__bases__ = (*Command.__bases__, ToolOutputMixin)
