"""A ChatAgent's state, for code that has a thread or the agent's graph, and no `Reply`."""

from agentcore._agent.approvals import as_approved
from agentcore._agent.marks import failure_cause, is_invalid_call, unknown_calls
from agentcore._agent.state import ChatState

__all__ = ["ChatState", "as_approved", "failure_cause", "is_invalid_call", "unknown_calls"]
