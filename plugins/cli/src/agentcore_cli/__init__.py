"""The agentcore command."""

from agentcore_cli._main import main

__all__ = ["main"]
