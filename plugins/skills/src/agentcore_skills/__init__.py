"""Agent Skills and tool search: the model sees a little, and loads the rest."""

import os

import agentcore

agentcore.require_contract(2)

from ._skills import skills  # noqa: E402
from ._tool_search import tool_search  # noqa: E402

__all__ = ["skills", "tool_search"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool specs `skills:FOLDER` and `tool-search:SPEC`."""
    registry.tools.add("skills", _skills_in)
    registry.tools.add("tool-search", _search_over)


def _skills_in(folders: str) -> agentcore.Toolset:
    return skills(folders) if os.path.isdir(folders) else skills(*folders.split(os.pathsep))


def _search_over(tools: str | list[agentcore.Toolset]) -> agentcore.Toolset:
    if not tools:
        raise agentcore.SettingError("Say which tools to search, as in tool-search:mcp:URL.")
    return tool_search(tools)
