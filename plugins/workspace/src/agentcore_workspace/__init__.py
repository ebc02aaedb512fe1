"""A folder as file and shell tools for an AgentCore agent, with diffs and undo."""

from importlib import import_module
from typing import TYPE_CHECKING

import agentcore

agentcore.require_contract(2)

if TYPE_CHECKING:
    from ._rules import PROTECTED, SECRETS
    from ._undo import Undone
    from ._workspace import Workspace
else:
    _MODULES = {"PROTECTED": "_rules", "SECRETS": "_rules", "Undone": "_undo", "Workspace": "_workspace"}

    def __getattr__(name: str) -> object:
        """Import a name when it is used, since every listing of plugins imports this module."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


__all__ = ["PROTECTED", "SECRETS", "Undone", "Workspace"]


def _file_tools(folder: str, *, approve: bool = True) -> agentcore.Toolset:
    from ._workspace import Workspace

    return Workspace(folder).files(approve=approve)


def _shell_tools(folder: str, *, approve: bool = False, timeout: float = 120) -> agentcore.Toolset:
    from ._workspace import Workspace

    return Workspace(folder).shell(approve=approve, timeout=timeout)


def _undo_command(arguments: list[str]) -> int:
    """Take back what a chat's latest turn has changed in a folder."""
    from ._command import main

    return main(arguments)


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool specs `files:` and `shell:`, and the command `undo`."""
    registry.tools.add("files", _file_tools)
    registry.tools.add("shell", _shell_tools)
    registry.commands.add("undo", _undo_command)
