"""The command `agentcore undo`."""

from __future__ import annotations

import argparse

from agentcore.commands import printable
from agentcore_workspace._workspace import Workspace


def main(arguments: list[str]) -> int:
    """Take back what a chat's latest turn has changed in a folder."""
    parser = argparse.ArgumentParser(prog="agentcore undo", description=main.__doc__)
    parser.add_argument("folder", metavar="FOLDER", help="as in files:FOLDER or shell:FOLDER")
    parser.add_argument("--thread", metavar="NAME", help="default: the chat that last changed the folder")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--diff", action="store_true", help="only show the turn's changes")
    instead.add_argument("--redo", action="store_true", help="take back the latest undo")
    options = parser.parse_args(arguments)
    workspace = Workspace(options.folder)
    thread = options.thread or workspace.latest_thread() or ""
    if options.diff:
        print(printable(workspace.diff(thread)), end="")
        return 0
    undone = workspace.redo(thread) if options.redo else workspace.undo(thread)
    print(printable(str(undone)))
    return 1 if undone.kept or undone.failed or undone.has_cut_off_command else 0
