"""The command `agentcore undo`."""

from __future__ import annotations

import argparse

from agentcore.commands import printable
from agentcore_workspace._workspace import Workspace


def main(arguments: list[str]) -> int:
    """Take back what a chat's latest turn has changed in a folder."""
    parser = argparse.ArgumentParser(prog="agentcore undo", description=main.__doc__)
    parser.add_argument("folder", metavar="FOLDER", help="as in files:FOLDER or shell:FOLDER")
    parser.add_argument("--thread", metavar="NAME", default="default", help="the chat, if it had a --thread")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--diff", action="store_true", help="only show the turn's changes")
    instead.add_argument("--redo", action="store_true", help="take back the latest undo")
    options = parser.parse_args(arguments)
    workspace = Workspace(options.folder)
    if options.diff:
        print(printable(workspace.diff(options.thread)), end="")
        return 0
    undone = workspace.redo(options.thread) if options.redo else workspace.undo(options.thread)
    print(printable(str(undone)))
    return 1 if undone.kept or undone.failed or undone.has_cut_off_command else 0
